"""The `pgagents` command. Each subcommand is a module with `run(args)`, imported when chosen."""

import os
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from pgagents.cli.parser import parse

INTERRUPTED = 128 + signal.SIGINT
SELF_EXPLAINING = (ValueError, TypeError, OSError, ImportError, FloatingPointError)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    args = parse(argv)
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            import_module(f"pgagents.cli.{args.command}").run(args)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if args.traceback:
            raise
        _say("error", _explain(error))
        return 1
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename2 or error.filename}: {error.strerror}"
    if isinstance(error, SELF_EXPLAINING) or type(error).__module__ == "gymnasium.error":
        return str(error)
    return f"{type(error).__name__}: {error} (--traceback shows where)"


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if not issubclass(category, DeprecationWarning):
        _say("warning", re.sub(r"\x1b\[\d+m|WARN: ", "", str(message)))  # Gymnasium's colours


def _say(kind: str, message: str) -> None:
    print(f"pgagents: {kind}:", *message.split(), file=sys.stderr)
