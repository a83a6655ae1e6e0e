import pickle

import awkward as ak
import numpy as np
import pyarrow.parquet
import pytest
import uproot
from helpers import DATA, TWO_JETS

import flavtag

SUFFIXES = pytest.mark.parametrize("suffix", ["parquet", "root"])


@SUFFIXES
def test_tagged_events_come_back_whole(tagged, tmp_path, suffix):
    path = tmp_path / f"a: b.{suffix}"
    flavtag.write(iter([tagged[:0], tagged[:70], tagged[70:100]]), path)
    read = flavtag.read(path)
    assert read.type == tagged[:100].type
    assert read.tolist() == tagged[:100].tolist()
    assert read.attrs["flavtag"]["settings"] == TWO_JETS.to_dict()
    assert read.jets.mass[0, 0] == tagged.jets.mass[0, 0]
    assert pickle.loads(pickle.dumps(read)).event.tolist() == read.event.tolist()
    for start, stop in ((60, 80), (70, None), (-5, None), (30, 20)):
        part = flavtag.read(path, entry_start=start, entry_stop=stop)
        assert part.event.tolist() == read.event[start:stop].tolist()
    assert [e for chunk in flavtag.iterate(path, 30) for e in chunk.event] == read.event.tolist()


@SUFFIXES
def test_no_events_keep_their_type(tagged, tmp_path, suffix):
    flavtag.write(tagged[:0], tmp_path / f"a.{suffix}")
    assert flavtag.read(tmp_path / f"a.{suffix}").type == tagged[:0].type


@SUFFIXES
def test_selections_and_a_users_own_fields_are_kept(tmp_path, suffix):
    events = flavtag.read(DATA / "d0_tagged_v1.parquet")
    events["label"] = ak.Array(["a", "b", "cd"])
    events["leading"] = ak.firsts(events.jets.prob_b[events.jets.prob_b > 0.5])
    events["maybe"] = ak.mask(np.arange(3), [True, False, True])
    selected = events[[2, 0, 1]]
    selected["jets"] = selected.jets[selected.jets.pt > 25]
    flavtag.write([events, selected], tmp_path / f"a.{suffix}")
    read = flavtag.read(tmp_path / f"a.{suffix}")
    assert read.type.content == events.type.content
    assert read.tolist() == events.tolist() + selected.tolist()


def test_a_root_file_of_version_1_opens_whole():
    stored, expected = (flavtag.read(DATA / f"tagged_v1.{s}") for s in ("root", "parquet"))
    assert stored.type == expected.type
    assert stored.tolist() == expected.tolist()
    assert stored.attrs["flavtag"]["settings"] == expected.attrs["flavtag"]["settings"]


def test_one_changed_bit_in_parquet_is_noticed(events, tmp_path):
    path = tmp_path / "a.parquet"
    flavtag.write(events[:100], path)
    columns = pyarrow.parquet.read_metadata(path).row_group(0).to_dict()["columns"]
    largest = max(columns, key=lambda column: column["total_compressed_size"])
    content = bytearray(path.read_bytes())
    content[largest["data_page_offset"] + 5000] ^= 1
    path.write_bytes(content)
    with pytest.raises(flavtag.FlavtagError, match="damaged"):
        flavtag.read(path)


def test_uproot_reads_the_root_file(tagged, tmp_path):
    flavtag.write(tagged[:20], tmp_path / "a.ROOT")
    with uproot.open(tmp_path / "a.ROOT") as file:
        assert file["Events"]["jets.prob_b"].array().tolist() == tagged.jets.prob_b[:20].tolist()


@SUFFIXES
def test_a_failed_write_leaves_the_old_file_and_nothing_else(events, tagged, tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    path.write_text("old")
    with pytest.raises(flavtag.FlavtagError, match="different fields"):
        flavtag.write([events[:5], tagged[:5]], path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize(("name", "cause"), [("a.slcio", "LCIO"), ("memory://a.root", "URL")])
def test_destinations_that_cannot_be_served(events, name, cause):
    with pytest.raises(flavtag.FlavtagError, match=cause):
        flavtag.write(events[:1], name)
