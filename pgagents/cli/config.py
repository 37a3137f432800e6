"""A TOML file, as the command line's arguments that it stands for."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

PAIRS = ("set", "env-set")


def read_config(path: Path) -> tuple[str | None, list[str]]:
    """The env, if the file names one, and the other arguments."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not TOML in UTF-8: {error}") from None
    env = table.pop("env", None)
    return None if env is None else str(env), list(_arguments(table))


def _arguments(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        name = key.replace("_", "-")
        if name in PAIRS and isinstance(value, dict):
            yield from (f"--{name}={pair}" for pair in _pairs(value))
        elif isinstance(value, bool):
            yield from [f"--{name}"] * value
        else:
            yield from (f"--{name}={x}" for x in (value if isinstance(value, list) else [value]))


def _pairs(table: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _pairs(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={value!r}"
