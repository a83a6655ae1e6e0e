import awkward as ak
import numpy as np
import pytest
from helpers import flat

import flavtag
from flavtag.cli import main
from flavtag.tagging import TrainingSettings

pytest.importorskip("torch", reason="install the train extra")
SHORT = TrainingSettings(n_epochs=2)


@pytest.fixture(scope="module")
def sample(reco):
    return reco[:600]


@pytest.fixture(scope="module")
def trained(sample):
    return flavtag.train(sample, "network", SHORT)


def area(reco, tagger):
    return flavtag.evaluate(flavtag.tag(reco, tagger)).roc("b", "light").area()


def test_it_learns_and_survives_its_file(trained, reco, tmp_path):
    trained.save(tmp_path / "own.zip")
    assert area(reco[600:], tmp_path / "own.zip") == area(reco[600:], trained) > 0.9
    assert trained.info["validation"]
    assert "prob_gluon" not in flavtag.tag(reco[:2], trained).jets.fields  # it saw none


class StoppedError(Exception):
    pass


def test_an_interrupted_training_goes_on_to_the_same_network(
    trained, sample, tmp_path, monkeypatch
):
    def stop(stage, done, total):
        if stage == "epoch 2 of 2" and done == 3:
            raise StoppedError

    monkeypatch.setattr("flavtag.tagging.network.training._CHECKPOINT_SECONDS", 0.0)
    options = {"checkpoint": tmp_path / "state"}
    with pytest.raises(StoppedError):
        flavtag.train(sample, "network", SHORT, stop, **options)
    saved = options["checkpoint"].read_bytes()
    for events, settings in ((sample[1:], SHORT), (sample, TrainingSettings(n_epochs=3))):
        with pytest.raises(flavtag.FlavtagError, match="other events or settings"):
            flavtag.train(events, "network", settings, **options)
    assert options["checkpoint"].read_bytes() == saved

    steps = []
    resumed = flavtag.train(sample, "network", SHORT, lambda *now: steps.append(now), **options)
    assert steps[0][:2] == ("epoch 2 of 2", 4)
    assert resumed.to_parts()[1]["weights.npz"] == trained.to_parts()[1]["weights.npz"]

    options["checkpoint"].write_bytes(saved[:1000])
    with pytest.raises(flavtag.FlavtagError, match="damaged"):
        flavtag.train(sample, "network", SHORT, **options)


def test_the_command_fine_tunes_to_other_labels(d0_tagged, tmp_path, capsys, monkeypatch):
    """With c and light swapped, the shipped network is wrong until it has learnt."""
    flavors = d0_tagged.jets.true_flavor
    swapped = ak.with_field(
        d0_tagged, ak.where(flavors == 5, 5, 4 - flavors), ("jets", "true_flavor")
    )
    monkeypatch.chdir(tmp_path)
    flavtag.write(swapped, "in.parquet")
    command = "train in.parquet --fine-tune network --epochs 3 --learning-rate 0.003 -o own.zip"
    assert main(command.split()) == 0
    assert "held out" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.parquet", "own.zip"]

    tagger, shipped = flavtag.load_tagger("own.zip"), flavtag.load_tagger("network", "d0")
    assert tagger.info["training"]["start"] == shipped.info["checksum"]
    assert list(tagger.operating_points) == list(shipped.operating_points)
    is_c = flat((swapped.jets.true_flavor == 4) & swapped.jets.taggable)
    before, after = (flat(flavtag.tag(swapped, t).jets.prob_c)[is_c] for t in (shipped, tagger))
    assert np.mean(after) > np.mean(before) + 0.2


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (("network", TrainingSettings(n_rounds=5)), {}, "no setting n_rounds"),
        (("lcfiplus", SHORT), {}, "no setting n_epochs"),
        (("lcfiplus",), {"fine_tune": "network"}, "only a network"),
        ((), {"fine_tune": "lcfiplus"}, "only a network"),
        (("network",), {"checkpoint": "no/such/folder/state"}, "create the folder"),
        (("network",), {}, "at least 100 jets"),
    ],
)
def test_what_cannot_work_is_refused(reco, arguments, options, cause):
    with pytest.raises(flavtag.FlavtagError, match=cause):
        flavtag.train(reco[:30], *arguments, **options)


def test_a_missing_pytorch_is_named(reco, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(flavtag.errors.MissingExtraError, match="`train` extra"):
        flavtag.train(reco, "network")
