import awkward as ak
import numpy as np
import pytest
from helpers import PAPER_BEAMSPOT, flat, make_events, make_track, prompt_tracks, quietly

import flavtag
from flavtag.records.masses import K_SHORT_MASS, LAMBDA_MASS, PION_MASS, PROTON_MASS
from flavtag.tagging.inputs import jet_inputs, jets_of
from flavtag.tagging.network.features import groups_of
from flavtag.tagging.network.layout import MAX_TRACKS, NAMES, squash
from flavtag.tagging.network.pairs import pair_features, pair_tables


def groups(reco):
    jets = jets_of(reco)
    return list(groups_of(reco, jets, jet_inputs(reco, jets)))


def named(group, values):
    return dict(zip(NAMES[group], np.moveaxis(values, -1, 0), strict=True))


def unsquashed(values):
    return np.sign(values) * (2.0 ** (4 * abs(values)) - 1)


def in_one_jet(tracks):
    """A jet along x with these tracks, in an event whose other tracks fix the primary vertex."""
    events = make_events([tracks + prompt_tracks()], beamspot=PAPER_BEAMSPOT)
    jet = {"px": 40.0, "py": 0.0, "pz": 0.0, "energy": 41.0, "tracks": list(range(len(tracks)))}
    (group,) = groups(flavtag.reconstruct(events, flavtag.LCFIPlus(), jets=ak.Array([[jet]])))
    return group


@pytest.mark.parametrize("x", [0.0, 1e-3, 0.3, 1.0, 2.5, 77.0, 1e6])
def test_squash_is_a_signed_logarithm(x):
    assert squash(x) == pytest.approx(np.log2(1 + x) / 4, abs=0.002)
    assert squash(-x) == -squash(x)


def test_squash_gives_a_number_for_anything():
    assert squash(np.nan) == 0
    assert squash(np.inf) == -squash(-np.inf) == pytest.approx(6, abs=0.05)


def test_pairs_agree_with_the_vertex_fitter(reco):
    reco, ours, fitted = reco[:150], [], []
    events, jets = np.repeat(range(len(reco)), 2), ak.flatten(reco.jets)
    for batch, numbers, links in groups(reco):
        first, second = np.tril_indices(links.shape[1], -1)
        pairs = named("pairs", pair_features(batch)[:, 1:])
        jet, pair = np.nonzero(pairs["same_vertex"])
        if len(jet):
            own, axis = reco[events[numbers[jet]]], jets[numbers[jet]]
            both = np.stack([links[jet, first[pair]], links[jet, second[pair]]], axis=1)
            vertex = flavtag.vertexing.fit_vertex(own.tracks[ak.from_regular(both)])
            along = sum((vertex[x] - own.primary[x]) * axis[f"p{x}"] for x in "xyz") / axis.p
            fitted.append(np.stack([flat(vertex.chi2), flat(along)], axis=1))
            ours.append(np.stack([pairs[n][jet, pair] for n in ("chi2", "along_jet")], axis=1))
    ours, fitted = unsquashed(np.concatenate(ours)) * [1, 0.05], np.concatenate(fitted)
    assert len(ours) > 200
    assert (np.isclose(ours, fitted, rtol=0.03, atol=0.03).mean(axis=0) > 0.95).all()


@pytest.mark.parametrize(
    ("peak", "parent", "faster"),
    [("near_k_short", K_SHORT_MASS, PION_MASS), ("near_lambda", LAMBDA_MASS, PROTON_MASS)],
)
def test_a_v0_far_out_is_found_along_the_curved_tracks(peak, parent, faster):
    energy = (parent**2 + faster**2 - PION_MASS**2) / (2 * parent)
    kick, boost = np.sqrt(energy**2 - faster**2), 8.0
    momenta = [
        (boost * energy, 0.6 * kick, 0.8 * kick),
        (boost * (parent - energy), -0.6 * kick, -0.8 * kick),
    ]
    tracks = [make_track((90.0, 0, 0), p, q) for p, q in zip(momenta, (1, -1), strict=True)]
    pair = named("pairs", pair_features(in_one_jet(tracks).batch)[0, 1])
    assert pair[peak] > 0.9
    assert pair["meets"] > 0.99
    assert 0.05 * unsquashed(pair["along_jet"]) == pytest.approx(90, rel=0.02)
    assert unsquashed(pair["missing_pt"]) / 20 < 0.01


def test_a_track_from_ahead_crosses_the_jet_where_it_was_born():
    for x in (2.0, -2.0):
        track = named(
            "tracks", in_one_jet([make_track((x, 0, 0), (5, 0.3, 0.4))]).batch.tracks[0, 0]
        )
        assert 0.05 * unsquashed(track["jet_crossing"]) == pytest.approx(x, rel=0.03)
        assert np.sign(track["significance"]) == np.sign(x)
        assert unsquashed(track["beside_jet_significance"]) < 0.3


def test_a_crowded_jet_keeps_its_hardest_tracks():
    momenta = np.random.default_rng(0).permutation(np.linspace(0.5, 3, MAX_TRACKS + 9))
    group = in_one_jet([make_track((0, 0, 0), (p, 0.1 * p - 0.2, 0.1)) for p in momenta])
    assert group.tracks[0].tolist() == np.argsort(-momenta)[:MAX_TRACKS].tolist()


def test_parallel_tracks_give_finite_inputs():
    tracks = [make_track((0, 0, z), (3, 0, 0)) for z in (0.0, 0.5)]
    batch = in_one_jet([*tracks, make_track((0, 0, 0), (4, 0, 0))]).batch
    assert all(np.isfinite(part).all() for part in (*batch[:3], pair_features(batch)))


def test_the_tables_lead_from_tracks_to_their_pairs():
    rows, members = pair_tables(3)
    assert rows.reshape(3, 3).tolist() == [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
    assert members.tolist() == [[0, 1, 1, 0], [0, 1, 0, 1], [0, 0, 1, 1]]


def test_no_input_comes_from_truth(events):
    def without_truth(array):
        return array[[name for name in array.fields if not name.startswith("true_")]]

    blind = without_truth(events[:30])
    for name in ("tracks", "neutrals"):
        blind[name] = without_truth(blind[name])
    chain = flavtag.LCFIPlus(n_jets=2)
    both = (groups(quietly(flavtag.reconstruct, each, chain)) for each in (events[:30], blind))
    for a, b in zip(*both, strict=True):
        assert [part.tobytes() for part in a.batch] == [part.tobytes() for part in b.batch]
