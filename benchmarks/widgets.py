"""Each widget: the time to make it, and from a move of a control to the new picture.

Run as a script with a path, this saves the README's picture of the event display there.
"""

import io
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from jupyter_lab import PICTURE, SETUP, control, find_chromium, jupyter_lab
from PIL import Image
from samples import PILEUP, SAMPLES, repeated, simulated
from timing import Row, Skipped, Target, timed_row

import flavtag
from flavtag import widgets

N_MOVES = 7
# The call and the control's label. The events are `zbb` and `ttbar`.
MOVES = (
    ("event_display(zbb)", "Next event"),
    ("event_display(zbb)", "Field of view"),
    ("vertexing_explorer(zbb, max_events=len(zbb))", "Distance [mm]"),
    ("vertexing_explorer(zbb, max_events=len(zbb))", "Primary track χ²"),
    ("clustering_explorer(zbb)", "Seed cone [rad]"),
    ("clustering_explorer(zbb, merges=0)", "Next merge"),
    ("operating_point_explorer(zbb)", "Cut"),
    ("operating_point_explorer(zbb)", "Jet pT [GeV]"),
    ("system8_explorer()", "κ, b jets"),
    ("systemn_explorer(template_jets=1000)", "Template shift"),
    ("event_display(ttbar)", "Next event"),
    ("clustering_explorer(ttbar)", "Radius"),
)
_TIME_A_MOVE = """target => new Promise(done => {
    const picture = target.closest(".flavtag").querySelector(".flavtag-picture");
    const watcher = new MutationObserver(() => {
        watcher.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
    });
    watcher.observe(picture, {childList: true, subtree: true});
    const start = performance.now();
    if (target.tagName == "BUTTON") target.click();
    else target.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight"}));
})"""


def _setup_code(plan, folder, n_events):
    flavtag.write(repeated(simulated(plan, "zbb"), n_events), folder / "zbb.parquet")
    flavtag.write(PILEUP.events(plan, N_MOVES + 2), folder / "ttbar.parquet")
    return SETUP + (
        f"zbb = tag(flavtag.read({str(folder / 'zbb.parquet')!r}), flavtag.LCFIPlus(n_jets=2))\n"
        f"ttbar = tag(flavtag.read({str(folder / 'ttbar.parquet')!r}), flavtag.D0())\n"
    )


def _seconds_on_the_page(lab, output, label):
    """The median wall time from the key or click to the next frame with the new picture."""
    target = control(output, label).locator(".noUi-handle")
    if label.startswith("Next"):
        target = output.get_by_role("button", name=label)
    output.locator(PICTURE).scroll_into_view_if_needed()
    lab.wait_for_kernel()
    element = target.element_handle()
    return np.median([element.evaluate(_TIME_A_MOVE) for _ in range(N_MOVES)]) / 1e3


def measure_browser(plan):
    if not find_chromium():
        raise Skipped("there is no Chromium")
    size, moves, rows = plan.pick(40, 1000), plan.pick(MOVES[:2], MOVES), []
    cells = {k: f"widgets.{call}" for k, (call, _) in enumerate(moves)}
    with tempfile.TemporaryDirectory() as folder, jupyter_lab(Path(folder)) as lab:
        outputs = lab.run({"setup": _setup_code(plan, Path(folder), size)} | cells)
        for k, (call, label) in enumerate(moves):
            sample = ("Z to bb", size) if "zbb" in call else ("Toy jets", 0)
            sample = (PILEUP.name, N_MOVES + 2) if "ttbar" in call else sample
            name = f"{call.partition('(')[0]}: {label}"
            seconds = _seconds_on_the_page(lab, outputs[k], label)
            rows.append(Row(name, *sample, seconds, interface="Browser"))
            yield rows[-1]
    slowest = max(row.seconds for row in rows)
    yield Target("The slowest widget, from a move to the new picture", 1e3 * slowest, 300, "ms")


def measure(plan):
    for explorer in (widgets.system8_explorer, widgets.systemn_explorer):
        explorer()
        yield timed_row(explorer.__name__, "Toy jets", 0, explorer)
    for sample in SAMPLES:
        reco = flavtag.reconstruct(sample.events(plan, plan.pick(40, 1000)), sample.chain)
        distinct = flavtag.tag(reco)
        for size in (size for size in plan.sizes if size <= sample.chunk):
            tagged = repeated(distinct, size)
            explorers = [widgets.event_display, widgets.clustering_explorer]
            explorers += [widgets.vertexing_explorer]
            explorers += [widgets.operating_point_explorer] * (size > 1)  # it needs each flavour
            for explorer in explorers:
                explorer(distinct[:40])
                yield timed_row(explorer.__name__, sample.name, size, partial(explorer, tagged))


def save_image(path):
    """The event display as the README shows it."""
    call = "widgets.event_display(tag(flavtag.example(), flavtag.LCFIPlus(n_jets=2)), event=3)"
    with tempfile.TemporaryDirectory() as folder, jupyter_lab(Path(folder), scale=1.5) as lab:
        shot = lab.run({"display": SETUP + call})["display"].locator(".flavtag").screenshot()
    image = Image.open(io.BytesIO(shot)).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


if __name__ == "__main__":
    save_image(sys.argv[1])
