from collections import Counter

import awkward as ak
import numpy as np
import pytest

import flavtag
from flavtag.tagging.vertex_matching import VERTEX_KINDS, match_vertices


def by_hand(event, min_purity, min_share, cascades):
    """The kind of each vertex, and for each findable decay its kind and whether it was found."""

    def decay(track):
        if cascades and track["true_origin"] in (1, 2) and track["true_b_ancestor"] >= 0:
            return "bottom", track["true_b_ancestor"]
        kind = {1: "bottom", 2: "charm", 3: "other"}.get(track["true_origin"])
        return kind and (kind, track["true_parent"])

    decays = [decay(track) for track in event["tracks"]]
    sizes, matched = Counter(filter(None, decays)), []
    for members in event["vertices"]:
        counts = Counter(filter(None, (decays[k] for k in members)))
        best, n = counts.most_common(1)[0] if counts else (None, 0)
        good = n >= max(2, min_purity * len(members), min_share * sizes[best])
        matched.append(best if good else ("fake", None))
    findable = [key for key, n in sizes.items() if n >= 2 and key[0] != "other"]
    return [kind for kind, _ in matched], [(key[0], key in matched) for key in findable]


@pytest.mark.parametrize("options", [(0.65, 0.0, True), (1.0, 0.6, True), (0.65, 0.0, False)])
def test_matches_agree_with_a_loop_over_events(reco, options):
    events = reco[5:305]
    truth = events.tracks[["true_origin", "true_parent", "true_b_ancestor"]]
    rows = ak.zip({"tracks": truth, "vertices": events.vertices.tracks}, depth_limit=1).tolist()
    kinds, decays = zip(*(by_hand(row, *options) for row in rows), strict=True)
    names = ("min_purity", "min_share", "cascades")
    matches = match_vertices(events, **dict(zip(names, options, strict=True)))
    assert [VERTEX_KINDS[k] for k in matches.vertices.kind] == [k for e in kinds for k in e]
    found = zip(matches.decays.kind, matches.decays.is_found, strict=True)
    assert Counter((VERTEX_KINDS[k], f) for k, f in found) == Counter(d for e in decays for d in e)


def test_efficiency_rises_with_the_flight_and_charm_is_light(reco):
    matches = match_vertices(reco)
    near, far = matches.efficiency_by("distance", [0, 0.2, 100], "charm").rate
    assert near < 0.1 < 0.6 < far
    assert matches.purity().rate > 0.95
    assert matches.vertices.mass == pytest.approx(ak.flatten(reco.vertices.p4.mass), abs=1e-6)
    counts = matches.mass_counts([0, 2.3, 4])
    assert counts["charm"][1] < 0.05 * counts["charm"][0]
    assert sum(each.sum() for each in counts.values()) == ak.sum(ak.num(reco.vertices))
    assert str(matches.purity()) in repr(matches)


def test_weights_count(reco):
    events = ak.with_field(reco[:90], np.arange(90) < 30, "weight")
    assert match_vertices(events).efficiency() == match_vertices(reco[:30]).efficiency()


def test_no_vertices_and_no_events(reco):
    matches = match_vertices(reco[:9], reco.vertices[:9, :0])
    assert matches.efficiency().rate == 0
    assert np.isnan(matches.purity().rate)
    assert repr(match_vertices(reco[:0])) == "0 vertices"


def test_bad_input_is_named(reco):
    with pytest.raises(flavtag.FlavtagError, match="truth"):
        match_vertices(ak.without_field(reco[:3], ("tracks", "true_origin")))
    with pytest.raises(flavtag.FlavtagError, match="same events"):
        match_vertices(reco[:3], reco.vertices[:4])
    with pytest.raises(flavtag.FlavtagError, match="'bottom'"):
        match_vertices(reco[:3]).efficiency("b")
