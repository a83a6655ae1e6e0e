"""Agreement with the C++ LCFIPlus, on a small cut of its reference sample and on all of it."""

from functools import cache

import awkward as ak
import numpy as np
import pytest
from helpers import DATA, PAPER_BEAMSPOT, as_sets, flat, reference, run_chain

import flavtag
from flavtag.tagging.lcfiplus.names import VARIABLES

SAMPLES = {"zbb": (2, 5), "zcc": (2, 4), "zuds": (2, 0), "ttbar500": (6, None), "zbb100": (2, 5)}
SAME_DEFINITION = [n for n in VARIABLES if n.startswith(("trk", "vtxmom", "vtxmult"))]
SAME_DEFINITION += ["vtxmass", "vtxmass1", "vtxmass2", "vtxprob"]


@cache
def both(sample):
    folder = DATA if sample == "zbb100" else reference("lcfiplus")
    events = flavtag.read(folder / f"{sample}_input.parquet", beamspot=PAPER_BEAMSPOT)
    n_jets, flavor = SAMPLES[sample]
    ours = run_chain(events, flavtag.LCFIPlus(n_jets=n_jets))
    if flavor is not None:
        ours["jets", "true_flavor"] = flavor
    return ours, ak.from_parquet(folder / f"{sample}_lcfiplus.parquet")


@pytest.mark.parametrize("sample", ["zbb100", "zbb", "zcc", "zuds"])
def test_same_primary_tracks(sample):
    ours, theirs = both(sample)
    tracks = ak.sort(ak.concatenate([ours.primary.tracks, ours.primary.recovered], axis=1))
    same = [
        a == b for a, b in zip(tracks.tolist(), ak.sort(theirs.pv.tracks).tolist(), strict=True)
    ]
    assert np.mean(same) >= 0.99


@pytest.mark.parametrize("sample", ["zbb100", "zbb", "zcc", "ttbar500"])
def test_same_secondary_vertices(sample):
    ours, theirs = both(sample)
    pairs = zip(ours.vertices.tracks.tolist(), theirs.sv.tracks.tolist(), strict=True)
    assert sum(len(as_sets(a) & as_sets(b)) for a, b in pairs) >= 0.98 * ak.sum(ak.num(theirs.sv))


def test_table_2():
    expected = [[0.06, 67.2, 71.8, 3.9], [0, 66.8, 71.5, 3.8], [0, 38.1, 43.0, 1.6]]
    assert flavtag.evaluate(both("zbb")[0]).track_table() == pytest.approx(
        np.array(expected), abs=1.5
    )


@pytest.mark.parametrize(("column", "sample"), [(0, "zbb"), (1, "zcc"), (2, "zuds")])
def test_table_3(column, sample):
    ours, theirs = both(sample)
    sizes = ak.flatten(ak.num(theirs.refined_jets.vertices.tracks, axis=3))
    counts = ak.sum(sizes > 1, axis=1), ak.sum(sizes == 1, axis=1)
    rows = flavtag.tagging.vertex_counts.VERTEX_ROWS
    expected = [100 * ak.mean((counts[0] == n) & (counts[1] == pseudo)) for n, pseudo in rows]
    assert flavtag.evaluate(ours).vertex_table()[:, column] == pytest.approx(expected, abs=1.5)


@pytest.mark.parametrize("sample", SAMPLES)
def test_same_variables_in_the_same_jets(sample):
    ours, theirs = ak.flatten(both(sample)[0].jets), ak.flatten(both(sample)[1].refined_jets)
    keys = [
        [
            (set(a), as_sets(b))
            for a, b in zip(j.tracks.tolist(), j.vertices.tracks.tolist(), strict=True)
        ]
        for j in (ours, theirs)
    ]
    same = np.array([a == b for a, b in zip(*keys, strict=True)])
    assert same.mean() > 0.85
    for name in SAME_DEFINITION:
        power = VARIABLES[name][0]
        values = flat(ours.features[name] * ours.energy**power)[same]
        expected = flat(theirs.features[name + "_jete" * abs(power)])[same]
        assert np.isclose(abs(values), abs(expected), rtol=0.01, atol=0).mean() >= 0.95, name


def test_mistag_rates_of_the_shipped_tagger():
    curves = flavtag.evaluate(both(sample)[0] for sample in ("zbb", "zcc", "zuds")).rocs()
    limits = {("b", "c"): 0.055, ("b", "light"): 0.008, ("c", "b"): 0.23, ("c", "light"): 0.20}
    for key, limit in limits.items():
        assert curves[key].mistag[curves[key].index_at(0.8)] <= limit, key
