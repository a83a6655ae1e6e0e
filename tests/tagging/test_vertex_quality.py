import awkward as ak
import numpy as np
import pytest

import flavtag
from flavtag.tagging.vertex_quality import (
    decay_residuals,
    primary_residuals,
    track_destinations,
    v0_peak,
)
from flavtag.vertexing import D0_V0


def test_pulls_have_unit_width(events, reco):
    decays = decay_residuals(events[::-1])
    assert decays.pull_width() == pytest.approx(1, abs=0.08)
    assert decays.resolution() == pytest.approx(0.025, abs=0.01)
    primary = primary_residuals(reco)
    assert len(primary.pulls) == ak.sum(reco.primary.status == 0)
    # Only in Z to uds: tracks from short b and c flights stay in the fit, and pull it.
    assert primary_residuals(reco[2::3]).pull_width() == pytest.approx(1, abs=0.15)
    assert len(decay_residuals(events[:0]).pulls) == 0


@pytest.mark.parametrize(("species", "mass"), [("k_short", 0.49761), ("lambda", 1.11568)])
def test_true_v0s_peak_at_their_mass_and_other_pairs_fill_the_sidebands(reco, species, mass):
    histogram, windows = v0_peak(reco, species)
    centres, (true, other) = histogram.axes["x"].centers, histogram.values()
    assert np.average(centres, weights=true) == pytest.approx(mass, abs=4e-4)
    outside = abs(centres - mass) > np.ptp(windows["loose"]) / 2
    assert other[outside].sum() > true[outside].sum()


def test_v0_peaks_need_no_truth(d0_tagged):
    data = ak.without_field(d0_tagged, ("tracks", "true_parent"))
    with_truth, without = (v0_peak(e, cuts={"D0": D0_V0}).hist for e in (d0_tagged, data))
    assert without["pairs", :].values() == pytest.approx(with_truth.values().sum(axis=0))
    with pytest.raises(flavtag.FlavtagError, match="k_short, lambda"):
        v0_peak(data, "K0")


def test_every_track_is_counted_where_it_is(reco):
    counts = track_destinations(reco)
    assert counts.sum() == ak.sum(ak.num(reco.tracks))
    origins = flavtag.take(reco.tracks.true_origin, reco.vertices.tracks)
    assert counts["charm", "secondary"] == ak.sum(origins == 2)
    assert counts["bottom", "primary"] == ak.sum(reco.tracks.true_origin[reco.primary.tracks] == 1)
