"""CPU time of a whole calibration, and of event weights beside the correctionlib calls they need.

python benchmarks/calibration_speed.py
"""

import os
import tempfile
import time
import warnings
from pathlib import Path

import awkward as ak
import correctionlib
import numpy as np
from mock_jets import SETTINGS, mock_events, mock_jets

from flavtag.calibration import ScaleFactors, calibrate, count_jets


def best_of(repeats, function, *arguments):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments)
        times.append(time.process_time() - start)
    return result, min(times)


def whole_calibration(path):
    points = {f"P{k}": cut for k, cut in enumerate(np.linspace(1.0, 2.6, 12))}
    bins = {"pt_edges": np.geomspace(20, 200, 7), "eta_edges": (0, 0.8, 1.6, 2.5)}
    settings = SETTINGS.updated({"operating_points": points, "template_point": "P5", **bins})
    for size in (400_000, 4_000_000):
        tables = [mock_jets(size, is_data) for is_data in (True, False)]
        counts, counting = best_of(1, lambda t=tables: [count_jets(each, settings) for each in t])
        result, fitting = best_of(1, calibrate, *counts, settings)
        _, writing = best_of(1, result.write, path)
        print(
            f"12 points, 3 x 6 bins, {size:,} jets a table: counting {counting:.2f} s,",
            f"fits {fitting:.2f} s, export {writing:.2f} s; {len(result.problems)} problems",
        )


def event_weights(name, factors, corrections, points):
    """`corrections` are for b and c jets, for light jets, and if there is one for all jets."""
    for size in (100, 10_000, 100_000, 1_000_000):
        jets = mock_events(size)
        flavor, eta, pt = (ak.to_numpy(ak.flatten(jets[k])) for k in ("true_flavor", "eta", "pt"))
        inputs = [(flavor[s], abs(eta[s]), pt[s]) for s in (flavor > 0, flavor == 0)]

        def needed(inputs=inputs):
            for correction, columns in zip(corrections[:2], inputs, strict=True):
                for point in points:
                    correction.evaluate("central", point, *columns)
                for taggability in corrections[2:]:
                    taggability.evaluate("central", *columns[1:])

        maps, repeats = factors.count_tags(jets), 3 if size > 100_000 else 9
        _, ours = best_of(repeats, factors.event_weights, jets, points, maps)
        _, peer = best_of(repeats, needed)
        print(
            f"{name}, {len(points)} points, {size:,} events: {1e3 * ours:.2f} ms,",
            f"{ours / peer:.2f} times correctionlib's {1e3 * peer:.2f} ms",
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # a hundred events leave the maps sparse
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mock.json.gz")
        whole_calibration(path)
        own = correctionlib.CorrectionSet.from_file(str(path))
        used = [own[f"mock_{suffix}"] for suffix in ("comb", "light", "taggability")]
        for points in (["P5"], ["P1", "P5", "P9"]):
            event_weights("flavtag's file", ScaleFactors(path), used, points)
    if reference := os.environ.get("FLAVTAG_REFERENCE_DATA"):
        path = Path(reference, "public/btv/2018_UL_btagging.json.gz")
        cms = correctionlib.CorrectionSet.from_file(str(path))
        factors = ScaleFactors(path, "deepJet", score="score", flavor="true_flavor")
        for points in (["M"], ["L", "M", "T"]):
            event_weights("CMS's file", factors, [cms["deepJet_comb"], cms["deepJet_incl"]], points)
