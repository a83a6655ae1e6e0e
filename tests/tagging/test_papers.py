import re

import numpy as np
import pytest

import flavtag
from flavtag.tagging import papers
from flavtag.tagging.mva.names import SVT_SETS


def both(cell):
    """Our value and the paper's."""
    ours, theirs = re.fullmatch(r"(.*) \((.*)\)", cell).groups()
    return ours, theirs


def number(cell):
    return float(cell.split()[0])


def test_the_default_cuts_are_the_papers(d0_tagged):
    has_vertex = {name: d0_tagged.jets.scores[name] > 0 for name in SVT_SETS}
    svt = papers.svt_table(flavtag.evaluate(d0_tagged).unweighted(), has_vertex)
    for _, cells in (*papers.v0_table().rows, *svt.rows[:4]):
        assert all(ours == theirs for ours, theirs in map(both, cells))
    b_jets = d0_tagged.jets[d0_tagged.jets.taggable & (d0_tagged.jets.true_flavor == 5)]
    shown = number(svt["b jets with a vertex, %", "SVT3"])
    assert shown == pytest.approx(100 * np.mean(b_jets.scores.svt3 > 0), abs=0.1)


def test_the_tables_hold_the_evaluations_numbers(tagged):
    evaluation = flavtag.evaluate(tagged)
    ours, theirs = both(papers.track_table(evaluation)["of one parent", "charm"])
    assert (number(ours), theirs) == (
        pytest.approx(evaluation.track_table()[2, 2], abs=0.1),
        "38.9",
    )
    ours, theirs = both(papers.vertex_table(evaluation)["(1, 1)", "b"])
    assert (number(ours), theirs) == (
        pytest.approx(evaluation.vertex_table()[4, 0], abs=0.1),
        "13.5",
    )
    in_d = np.mean(tagged.jets.category[tagged.jets.true_flavor == 5] == 3)
    shown = number(papers.category_table(evaluation)["D: 2 vertices", "b"])
    assert shown == pytest.approx(100 * in_d, abs=0.1)


def test_a_rate_of_zero_is_shown_as_a_limit(tagged):
    evaluation = flavtag.evaluate(tagged)
    perfect = evaluation.with_scores(b=(evaluation.flavors == 5) + evaluation.pt / 1000)
    table = papers.mistag_table({"ours": evaluation, "perfect": perfect})
    assert table["perfect", "80% b: c"].startswith("< 0.1")
    assert table["perfect", "80% c: b"] == "-"
    curve = evaluation.roc("c", "b")
    expected = 100 * curve.mistag[curve.index_at(0.8)]
    assert number(table["ours", "80% c: b"]) == pytest.approx(expected, abs=0.3)


def test_every_variable_of_the_paper_is_listed(tagged):
    tracks, vertices = (papers.variable_table(tagged, k) for k in (5, 6))
    assert (len(tracks.rows), len(vertices.rows)) == (19, 19)
    assert float(tracks["jprobr", "b : light"]) > 0.9
    assert vertices["vtxlen2", "times"] == "1/E"
    assert vertices["vtxlen2", "b : light"] == "-"


def test_operating_points_stand_beside_d0s(d0_tagged):
    evaluation = flavtag.evaluate(d0_tagged)
    table = papers.operating_point_table(evaluation)
    assert [both(table["Tight", column])[1] for column in table.columns] == [
        *("0.225", "1.4", "51.6", "15.4")
    ]
    with pytest.raises(flavtag.FlavtagError, match="LCFIPlus chain"):
        papers.vertex_table(evaluation)
