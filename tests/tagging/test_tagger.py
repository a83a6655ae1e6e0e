import json
import zipfile

import awkward as ak
import numpy as np
import pytest
from helpers import DATA, TWO_JETS, flat, quietly, run_chain, with_track_fields
from scipy import stats

import flavtag
from flavtag.errors import TaggerMismatchWarning
from flavtag.tagging import TrainingSettings, resolution, roc


@pytest.fixture(scope="module")
def trained(reco):
    return flavtag.train(
        [reco[:500], reco[500:900]], settings=TrainingSettings(n_rounds=30, max_depth=3)
    )


def rewritten(tagger, path, change):
    tagger.save(path)
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(files["tagger.json"])
    change(manifest, files)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (files | {"tagger.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return path


def test_probabilities_sum_to_one_and_separate_flavours(tagged):
    jets = tagged.jets
    assert flat(jets.prob_b + jets.prob_c + jets.prob_light) == pytest.approx(1, abs=1e-5)
    rates = {
        (m.signal, m.background): m.rate
        for m in flavtag.evaluate(tagged).mistags()
        if abs(m.efficiency - 0.8) < 0.01
    }
    assert rates["b", "c"] < 0.06
    assert rates["b", "light"] < 0.01
    assert rates["c", "light"] < 0.2


@pytest.mark.parametrize("category", range(4))
def test_scores_mean_the_same_in_every_category(tagged, category):
    jets = ak.flatten(tagged.jets)
    jets = jets[jets.category == category]
    for name, flavor in (("prob_b", 5), ("prob_c", 4)):
        assert ak.mean(jets[name]) == pytest.approx(ak.mean(jets.true_flavor == flavor), abs=0.03)


def test_categories_follow_table_4(tagged):
    sizes = ak.flatten(ak.num(tagged.jets.vertices.tracks, axis=3))
    n, pseudo = flat(ak.sum(sizes > 1, axis=1)), flat(ak.sum(sizes == 1, axis=1))
    assert flat(tagged.jets.category).tolist() == np.choose(n, [0, 1 + pseudo, 3]).tolist()


def test_vertex_variables_follow_from_the_vertices(tagged):
    jets, primary = ak.broadcast_arrays(tagged.jets, tagged.primary[["x", "y", "z"]], depth_limit=2)
    chosen = jets.category == 3
    jets, primary = ak.flatten(jets[chosen]), ak.flatten(primary[chosen])
    first, second = jets.vertices[:, 0], jets.vertices[:, 1]
    expected = {
        "vtxlen1": np.sqrt(sum((first[k] - primary[k]) ** 2 for k in "xyz")),
        "vtxlen12": (second - first).mag,
        "vtxdirang12": (second - first).deltaangle(second.p4.to_3D()),
        "vtxmass": (first.p4 + second.p4).mass,
        "vtxprob": 1 - (1 - first.probability) * (1 - second.probability),
    }
    for name, values in expected.items():
        assert flat(jets.features[name]) == pytest.approx(flat(values), rel=1e-4), name
    assert ak.all(jets.features.vtxmasspc >= jets.features.vtxmass)
    assert ak.max(jets.features["1vtxprob"]) < 1.01e-3


def test_joint_probability_is_uniform_for_the_fitted_resolution():
    rng = np.random.default_rng(0)
    sample, fresh = 1.2 * rng.standard_t(4, (2, 60_000))
    table = resolution.fit_resolution(resolution.count_significances(sample))
    logs = np.array([resolution.log_track_probability(table, s) for s in fresh[:12_000]])
    joint = [resolution.joint_probability(total, 3) for total in logs.reshape(-1, 3).sum(axis=1)]
    assert stats.kstest(joint, "uniform").pvalue > 0.01
    assert resolution.joint_probability(np.log(0.5 * 0.1 * 0.01), 3) == pytest.approx(0.0187438808)
    assert resolution.joint_probability(0.0, 0) == 1


def test_a_trained_tagger_learns_and_survives_its_file(trained, reco, tmp_path):
    trained.save(tmp_path / "own.zip")
    unseen = flavtag.tag(reco[900:], tmp_path / "own.zip")
    assert unseen.jets.prob_b.tolist() == flavtag.tag(reco[900:], trained).jets.prob_b.tolist()
    curve = flavtag.evaluate(unseen).rocs()["b", "light"]
    assert curve.mistag[curve.index_at(0.7)] < 0.02


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest, files: manifest.update(format_version=99), "upgrade"),
        (lambda manifest, files: manifest["values"]["inputs"]["A"].reverse(), "variables"),
        (lambda manifest, files: files.pop("B.ubj"), "damaged"),
        (
            lambda manifest, files: manifest["values"]["examples"]["C"]["outputs"][0].reverse(),
            "scores",
        ),
    ],
)
def test_a_tagger_that_cannot_be_trusted_is_refused(trained, tmp_path, change, cause):
    with pytest.raises(flavtag.FlavtagError, match=cause):
        flavtag.load_tagger(rewritten(trained, tmp_path / "own.zip", change))


def test_training_refuses_what_it_cannot_learn_from(reco):
    with pytest.raises(flavtag.FlavtagError, match="each flavour"):
        flavtag.train(reco[::3])
    with pytest.raises(flavtag.FlavtagError, match="true_flavor"):
        flavtag.train(ak.without_field(reco, ("jets", "true_flavor")))
    with pytest.raises(flavtag.FlavtagError, match="twice"):
        flavtag.train(iter([reco]))


def test_other_settings_and_strange_inputs_are_reported(events):
    with pytest.warns(TaggerMismatchWarning, match="secondary.min_distance is 0.1, not 0.3"):
        run_chain(events[:9], TWO_JETS.updated({"secondary": {"min_distance": 0.1}}))
    with pytest.warns(TaggerMismatchWarning, match="d0 error"):
        run_chain(with_track_fields(events, cov=events.tracks.cov * 1e4)[:99])


def test_the_shipped_tagger_knows_its_training():
    info = flavtag.load_tagger("lcfiplus").info
    assert sum(info["n_jets"].values()) > 1_000_000
    assert {source["format"] for source in info["trained_on"]} == {"simulation"}
    example_seeds = flavtag.example().attrs["flavtag"]["source"]["seed"]
    assert not {source["seed"] for source in info["trained_on"]} & set(example_seeds)


def test_files_of_format_version_1_still_open():
    stored = flavtag.read(DATA / "tagged_v1.parquet")
    assert stored.tolist() == ak.from_parquet(DATA / "tagged_v1.parquet").tolist()
    assert stored.attrs["flavtag"]["settings"]["n_jets"] == 2
    again = quietly(flavtag.tag, stored, DATA / "lcfiplus_tagger_v1.zip")
    assert flat(again.jets.prob_b) == pytest.approx(flat(stored.jets.prob_b), abs=1e-5)


def test_roc_handles_weights_ties_and_nan():
    curve = roc([0.9, 0.5, 0.5, np.nan], [0.5, 0.1, np.nan], [1, 1, 1, 1], [1, 2, 1])
    assert (curve.cut.tolist(), curve.efficiency.tolist()) == ([0.9, 0.5], [0.25, 0.75])
    assert curve.mistag.tolist() == [0, 0.25]
    assert curve.n_background == pytest.approx(16 / 6)
    unweighted = roc([1.0], np.arange(40) < 3)
    expected = stats.binomtest(3, 40).proportion_ci(0.95, method="wilson")
    assert np.ravel(unweighted.interval(stats.norm.ppf(0.975))) == pytest.approx(tuple(expected))
