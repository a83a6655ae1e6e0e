import dataclasses

import awkward as ak
import numpy as np
import pytest
from helpers import flat

import flavtag
from flavtag.chains import mixtures
from flavtag.simulation import DETECTORS
from flavtag.truth import FROM_OTHER, FROM_PILEUP, NO_LINK

pytest.importorskip("pythia8mc", reason="install the simulate extra")


def tracks_with(**faults):
    detector = dataclasses.replace(DETECTORS["ild"], **faults)
    return flavtag.simulate("zuds", 300, detector=detector, seed=4).tracks


def test_fake_tracks_have_no_particle_and_miss_the_collision():
    tracks = tracks_with(fake_fraction=0.05)
    is_fake = tracks.true_origin == NO_LINK
    assert ak.mean(is_fake) == pytest.approx(0.05, abs=0.012)
    assert np.median(abs(flat(tracks.d0[is_fake]))) > 5 * np.median(abs(flat(tracks.d0)))


def test_hadrons_interact_in_the_layers():
    tracks = ak.flatten(tracks_with(interaction_rate=1.0))
    fragments = tracks[(tracks.true_origin == FROM_OTHER) & (abs(tracks.true_parent_pdg) == 211)]
    assert len(fragments) > 50
    radii = np.array([layer.radius for layer in DETECTORS["ild"].layers])
    born_at = np.hypot(flat(fragments.true_x), flat(fragments.true_y))
    assert abs(born_at[:, np.newaxis] - radii).min(axis=1).max() < 1e-3


def test_overlay_adds_soft_tracks_of_other_collisions():
    tracks = tracks_with(overlay=1.0)
    overlaid = tracks[tracks.true_origin == FROM_PILEUP]
    assert ak.mean(ak.num(overlaid) == 0) == pytest.approx(np.exp(-1), abs=0.1)
    assert ak.mean(overlaid.pt) < 1
    with pytest.raises(flavtag.FlavtagError, match="both pileup and overlay"):
        dataclasses.replace(DETECTORS["lhc"], overlay=1.0)


def test_the_mixtures_share_no_seed_and_each_detector_serves_all_flavours():
    kinds = ("lcfiplus", "mva", "lepton_network", "hadron_network")
    samples = [sample for kind in kinds for sample in getattr(mixtures, f"{kind}_mixture")(1.0)]
    seeds = [sample.seed for sample in (*samples, mixtures.operating_point_sample(1.0))]
    assert len(set(seeds)) == len(seeds)
    assert min(seeds) >= 1_000_000
    leptons = mixtures.lepton_network_mixture(1.0)
    conditions = [
        {s[2::2] for s in leptons if s.process == name} for name in ("zbb", "zcc", "zuds")
    ]
    assert conditions[0] == conditions[1] == conditions[2]
    assert len(conditions[0]) > 50
