import base64
import re
import subprocess
import sys

import pytest

from flavtag import FlavtagError
from flavtag.widgets import event_display, operating_point_explorer
from flavtag.widgets.svg import Scale
from flavtag.widgets.tiles import with_error


def test_a_notebook_without_a_kernel_gets_a_still_picture(tagged):
    bundle = event_display(tagged, event=3)._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in bundle
    assert "Event 3" in bundle["image/svg+xml"]
    encoded = re.search('base64,([^"]*)', bundle["text/html"])[1]
    assert base64.b64decode(encoded).decode() == bundle["image/svg+xml"]


def test_the_picture_saves_as_svg_only(tagged, tmp_path):
    display = event_display(tagged)
    display.save(tmp_path / "event.svg")
    assert (tmp_path / "event.svg").read_text(encoding="utf-8") == display.svg
    with pytest.raises(FlavtagError, match="SVG"):
        display.save(tmp_path / "event.png")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"event": 1200}, "event must be a whole number from 0 to 1199"),
        ({"event": 1.5}, "whole number"),
        ({"cut": float("nan")}, "cut must be a number from 0 to 1"),
        ({"color": "red"}, "color must be one of 'vertex', 'jet', 'truth'"),
        ({"extend": "no"}, "true or false"),
        ({"colour": "jet"}, "unknown control colour: use "),
    ],
)
def test_a_value_that_a_control_cannot_hold_is_refused(tagged, values, message):
    with pytest.raises(FlavtagError, match=message):
        event_display(tagged, **values)


def test_the_browsers_rounding_does_not_move_a_value(tagged):
    explorer = operating_point_explorer(tagged)
    slider = explorer.controls["cut"]
    for cut in (0.1234, 0.5678):
        explorer.set(cut=cut)
    for late_echo in (0.123, 0.568, 0.568):
        slider.set_state({"value": late_echo})
        assert explorer.settings.cut == 0.5678
    slider.set_state({"value": 0.123})
    assert explorer.settings.cut == 0.123


def test_a_failure_takes_the_old_picture_away(tagged):
    explorer = operating_point_explorer(tagged[2::3])  # light quarks
    explorer.set(min_pt=explorer.controls["min_pt"].max)
    explorer.controls["efficiency"].value = 0.77
    shown = explorer.children[-1].value
    assert "needs true b jets" in shown
    assert "<svg" not in shown


def test_the_missing_extra_is_named():
    code = (
        "import sys; sys.modules['ipywidgets'] = None\n"
        "import flavtag.widgets\n"
        "try:\n    flavtag.widgets.Explorer\n"
        "except flavtag.errors.MissingExtraError as error:\n    print(error)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "`notebook` extra" in done.stdout


def test_ticks_and_rounding():
    def labels(*scale, **options):
        return [label for _, label in Scale("", *scale, **options).ticks(6) if label]

    assert labels(-0.15, 0.25) == ["\N{MINUS SIGN}0.1", "0", "0.1", "0.2"]
    assert labels(5e-4, 4, log=True) == ["10⁻³", "10⁻²", "10⁻¹", "1"]
    assert with_error(2.0253, 0.0291) == "2.025 ± 0.029"
    assert with_error(3.506, 0.077) == "3.51 ± 0.08"
