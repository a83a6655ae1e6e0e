import subprocess
import sys

import awkward as ak
import numpy as np
import pytest
from helpers import DATA, flat, full_matrix, quietly, run_chain, with_track_fields
from scipy.special import gammaincc

import flavtag
from flavtag.tagging import TrackCategories, TrainingSettings, fit_resolution_functions, roc
from flavtag.tagging.operating_points import D0_TABLE_2

CHAIN = flavtag.D0()


def significances(events):
    """Each jet's signed d0 significances, with the tracks as straight lines."""
    tracks, primary = flavtag.take(events.tracks, events.jets.tracks), events.primary
    sin, cos = np.sin(tracks.phi), np.cos(tracks.phi)
    d0 = tracks.d0 + primary.x * sin - primary.y * cos
    of_vertex = (
        primary.cov[:, 0] * sin**2 - 2 * primary.cov[:, 1] * sin * cos + primary.cov[:, 2] * cos**2
    )
    side = np.sign(events.jets.py * cos - events.jets.px * sin)
    return side * d0 / np.sqrt(tracks.cov[..., 0] + of_vertex)


@pytest.mark.parametrize(("twin", "sign"), [("scores", 1), ("negative", -1)])
def test_csip_counts_significances(d0_tagged, twin, sign):
    values = sign * significances(d0_tagged)
    expected = (ak.sum(values > 3, axis=2) >= 2) | (ak.sum(values > 2, axis=2) >= 3)
    assert ak.mean(d0_tagged.jets[twin].csip_tagged == expected) > 0.995
    assert ak.any(expected)


def test_jlip_combines_the_positive_tracks(d0_tagged):
    tagger = flavtag.load_tagger("mva-bl")
    ip, n = (
        ak.flatten(tagger.variables(d0_tagged).ip),
        flat(ak.sum(significances(d0_tagged) > 0, axis=2)),
    )
    jlip, reduced, two = (flat(ip[k]) for k in ("jlip", "reduced_jlip", "two_track_probability"))
    assert np.mean((jlip == 1)[n == 0]) > 0.99
    assert np.mean(np.isclose(two, jlip)[n <= 2]) > 0.99
    # With two tracks the reduced value is the likelier one's, so the product is below its square.
    pairs = (n == 2) & (reduced < 1)
    assert np.mean(jlip[pairs] <= gammaincc(2, -2 * np.log(reduced[pairs])) + 1e-6) > 0.99


def test_there_are_9_and_29_variables_and_they_describe_the_best_vertex(d0_tagged):
    variables = flavtag.load_tagger("mva-bl").variables(d0_tagged)
    assert [len(variables[name].fields) for name in variables.fields] == [9] + [29] * 5
    has = ak.num(d0_tagged.jets.vertices, axis=2) > 0
    jets, sv = d0_tagged.jets[has], variables.svt3[has]
    best = jets.vertices[ak.argmax(jets.vertices.lxy_significance, axis=2, keepdims=True)][:, :, 0]
    own, every = (
        flavtag.take(d0_tagged.tracks, best.tracks),
        flavtag.take(d0_tagged.tracks, jets.tracks),
    )
    expected = {
        "pt2": ak.sort(own.pt, axis=2)[:, :, -2],
        "pt_fraction": best.p4.pt / jets.pt,
        "lxy": best.lxy,
        "lz": abs(best.z - d0_tagged.primary.z),
        "n_vertices": ak.num(jets.vertices, axis=2),
        "radius": ak.max(own.deltaR(best.p4), axis=2),
        "width": ak.sum(own.pt * own.deltaR(jets), axis=2) / ak.sum(own.pt, axis=2),
        "jet_charge": ak.sum(every.pt * every.charge, axis=2) / jets.pt,
        "ptrel": best.p4.p * np.sin(best.p4.deltaangle(jets)),
    }
    for name, values in expected.items():
        assert flat(sv[name]) == pytest.approx(flat(values), rel=1e-3, abs=1e-5), name


def test_the_negative_tag_is_the_tag_of_mirrored_events(dijets, d0_tagged):
    """Reflect every track's position, and not its momentum, through the primary vertex."""
    tracks, primary, signs = dijets.tracks, d0_tagged.primary, np.array([-1, 1, -1, -1, 1])
    cov = (full_matrix(ak.to_numpy(ak.flatten(tracks.cov))) * np.outer(signs, signs))[
        :, *np.tril_indices(5)
    ]
    flipped = {name: -tracks[name] for name in ("d0", "omega", "z0")}
    mirrored = with_track_fields(dijets, cov=ak.unflatten(cov, ak.num(tracks)), **flipped)
    result = run_chain(mirrored, CHAIN)
    assert flat(result.primary.z) == pytest.approx(-flat(primary.z), abs=1e-6)
    # V0s are sought ahead only, so their tracks return in the mirror.
    same = flat(ak.num(result.jets.tracks, axis=2) == ak.num(d0_tagged.jets.tracks, axis=2))
    assert same.mean() > 0.85
    for name in d0_tagged.jets.scores.fields:
        values, twins = (
            flat(each[name]).astype(float) for each in (result.jets.negative, d0_tagged.jets.scores)
        )
        assert np.isclose(values, twins, rtol=1e-3, atol=1e-5)[same].mean() > 0.99, name


