"""From the text of `ENV`, `--env-set` and `--wrapper` to a function that makes the env."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any

import gymnasium as gym

from pgagents import checks
from pgagents.cli.values import nested, read_pairs
from pgagents.envs.source import make
from pgagents.tools.portable_env import EnvMaker


def env_maker(env: str, kwargs: Mapping[str, Any], wrappers: Sequence[str] = ()) -> EnvMaker:
    """The modules are imported now, for an early error, and again in whatever process calls it."""
    _function_for(env)
    for wrapper in wrappers:
        _wrapper_for(wrapper)
    return partial(_make, env, dict(kwargs), list(wrappers))


def _make(text: str, kwargs: Mapping[str, Any], wrappers: Sequence[str]) -> Any:
    function, spec = _function_for(text), gym.registry.get(text.rpartition(":")[2])
    arguments = nested(kwargs, spec.kwargs if spec else {})
    try:
        env = function(**arguments) if function else make(text, **arguments)
    except (gym.error.NameNotFound, gym.error.NamespaceNotFound) as error:
        if ":" in text:
            raise
        raise ValueError(f"{error} If a module registers it, write MODULE:{text}.") from None
    for wrapper in wrappers:
        env = _wrapper_for(wrapper)(env)
    return env


def _imported(name: str) -> Any:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # an installed command does not look here by itself
    return import_module(name)


def _function_for(text: str) -> Any:
    """That of `MODULE:function`, or None for an id."""
    name, _, last = text.rpartition(":")
    found = getattr(_imported(name), last, None) if name else None
    return found if callable(found) and last not in gym.registry else None


def _wrapper_for(text: str) -> Any:
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""  # as in a Windows path
    path, *pairs = list(lexer) or [""]
    name, _, last = path.rpartition(":")
    if not name:
        raise ValueError(
            f"Expected a wrapper such as gymnasium.wrappers:FlattenObservation, not {text!r}."
        )
    module = _imported(name)
    if not callable(found := getattr(module, last, None)):
        known = [x for x in dir(module) if not x.startswith("_")]
        raise ValueError(f"{name} has no wrapper {last!r}. {checks.suggestion(last, known)}")
    return partial(found, **nested(read_pairs(pairs), {}))
