import pickle

import awkward as ak
import numpy as np
import pytest
from helpers import reference
from mock_jets import SETTINGS, mock_jets

import flavtag
from flavtag import FlavtagError
from flavtag.calibration import CalibrationSettings, add_counts, count_jets, jet_table
from flavtag.errors import DataQualityWarning

JETS = mock_jets(20_000, False)


def same(first, second):
    return first.keys() == second.keys() and all(
        np.allclose(first[k].values(), second[k].values())
        and np.allclose(first[k].variances(), second[k].variances())
        for k in first
    )


def test_the_cells_hold_what_the_cuts_say():
    weight = np.random.default_rng(0).normal(1, 1, 20_000)
    counts = count_jets(JETS | {"weight": weight}, SETTINGS)
    chosen = JETS["taggable"] & (JETS["muon_pt"] > 4) & (JETS["true_flavor"] == 4)
    chosen &= (JETS["score"] >= 1.7) & (JETS["muon_ptrel"] > 0.5) & (JETS["away_score"] > 2.4)
    cell = counts["muonic"][
        {"flavor": 1, "point": slice(2, None), "ptrel": slice(2, None), "away": 1}
    ].sum()
    assert (cell.value, cell.variance) == pytest.approx(
        (weight[chosen].sum(), (weight[chosen] ** 2).sum())
    )


def test_chunks_add_up_in_any_kind_of_table():
    table = ak.zip(JETS)
    parts = [
        table[:0],
        table[:7000],
        ak.to_numpy(table[7000:9000]),
        ak.mask(table[9000:], [True] * 11_000),
    ]
    chunks = [pickle.loads(pickle.dumps(count_jets(part, SETTINGS))) for part in parts]
    assert same(add_counts(chunks), count_jets(JETS, SETTINGS))


def test_counts_of_other_settings_do_not_add():
    other = count_jets(JETS, SETTINGS.updated({"ptrel_cut": 1.0}))
    with pytest.raises(FlavtagError, match="other settings"):
        add_counts([count_jets(JETS, SETTINGS), other])


def test_a_missing_score_fails_every_point_with_a_warning():
    with pytest.warns(DataQualityWarning, match="have no score, and fail every point"):
        counts = count_jets(JETS | {"score": np.full(20_000, np.nan)}, SETTINGS)
    assert not counts["inclusive"].project("point").values()[1:].any()


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({k: v for k, v in JETS.items() if k != "away_score"}, "no column 'away_score'"),
        (JETS | {"genWeight": JETS["pt"]}, "has genWeight"),
        (JETS | {"weight": np.full(20_000, np.inf)}, "not finite"),
        (JETS | {"score": JETS["score"][:5]}, "has 5 rows"),
        (JETS | {"score": JETS["score"].astype(str)}, "one number for each jet"),
        (ak.unflatten(ak.zip(JETS), 4), "jet_table"),
        ([1, 2], "named columns"),
    ],
)
def test_a_bad_table_is_refused(table, cause):
    with pytest.raises(FlavtagError, match=cause):
        count_jets(table, SETTINGS)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"pt_edges": [30, 20]}, "must rise"),
        ({"eta_edges": [-2.5, 0, 2.5]}, "from 0 or more"),
        ({"pt_edges": "20, 30"}, "list of at least two"),
        ({"pt_edges": list(range(1000))}, "at most 400 bins"),
        ({"operating_points": {"L": "0.1"}}, "a number for each"),
        ({"operating_points": {"L": 0.1, "M": 0.1}}, "same cut"),
        ({"cuts": {"muonic": ["__import__('os')"]}}, "is no cut"),
        ({"cuts": {"muonic": ["a > 1 and b"]}}, "is no cut"),
        ({"columns": {"scor": "x"}}, "did you mean score"),
        ({"template_point": "X"}, "not an operating point"),
        ({"methods": ["system9"]}, "methods must be"),
    ],
)
def test_bad_settings_are_refused(changes, cause):
    with pytest.raises(FlavtagError, match=cause):
        SETTINGS.updated(changes)


def test_the_table_of_tagged_events_has_every_sample(d0_tagged):
    table, jets = jet_table(d0_tagged), d0_tagged.jets
    assert np.array_equal(table.vertex_mass, ak.flatten(jets.scores.svt3_mass))
    assert np.array_equal(table.weight, np.repeat(np.asarray(d0_tagged.weight), ak.num(jets)))
    expected = [
        max((other.pt for other in event if abs(other.deltaphi(jet)) > 2.5), default=np.nan)
        for event in jets[:25]
        for jet in event
    ]
    assert np.asarray(table.away_pt[: len(expected)]) == pytest.approx(
        expected, rel=1e-5, nan_ok=True
    )
    counts = count_jets(table, CalibrationSettings(operating_points={"L": 0.4}))
    assert {"muonic", "inclusive", "heavy", "negative", "taggable"} <= counts.keys()
    assert len(jet_table(d0_tagged[:0])) == 0


def test_the_table_of_nanoaod():
    table = jet_table(flavtag.read(reference("public/nanoaod/nano_tt_v15.root")))
    assert [int(ak.sum(table.true_flavor == f)) for f in (5, 4, 0)] == [348, 194, 1094]
    settings = CalibrationSettings(
        operating_points={"M": 0.3},
        columns={"score": "btagDeepFlavB"},
        cuts={"away_tag": ["away_btagDeepFlavB > 0.3"]},
    )
    muonic = count_jets(table, settings)["muonic"]
    assert muonic[{"flavor": 0}].sum().value > muonic[{"flavor": 2}].sum().value
