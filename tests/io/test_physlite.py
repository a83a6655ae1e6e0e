import awkward as ak
import numpy as np
import pytest
from helpers import PARAMETERS, flat, full_matrix, reference
from root_files import physlite_branches, write_flat

import flavtag
from flavtag.errors import DataQualityWarning
from flavtag.vertexing import fit_vertex


@pytest.mark.parametrize("covariance", ["whole", "correlations", "six"])
def test_an_rntuple_with_each_kind_of_covariance(events, tmp_path, covariance):
    events = events[:20]
    path = write_flat(tmp_path / "a.root", "EventData", physlite_branches(events, covariance), True)
    read = flavtag.read(path, b_field=3.5)
    for name in (*PARAMETERS, "pt", "charge", "is_muon"):
        assert flat(read.tracks[name]) == pytest.approx(flat(events.tracks[name]), 1e-5, 1e-6), name
    found, given = (full_matrix(ak.to_numpy(ak.flatten(e.tracks.cov))) for e in (read, events))
    errors = np.sqrt(np.einsum("nii->ni", given))
    gaps = abs(found - given) / errors[:, np.newaxis] / errors[:, :, np.newaxis]
    if covariance == "six":  # which leaves out the pairs of one transverse and one other parameter
        gaps = gaps[:, [0, 0, 1, 3, 3, 4], [0, 1, 1, 3, 4, 4]]
    assert gaps.max() < 1e-4
    jet = read.stored.jets[0, 0]
    assert (jet.pt, jet.mass) == pytest.approx((50, 5))
    assert (jet.GN2v01_pb, jet.true_flavor, jet.true_label, jet.n_lost_tracks) == (0.75, 0, 15, 0)
    assert jet.tracks.tolist() == list(range(len(events.tracks[0])))


def test_lost_links_are_reported_on_reading_and_flagged_by_the_chain(events):
    branches = physlite_branches(events[:20], lose_links=True)
    with pytest.warns(DataQualityWarning, match=r"lost 9\d% of their links"):
        read = flavtag.io.from_branches(branches, b_field=3.5)
    with pytest.warns(DataQualityWarning, match="20 LOST_TRACKS"):
        reco = flavtag.reconstruct(read, flavtag.D0(stored_jets=True))
    assert ak.all(reco.status & flavtag.Status.LOST_TRACKS)


def test_the_field_is_needed_only_for_tracks(events):
    branches = physlite_branches(events[:5])
    with pytest.raises(flavtag.FlavtagError, match="b_field"):
        flavtag.io.from_branches(branches)
    skim = flavtag.io.from_branches({k: v for k, v in branches.items() if k[:5] != "InDet"})
    assert skim.stored.jets.GN2v01_pb.tolist() == [[0.75]] * 5


def test_a_real_file():
    with pytest.warns(DataQualityWarning, match="lost 78%"):
        events = flavtag.read(reference("public/physlite/uproot-issue-951.root"), b_field=2.0)
    jets, primary = events.stored.jets, events.stored.primary
    assert [ak.sum(jets.true_flavor == flavor) for flavor in (5, 4)] == [88, 32]
    b, light = (np.median(flat(jets.DL1dv01_pb[jets.true_flavor == f])) for f in (5, 0))
    assert b > 0.9 > 0.1 > light
    assert ak.mean(flavtag.take(events.tracks, jets.tracks).deltaR(jets)) < 0.2
    assert (events.beamspot.x[0], events.beamspot.sigma_z[0]) == (-0.5, 40)
    # The tracks of light jets pass through the stored vertex, as their errors say.
    tracks = ak.flatten(flavtag.take(events.tracks, jets.tracks[jets.true_flavor == 0]), axis=2)
    points = {k: np.repeat(flat(primary[k]), ak.num(tracks)) for k in "xyz"}
    spots = ak.zip(points | {f"sigma_{k}": 1e-6 for k in "xyz"})
    chi2 = flat(fit_vertex(ak.flatten(tracks)[:, np.newaxis], spots).chi2)
    assert np.median(chi2) == pytest.approx(2 * np.log(2), rel=0.25)
