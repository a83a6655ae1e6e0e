import pytest
from helpers import make_events, quietly

import flavtag
from flavtag import FlavtagError
from flavtag.tagging.vertex_matching import match_vertices
from flavtag.widgets import vertexing_explorer
from flavtag.widgets.inputs import chain_code
from flavtag.widgets.tiles import percent


@pytest.mark.parametrize(
    ("sample", "cuts"),
    [
        ("reco", {"min_distance": 1.0, "primary_max_track_chi2": 9, "reject_v0s": False}),
        ("dijets", {"min_d0_significance": 1.5, "min_pt": 1.0}),
        ("d0_tagged", {"min_decay_significance": 0}),
    ],
)
def test_it_shows_what_its_settings_reconstruct(sample, cuts, request, texts):
    events = request.getfixturevalue(sample)[:200]
    explorer = vertexing_explorer(events, weighted=True)
    before = explorer.vertices.tracks.tolist()
    explorer.set(**cuts)
    again = quietly(flavtag.reconstruct, events, explorer.settings)
    assert explorer.vertices.tracks.tolist() == again.vertices.tracks.tolist() != before
    matches = match_vertices(again)
    assert {percent(matches.efficiency("bottom")), percent(matches.purity())} <= set(
        texts(explorer)
    )
    assert eval(chain_code(explorer.settings)) == explorer.settings
    explorer.reset()
    assert explorer.vertices.tracks.tolist() == before


@pytest.mark.parametrize("sample", ["events", "dijets"])
def test_every_control_changes_the_vertices_at_an_end_of_its_range(sample, request, texts):
    explorer = vertexing_explorer(request.getfixturevalue(sample), max_events=300)
    start = explorer.vertices.tracks.tolist()
    for name in explorer.controls.keys() - {"weighted"}:
        control, found = explorer.controls[name], []
        for value in (control.min, control.max) if hasattr(control, "min") else (False,):
            control.value = value
            assert "Vertex mass [GeV]" in texts(explorer)
            found.append(explorer.vertices.tracks.tolist())
        assert any(vertices != start for vertices in found), name
        explorer.reset()


def test_it_starts_from_a_given_chain_even_outside_a_sliders_range(events):
    chain = flavtag.LCFIPlus(n_jets=3).updated({"secondary": {"min_distance": 7.77, "max_z0": 5}})
    assert vertexing_explorer(events[:20], chain).settings == chain


def test_without_truth_it_counts_vertices(reco, without_truth, texts):
    explorer = vertexing_explorer(without_truth(reco), max_events=100)
    assert explorer.matches is None
    per_event = sum(map(len, reco.vertices.x[:100].tolist())) / 100
    assert {"100 events", f"{per_event:.2f}"} <= set(texts(explorer))


def test_events_with_no_tracks_draw_and_bad_input_is_refused(events, texts):
    assert "0.00" in texts(vertexing_explorer(make_events([[], []]), min_pt=1))
    for arguments, message in (((events[:0],), "no events"), ((events, "d0"), "chain must be")):
        with pytest.raises(FlavtagError, match=message):
            vertexing_explorer(*arguments)
