import awkward as ak
import numpy as np
import pytest
from helpers import flat, make_events, quietly, reference, run_chain, with_track_fields

import flavtag
from flavtag import Status
from flavtag.tagging import roc

CHAIN = flavtag.D0()


def test_a_jets_tracks_pass_the_selection(d0_tagged):
    tracks = flavtag.take(d0_tagged.tracks, d0_tagged.jets.tracks)
    assert 0.49 < ak.max(tracks.deltaR(d0_tagged.jets)) < 0.5
    assert 0.5 < ak.min(tracks.pt) < 0.51
    assert ak.min(tracks.n_tracker_hits[abs(tracks.eta) < 1.6]) >= 8
    assert 3 < ak.max(abs(tracks.z0 - d0_tagged.primary.z)) < 4.5
    assert flat(d0_tagged.jets.taggable).tolist() == (flat(ak.num(tracks, axis=2)) >= 2).tolist()
    lists = [ak.flatten(d0_tagged[name].tracks, axis=2) for name in ("jets", "v0s")]
    assert set(flat(ak.run_lengths(ak.sort(ak.concatenate(lists, axis=1))))) == {1}


def test_flavours_come_from_hadrons_in_the_cone(d0_tagged):
    jets, hadrons = ak.unzip(ak.cartesian([d0_tagged.jets, d0_tagged.true_hadrons], nested=True))
    is_b = (abs(hadrons.pdg) // 100 % 10 == 5) | (abs(hadrons.pdg) // 1000 == 5)
    expected = ak.any(is_b & (jets.deltaR(hadrons) < 0.5), axis=2)
    assert (d0_tagged.jets.true_flavor == 5).tolist() == expected.tolist()


@pytest.mark.parametrize("calorimeter", [True, False])
def test_ptrel_counts_the_muon_once(dijets, calorimeter):
    reco = quietly(
        flavtag.reconstruct, dijets if calorimeter else ak.without_field(dijets, "towers"), CHAIN
    )
    jets = reco.jets[reco.jets.muon >= 0]
    muons = flavtag.take(reco.tracks, jets.muon)
    axis = jets + muons if calorimeter else jets
    assert len(flat(jets.muon)) > 15
    assert ak.all(muons.is_muon & (muons.pt > 4) & (muons.pt == jets.muon_pt))
    assert flat(jets.muon_ptrel) == pytest.approx(
        flat(muons.p * np.sin(muons.deltaangle(axis))), abs=1e-3
    )


def test_svt_sets_obey_table_1(d0_tagged):
    for name, min_pt, max_chi2, min_significance in (
        ("svt1", 0.5, 15, 0),
        ("svt3", 0.5, 10, 5),
        ("svt5", 1, 3, 7),
    ):
        vertices = d0_tagged.jets[name]
        assert min_pt < ak.min(flavtag.take(d0_tagged.tracks, vertices.tracks).pt) < min_pt + 0.1
        assert ak.max(vertices.chi2 / vertices.ndf) < max_chi2
        assert min_significance < ak.min(abs(vertices.lxy_significance)) < min_significance + 1
    ahead = d0_tagged.jets.svt3[d0_tagged.jets.svt3.lxy > 0]
    assert d0_tagged.jets.vertices.tolist() == ahead.tolist()
    assert d0_tagged.vertices.tolist() == ak.flatten(ahead, axis=2).tolist()


def test_jets_from_fastjet_can_be_tagged(dijets):
    fastjet = pytest.importorskip("fastjet")
    towers = ak.values_astype(
        ak.zip({k: getattr(dijets.towers, k) for k in ("px", "py", "pz", "E")}), float
    )
    definition = fastjet.JetDefinition(fastjet.antikt_algorithm, 0.4)
    own = fastjet.ClusterSequence(towers, definition).inclusive_jets(min_pt=20)
    jets = run_chain(dijets, CHAIN, jets=own).jets
    assert jets.px.tolist() == own.px.tolist()
    assert ak.mean(jets.prob_b[jets.true_flavor == 5]) > 0.6


def test_chunks_and_translation_do_not_matter(dijets, d0_tagged):
    order = np.random.default_rng(0).permutation(len(dijets))[:60]
    assert run_chain(dijets[order], CHAIN).tolist() == d0_tagged[order].tolist()
    moved = with_track_fields(dijets, z0=ak.values_astype(dijets.tracks.z0, float) + 30)
    result = run_chain(moved, CHAIN, beamspot=flavtag.BeamSpot(0.03, 0.03, 250, z=30))
    assert flat(result.jets.prob_b) == pytest.approx(flat(d0_tagged.jets.prob_b), abs=1e-5)


def test_sparse_events_and_no_events(dijets, d0_tagged):
    assert run_chain(dijets[:0], CHAIN).type.content == d0_tagged.type.content
    assert run_chain(make_events([[]]), CHAIN).status.tolist() == [Status.NO_PRIMARY]
    blind = run_chain(ak.with_field(dijets, dijets.tracks[:, :1], "tracks")[:9], CHAIN)
    assert set(flat(blind.jets.prob_b)) == set(flat(blind.jets.negative.prob_b)) == {0}
    assert set(flat(blind.jets.scores.jlip)) == {1}
    assert np.isfinite(flat(d0_tagged[["jets", "primary", "pileup", "v0s"]])).all()


def test_a_tagger_of_the_other_chain_is_refused(reco, d0_tagged):
    for events, name in ((reco, "mva-bl"), (d0_tagged, "lcfiplus")):
        with pytest.raises(flavtag.FlavtagError, match=f"{name} tagger needs events from"):
            flavtag.tag(events[:2], name)


def test_tagged_events_come_back_whole(d0_tagged, tmp_path):
    flavtag.write(d0_tagged[:30], tmp_path / "a.parquet")
    read = flavtag.read(tmp_path / "a.parquet")
    assert (read.type, read.tolist()) == (d0_tagged[:30].type, d0_tagged[:30].tolist())


@pytest.mark.parametrize("stored_jets", [False, True])
def test_delphes_top_pairs(stored_jets):
    events = flavtag.read(reference("delphes/cms_ttbar.root"), b_field=3.8)
    jets = ak.flatten(run_chain(events, flavtag.D0(stored_jets=stored_jets)).jets)
    assert (len(jets) == ak.sum(ak.num(events.stored.jets))) == stored_jets
    jets = jets[(jets.pt > 30) & (abs(jets.eta) < 2.4)]
    assert roc(*(jets.prob_b[jets.true_flavor == flavor] for flavor in (5, 0))).area() >= 0.93
