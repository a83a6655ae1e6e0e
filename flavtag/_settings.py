"""The base of all settings objects: checked when made, and readable by kernels."""

import dataclasses
import difflib
import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self, get_args, get_origin

import numpy as np

from flavtag._jit import Row
from flavtag.errors import FlavtagError

_ACCEPTED: dict[type, tuple[Any, str]] = {
    bool: ((bool, np.bool_), "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Frozen switches, choices, non-negative numbers and other settings."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if get_origin(field.type) is Literal:
                choices = get_args(field.type)
                if not isinstance(value, str) or value not in choices:
                    raise FlavtagError(
                        f"setting {field.name} must be one of {', '.join(choices)}, not {value!r}"
                    )
                continue
            kind, *optional = get_args(field.type) or (field.type,)
            if value is None and optional:
                continue
            accepted, wanted = _ACCEPTED.get(kind, (kind, f"a {kind.__name__}"))
            if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
                cure = ": write it without quotes" * (isinstance(value, str) and kind in _ACCEPTED)
                raise FlavtagError(f"setting {field.name} must be {wanted}, not {value!r}{cure}")
            if kind in _ACCEPTED:
                if not value >= 0:
                    raise FlavtagError(f"setting {field.name} must be 0 or more, not {value!r}")
                object.__setattr__(self, field.name, kind(value))

    def to_dict(self) -> dict[str, Any]:
        """All values, nested as in a settings file."""
        return dataclasses.asdict(self)

    def updated(self, changes: Mapping[str, Any], _prefix: str = "") -> Self:
        """A copy with the values of a nested mapping, such as a parsed settings file."""
        known = [field.name for field in dataclasses.fields(self)]
        values = {}
        for name, value in changes.items():
            if name not in known:
                raise FlavtagError(f"unknown setting {_prefix}{name}: {self._hint(name, known)}")
            current = getattr(self, name)
            if isinstance(current, Settings) and isinstance(value, Mapping):
                value = current.updated(value, f"{_prefix}{name}.")
            values[name] = value
        try:
            return dataclasses.replace(self, **values)
        except FlavtagError as error:
            raise FlavtagError(re.sub("^setting ", f"setting {_prefix}", str(error))) from None

    def _hint(self, name: str, known: list[str]) -> str:
        nested = [path for path, _ in leaves(self.to_dict()) if path.endswith(f".{name}")]
        close = nested or difflib.get_close_matches(name, known, n=1)
        return f"did you mean {' or '.join(close)}?" if close else f"use {', '.join(known)}"


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The dotted names and values of a nested mapping."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _dtype(kind: Any) -> np.dtype[Any]:
    if not dataclasses.is_dataclass(kind):
        return np.dtype(kind)
    fields = [(f.name, _dtype(f.type)) for f in dataclasses.fields(kind) if not get_args(f.type)]
    return np.dtype(fields, align=True)


def _values(value: Any, dtype: np.dtype[Any]) -> Any:
    if dtype.names is None:
        return value
    return tuple(_values(getattr(value, name), dtype[name]) for name in dtype.names)


def as_row(settings: Settings) -> Row:
    """The settings as a structured scalar, which kernels read by the same names.

    Choices, and values that may be None, are not in it.
    """
    dtype = _dtype(type(settings))
    return np.array([_values(settings, dtype)], dtype)[0]
