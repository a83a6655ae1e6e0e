"""Time each reader beside the least that reading its file can cost, on one core.

    FLAVTAG_REFERENCE_DATA=... python benchmarks/readers.py [--events 5000]

For a ROOT file that is uproot, opening it and reading the branches that flavtag reads: all at once
or one by one, whichever is faster. For LCIO it is reading and decompressing the records. Each
reference file is timed as it is, and with its events repeated. The exit status is 1 if a target
is missed.
"""

import argparse
import gc
import os
import struct
import sys
import tempfile
import time
import warnings
import zlib
from pathlib import Path
from unittest import mock

import awkward as ak
import numpy as np
import uproot

import flavtag
from flavtag.io.root import Entries

ROOT_TARGET, LCIO_TARGET = 1.3, 3.0
# File, tree, field, and the share of --events to repeat it to.
ROOT_FILES = (
    ("delphes/idea_zbb.root", "Delphes", None, 1.0),
    ("delphes/cms_ttbar.root", "Delphes", 3.8, 0.2),
    ("public/edm4hep/test_FCC_Winter2023.root", "events", None, 1.0),
    ("public/edm4hep/p8_ee_WW_ecm240_edm4hep.root", "events", None, 0),
    ("public/edm4hep/output_jettags.root", "events", None, 0),
    ("public/physlite/uproot-issue-951.root", "CollectionTree", 2.0, 1.0),
    ("public/nanoaod/nano_tt_v15.root", "Events", None, 4.0),
    ("public/nanoaod/pfnano.root", "Events", 3.8, 0.1),
)
LCIO_FILES = ("test_DST.slcio", "DST01-06_first10.slcio", "test_miniDST.slcio")


def least_times(*jobs, repeats=3):
    """The jobs take turns, so that all meet the same machine."""
    times = np.full((repeats, len(jobs)), np.inf)
    for turn, number in np.ndindex(times.shape):
        gc.collect()
        start = time.process_time()
        jobs[number]()
        times[turn, number] = time.process_time() - start
    return times.min(axis=0)


def branches_read(path, b_field):
    """Their names in the file."""
    names, lists = set(), Entries.lists

    def noting(entries, name):
        branch = entries._tree.branches[name]
        names.add(getattr(branch, "path", branch.name))
        return lists(entries, name)

    with mock.patch.object(Entries, "lists", noting):
        flavtag.read(path, b_field=b_field)
    return sorted(names)


def by_uproot(path, tree_name, names, at_once):
    with uproot.open(path, array_cache=None, handler=uproot.MemmapSource) as file:
        tree = file[tree_name]
        if at_once:
            return tree.arrays(filter_name=set(names).__contains__)
        if hasattr(tree, "branches"):
            tree = dict(tree.iteritems(recursive=True, full_paths=False))
        return {name: tree[name].array() for name in names}


def repeat_root(path, tree_name, b_field, n_events, target):
    """Write the branches in use again. PHYSLITE's lists of lists need an RNTuple."""
    arrays = by_uproot(path, tree_name, branches_read(path, b_field), at_once=False)
    order = np.arange(1000) % len(next(iter(arrays.values())))
    for name, values in arrays.items():
        values = values["ref"] if values.fields == ["ref"] else values
        arrays[name] = ak.to_packed(ak.without_parameters(values)[order[:n_events]])
    with uproot.recreate(target) as file:
        if tree_name == "CollectionTree":
            links = {n.rpartition(".")[0] for n in arrays if n.endswith("m_persKey")}
            for name in links:
                members = {m: arrays.pop(f"{name}.{m}") for m in ("m_persKey", "m_persIndex")}
                arrays[name] = ak.zip(members)
            arrays = ak.Array({name.replace(".", ":"): values for name, values in arrays.items()})
            tree_name = "EventData"
            tree = file.mkrntuple(tree_name, arrays.layout.form)
        else:
            arrays = {name.split("[")[0]: values for name, values in arrays.items()}
            # One counter for each collection, as in the real files.
            tree = file.mktree(
                tree_name,
                {name: values.type.content for name, values in arrays.items()},
                counter_name=lambda name: (
                    "n" + name.split("_" if tree_name == "Events" else ".")[0]
                ),
            )
        for _ in range(max(n_events // 1000, 1)):
            tree.extend(arrays)
    return target, tree_name


def time_root(path, tree_name, b_field):
    names = branches_read(path, b_field)
    ours, *theirs = least_times(
        lambda: flavtag.read(path, b_field=b_field),
        lambda: by_uproot(path, tree_name, names, at_once=True),
        lambda: by_uproot(path, tree_name, names, at_once=False),
    )
    return ours, min(theirs)


def decompress(path):
    with path.open("rb") as file:
        while head := file.read(20):
            length, _, options, stored, full = struct.unpack(">5I", head)
            file.seek(length - 20, os.SEEK_CUR)
            data = file.read(stored + -stored % 4)
            if options & 1:
                zlib.decompress(data, bufsize=full)


def report(name, path, b_field, ours, theirs, target):
    with flavtag.io.open_events(path, b_field=b_field) as file:
        n_events = len(file)
    met = target is None or ours <= target * theirs
    verdict = "" if target is None else f"{'within' if met else 'MISSES'} {target}"
    times = f"{1e3 * ours:9.1f} {1e3 * theirs:9.1f} {ours / theirs:6.2f}"
    print(f"{name:42} {n_events:7} {times}  {verdict}", flush=True)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5000)
    parser.add_argument("--only", default="", help="time only the files with this in their name")
    arguments = parser.parse_args()
    data, met = Path(os.environ["FLAVTAG_REFERENCE_DATA"]), []
    warnings.simplefilter("ignore", flavtag.errors.DataQualityWarning)
    print(f"{'file':42} {'events':>7} {'read, ms':>9} {'least, ms':>9} {'ratio':>6}")
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "large")
        for name, tree, b_field, share in ROOT_FILES:
            if arguments.only not in name:
                continue
            path, target = data / name, None if tree == "Events" else ROOT_TARGET
            met.append(report(path.name, path, b_field, *time_root(path, tree, b_field), target))
            if share:
                written = repeat_root(path, tree, b_field, int(share * arguments.events), large)
                met.append(
                    report("  repeated", large, b_field, *time_root(*written, b_field), target)
                )
        for name in LCIO_FILES:
            path = data / "public/lcio" / name
            if arguments.only not in name:
                continue
            copies = arguments.events // 5 // len(flavtag.read(path))
            large.write_bytes(path.read_bytes() * max(copies, 1))
            for label, file in ((name, path), ("  repeated", large)):
                times = least_times(lambda f=file: flavtag.read(f), lambda f=file: decompress(f))
                met.append(report(label, file, None, *times, LCIO_TARGET))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
