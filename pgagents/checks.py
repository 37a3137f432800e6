"""Checks of users' arguments. Each returns the clean value or raises an error that names it."""

import math
import os
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np


def suggestion(name: object, known: Iterable[object]) -> str:
    """The nearest of the `known` names, or else all of them, as a sentence."""
    names = {str(item).lower(): item for item in known}
    nearest = get_close_matches(str(name).lower(), names, n=1)
    if nearest:
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"Choose from {', '.join(map(repr, names.values()))}." if names else "It takes none."


def known_names(what: str, given: Iterable[str], known: Collection[str]) -> None:
    """Refuse any name in `given` that is not `known`."""
    for name in given:
        if name not in known:
            raise TypeError(f"Unknown {what} {name!r}. {suggestion(name, known)}")


def choice(name: str, value: Any, choices: Collection[str | None]) -> Any:
    """One of `choices`."""
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name}={value!r} is not known. {suggestion(value, choices)}")
    return value and str(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}.")
    if not low <= float(value) <= high:
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {bounds}, not {value}.")
    return float(value)


def positive(name: str, value: Any) -> float:
    """A finite number above zero."""
    if number(name, value) <= 0:
        raise ValueError(f"{name} must be above 0, not {value}.")
    return float(value)


def whole(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """A whole number from `low` to `high`; `1e3` counts as one."""
    if not number(name, value, low, high).is_integer():
        raise ValueError(f"{name} must be a whole number, not {value}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def path(name: str, value: Any) -> str:
    """A file system path."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a path, not {value!r}.")
    return str(os.fspath(value))
