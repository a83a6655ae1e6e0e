import dataclasses

import awkward as ak
import numpy as np
import pytest
from helpers import flat, quietly, reference, with_track_fields
from steps import moved

import flavtag
from flavtag.vertexing import find_primary, measure_beamspot


def as_array(beamspot):
    return np.array(dataclasses.astuple(beamspot))


def test_a_narrow_beam_gives_its_length_and_widths_far_below_the_resolution(events):
    found = measure_beamspot(events)
    assert found.sigma_z == pytest.approx(0.0913, rel=0.06)
    assert 0 < found.sigma_y < 0.001
    assert 0 < found.sigma_x < 0.0015
    assert as_array(found)[3:] == pytest.approx(0, abs=0.008)
    assert np.hypot(found.x, found.y) < 0.0006


def test_it_serves_the_primary_fit_as_well_as_the_true_one(events):
    def miss(beamspot):
        primary = find_primary(events.tracks, beamspot)
        return np.median(flat(np.hypot(primary.x - events.true_pv.x, primary.y - events.true_pv.y)))

    assert miss(measure_beamspot(events)) < 1.2 * miss(events.beamspot) < 0.3 * miss(None)


@pytest.mark.parametrize("error_scale", [1.0, 0.6])
def test_the_resolution_is_taken_out_of_a_beam_off_the_axis(events, error_scale):
    widths, centre = np.array([0.004, 0.02, 30.0]), np.array([-0.5, 0.3, 12.0])
    shifts = np.random.default_rng(0).normal(centre, widths, (len(events), 3))
    events = moved(events, shifts)
    found = as_array(
        measure_beamspot(with_track_fields(events, cov=events.tracks.cov * error_scale))
    )
    assert found[:3] == pytest.approx(widths, rel=0.12)
    assert (found[3:] - centre) / widths == pytest.approx(0, abs=0.15)


def test_hadron_collisions_with_pileup(dijets):
    assert as_array(measure_beamspot(dijets))[:3] == pytest.approx((0.03, 0.03, 250), rel=0.1)


@pytest.mark.parametrize(
    ("name", "b_field"),
    [("delphes/cms_ttbar.root", 3.8), ("public/edm4hep/test_FCC_Winter2023.root", None)],
)
def test_other_simulations_give_the_spread_of_their_true_collisions(name, b_field):
    events = quietly(flavtag.read, reference(name), b_field=b_field)
    found = measure_beamspot(events)
    assert found.sigma_x == pytest.approx(ak.std(events.true_pv.x), rel=0.1)
    assert found.sigma_z == pytest.approx(ak.std(events.true_pv.z), rel=0.1)


def test_chunks_give_the_same_and_the_events_own_beam_spot_is_not_used(events):
    chunks = (flavtag.as_events(e, beamspot=(1, 1, 1)) for e in (events[:500], events[500:]))
    assert measure_beamspot(chunks) == measure_beamspot(events)


def test_events_that_all_lie_at_one_point(events):
    assert as_array(measure_beamspot(events[[2] * 30]))[:3] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("n_events", [0, 10])
def test_too_few_events_are_refused(events, n_events):
    with pytest.raises(flavtag.FlavtagError, match="needs 20 events"):
        measure_beamspot(events[:n_events])
