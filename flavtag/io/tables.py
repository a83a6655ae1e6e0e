"""Flat tables in Parquet and ROOT files, such as calibration's one row for each jet."""

from collections.abc import Callable, Iterator

import awkward as ak

from flavtag._files import PathLike
from flavtag.errors import FlavtagError
from flavtag.io.locations import open_binary, open_root
from flavtag.io.reading import naming_the_file

_ROWS = 500_000  # in a chunk


def table_columns(path: PathLike, tree: str | None = None) -> dict[str, list[str]]:
    """The column names of each table in a file. A Parquet file's one table has the name ""."""
    import pyarrow.parquet

    with naming_the_file(str(path)), open_binary(path) as file:
        magic = file.read(4)
        if magic == b"PAR1":
            return {"": pyarrow.parquet.ParquetFile(file).schema_arrow.names}
        if magic != b"root":
            raise FlavtagError("it is neither a Parquet nor a ROOT file")
        with open_root(path) as root:
            names = root.keys(cycle=False, filter_classname=["TTree", "TNtuple*", "*RNTuple"])
            if tree is not None and tree not in names:
                raise FlavtagError(f"it has no tree {tree!r}, only: {', '.join(names) or 'none'}")
            return {name: root[name].keys() for name in ([tree] if tree else names)}


def table_chunks(
    path: PathLike, table: str, choose: Callable[[list[str]], list[str]]
) -> Iterator[ak.Array]:
    """The columns that `choose` picks from a table's names, in at least one chunk of rows."""
    import pyarrow.parquet

    with naming_the_file(str(path)):
        if table:
            with open_root(path) as root:
                tree = root[table]
                wanted = choose(tree.keys())
                for start in range(0, max(tree.num_entries, 1), _ROWS):
                    rows = {
                        "entry_start": start,
                        "entry_stop": min(start + _ROWS, tree.num_entries),
                    }
                    yield ak.Array({name: tree[name].array(**rows) for name in wanted})
            return
        with open_binary(path) as file:
            parquet = pyarrow.parquet.ParquetFile(file)
            wanted = choose(parquet.schema_arrow.names)
            for batch in parquet.iter_batches(_ROWS, columns=wanted):
                yield ak.Array({name: ak.from_arrow(batch[name]) for name in wanted})
            if not parquet.metadata.num_rows:
                yield ak.Array({name: [] for name in wanted})
