import numpy as np

import flavtag


def test_the_figure_shows_the_curves(tagged):
    curves = flavtag.evaluate(tagged).rocs()
    left, right = flavtag.plot.roc_figure(curves).axes
    assert [line.get_label() for line in right.lines] == ["b jets", "light jets"]
    assert left.get_xlabel() == "b-jet efficiency"
    efficiency, mistag = left.lines[0].get_data()
    curve = curves["b", "c"]
    expected = curve.mistag[np.searchsorted(curve.efficiency, efficiency)]
    assert np.nan_to_num(mistag).tolist() == expected.tolist()
