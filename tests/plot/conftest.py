import matplotlib
import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def drawn_without_side_effects():
    """Every figure that a test leaves must render, and matplotlib's settings must be untouched."""
    matplotlib.use("agg")
    before = dict(matplotlib.rcParams)
    yield
    try:
        for number in pyplot.get_fignums():
            pyplot.figure(number).draw_without_rendering()
    finally:
        pyplot.close("all")
    assert dict(matplotlib.rcParams) == before
