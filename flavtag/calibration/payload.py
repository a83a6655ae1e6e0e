"""Reading a b-tagging file in correctionlib's format: flavtag's own, or CMS's."""

import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np

from flavtag._files import PathLike
from flavtag.calibration.efficiency_maps import EfficiencyMaps
from flavtag.calibration.export import FORMAT, FORMAT_VERSION, Node
from flavtag.errors import FlavtagError
from flavtag.truth import FLAVORS

_SUFFIXES = ("_comb", "_mujets", "_incl", "_light")


class Payload:
    """One tagger's corrections, by their role: "heavy", "light" and "taggability"."""

    def __init__(self, path: PathLike, tagger: str | None, heavy: str) -> None:
        import correctionlib

        content = Path(path).read_bytes()
        try:
            stored = json.loads(gzip.decompress(content) if Path(path).suffix == ".gz" else content)
            by_name = {each["name"]: each for each in stored["corrections"]}
        except (ValueError, OSError, EOFError, KeyError, TypeError) as error:
            raise FlavtagError(f"{path} is no correctionlib file, or is damaged: {error}") from None
        self.info = _info(stored.get("description") or "", path)
        taggers = sorted({n.removesuffix(s) for n in by_name for s in _SUFFIXES if n.endswith(s)})
        if tagger not in taggers and (tagger or len(taggers) != 1):
            raise FlavtagError(f"choose the tagger: {path} has {', '.join(taggers) or 'none'}")
        self.tagger = tagger or taggers[0]
        own = {n.removeprefix(f"{self.tagger}_"): each for n, each in by_name.items()}
        if heavy not in own and (heavy != "comb" or "mujets" in own):
            raise FlavtagError(f"{path} has no {self.tagger}_{heavy}: choose another `heavy`")
        roles = {"heavy": heavy, "light": "light" if "light" in own else "incl"}
        roles["taggability"] = "taggability"
        used = {
            role: own[suffix] | {"name": role} for role, suffix in roles.items() if suffix in own
        }
        text = json.dumps({"schema_version": 2, "corrections": list(used.values())})
        self.corrections = dict(correctionlib.CorrectionSet.from_string(text))
        self.systematics = {role: tuple(_items(each["data"])) for role, each in used.items()}
        self.points = [*_items(_items(next(iter(used.values()))["data"])["central"])]
        self.eta_range = _eta_range(next(iter(used.values()))["data"])
        self.cuts: dict[str, float] = _items(own["wp_values"]["data"]) if "wp_values" in own else {}
        self.maps = _maps(own["efficiency"]["data"]) if self.info and "efficiency" in own else None


def _info(description: str, path: PathLike) -> dict[str, Any]:
    if not description.startswith(f'{{"format": "{FORMAT}"'):
        return {}
    info = json.loads(description)
    if info["version"] > FORMAT_VERSION:
        raise FlavtagError(f"{path} has format version {info['version']}: upgrade flavtag")
    return info


def _items(category: Node) -> dict[Any, Any]:
    return {item["key"]: item["value"] for item in category["content"]}


def _eta_range(node: Any) -> tuple[float, float]:
    while isinstance(node, dict) and "content" in node:
        if node.get("input") == "abseta":
            edges = node["edges"]
            low, *_, high = (edges["low"], edges["high"]) if isinstance(edges, dict) else edges
            return float(low), float(high)
        node = node["content"][0]
        node = node.get("value", node) if isinstance(node, dict) else node
    return 0.0, np.inf


def _maps(data: Node) -> EfficiencyMaps:
    nodes = [[_items(point)[code] for code in FLAVORS.values()] for point in _items(data).values()]
    values = [[[row["content"] for row in each["content"]] for each in point] for point in nodes]
    etas, pts = (
        np.array(each["edges"], float) for each in (nodes[0][0], nodes[0][0]["content"][0])
    )
    return EfficiencyMaps(etas, pts, np.transpose(values, (2, 3, 1, 0)))
