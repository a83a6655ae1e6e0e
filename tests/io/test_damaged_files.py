"""Damaged copies of LCIO files, read in a child process that has a cap on time and memory.

Run this file as a script, with a folder and a number of copies, for a longer search.
"""

import os
import resource
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from lcio_files import VERSIONS, lcio_bytes

import flavtag

EXTREMES = (0, 1, 2, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0xFFFFFFFC, 0x7FC00000, 1 << 18, 1 << 28)


def damaged_copy(content, rng):
    words = np.frombuffer(content, ">u4").copy()
    # Counts, lengths and flags are small numbers, and damage to them matters most.
    places = np.flatnonzero((words > 0) & (words < 1 << 20)) if rng.random() < 0.7 else len(words)
    at = rng.choice(places, rng.integers(1, 4))
    match rng.integers(6):
        case 0:
            return content[: rng.integers(len(content))]
        case 1:
            words = np.delete(words, at)
        case 2:
            words[at] ^= (1 << rng.integers(32, size=len(at))).astype(np.uint32)
        case 3:
            words[at] = rng.choice(EXTREMES, len(at))
        case 4:
            words[at] += rng.integers(-3, 4, len(at)).astype(np.uint32)
        case 5:
            words[at] = rng.choice(words, len(at))
    return words.astype(">u4").tobytes()


def fuzz(folder, n_copies):
    events, rng = flavtag.example("zqq")[:2], np.random.default_rng(6)
    events["tracks"], events["neutrals"] = events.tracks[:, :4], events.neutrals[:, :2]
    originals = [lcio_bytes(events, version, compress=False) for version in VERSIONS]
    originals.append(lcio_bytes(events))
    path, outcomes = Path(folder, "a.slcio"), Counter()
    path.write_bytes(originals[0])
    flavtag.read(path)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + (256 << 20),) * 2)
    for copy in range(n_copies):
        path.write_bytes(damaged_copy(originals[copy % len(originals)], rng))
        try:
            flavtag.read(path)
            outcomes["read"] += 1
        except flavtag.FlavtagError as error:
            # Only the last resort names another exception, such as a kernel's IndexError.
            assert error.__cause__ is None, f"copy {copy}: {error}"  # noqa: PT017
            outcomes["refused"] += 1
    print(outcomes["read"], outcomes["refused"])


def test_damaged_lcio_is_read_or_refused(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", __file__, tmp_path, "700"],
        env=os.environ | checked | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    n_read, n_refused = map(int, done.stdout.split())
    assert min(n_read, n_refused) > 100


if __name__ == "__main__":
    fuzz(sys.argv[1], int(sys.argv[2]))
