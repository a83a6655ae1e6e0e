"""Rerun notebooks, all by default, and save them as they are committed.

python notebooks/run.py [NOTEBOOK ...]
"""

import argparse
import base64
import io
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

FOLDER = Path(__file__).parent
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def all_notebooks():
    return sorted(FOLDER.glob("*.ipynb"))


def execute(path):
    """Run a notebook in a new kernel, in its own folder. The first error raises."""
    client = NotebookClient(
        nbformat.read(path, as_version=4),
        timeout=600,
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(Path(path).parent)}},
    )
    return client.execute()


def clean(notebook):
    """Keep only what reads the same anywhere. Return the warnings that were taken out."""
    notebook.metadata, removed = nbformat.from_dict(METADATA), []
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata["tags"]} if cell.metadata.get("tags") else {}
        for output in list(cell.get("outputs", ())):
            if output.get("name") == "stderr":  # warnings name files on this machine
                removed.append(output.text)
                cell.outputs.remove(output)
            data = output.get("data", {})
            if data.pop(WIDGET_VIEW, None) and data.get("text/plain") == "Output()":
                cell.outputs.remove(output)  # coffea's progress bar
            if "image/png" in data:
                data["image/png"] = _with_palette(data["image/png"])
    return removed


def _with_palette(encoded):
    """A third of the size: figures have few colours."""
    image, stream = Image.open(io.BytesIO(base64.b64decode(encoded))), io.BytesIO()
    image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
        stream, "png", optimize=True
    )
    return base64.b64encode(stream.getvalue()).decode()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("notebooks", nargs="*", type=Path, metavar="NOTEBOOK")
    for path in parser.parse_args().notebooks or all_notebooks():
        notebook = execute(path)
        for warning in clean(notebook):
            print(f"{path.name} warned: {warning}", file=sys.stderr)
        nbformat.write(notebook, path)
        print(f"{path.name}: {path.stat().st_size / 1e3:.0f} kB")
