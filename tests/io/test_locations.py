import functools
import http.server
import io
import threading
from pathlib import Path

import awkward as ak
import pytest
from lcio_files import write_lcio
from root_files import write_edm4hep

import flavtag

pytest.importorskip("aiohttp", reason="fsspec needs aiohttp to read http://")


class RangeHandler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if not (file := self.send_head() if "Range" not in self.headers else self.send_range()):
            return
        with file:
            self.copyfile(file, self.wfile)

    def send_range(self):
        content = Path(self.translate_path(self.path)).read_bytes()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        part = content[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(part)))
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
        self.end_headers()
        return io.BytesIO(part)

    def log_message(self, *_):
        pass


@pytest.fixture
def address(tmp_path):
    """The URL at which a server on this machine offers `tmp_path`."""
    handler = functools.partial(RangeHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_every_kind_of_file_reads_the_same_from_a_url(events, tmp_path, address):
    write_edm4hep(tmp_path / "tree.root", events[:8], "0.99")
    write_lcio(tmp_path / "a.slcio", events[:8])
    for name in ("own.root", "own.parquet"):
        flavtag.write(events[:8], tmp_path / name)
    for path in tmp_path.iterdir():
        remote = ak.concatenate(list(flavtag.iterate(f"{address}/{path.name}", 5)))
        assert ak.array_equal(remote, flavtag.read(path), equal_nan=True), path.name
    assert len(flavtag.read((tmp_path / "tree.root").as_uri())) == 8


def test_a_url_that_leads_nowhere_is_named(address):
    with pytest.raises(FileNotFoundError, match=r"gone\.root"):
        flavtag.read(f"{address}/gone.root")
    with pytest.raises(flavtag.FlavtagError, match="cannot be opened"):
        flavtag.read("nothing://a.root")
