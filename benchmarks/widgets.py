"""Time each widget, from a move of a control to the new picture.

    python benchmarks/widgets.py [--events 1000] [--image docs/images/event-display.png]

"Python" is the widget's own CPU time. "Wall" runs from the key or click to the next frame with the
new picture, in JupyterLab and headless Chromium on this machine, and "All CPU" is what they and the
kernel used for that. The events are fresh from the simulation. The exit status is 1 if a median
wall time is over 300 ms.
"""

import argparse
import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from jupyter_lab import PICTURE, SETUP, control, jupyter_lab
from matplotlib.figure import Figure
from PIL import Image

import flavtag

LIMIT = 300  # ms
N_MOVES = 10
# The call, the control's name and its label. The events are `zbb` and `ttbar`.
MOVES = (
    ("event_display(zbb)", "event", "Next event"),
    ("event_display(zbb)", "width", "Field of view"),
    ("vertexing_explorer(zbb, max_events=len(zbb))", "min_distance", "Distance [mm]"),
    ("vertexing_explorer(zbb, max_events=len(zbb))", "primary_max_track_chi2", "Primary track χ²"),
    ("clustering_explorer(zbb)", "cone", "Seed cone [rad]"),
    ("clustering_explorer(zbb, merges=0)", "merges", "Next merge"),
    ("operating_point_explorer(zbb)", "cut", "Cut"),
    ("operating_point_explorer(zbb)", "min_pt", "Jet pT [GeV]"),
    ("system8_explorer()", "kappa_b", "κ, b jets"),
    ("systemn_explorer(template_jets=1000)", "template_mass_scale", "Template shift"),
    ("event_display(ttbar)", "event", "Next event"),
    ("clustering_explorer(ttbar)", "radius", "Radius"),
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


def setup_code(folder, n_events):
    flavtag.write(flavtag.simulate("zbb", n_events, seed=51), folder / "zbb.parquet")
    flavtag.write(flavtag.simulate("pp-ttbar", N_MOVES + 2, seed=52), folder / "ttbar.parquet")
    return SETUP + (
        f"zbb = tag(flavtag.read({str(folder / 'zbb.parquet')!r}), flavtag.LCFIPlus(n_jets=2))\n"
        f"ttbar = tag(flavtag.read({str(folder / 'ttbar.parquet')!r}), flavtag.D0())\n"
    )


def in_python(widget, name):
    moved, times = widget.controls[name], []
    for _ in range(N_MOVES):
        start = time.process_time()
        if hasattr(moved, "options"):
            moved.index += 1
        else:
            moved.value += moved.step
        times.append(1e3 * (time.process_time() - start))
    return times


def in_browser(lab, output, label):
    target = control(output, label).locator(".noUi-handle")
    if label.startswith("Next"):
        target = output.get_by_role("button", name=label)
    output.locator(PICTURE).scroll_into_view_if_needed()
    lab.wait_for_kernel()
    element, before = target.element_handle(), cpu_of_programs()
    times = [element.evaluate(_TIME_A_MOVE) for _ in range(N_MOVES)]
    return times, (cpu_of_programs() - before) / N_MOVES


def cpu_of_programs():
    """The milliseconds that the browser, the server and the kernel have used; not Playwright."""
    programs = [p for p in psutil.Process().children(recursive=True) if p.name() != "node"]
    return 1e3 * sum(sum(program.cpu_times()[:2]) for program in programs)


def matplotlib_time():
    """The least that a matplotlib widget of the same size pays: two kept axes, drawn to a PNG."""
    figure, times = Figure(figsize=(9, 4.6), dpi=100), []
    for ax in figure.subplots(1, 2):
        ax.plot(np.arange(20.0))
    for _ in range(N_MOVES):
        start = time.process_time()
        figure.savefig(io.BytesIO(), format="png")
        times.append(1e3 * (time.process_time() - start))
    return np.median(times)


def save_image(path):
    """The event display as the README shows it."""
    call = "widgets.event_display(tag(flavtag.example(), flavtag.LCFIPlus(n_jets=2)), event=3)"
    with tempfile.TemporaryDirectory() as folder, jupyter_lab(Path(folder), scale=1.5) as lab:
        shot = lab.run({"display": SETUP + call})["display"].locator(".flavtag").screenshot()
    image = Image.open(io.BytesIO(shot)).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=1000)
    parser.add_argument("--image", help="only save a screenshot of the event display here")
    options = parser.parse_args()
    if options.image:
        return save_image(options.image)

    with tempfile.TemporaryDirectory() as folder:
        setup, names = setup_code(Path(folder), options.events), {}
        exec(setup, names)
        cells = {k: f"widgets.{call}" for k, (call, _, _) in enumerate(MOVES)}
        cpu = [in_python(eval(cells[k], names), name) for k, (_, name, _) in enumerate(MOVES)]
        with jupyter_lab(Path(folder)) as lab:
            outputs = lab.run({"setup": setup} | cells)
            wall = [in_browser(lab, outputs[k], label) for k, (_, _, label) in enumerate(MOVES)]

    print(f"zbb: {options.events} Z to bb events; ttbar: LHC events at a pile-up of 20. In ms:")
    print(f"{'':46}{'':24}{'Python':>8}{'All CPU':>9}{'Wall':>7}{'worst':>7}")
    for (call, name, _), own, (whole, total) in zip(MOVES, cpu, wall, strict=True):
        times = f"{np.median(own):8.0f}{total:9.0f}{np.median(whole):7.0f}{max(whole):7.0f}"
        print(f"{call:46}{name:24}{times}")
    print(f"{'matplotlib, two axes with one line each':70}{matplotlib_time():8.0f}")
    return int(max(np.median(whole) for whole, _ in wall) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
