import awkward as ak
import numpy as np
import pytest
from helpers import TWO_JETS, as_sets, flat, make_events, make_track, prompt_tracks, quietly
from jet_helpers import constituents, particles_of

import flavtag
from flavtag.jets import JetSettings, durham, durham_with_seeds, find_isolated, match_particles


def neutral(energy, phi, **fields):
    return {
        "px": energy * np.cos(phi),
        "py": energy * np.sin(phi),
        "pz": 0.0,
        "energy": energy,
        **fields,
    }


@pytest.mark.filterwarnings("ignore:dcut and exclusive jets")
@pytest.mark.parametrize("n_jets", [2, 3, 6])
def test_plain_durham_is_fastjets(events, n_jets):
    fastjet = pytest.importorskip("fastjet")
    events = events[ak.num(events.tracks) + ak.num(events.neutrals) > 10]
    ours = durham(events.tracks, events.neutrals, n_jets)
    definition = fastjet.JetDefinition0Param(fastjet.ee_kt_algorithm)
    sequence = fastjet.ClusterSequence(particles_of(events), definition)
    theirs = sequence.exclusive_jets_constituent_index(njets=n_jets).tolist()
    assert list(map(as_sets, constituents(events, ours.jets).tolist())) == list(
        map(as_sets, theirs)
    )
    energies = ak.sort(sequence.exclusive_jets(n_jets=n_jets).E, ascending=False)
    assert flat(ours.jets.energy) == pytest.approx(flat(energies), rel=1e-6)
    assert flat(ours.y_merge[:, n_jets - 1]) == pytest.approx(
        flat(sequence.exclusive_ymerge(n_jets)), rel=1e-4
    )


def test_seeds_off_is_plain_durham(events, reco):
    plain = durham(events.tracks, events.neutrals, 2).jets.tracks.tolist()
    chain = TWO_JETS.updated({"jets": {"seeds": False}})
    assert quietly(flavtag.reconstruct, events, chain).jets.tracks.tolist() == plain
    assert reco.jets.tracks.tolist() != plain


@pytest.mark.parametrize("n_jets", [1, 2, 5])
def test_every_particle_is_in_exactly_one_jet(events, n_jets):
    result = quietly(flavtag.reconstruct, events, flavtag.LCFIPlus(n_jets=n_jets))
    particles = particles_of(events)
    listed = ak.sort(ak.flatten(constituents(events, result.jets), axis=2))
    assert listed.tolist() == ak.local_index(particles).tolist()
    assert flat(ak.sum(result.jets.px, axis=1)) == pytest.approx(
        flat(ak.sum(particles.px, axis=1)), abs=1e-4
    )
    assert (
        flat(ak.num(result.jets)).tolist() == np.minimum(flat(ak.num(particles)), n_jets).tolist()
    )


def two_seeds(kind, opening):
    """A vertex along x and a second seed at an angle, then prompt tracks."""

    def turned(x, y, z):
        return (
            x * np.cos(opening) - y * np.sin(opening),
            x * np.sin(opening) + y * np.cos(opening),
            z,
        )

    momenta = [(5, 0.4, 0.5), (4, -0.4, -0.4)]
    tracks = [
        make_track((3, 0, 0), p, q, is_muon=False) for p, q in zip(momenta, (1, -1), strict=True)
    ]
    if kind == "muon":
        tracks += [make_track((0, 0, 0.5), turned(8, 0, 0), is_muon=True)]
    else:
        tracks += [
            make_track(turned(3, 0, 0), turned(*p), is_muon=False)
            for p in [(5, 0.3, 1.1), (4, -0.3, -0.9)]
        ]
    events = make_events([tracks + prompt_tracks(is_muon=False)], beamspot=(0.001, 0.001, 0.01))
    return flavtag.reconstruct(events, TWO_JETS)


@pytest.mark.parametrize(
    ("kind", "opening", "apart"),
    [("vertex", 0.15, False), ("vertex", 0.25, True), ("muon", 0.25, False), ("muon", 0.35, True)],
)
def test_seeds_further_apart_than_their_angle_make_two_jets(kind, opening, apart):
    reco = two_seeds(kind, opening)

    def are_apart(jets):
        return not any({0, 2} <= set(tracks) for tracks in jets.tracks[0].tolist())

    assert are_apart(reco.jets) == apart
    assert (reco.y_merge[0, 0] > 100) == apart
    inputs = reco.tracks, reco.neutrals, reco.primary, reco.vertices
    assert not are_apart(durham_with_seeds(*inputs, 2, JetSettings(alpha=0)).jets)


def test_a_mask_leaves_particles_out_and_indices_valid(events):
    mask = {"tracks": events.tracks.pt > 5, "neutrals": events.neutrals.energy < 1}
    result = quietly(flavtag.reconstruct, events, TWO_JETS, exclude=mask)
    for name, masked in mask.items():
        index = ak.local_index(masked)
        assert result.excluded[name].tolist() == index[masked].tolist()
        assert ak.sort(ak.flatten(result.jets[name], axis=2)).tolist() == index[~masked].tolist()
    with pytest.raises(flavtag.FlavtagError, match="one true or false"):
        durham(events.tracks, events.neutrals, 2, exclude={"tracks": mask["neutrals"]})


def test_isolated_leptons_go_with_their_photons():
    def track(energy, phi, is_muon):
        return make_track(
            (0, 0, 0), (energy * np.cos(phi), energy * np.sin(phi), 0), is_muon=is_muon
        )

    tracks = [
        track(40, 0, True),
        track(20, 1, True),
        track(8, 1.1, False),
        track(30, 2, False),
        track(5, 3, True),
    ]
    photons = [neutral(e, phi, is_photon=True) for e, phi in ((15, 0.03), (25, 4), (3, 5))]
    neutrals = ak.Array([[*photons, neutral(30, 5.6, is_photon=False)]])
    mask = find_isolated(make_events([tracks]).tracks, neutrals)[0]
    assert mask.tracks.tolist() == [True, False, False, False, False]
    assert mask.neutrals.tolist() == [True, True, False, False]


def test_jets_from_outside_get_the_same_vertices(events, reco):
    own = reco.jets[["px", "py", "pz", "energy", "tracks", "neutrals"]]
    again = quietly(flavtag.reconstruct, events, flavtag.LCFIPlus(), jets=own)
    assert again.jets.tolist() == reco.jets.tolist()


def test_bare_jets_from_outside_take_the_nearest_particles(events, tagged):
    axes = ak.zip({name: getattr(tagged.jets, name) for name in ("pt", "eta", "phi", "mass")})
    jets = match_particles(axes, events.tracks, events.neutrals, max_angle=0.5)
    angles = flavtag.take(events.tracks, jets.tracks).deltaangle(jets)
    assert 0.49 < ak.max(angles) < 0.5
    reco = quietly(flavtag.reconstruct, events, flavtag.LCFIPlus(), jets=axes)
    again = flavtag.tag(reco, "lcfiplus")
    assert np.corrcoef(flat(again.jets.prob_b), flat(tagged.jets.prob_b))[0, 1] > 0.98
