import pytest
from matplotlib import cbook, pyplot

from flavtag.plot import style


@pytest.mark.parametrize("text", [r"$\nosuch$", "a $5 b $6", r"x \$ y $", "_mine"])
def test_users_text_is_shown_as_typed(text):
    ax = style.styled_axes()
    ax.plot([0, 1], label=style.literal(text))
    (shown,) = (each.get_text() for each in style.add_legend(ax).get_texts())
    assert not cbook.is_math_text(shown)
    assert shown.replace(r"\$", "$").lstrip("\N{ZERO WIDTH SPACE}") == text


@pytest.mark.parametrize(
    "make",
    [
        lambda: None,
        lambda: pyplot.subplots(2, 2)[1][0, 1],
        lambda: style.panels(2)[1][1],
        lambda: pyplot.figure().add_axes((0.2, 0.2, 0.6, 0.6)),
    ],
)
def test_ratio_panels_lie_under_their_axes_and_share_x(make):
    ax, ratios = style.ratio_axes(make(), 2)
    ax.set_xlim(3, 7)
    ax.figure.draw_without_rendering()
    top, middle, bottom = (each.get_position() for each in (ax, *ratios))
    assert top.y0 >= middle.y1 > middle.y0 >= bottom.y1
    assert top.intervalx == pytest.approx(bottom.intervalx)
    assert ratios[1].get_xlim() == (3, 7)


def test_a_picture_shows_in_a_notebook_without_pyplot():
    figure, _ = style.panels(2, figure=style.Picture())
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert not pyplot.get_fignums()


def test_labels_keep_the_case_of_a_quark_and_of_an_acronym():
    labels = [style.capitalized(text) for text in ("b jets", "charm decays", "true V0s")]
    assert labels == ["b jets", "Charm decays", "True V0s"]
