"""Every widget in a real JupyterLab, moved with the mouse and the keyboard."""

import nbformat
import pytest
from jupyter_lab import PICTURE, SETUP, control, find_chromium, jupyter_lab
from playwright.sync_api import expect

from flavtag.widgets import event_display

pytestmark = pytest.mark.skipif(
    find_chromium() is None,
    reason="no Chromium to drive JupyterLab: install it, or set FLAVTAG_CHROMIUM to its path",
)
expect.set_options(timeout=60_000)
# Each cell, and a slider in it.
CELLS = {
    "event": ("widgets.event_display(tagged, event=3)", "Field of view"),
    "vertexing": ("widgets.vertexing_explorer(tagged[:200])", "Distance [mm]"),
    "clustering": ("widgets.clustering_explorer(tagged[:50])", "Jets"),
    "cones": ("widgets.clustering_explorer(dijets)", "Radius"),
    "operating point": ("widgets.operating_point_explorer(dijets, point='Tight')", "Cut"),
    "System8": ("widgets.system8_explorer()", "Jets in data"),
    "SystemN": ("widgets.systemn_explorer()", "Template shift"),
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with jupyter_lab(tmp_path_factory.mktemp("lab")) as lab:
        setup = SETUP + (
            "tagged = tag(flavtag.example('zqq'), flavtag.LCFIPlus(n_jets=2))\n"
            "dijets = tag(flavtag.example('dijets'), flavtag.D0())"
        )
        lab.outputs = lab.run({"setup": setup} | {name: cell[0] for name, cell in CELLS.items()})
        yield lab


def drag(output, label, share):
    """Pull a slider's handle to a share of its length."""
    slider = control(output, label)
    slider.locator(".noUi-handle").hover()
    track, mouse = slider.locator(".noUi-base").bounding_box(), output.page.mouse
    mouse.down()
    mouse.move(track["x"] + share * track["width"], track["y"], steps=12)
    mouse.up()


def test_a_named_cut_survives_being_shown_and_linked_sliders_settle(lab):
    output = lab.outputs["operating point"]
    expect(output.locator(PICTURE)).to_contain_text("(Tight)")
    control(output, "Named point").locator("select").select_option("Loose")
    expect(output.locator(PICTURE)).to_contain_text("(Loose)")
    drag(output, "Efficiency", 0.6)
    lab.wait_for_kernel()
    shown = output.locator(PICTURE).text_content().partition("b efficiency")[2]
    assert control(output, "Efficiency").locator(".widget-readout").inner_text() == "0.60"
    assert 60.0 <= float(shown.split()[0]) < 60.5


@pytest.mark.parametrize("name", CELLS)
def test_a_slider_changes_what_is_shown(lab, name):
    output = lab.outputs[name]
    picture = output.locator(PICTURE)
    expect(picture).to_be_visible()
    lab.wait_for_kernel()
    before = picture.inner_html(), picture.screenshot()
    drag(output, CELLS[name][1], 0.8)
    lab.wait_for_kernel()
    assert picture.inner_html() != before[0]
    assert picture.screenshot() != before[1]


def test_the_display_jumps_to_the_next_mistagged_jet(lab, network_tagged):
    output = lab.outputs["event"]
    selected = event_display(network_tagged, selection="mistagged jet").selected
    control(output, "Step through").locator("select").select_option("mistagged jet")
    expect(output.locator(PICTURE)).to_contain_text(f"Event {selected[selected >= 3][0]}")
    output.get_by_role("button", name="Next event").click()
    expect(output.locator(PICTURE)).to_contain_text(f"Event {selected[selected >= 3][1]}")


def test_merges_step_from_each_events_jets(lab):
    output = lab.outputs["clustering"]
    drag(output, "Jets", 2 / 7)
    for index in range(1, 6):
        output.get_by_role("button", name="Next event").click()
        expect(output.locator(PICTURE)).to_contain_text(f"Event {index}:")
        lab.wait_for_kernel()
        assert "Clusters left3from" in output.locator(PICTURE).text_content()
    output.get_by_role("button", name="Next merge").click()
    expect(output.locator(PICTURE)).to_contain_text("Clusters left2from")


def test_the_picture_follows_the_theme(lab):
    picture = lab.outputs["event"].locator(PICTURE)
    expect(picture.locator("rect").first).to_have_css("fill", "rgb(255, 255, 255)")
    lab.page.emulate_media(color_scheme="dark")
    expect(picture.locator("rect").first).to_have_css("fill", "rgb(17, 17, 17)")
    expect(picture.locator("text").first).to_have_css("fill", "rgb(255, 255, 255)")


def test_a_saved_notebook_shows_the_still_picture_before_it_is_trusted(lab, tagged):
    bundle = event_display(tagged)._repr_mimebundle_()
    del bundle["application/vnd.jupyter.widget-view+json"]
    output = nbformat.v4.new_output("display_data", data=bundle)
    with lab.another_page() as other:
        other.open("saved.ipynb", [nbformat.v4.new_code_cell("display", outputs=[output])])
        expect(other.page.locator(".jp-OutputArea img")).to_have_js_property("naturalWidth", 900)


def test_the_page_asked_no_other_host(lab):
    assert lab.requests
    assert [url for url in lab.requests if not url.startswith(lab.address)] == []
