import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import flat, reference
from root_files import write_flat

import flavtag


def nano_branches():
    """Two jets, the first with three muons and two vertices; then an event with no jet."""
    lists = {
        **{"Jet_pt": [50.0, 30.0], "Jet_eta": [0.0, 1.0], "Jet_phi": [0.0, 2.0]},
        **{"Jet_mass": [5.0, 3.0], "Jet_hadronFlavour": [5, 0], "Jet_jetId": [6, 2]},
        **{"Jet_btagDeepFlavB": [0.9, 0.1], "Jet_area": [0.5, 0.5]},
        **{"Muon_pt": [20.0, 6.0, 10.0], "Muon_eta": [0.0] * 3, "Muon_phi": [0.3, 0.2, 0.1]},
        **{"Muon_mass": [0.1] * 3, "Muon_mediumId": [False, True, True]},
        **{"SV_pt": [9.0] * 3, "SV_eta": [0.0] * 3, "SV_phi": [0.1, -0.1, -2.0]},
        **{"SV_mass": [1.0, 2.5, 4.0], "SV_dlenSig": [4.0, 30.0, 99.0]},
    }
    branches = {name: ak.Array([values, []]) for name, values in lists.items()}
    numbers = {"run": [7, 7], "event": np.array([2**40, 3], "u8"), "genWeight": [-2.0, 1.5]}
    return branches | {name: ak.Array(values) for name, values in numbers.items()}


@pytest.mark.parametrize("rntuple", [False, True])
def test_jets_have_their_muon_vertex_and_scores(tmp_path, rntuple):
    events = flavtag.read(write_flat(tmp_path / "a.root", "Events", nano_branches(), rntuple))
    assert (events.event.tolist(), events.weight.tolist()) == ([2**40, 3], [-2.0, 1.5])
    jets = events.stored.jets
    assert ak.num(jets).tolist() == [2, 0]
    expected = {
        **{"pt": [50, 30], "mass": [5, 3], "true_flavor": [5, 0], "jetId": [6, 2]},
        **{"muon_pt": [10, 0], "muon_ptrel": [10 * np.sin(0.1), 0], "vertex_mass": [2.5, 0]},
        "btagDeepFlavB": [0.9, 0.1],
    }
    for name, values in expected.items():
        assert flat(getattr(jets, name)) == pytest.approx(values), name
    for suffix in ("root", "parquet"):
        flavtag.write(events, tmp_path / f"b.{suffix}")
        assert flavtag.read(tmp_path / f"b.{suffix}").tolist() == events.tolist()


def test_what_a_skim_dropped_is_absent_not_zero(tmp_path):
    kept = {k: v for k, v in nano_branches().items() if not k.startswith(("SV", "Muon", "gen"))}
    events = flavtag.read(write_flat(tmp_path / "a.root", "Events", kept))
    assert not {"muon_pt", "vertex_mass"} & set(events.stored.jets.fields)
    assert events.weight.tolist() == [1, 1]


def test_real_jets_agree_with_the_files_own_links():
    path = reference("public/nanoaod/nano_tt_v15.root")
    jets = flavtag.read(path).stored.jets
    assert [ak.sum(jets.true_flavor == flavor) for flavor in (5, 4, 0)] == [348, 194, 1094]
    with uproot.open(path) as file:
        raw = file["Events"].arrays(
            ["Muon_pt", "Muon_jetIdx", "Muon_mediumId", "Jet_nSVs", "Muon_jetPtRelv2"]
        )
    linked = raw.Muon_jetIdx[:, np.newaxis] == ak.local_index(jets, axis=1)
    hardest = ak.max(linked * (raw.Muon_pt * raw.Muon_mediumId)[:, np.newaxis], axis=2)
    assert np.isclose(flat(jets.muon_pt), flat(ak.fill_none(hardest, 0))).mean() > 0.995
    # The file's own count is looser: it gives some vertices to two jets.
    assert ak.mean(raw.Jet_nSVs[jets.vertex_mass > 0] > 0) > 0.99
    assert ak.mean(jets.vertex_mass[jets.true_flavor == 5] > 0) > 0.7
    # CMS measures pTrel from the jet without its muon, which scales it by the muon's share.
    theirs = ak.max(
        (raw.Muon_pt[:, np.newaxis] == jets.muon_pt) * raw.Muon_jetPtRelv2[:, np.newaxis], axis=2
    )
    share = jets.muon_pt / jets.pt
    ratio = (theirs * (1 - share))[(share > 0) & (share < 0.5)] / jets.muon_ptrel[
        (share > 0) & (share < 0.5)
    ]
    assert np.median(flat(ratio)) == pytest.approx(1, abs=0.05)


def test_collision_data_has_no_truth():
    events = flavtag.read(reference("public/nanoaod/nano_dimuon.root"))
    assert (set(flat(events.run)), ak.sum(ak.num(events.stored.jets))) == ({315267}, 264)
    assert "true_flavor" not in events.stored.jets.fields