def test_light_jets_are_nearly_symmetric_and_b_jets_are_not(d0_tagged):
    jets = ak.flatten(d0_tagged.jets[d0_tagged.jets.taggable])
    light, b = jets[jets.true_flavor == 0], jets[jets.true_flavor == 5]
    assert ak.mean(light.negative.prob_b) == pytest.approx(ak.mean(light.prob_b), abs=0.04)
    assert ak.mean(b.prob_b) > 0.7 > 0.35 > ak.mean(b.negative.prob_b)


def test_resolution_functions_from_data_alone_make_jlip_uniform():
    pytest.importorskip("pythia8mc")
    events = flavtag.simulate("ppbar-dijet", 5000, data=True, pileup=0, seed=8)
    prompt = ak.with_field(events, events.tracks[events.tracks.true_origin == 0], "tracks")
    data = quietly(flavtag.reconstruct, ak.without_field(prompt, "true_hadrons"), CHAIN)
    shipped = flavtag.load_tagger("mva-bl")
    refitted = shipped.with_resolution(
        fit_resolution_functions(data, TrackCategories(min_tracks=1500))
    )
    passed = [
        ak.mean(flavtag.tag(data, t).jets.scores.jlip[data.jets.taggable] < 0.1)
        for t in (refitted, shipped)
    ]
    assert passed[0] == pytest.approx(0.1, rel=0.15)
    assert passed[1] > 1.2 * passed[0]


def test_operating_points(d0_tagged):
    points = flavtag.load_tagger("mva-bl").operating_points
    assert list(points) == list(D0_TABLE_2)
    assert np.all(np.diff(list(points.values())) > 0)
    evaluation = flavtag.evaluate(d0_tagged)
    jets = ak.flatten(d0_tagged.jets[d0_tagged.jets.taggable & (d0_tagged.jets.true_flavor == 5)])
    weights, central = evaluation.weights[evaluation.flavors == 5], flat(abs(jets.eta) < 1.1)
    expected = np.average(flat(jets.prob_b >= points["Tight"])[central], weights=weights[central])
    rates = evaluation.rates(points["Tight"], "b", "abs_eta", (0, 1.1, 50, 60))
    assert rates.low[0] < rates.rate[0] == pytest.approx(expected)
    assert np.isnan(rates.rate[2])
    assert "b, MegaTight" in str(evaluation)


def test_cuts_for_any_target():
    curve = roc(np.arange(1, 11), np.arange(1, 101) / 20)
    assert (curve.cut_for(efficiency=0.3), curve.cut_for(mistag=0.25), curve.cut_for(mistag=0)) == (
        8,
        4,
        6,
    )
    assert roc([1, 2, 3], [2, 0]).area() == pytest.approx(4.5 / 6)
    for targets in ({}, {"efficiency": 70}, {"efficiency": 0.5, "mistag": 0.1}):
        with pytest.raises(flavtag.FlavtagError):
            curve.cut_for(**targets)


def test_a_trained_tagger_predicts_without_scikit_learn(d0_tagged, tmp_path):
    pytest.importorskip("sklearn")
    tagger = flavtag.train(d0_tagged[:400], settings=TrainingSettings(n_rounds=5, max_depth=4))
    tagger.save(tmp_path / "own.zip")
    unseen = flavtag.tag(d0_tagged[400:], tagger)
    assert flavtag.evaluate(unseen).rocs()["b", "light"].area() > 0.8
    code = (
        "import sys; sys.modules['sklearn'] = None; import flavtag as f;"
        "events = f.reconstruct(f.example('dijets')[400:], f.D0());"
        "print(f.tag(events, sys.argv[1]).jets.prob_b.tolist())"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "own.zip"], capture_output=True, text=True
    )
    assert done.stdout.strip() == str(unseen.jets.prob_b.tolist()), done.stderr


def test_files_of_format_version_1_still_open():
    stored = flavtag.read(DATA / "d0_tagged_v1.parquet")
    again = flavtag.tag(stored, DATA / "mva_bl_tagger_v1.zip")
    assert flat(again.jets.scores) == pytest.approx(flat(stored.jets.scores), rel=1e-4)
