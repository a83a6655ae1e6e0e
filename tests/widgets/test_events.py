import re
from xml.etree import ElementTree

import awkward as ak
import numpy as np
import pytest
from helpers import make_events, make_track, prompt_tracks, run_chain

import flavtag
from flavtag import FlavtagError
from flavtag.widgets import event_display
from flavtag.widgets.views import SIDE

SVG = "{http://www.w3.org/2000/svg}"
DECAY = np.array([2.0, 0.5, -1.0])


def drawn(display, view, wanted):
    """The points of the wanted paths in one view, in mm from the view's centre."""
    panel = ElementTree.fromstring(display.svg).findall(f"{SVG}svg")[view]
    pixels = [
        np.array(re.findall(r"-?[\d.]+", path.get("d")), float).reshape(-1, 2)
        for path in panel.iter(f"{SVG}path")
        if wanted(path)
    ]
    return [(points / SIDE - 0.5) * (1, -1) * display.settings["width"] for points in pixels]


def tracks_of(display, view, name):
    return drawn(
        display, view, lambda p: p.get("class") == "track" and name in p.findtext(f"{SVG}title")
    )


@pytest.fixture(scope="module")
def decay():
    momenta = (4.0, 1.6, -2.0), (3.0, 0.2, -1.2), (2.0, 0.6, -1.6)
    tracks = [make_track(DECAY, p, charge) for p, charge in zip(momenta, (1, -1, 1), strict=True)]
    events = make_events([prompt_tracks() + tracks], beamspot=(1e-3, 1e-3, 1e-3))
    return flavtag.reconstruct(events, flavtag.LCFIPlus(n_jets=2))


def test_a_decays_tracks_start_where_it_happened(decay):
    display = event_display(decay)
    along, side = (np.array([t[0] for t in tracks_of(display, view, "V1")]) for view in (0, 1))
    assert along == pytest.approx(np.tile(DECAY[:2], (3, 1)), abs=0.01)
    assert side == pytest.approx(np.tile((DECAY[2], np.hypot(*DECAY[:2])), (3, 1)), abs=0.01)


def test_tracks_curve_as_their_charge_and_momentum_say(decay):
    (points,) = tracks_of(event_display(decay, width=5000), 0, "Track 0:")
    radius = 1.0 / (2.99792458e-4 * 3.5)  # 1 GeV and positive, so it turns right, from phi = 1
    centre = radius * np.array([np.sin(1.0), -np.cos(1.0)])
    assert np.hypot(*(points - centre).T) == pytest.approx(radius, abs=2)
    assert np.hypot(*points[-1]) == pytest.approx(1800, abs=5)


@pytest.mark.parametrize("view", [0, 1])
def test_an_ellipse_has_the_vertexs_errors(decay, view):
    display = event_display(decay, center="V1", sigmas=2)
    (outline,) = drawn(display, view, lambda path: path.get("fill-opacity") == "0.25")
    xx, xy, yy, _, _, zz = decay.jets.vertices.cov[0, 0, 0].tolist()
    cos, sin = DECAY[:2] / np.hypot(*DECAY[:2])
    variances = (zz, xx * cos**2 + 2 * xy * cos * sin + yy * sin**2) if view else (xx, yy)
    assert outline.max(axis=0) == pytest.approx(2 * np.sqrt(variances), rel=0.02)


def test_it_steps_through_mistagged_jets_and_wraps_round(tagged):
    jets = tagged.jets
    expected = np.flatnonzero(ak.any((jets.prob_b >= 0.8) & (jets.true_flavor != 5), axis=1))
    display, visited = event_display(tagged, selection="mistagged jet"), []
    for _ in range(len(expected) + 1):
        visited.append(display.settings["event"])
        display.next()
    assert visited == [*expected, expected[0]]
    display.set(event=int(expected[0]))
    display.previous()
    assert display.event.event.tolist() == [tagged.event[expected[-1]]]
    display.set(cut=0.3)
    assert len(display.selected) > len(expected)


def test_a_users_selection_takes_jets_and_its_name_stays_text(tagged, texts):
    name, mask = "<b>p & $x$</b>", tagged.jets.pt > 45
    display = event_display(tagged, {name: mask, "none": np.zeros(1200, bool)}, selection=name)
    assert display.selected.tolist() == np.flatnonzero(ak.any(mask, axis=1)).tolist()
    assert any(text.startswith(f"{name}: 1 of") for text in texts(display))
    display.set(selection="none", event=5)
    display.next()
    assert display.settings["event"] == 5


@pytest.mark.parametrize("mask", [[True], np.arange(1200), "jets.pt > 20", None])
def test_a_selection_must_be_a_mask(tagged, mask):
    with pytest.raises(FlavtagError, match="true or false for each of the 1200 events"):
        event_display(tagged, {"mine": mask})


def test_the_tables_hold_the_events_numbers(tagged, texts):
    shown, event = texts(event_display(tagged, event=3)), tagged[3]
    for jet in event.jets:
        assert {f"{jet.prob_b:.3f}", f"{jet.prob_c:.3f}", f"{jet.energy:.1f}"} <= set(shown)
        assert {f"{mass:.3f}" for mass in jet.vertices.p4.mass} <= set(shown)


@pytest.mark.parametrize("start", [{}, {"event": 3, "center": "V2", "width": 0.1, "color": "jet"}])
def test_the_settings_give_the_same_picture(tagged, start):
    display = event_display(tagged, **start)
    assert event_display(tagged, **display.settings).svg == display.svg


@pytest.mark.parametrize("chain", ["tagged", "d0_tagged"])
def test_every_colouring_and_zoom_draws(chain, request, texts):
    events = request.getfixturevalue(chain)
    display, pictures = event_display(events[events.event % 2 == 1], extend=True), set()
    for number in range(24):
        color, width = ("vertex", "jet", "truth")[number % 3], (0.1, 10, 300, 7000)[number % 4]
        display.set(event=number, color=color, width=width)
        pictures.add(tuple(texts(display)))
    assert len(pictures) == 24


def test_it_offers_only_what_the_events_hold(reco, without_truth, texts):
    display = event_display(without_truth(reco))
    assert display.controls["color"].options == ("vertex", "jet")
    assert not any("tag" in name for name in display.controls["selection"].options)
    assert "Truth" not in texts(display)


def test_empty_and_broken_events_are_shown_with_their_flags(texts):
    broken = make_track((0, 0, 0), (1, 0, 0)) | {"d0": np.nan}
    events = run_chain(make_events([[], [broken], [*prompt_tracks(), broken]]))
    display = event_display(events)
    for number, flag in enumerate(("NO_PRIMARY", "NO_PRIMARY", "BAD_TRACKS")):
        for width in (1, 5000):
            display.set(event=number, width=width)
            assert flag in texts(display)[0]


def test_it_needs_reconstructed_events(events, tagged):
    with pytest.raises(FlavtagError, match=r"call flavtag\.reconstruct"):
        event_display(events)
    with pytest.raises(FlavtagError, match="no events"):
        event_display(tagged[:0])


def test_a_masked_event_shows_as_an_empty_one(tagged, texts):
    display = event_display(ak.mask(tagged[:2], [False, True]))
    assert "PV" not in texts(display)
    display.next()
    assert "PV" in texts(display)
