import re

import awkward as ak
import pytest
from helpers import as_sets, make_events, prompt_tracks, quietly

import flavtag
from flavtag.widgets import clustering_explorer


def groups(clusters):
    members = {}
    for track, cluster in enumerate(clusters.tracks.tolist()):
        if cluster >= 0:
            members.setdefault(cluster, []).append(track)
    return as_sets(members.values())


@pytest.mark.parametrize(
    "values",
    [
        {"n_jets": 2},
        {"n_jets": 5, "cone": 0.4},
        {"n_jets": 4, "seeds": False},
        {"n_jets": 3, "algorithm": "valencia"},
    ],
)
def test_it_stops_at_the_jets_that_its_settings_reconstruct(events, values, texts):
    chain = flavtag.LCFIPlus(n_jets=2, remove_isolated=True)
    explorer = clustering_explorer(events[:30], chain, **values)
    jets = quietly(flavtag.reconstruct, events[:30], explorer.settings).jets
    for index in range(0, 30, 3):
        explorer.set(event=index)
        assert groups(explorer.clusters) == as_sets(jets.tracks[index].tolist()) - {frozenset()}
        assert f"{jets.energy[index, 0]:.1f}" in texts(explorer)


def test_each_step_merges_two_clusters(reco, texts):
    explorer = clustering_explorer(reco[:3], seeds=False)
    n_particles = len(reco.tracks[0]) + len(reco.neutrals[0])
    assert explorer.controls["merges"].max == n_particles - 1
    for done in range(n_particles):
        explorer.set(merges=done)
        clusters, shown = explorer.clusters, texts(explorer)
        assert len({*clusters.tracks.tolist(), *clusters.neutrals.tolist()}) == n_particles - done
        assert shown[shown.index("Clusters left") + 1] == str(n_particles - done)


def test_it_counts_the_b_jets_with_seeds_and_without(events, texts):
    shown = texts(clustering_explorer(events[:200], n_jets=3))
    for name, seeds in (("seeded", True), ("plain", False)):
        chain = flavtag.LCFIPlus(n_jets=3).updated({"jets": {"seeds": seeds}})
        reco = quietly(flavtag.reconstruct, events[:200], chain)
        codes = abs(reco.true_hadrons.pdg)
        n_hadrons = ak.sum((codes // 100 == 5) | (codes // 1000 == 5))
        tile = shown[shown.index(f"b jets / b hadrons, {name}") + 1]
        expected = 100 * ak.sum(reco.jets.true_flavor == 5) / n_hadrons
        assert float(tile.split()[0]) == pytest.approx(expected, abs=0.06)


def test_another_algorithm_drops_the_parameters_of_the_chains_own(events):
    chain = flavtag.LCFIPlus(y_cut=0.01).updated({"jets": {"algorithm": "kt", "radius": 0.7}})
    explorer = clustering_explorer(events[:3], chain, n_jets=4)
    assert (explorer.settings.jets.radius, explorer.settings.y_cut) == (0.7, None)
    explorer.set(algorithm="durham")
    assert explorer.settings == flavtag.LCFIPlus(n_jets=4)


@pytest.mark.parametrize("has_towers", [True, False])
def test_the_d0_chain_gets_cones(dijets, has_towers, texts):
    events = dijets[:5] if has_towers else ak.without_field(dijets[:5], "towers")
    explorer = clustering_explorer(events, event=3, radius=0.7, min_pt=8)
    jets = quietly(flavtag.reconstruct, events, explorer.settings).jets[3]
    assert explorer.settings.jets.radius == 0.7
    assert len(jets) > 1
    assert {f"{pt:.1f}" for pt in jets.pt} <= set(texts(explorer))


@pytest.mark.parametrize("chain", [flavtag.LCFIPlus(n_jets=4), flavtag.D0()])
def test_events_with_too_few_particles_and_no_truth_draw(chain, texts):
    explorer = clustering_explorer(make_events([[], prompt_tracks(1), prompt_tracks()]), chain)
    for index in range(3):
        explorer.set(event=index)
        assert texts(explorer)[0].startswith(f"Event {index}")


def test_cones_leave_out_the_tracks_that_the_file_marks_as_pile_up(dijets):
    events = ak.without_field(dijets[:1], "towers")
    is_hard = events.tracks.pt > 1
    marked = clustering_explorer(ak.with_field(events, is_hard, ("tracks", "is_pileup")), min_pt=3)
    n_left = int(re.search(r"(\d+) particles", marked.svg)[1])
    n_all = int(re.search(r"(\d+) particles", clustering_explorer(events).svg)[1])
    in_pileup = ak.flatten(flavtag.reconstruct(events, flavtag.D0()).pileup.tracks[0]).tolist()
    assert n_all - n_left == len(set(ak.where(is_hard[0])[0].tolist()) - set(in_pileup)) > 0
