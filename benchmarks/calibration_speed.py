"""The calibration's fits, and event weights beside the correctionlib calls that they need."""

import tempfile
from functools import partial
from pathlib import Path

import awkward as ak
import correctionlib
import numpy as np
from calibration_toys import ALL_POINTS, TIGHT, efficiencies
from mock_jets import SETTINGS, mock_events, mock_jets
from timing import Target, reference_data, timed_row

from flavtag import calibration
from flavtag.calibration.toys import System8Toy, SystemNToy


def _fits():
    one, twelve = (System8Toy(**efficiencies(points)).draw() for points in ([TIGHT], ALL_POINTS))
    toy = SystemNToy(**efficiencies(ALL_POINTS), template_jets=10_000)
    counts, templates, heavy = toy.draw()
    mass_fit = partial(calibration.fit_templates, counts.sum(1).at(..., slice(1, None)), templates)
    for name, job, limit in (
        ("system8, one point", partial(calibration.system8, *one), 5),
        ("system8, twelve points", partial(calibration.system8, *twelve), 50),
        ("fit_templates", mass_fit, None),
        ("systemn, twelve points", partial(calibration.systemn, counts, heavy, mass_fit()), 50),
    ):
        yield (row := timed_row(name, "Toy jets", int(toy.jets), job))
        if limit:
            yield Target(name, 1e3 * row.seconds, limit, "ms")


def _whole(plan, path):
    points = {f"P{k}": cut for k, cut in enumerate(np.linspace(1.0, 2.6, 12))}
    bins = {"pt_edges": np.geomspace(20, 200, 7), "eta_edges": (0, 0.8, 1.6, 2.5)}
    settings = SETTINGS.updated({"operating_points": points, "template_point": "P5", **bins})
    size, results = plan.pick(400_000, 1_000_000, 4_000_000), []
    tables = [mock_jets(size, is_data) for is_data in (True, False)]
    counts = [calibration.count_jets(table, settings) for table in tables]
    for name, job in {
        "count_jets": partial(calibration.count_jets, tables[1], settings),
        "add_counts": partial(calibration.add_counts, [counts[0]] * 2),
        "calibrate": lambda: results.append(calibration.calibrate(*tables, settings)),
        "Calibration.write": lambda: results[0].write(path),
        "ScaleFactors": partial(calibration.ScaleFactors, path),
    }.items():
        yield (row := timed_row(name, "Mock jets", size, job))
        if name == "calibrate":
            yield Target("calibrate, twelve points in 3 x 6 bins", row.seconds, 60, "s")


def _event_weights(plan, file, factors, corrections, points):
    """`corrections` are for b and c jets, for light jets, and if there is one for all jets."""
    maps = factors.count_tags(mock_events(10_000))
    name = f"event_weights, {file}, {'one point' if len(points) == 1 else 'three points'}"
    for size in sorted({100, *plan.sizes}):
        jets = mock_events(size)
        flavor, eta, pt = (ak.to_numpy(ak.flatten(jets[k])) for k in ("true_flavor", "eta", "pt"))
        inputs = [(flavor[s], abs(eta[s]), pt[s]) for s in (flavor > 0, flavor == 0)]

        def needed(inputs=inputs):
            for correction, columns in zip(corrections[:2], inputs, strict=True):
                for point in points if len(columns[0]) else ():
                    correction.evaluate("central", point, *columns)
                for taggability in corrections[2:] if len(columns[0]) else ():
                    taggability.evaluate("central", *columns[1:])

        job = partial(factors.event_weights, jets, points, maps)
        job()
        yield (row := timed_row(name, "Mock events", size, job, ("correctionlib", needed), 25))
        if size >= 100:
            ratio = row.seconds / row.peer_seconds
            yield Target(f"{name}, {size:,} events", ratio, 1.5, "x correctionlib")


def measure(plan):
    yield from _fits()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mock.json.gz")
        yield from _whole(plan, path)
        own, factors = (
            correctionlib.CorrectionSet.from_file(str(path)),
            calibration.ScaleFactors(path),
        )
    used = [own[f"mock_{suffix}"] for suffix in ("comb", "light", "taggability")]
    for points in (["P5"], ["P1", "P5", "P9"]):
        yield from _event_weights(plan, "flavtag's file", factors, used, points)
    path = reference_data() / "public/btv/2018_UL_btagging.json.gz"
    cms = correctionlib.CorrectionSet.from_file(str(path))
    factors = calibration.ScaleFactors(path, "deepJet", score="score", flavor="true_flavor")
    used = [cms["deepJet_comb"], cms["deepJet_incl"]]
    for points in (["M"], ["L", "M", "T"]):
        yield from _event_weights(plan, "CMS's file", factors, used, points)
