import awkward as ak
import pytest

import flavtag
from flavtag.io.parquet_pieces import encode, join


def test_joined_pieces_are_the_file_that_one_writer_makes(tagged, tmp_path):
    # From 15 row groups up, the footer spells their number in another way.
    events = ak.with_field(tagged, ak.Array(["a", None] * (len(tagged) // 2)), "label")
    pieces = [[events[:0]], [events[:700], events[700:701]], [events[k : k + 2] for k in range(16)]]
    flavtag.write([chunk for piece in pieces for chunk in piece], tmp_path / "one.parquet")
    join(map(encode, pieces), tmp_path / "joined.parquet")
    assert (tmp_path / "joined.parquet").read_bytes() == (tmp_path / "one.parquet").read_bytes()


def test_pieces_with_other_fields_are_refused(events, tagged, tmp_path):
    with pytest.raises(flavtag.FlavtagError, match="different fields"):
        join([encode([events[:3]]), encode([tagged[:3]])], tmp_path / "joined.parquet")
    assert not list(tmp_path.iterdir())
