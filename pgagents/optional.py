"""Imports of optional packages."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs pgagents' {extra!r} extra ({error}). "
            f'In a clone of pgagents, run: pip install ".[{extra}]"'
        ) from error
