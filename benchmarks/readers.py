"""Time each reader, and a whole job from file to tagged file, beside merely reading the file.

For a ROOT file that is uproot, opening it and reading the branches that flavtag reads: all at once
or one by one, whichever is faster. For LCIO it is reading the records, and zlib decompressing them.
Each reference file is timed as it is, and with its events repeated. To time your own ROOT files:

python benchmarks/readers.py FILE... [--b-field T]
"""

import argparse
import os
import struct
import tempfile
import warnings
import zlib
from functools import partial
from pathlib import Path
from unittest import mock

import awkward as ak
import numpy as np
import report
import uproot
from timing import Row, Target, best_times, reference_data

import flavtag
from flavtag.io.root import Entries

ROOT_TARGET, LCIO_TARGET, TAGGING_TARGET = 1.3, 3.0, 3.0
# File, tree, field, and the share of the events to repeat it to.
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
TO_TAG = ("idea_zbb.root", "test_FCC_Winter2023.root")
LCIO_FILES = ("test_DST.slcio", "DST01-06_first10.slcio", "test_miniDST.slcio")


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


def repeat_root(path, tree_name, b_field, n_events, target, merged=False):
    """Write the branches in use again, in baskets of 1,000 events, which zlib finds repeats in.

    If `merged`, each basket holds the file's events once, as after ROOT's hadd. PHYSLITE's lists of
    lists need an RNTuple.
    """
    arrays = by_uproot(path, tree_name, branches_read(path, b_field), at_once=False)
    n_own = len(next(iter(arrays.values())))
    order = np.arange(n_own if merged else 1000) % n_own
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
        for _ in range(max(n_events // len(order), 1)):
            tree.extend(arrays)
    return target, tree_name


def tag_file(path, output):
    chain = flavtag.LCFIPlus(n_jets=2)
    chunks = (flavtag.reconstruct(chunk, chain) for chunk in flavtag.iterate(path))
    flavtag.write((flavtag.tag(chunk, "lcfiplus") for chunk in chunks), output)


def time_root(sample, path, tree_name, b_field, repeats, output):
    names = branches_read(path, b_field)
    jobs = {
        "Reading": partial(flavtag.read, path, b_field=b_field),
        True: partial(by_uproot, path, tree_name, names, at_once=True),
        False: partial(by_uproot, path, tree_name, names, at_once=False),
    }
    if output:
        jobs["File to tagged file"] = partial(tag_file, path, output)
    times = best_times(jobs, repeats)
    uproot_time = min(times.pop(True), times.pop(False))
    with flavtag.io.open_events(path, b_field=b_field) as file:
        size = len(file)
    for name, seconds in times.items():
        yield Row(name, sample, size, seconds, None, "uproot", uproot_time)
        if tree_name != "Events":  # NanoAOD has no target
            limit = ROOT_TARGET if name == "Reading" else TAGGING_TARGET
            yield Target(f"{name}: {sample}", seconds / uproot_time, limit, "x uproot")


def decompress(path):
    with path.open("rb") as file:
        while head := file.read(20):
            length, _, options, stored, full = struct.unpack(">5I", head)
            file.seek(length - 20, os.SEEK_CUR)
            data = file.read(stored + -stored % 4)
            if options & 1:
                zlib.decompress(data, bufsize=full)


def time_lcio(sample, path, repeats):
    size = len(flavtag.read(path))
    jobs = {"ours": partial(flavtag.read, path), "zlib": partial(decompress, path)}
    ours, theirs = best_times(jobs, repeats).values()
    yield Row("Reading", sample, size, ours, None, "zlib", theirs)
    yield Target(f"Reading: {sample}", ours / theirs, LCIO_TARGET, "x zlib")


def measure(plan):
    data, n_events, repeats = reference_data(), plan.pick(100, 5000, 20_000), plan.pick(1, 5)
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "large")
        for name, tree, b_field, share in plan.pick(ROOT_FILES[:1], ROOT_FILES):
            path = data / name
            output = Path(folder, "tagged.parquet") if path.name in TO_TAG else None
            yield from time_root(path.name, path, tree, b_field, repeats, output)
            for kind in ("repeated", "merged") if output else ("repeated",) * bool(share):
                size = int(share * n_events)
                written = repeat_root(path, tree, b_field, size, large, kind == "merged")
                yield from time_root(f"{path.name}, {kind}", *written, b_field, repeats, output)
        for name in plan.pick(LCIO_FILES[:1], LCIO_FILES):
            path = data / "public/lcio" / name
            yield from time_lcio(name, path, 3 * repeats)
            large.write_bytes(path.read_bytes() * max(n_events // 10 // len(flavtag.read(path)), 1))
            yield from time_lcio(f"{name}, repeated", large, repeats)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--b-field", type=float)
    options = parser.parse_args()
    warnings.simplefilter("ignore", flavtag.errors.FlavtagWarning)
    with tempfile.TemporaryDirectory() as folder:
        for path in options.files:
            with uproot.open(path) as file:
                tree = next(name for _, name, *_ in ROOT_FILES if name in file)
            output = Path(folder, "tagged.parquet") if tree in ("Delphes", "events") else None
            for result in time_root(path.name, path, tree, options.b_field, 5, output):
                print(report.describe(result))


if __name__ == "__main__":
    main()
