import dataclasses
import sys

import awkward as ak
import numpy as np
import pytest
from helpers import flat, quietly

import flavtag
from flavtag.simulation import DETECTORS, PROCESSES
from flavtag.vertexing import fit_vertex

pytest.importorskip("pythia8mc")


@pytest.fixture(scope="module")
def gaussian():
    detector = dataclasses.replace(DETECTORS["ild"], tail_fraction=0.0)
    return flavtag.simulate("zbb", 2500, detector=detector, seed=3)


def miss_chi2(events):
    """Each track's chi2 to its true production point."""
    tracks = ak.flatten(events.tracks)
    point = {axis: tracks[f"true_{axis}"] for axis in "xyz"}
    spots = ak.zip(point | {f"sigma_{axis}": 1e-6 for axis in "xyz"})
    return flat(fit_vertex(tracks[:, np.newaxis], spots).chi2), tracks


def test_a_seed_fixes_the_events():
    first, again, other = (flavtag.simulate("zcc", 20, seed=seed).tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_errors_are_true_and_grow_with_the_production_radius(gaussian):
    chi2, tracks = miss_chi2(gaussian)
    radius, errors = flat(np.hypot(tracks.true_x, tracks.true_y)), []
    for low, high in ((0, 0.01), (0.01, 14), (20, 100), (100, 350)):
        chosen = (radius >= low) & (radius < high)
        assert chi2[chosen].mean() == pytest.approx(2, abs=0.2)
        errors.append(np.median(flat(tracks.cov[:, 0])[chosen & (abs(flat(tracks.pt) - 1) < 0.3)]))
    assert errors[3] > 4 * errors[2] > 16 * errors[0]
    assert ak.all(tracks.cov[:, 1][radius < 1] < 0)


def test_true_vertices_have_unit_pulls(gaussian):
    tracks = gaussian.tracks[
        (gaussian.tracks.true_origin == 1) | (gaussian.tracks.true_origin == 2)
    ]
    tracks = tracks[ak.argsort(tracks.true_parent)]
    decays = ak.unflatten(ak.flatten(tracks), ak.flatten(ak.run_lengths(tracks.true_parent)))
    decays = decays[ak.num(decays) >= 2]
    fitted = fit_vertex(decays)
    for axis, place in zip("xyz", (0, 2, 5), strict=True):
        pulls = flat((fitted[axis] - decays[f"true_{axis}"][:, 0]) / np.sqrt(fitted.cov[:, place]))
        assert np.diff(np.nanpercentile(pulls, [15.87, 84.13]))[0] / 2 == pytest.approx(1, abs=0.05)


def test_the_default_detector_has_its_flaws(events, gaussian):
    chi2, tracks = miss_chi2(events)
    assert 0.002 < np.mean(chi2 > 20) < 0.01
    assert {22, 310, 3122} <= set(abs(flat(tracks.true_parent_pdg)))
    hadrons = tracks[(abs(tracks.true_pdg) > 100) & (tracks.p > 3)]
    assert ak.mean(hadrons.is_muon) == pytest.approx(0.006, abs=0.003)
    assert ak.any((abs(events.neutrals.true_pdg) == 211) & (events.neutrals.pt > 2))  # lost tracks
    assert np.std(flat(gaussian.true_pv.z)) == pytest.approx(0.0913, rel=0.05)


@pytest.mark.parametrize(
    ("process", "detector", "flavor", "share"),
    [
        ("zuds", "cld", 0, 1.0),
        ("zh", "idea", 5, 0.52),
        ("ttbar", "ild", 5, 1 / 3),
        ("6c500", "cld", 4, 1.0),
        ("6b1000", "idea", 5, 1.0),
    ],
)
def test_processes_give_their_jets(process, detector, flavor, share):
    events = flavtag.simulate(process, 150, detector=detector)
    jets = quietly(
        flavtag.reconstruct, events, flavtag.LCFIPlus(n_jets=PROCESSES[process].n_jets)
    ).jets
    assert ak.mean(jets.true_flavor == flavor) == pytest.approx(share, abs=0.07)
    assert ak.mean(ak.sum(jets.energy, axis=1)) / PROCESSES[process].energy == pytest.approx(
        0.94, abs=0.05
    )


def test_any_pythia_settings():
    settings = ["WeakSingleBoson:ffbar2gmZ = on", "23:onMode = off", "23:onIfAny = 13"]
    events = flavtag.simulate("custom", 30, settings=settings)
    assert np.mean(abs(flat(events.tracks.true_pdg)) == 13) > 0.9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"process": "zxx"}, "unknown process"),
        ({"seed": 1.5}, "both whole"),
        ({"detector": "atlas"}, "unknown detector"),
        ({"settings": ["No:such = on"]}, "No:such"),
        ({"process": "custom"}, "switch a process on"),
    ],
)
def test_bad_requests_are_named(options, cause):
    with pytest.raises(flavtag.FlavtagError, match=cause):
        flavtag.simulate(**{"process": "zbb", "n_events": 1} | options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pythia8mc", None)
    with pytest.raises(ImportError, match="`simulate` extra"):
        flavtag.simulate("zbb", 1)


def test_a_whole_number_of_events_may_be_a_float():
    assert flavtag.simulate("zcc", 2e0).tolist() == flavtag.simulate("zcc", 2).tolist()


def test_a_layer_with_one_resolution_is_not_taken_for_exact_in_the_other():
    with pytest.raises(flavtag.FlavtagError, match="30 mm needs both resolutions"):
        dataclasses.replace(DETECTORS["ild"], layers=((15, 0.001), (30, 0.01, 0.007)))
