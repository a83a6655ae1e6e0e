"""The chain that the options and a settings file ask for."""

import argparse
import re
import tomllib
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from flavtag._settings import Settings
from flavtag.chains import D0, LCFIPlus
from flavtag.errors import FlavtagError

CHAIN_OPTIONS = {
    "jets": (LCFIPlus, "n_jets"),
    "y_cut": (LCFIPlus, "y_cut"),
    "algorithm": (LCFIPlus, "jets.algorithm"),
    "beam_jets": (LCFIPlus, "jets.beam_jets"),
    "radius": (LCFIPlus, "jets.radius"),
    "remove_isolated": (LCFIPlus, "remove_isolated"),
    "stored_jets": (D0, "stored_jets"),
}


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise FlavtagError(f"{path}: no such file; check the path") from None
    except UnicodeDecodeError:
        raise FlavtagError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Escaped, so that no-break spaces and curly quotes from a web page can be seen.
        place = re.search(r"at line (\d+)", str(error))
        line = f": {text.split(chr(10))[int(place[1]) - 1][:80]!a}" if place else ""
        raise FlavtagError(f"{path} is not valid TOML: {error}{line}") from None


def updated_from[AnySettings: Settings](
    path: Path | None, settings: AnySettings, overrides: Mapping[str, Any] | None = None
) -> AnySettings:
    """The settings with a TOML file's values, and on top of them the overrides, by dotted name."""
    values = _read_toml(path) if path else {}
    # One update, since some values are valid only together.
    for name, value in (overrides or {}).items():
        *tables, key = name.split(".")
        table = reduce(lambda table, name: table.setdefault(name, {}), tables, values)
        if isinstance(table, dict):  # else the file's mistake is reported below
            table[key] = value
    try:
        return settings.updated(values)
    except FlavtagError as error:
        raise FlavtagError(f"{path}: {error}" if path else str(error)) from None


def chain_from(arguments: argparse.Namespace) -> LCFIPlus | D0:
    chain = D0() if arguments.chain == D0.name else LCFIPlus()
    overrides = {}
    for option, (owner, setting) in CHAIN_OPTIONS.items():
        if (value := getattr(arguments, option)) is not None:
            if not isinstance(chain, owner):
                flag = f"--{option.replace('_', '-')}"
                raise FlavtagError(f"{flag} does not go with the {chain.name} chain: see --chain")
            overrides[setting] = value
    return updated_from(arguments.config, chain, overrides)
