import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import reference

from flavtag.io import baskets
from flavtag.records import flat


def assert_as_uproot_reads(branch, start, stop):
    ours = flat.wrap(flat.nest(*baskets.read_lists(branch, start, stop)))
    assert ak.array_equal(ours, branch.array(entry_start=start, entry_stop=stop), equal_nan=True)


@pytest.mark.parametrize("codec", [uproot.ZLIB(1), uproot.ZSTD(1), uproot.LZ4(1), None], ids=repr)
def test_baskets_of_every_codec_and_size(tmp_path, codec):
    rng = np.random.default_rng(0)
    with uproot.recreate(tmp_path / "a.root", compression=codec) as file:
        tree = file.mktree("t", {"x": "var * float64"})
        # Too small to be compressed, ordinary, empty, and too large for one block.
        for counts in ([1], rng.poisson(20, 100), [0] * 50, [3, 2_200_000, 2]):
            tree.extend({"x": ak.unflatten(np.arange(sum(counts)) // 1000 + 0.1, counts)})
    with uproot.open(tmp_path / "a.root") as file:
        for start, stop in ((0, 154), (40, 60), (100, 152)):
            assert_as_uproot_reads(file["t"]["x"], start, stop)


def test_baskets_that_root_wrote_are_inflated_here(monkeypatch):
    monkeypatch.delattr(baskets, "_unpacked_by_uproot")
    with uproot.open(reference("delphes/idea_zbb.root")) as file:
        for name in ("EFlowTrack.Charge", "Particle.PID", "Particle.Px"):
            assert_as_uproot_reads(file["Delphes"][name], 7, 290)
