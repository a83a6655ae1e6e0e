import pickle
import subprocess
import sys

import awkward as ak
import numpy as np
import pytest
from helpers import PARAMETERS, flat

import flavtag


def test_jets_add_like_four_vectors(tagged):
    pairs = ak.combinations(tagged.jets, 2, fields=["a", "b"])
    px, py, pz, energy = (
        flat(ak.sum(tagged.jets[n], axis=1)) for n in ("px", "py", "pz", "energy")
    )
    assert flat((pairs.a + pairs.b).mass) == pytest.approx(
        np.sqrt(energy**2 - px**2 - py**2 - pz**2)
    )
    assert not any("Jet" in str(key) for key in ak.behavior)


def test_different_records_mix(tagged):
    event = tagged[0]
    total = event.jets[0] + event.tracks[0] + event.neutrals[0]
    parts = event.jets[0].energy + event.tracks[0].energy + event.neutrals[0].energy
    assert total.energy == pytest.approx(parts)
    flight = event.vertices[0] - event.primary
    assert flight.z == event.vertices[0].z - event.primary.z
    assert event.vertices[0].p4.mass > 0


def test_arrays_unpickle_in_a_new_process(tagged):
    jets = tagged[tagged.status == 0][:3].jets
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).mass[0, 0])"
    done = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(jets), capture_output=True
    )
    assert float(done.stdout) == jets.mass[0, 0]
    assert pickle.loads(pickle.dumps(tagged.jets.pt)).tolist() == tagged.jets.pt.tolist()


def test_take_follows_links_at_any_depth(tagged):
    events = tagged[:20]
    deep = flavtag.take(events.tracks, events.jets.vertices.tracks)
    assert flat(ak.sum(deep.px, axis=-1)) == pytest.approx(flat(events.jets.vertices.p4.px))
    one = events[0]
    assert flavtag.take(one.tracks, one.jets.tracks).d0.tolist() == [
        one.tracks.d0[links].tolist() for links in one.jets.tracks
    ]


def test_take_keeps_missing_links_and_refuses_wrong_ones():
    values = ak.Array([[1, 2], [3]])
    assert flavtag.take(values, ak.Array([[1, None], None])).tolist() == [[2, None], None]
    for links, cause in (([[2], []], "outside"), ([[-1], []], "outside"), ([[0]], "2 events")):
        with pytest.raises(flavtag.FlavtagError, match=cause):
            flavtag.take(values, ak.Array(links))


def test_a_helix_and_a_field_are_enough(events):
    bare = ak.Array({"tracks": events.tracks[[*PARAMETERS, "cov"]][:50]})
    with pytest.raises(flavtag.FlavtagError, match="b_field"):
        flavtag.as_events(bare)
    completed = flavtag.as_events(bare, b_field=3.5)
    assert flat(completed.tracks.pt) == pytest.approx(flat(events.tracks.pt[:50]))
    assert completed.tracks.charge.tolist() == events.tracks.charge[:50].tolist()
    assert set(flat(completed.tracks.n_vertex_hits)) == {-1}
    assert not flat(completed.tracks.has_lepton_id).any()
    assert np.isinf(flat(completed.beamspot.sigma_z)).all()


def test_a_field_that_contradicts_the_input_warns_and_wins(events):
    with pytest.warns(flavtag.errors.FlavtagWarning, match="3.5 T"):
        halved = flavtag.as_events(events[:5], b_field=1.75)
    assert flat(halved.tracks.pt) == pytest.approx(flat(events.tracks.pt[:5]) / 2)


@pytest.mark.parametrize("beamspot", [(1, 2), (1, 0, 1), (1, np.nan, 1), "wide"])
def test_a_bad_beam_spot_is_refused(events, beamspot):
    with pytest.raises(flavtag.FlavtagError, match=r"beam ?spot"):
        flavtag.as_events(events[:1], beamspot=beamspot)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"secondary": {"max_mas": 3}}, "secondary.max_mas: did you mean max_mass"),
        ({"alpha": 3}, "did you mean jets.alpha"),
        ({"primary": {"max_d0": "20"}}, "max_d0 must be a number"),
        ({"jets": {"seeds": 1}}, "true or false"),
        ({"jets": 4}, "JetSettings"),
        ({"n_jets": 2.5}, "whole number"),
        ({"n_jets": 0}, "from 1 up"),
        ({"refiner": {"min_distance": float("nan")}}, "0 or more"),
    ],
)
def test_bad_settings_are_named(changes, cause):
    with pytest.raises(flavtag.FlavtagError, match=cause):
        flavtag.LCFIPlus().updated(changes)
