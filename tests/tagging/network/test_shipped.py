import os
import pickle
import subprocess
import sys
from importlib import resources

import awkward as ak
import numpy as np
import pytest
from helpers import DATA, PAPER_BEAMSPOT, TWO_JETS, flat, quietly, reference

import flavtag
from flavtag.tagging.inputs import jet_inputs, jets_of
from flavtag.tagging.network.features import groups_of

PARTS = ["prob_b", "prob_c", "prob_light", "prob_gluon", "prob_tau"]


def mistag(tagged, signal, efficiency, background):
    return flavtag.evaluate(tagged).unweighted().roc(signal, background).mistag_at(efficiency).rate


def test_it_is_the_default_and_its_probabilities_add_up(network_tagged, d0_tagged):
    hadronic = flavtag.tag(d0_tagged)
    for events, fields in ((network_tagged, PARTS), (hadronic, PARTS[:3])):
        jets = events.jets
        assert events.attrs["flavtag"]["tagger"]["kind"] == "network"
        assert [name for name in jets.fields if name.startswith("prob_")] == fields
        assert np.allclose(flat(jets.prob_b + jets.prob_c + jets.prob_light), 1, atol=1e-6)
    jets = network_tagged.jets
    assert ak.all(jets.prob_gluon + jets.prob_tau <= jets.prob_light + 1e-6)
    untaggable = flat(hadronic.jets.prob_light[~hadronic.jets.taggable])
    assert set(untaggable) == {1.0}


def test_another_taggers_fields_do_not_stay(network_tagged, tagged, d0_tagged):
    assert flavtag.tag(tagged).jets.fields == network_tagged.jets.fields
    assert flavtag.tag(network_tagged, "lcfiplus").jets.fields == tagged.jets.fields
    assert flavtag.tag(flavtag.tag(d0_tagged), "mva-bl").jets.fields == d0_tagged.jets.fields


def test_it_beats_the_papers_taggers(network_tagged, tagged, d0_tagged):
    for point in (("b", 0.9, "c"), ("c", 0.8, "b"), ("c", 0.8, "light")):
        assert mistag(network_tagged, *point) < 0.6 * mistag(tagged, *point)
    point = ("b", 0.9, "light")
    assert mistag(flavtag.tag(d0_tagged), *point) < 0.7 * mistag(d0_tagged, *point)


def test_it_beats_lcfiplus_on_the_reference_samples():
    parts = []
    for name, flavor in (("zbb", 5), ("zcc", 4), ("zuds", 0)):
        events = flavtag.read(reference(f"lcfiplus/{name}_input.parquet"), beamspot=PAPER_BEAMSPOT)
        reco = quietly(flavtag.reconstruct, events, TWO_JETS)
        parts.append(ak.with_field(reco, flavor, ("jets", "true_flavor")))
    ours, theirs = ([flavtag.tag(each, name) for each in parts] for name in ("network", "lcfiplus"))
    for point in (("b", 0.9, "c"), ("c", 0.5, "b"), ("c", 0.8, "b"), ("c", 0.8, "light")):
        assert mistag(ours, *point) < 0.6 * mistag(theirs, *point)


def test_it_finds_gluons_and_taus():
    pytest.importorskip("pythia8mc", reason="install the simulate extra")
    quarks, gluons, taus = (
        flavtag.tag(quietly(flavtag.reconstruct, flavtag.simulate(name, 100), TWO_JETS)).jets
        for name in ("hss", "hgg", "htautau")
    )
    for jets, code in ((quarks, 3), (gluons, 21), (taus, 15)):
        assert ak.mean(jets.true_parton == code) > 0.9
    assert flavtag.tagging.roc(gluons.prob_gluon, quarks.prob_gluon).area() > 0.7
    assert flavtag.tagging.roc(taus.prob_tau, quarks.prob_tau).area() > 0.95


def test_the_order_of_tracks_and_neutrals_does_not_matter(events, network_tagged):
    turned = events[:300]
    for name in ("tracks", "neutrals"):
        turned[name] = turned[name][:, ::-1]
    expected = network_tagged[:300]
    reco = quietly(flavtag.reconstruct, turned, TWO_JETS)
    for name in PARTS:
        assert np.allclose(flat(flavtag.tag(reco).jets[name]), flat(expected.jets[name]), atol=1e-4)


def test_a_score_does_not_depend_on_the_other_events(reco, network_tagged):
    for start, stop in ((0, 1), (7, 9), (20, 55)):
        assert ak.array_equal(flavtag.tag(reco[start:stop]).jets, network_tagged[start:stop].jets)


@pytest.mark.parametrize("chain", ["lcfiplus", "d0"])
def test_onnx_runtime_and_pytorch_agree(chain, reco, d0_tagged):
    pytest.importorskip("torch", reason="install the train extra")
    from flavtag.tagging.network import export

    events = reco if chain == "lcfiplus" else d0_tagged
    network = export.network_from(
        flavtag.load_tagger("network", chain).to_parts()[1]["weights.npz"]
    )
    jets, scores = jets_of(events), ak.flatten(flavtag.tag(events).jets)
    for batch, numbers, _ in groups_of(events, jets, jet_inputs(events, jets)):
        expected = export.probabilities(network, batch)
        assert np.allclose(flat(scores.prob_b)[numbers], expected[:, 0], rtol=0, atol=1e-4)
        assert np.allclose(flat(scores.prob_c)[numbers], expected[:, 1], rtol=0, atol=1e-4)


@pytest.mark.parametrize("chain", ["lcfiplus", "d0"])
def test_the_files_are_small_and_name_no_path(chain):
    tagger = flavtag.load_tagger("network", chain)
    assert tagger.chain == chain
    assert (
        len((resources.files("flavtag.tagging") / f"models/network-{chain}.zip").read_bytes()) < 2e6
    )
    assert b".py" not in tagger.to_parts()[1]["network.onnx"]
    assert all(source["seed"] >= 1_000_000 for source in tagger.info["trained_on"])


def test_the_other_chains_network_is_refused(reco):
    with pytest.raises(flavtag.FlavtagError, match="needs events from the d0 chain"):
        flavtag.tag(reco[:2], flavtag.load_tagger("network", "d0"))
    with pytest.raises(flavtag.FlavtagError, match="unknown chain"):
        flavtag.load_tagger("network", "pp")


def test_it_can_be_pickled(reco, network_tagged):
    copy = pickle.loads(pickle.dumps(flavtag.load_tagger("network")))
    assert ak.array_equal(flavtag.tag(reco[:9], copy).jets, network_tagged[:9].jets)


def test_tagging_needs_no_pytorch_and_sends_no_telemetry():
    code = """import os, sys, flavtag
def audit(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(audit)
flavtag.tag(flavtag.reconstruct(flavtag.example()[:2], flavtag.LCFIPlus(n_jets=2)))
print({"torch", "xgboost"} & set(sys.modules))"""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.stdout.split() == [b"1", b"set()"], done.stderr


def test_a_network_of_format_version_1_gives_its_scores_still():
    """This also holds the inputs to their definitions, which stored networks depend on."""
    stored = flavtag.read(DATA / "network_tagged_v1.parquet")
    again = flavtag.tag(stored, DATA / "network_tagger_v1.zip")
    for name in PARTS:
        assert np.allclose(flat(again.jets[name]), flat(stored.jets[name]), rtol=0, atol=1e-4)
