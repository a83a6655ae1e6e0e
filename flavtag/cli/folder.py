"""A folder of outputs, one for each input, that a rerun completes.

Each output records what it was made from. Nothing else is kept, so nothing can fall out of step.
"""

import dataclasses
import json
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from flavtag._files import check_writable
from flavtag.cli import inputs
from flavtag.cli.tasks import MADE_FROM, Input, Job
from flavtag.errors import FlavtagError
from flavtag.io import iterate
from flavtag.io.locations import is_url
from flavtag.records import flat

_JOINER = "--"  # between an input's name and what sets it apart from others of that name
_DAMAGED, _FOREIGN = {"input": "damaged"}, {"input": "foreign"}


def is_folder(output: str) -> bool:
    path = Path(output)
    return output.endswith(("/", os.sep)) or path.is_dir() or not (path.suffix or path.exists())


def make_folder(path: Path, first_file: str) -> None:
    """Also check that it can be written, before any work is spent."""
    if path.exists() and not path.is_dir():
        raise FlavtagError(f"{path} is a file: give the name of a folder to write to")
    path.mkdir(parents=True, exist_ok=True)
    check_writable(path / first_file)


def settings_digest(job: Job) -> str:
    """It covers all that can change a result, and so neither the chunks nor the workers."""
    settings = [job.chain, job.reading, job.tagger and job.tagger.load().info, version("flavtag")]
    return inputs.digest(json.dumps(settings, sort_keys=True, default=repr))


class Folder:
    """Gives each input the name that it had before, or else one that is free."""

    def __init__(self, path: Path, suffix: str, settings: str, names: list[str]) -> None:
        self._path, self.suffix, self._settings = path, suffix, settings
        for name in names:
            source = inputs.path_of(name)
            if source.suffix == suffix and source.parent == path.resolve():
                raise FlavtagError(f"{name} lies among the outputs: give another output folder")
        make_folder(path, f"output{suffix}")
        self._wanted = Counter(
            option.casefold() for name in names for option in self._names_for(name)
        )
        # Folded, as some file systems ignore case.
        self._existing = {file.name.casefold(): file for file in sorted(path.glob(f"*{suffix}"))}
        self._by_stem = defaultdict(list)
        for file in self._existing.values():
            for stem in {file.stem, file.stem.rpartition(_JOINER)[0]}:
                self._by_stem[stem].append(file)
        self._records: dict[Path, dict[str, str]] = {}
        self._taken: set[str] = set()
        self._plans: dict[str, tuple[Path, str | None]] = {}

    def plan(self, source: Input) -> Input | None:
        """The input with its record, or None if its output is finished."""
        name = source.name
        record = {"input": inputs.identity(name), "state": inputs.state(name)}
        record["settings"] = self._settings
        earlier = next(self._earlier_outputs(name, record), None)
        output = earlier or self._free_name(name)
        self._taken.add(output.name.casefold())
        self._plans[name] = output, _state_if_any(output)
        if earlier and self._record(earlier) | {"input": record["input"]} == record:
            return None
        return dataclasses.replace(source, made_from=record)

    def destination(self, source: Input) -> Path:
        return self._plans[source.name][0]

    def confirm(self, source: Input) -> None:
        """Batch jobs may share a folder, and their inputs a name."""
        output, planned_state = self._plans[source.name]
        if _state_if_any(output) != planned_state:
            raise FlavtagError(f"another command has written {output} meanwhile: run this again")

    def _names_for(self, name: str) -> list[str]:
        path = inputs.path_of(name)
        marks = re.sub(r"[^\w.]+", "-", path.parent.name), inputs.digest(inputs.identity(name))
        stem = _stem(name)
        return [stem + self.suffix, *(stem + _JOINER + mark + self.suffix for mark in marks)]

    def _earlier_outputs(self, name: str, record: dict[str, str]) -> Iterator[Path]:
        files = self._by_stem[_stem(name)]
        yield from (file for file in files if self._record(file)["input"] == record["input"])
        for file in files:
            # The input may have moved, and must not be in the folder twice.
            earlier = self._record(file)
            is_gone = not is_url(earlier["input"]) and not os.path.exists(earlier["input"])
            is_free = file.name.casefold() not in self._taken
            if earlier.get("state") == record["state"] and is_gone and is_free:
                yield file

    def _free_name(self, name: str) -> Path:
        for option in self._names_for(name):
            key = option.casefold()
            holder = self._existing.get(key)
            is_ours = self._wanted[key] == 1 and key not in self._taken
            if is_ours and (holder is None or self._record(holder) is _DAMAGED):
                return self._path / option
        raise FlavtagError(f"{self._path / option} is in the way of its output: move it")

    def _record(self, file: Path) -> dict[str, str]:
        if file not in self._records:
            self._records[file] = _read_record(file)
        return self._records[file]


def _stem(name: str) -> str:
    return inputs.path_of(name).stem.lstrip(".") or "events"


def _state_if_any(path: Path) -> str | None:
    return inputs.state(str(path)) if path.exists() else None


def _read_record(file: Path) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            (events,) = iterate(file, entry_stop=0)
    except FlavtagError as error:
        # With no cause, it is a sound file that holds something else.
        return _DAMAGED if error.__cause__ or not file.stat().st_size else _FOREIGN
    except OSError:
        return _FOREIGN
    return flat.notes_of(events).get(MADE_FROM) or _FOREIGN
