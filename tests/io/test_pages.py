import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import reference

from flavtag.io.pages import read_field


def assert_as_uproot_reads(field, start, stop):
    ours, theirs = ak.Array(read_field(field, start, stop)), field.array(start, stop)
    assert ak.array_equal(ours, theirs, equal_nan=True, dtype_exact=True)


def cluster(counts):
    values = np.arange(sum(counts)) // 1000
    lists = ak.unflatten(values + 0.1, counts)
    fields = {"list": lists, "pair": ak.zip({"a": ak.values_astype(lists, "u4"), "b": lists})}
    fields["nested"] = ak.unflatten(ak.unflatten(values, np.ones(len(values), int)), counts)
    for kind in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"):
        fields[kind] = -np.array(counts).astype(kind)
    return ak.Array(fields | {"flag": np.array(counts) > 1, "text": ["a"] * len(counts)})


@pytest.mark.parametrize("codec", [uproot.ZLIB(1), uproot.ZSTD(1), None], ids=repr)
def test_pages_of_every_codec_type_and_size(tmp_path, codec):
    # Too small to be compressed, ordinary, and empty.
    clusters = [cluster(c) for c in ([2], np.random.default_rng(0).poisson(20, 100), [0] * 50)]
    with uproot.recreate(tmp_path / "a.root", compression=codec) as file:
        ntuple = file.mkrntuple("t", clusters[0].layout.form)
        for each in clusters:
            ntuple.extend(each)
    with uproot.open(tmp_path / "a.root") as file:
        fields = dict(file["t"].iteritems())
        for name in ("pair", "flag", "text"):
            assert read_field(fields.pop(name), 0, 151) is None
        for field in fields.values():
            for start, stop in ((0, 151), (40, 60), (100, 102), (101, 151)):
                assert_as_uproot_reads(field, start, stop)


def test_the_split_columns_that_root_writes_are_left_to_uproot():
    with uproot.open(reference("public/edm4hep/edm4hep_example_rntuple.root")) as file:
        assert read_field(file["events"]["MCParticleCollection"]["PDG"], 0, 3) is None
