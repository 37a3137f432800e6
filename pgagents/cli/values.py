"""From the text of `NAME=VALUE` arguments to an agent's options and an env."""

import ast
import os
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from importlib import import_module
from typing import Any

import torch

from pgagents import checks
from pgagents.envs.source import make
from pgagents.tools.portable_env import EnvMaker

CONSTANTS = {"true": True, "false": False, "none": None, "null": None}


def read_pairs(pairs: Iterable[str]) -> dict[str, Any]:
    """Values are Python literals, or else text. A later pair replaces an earlier one."""
    values = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name.strip() and equals):
            raise ValueError(f"Expected NAME=VALUE, such as gamma=0.98, not {pair!r}.")
        values[name.strip().replace("-", "_")] = _read_value(text.strip())
    return values


def _read_value(text: str) -> Any:
    if text.lower() in CONSTANTS:
        return CONSTANTS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def agent_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """Gathers the `policy_kwargs.NAME` entries, and finds the activation by its name."""
    prefix = "policy_kwargs."
    options = {name: value for name, value in values.items() if not name.startswith(prefix)}
    given = options.pop("policy_kwargs", {})
    if not isinstance(given, dict):
        raise TypeError(f"policy_kwargs must be a dict, not {given!r}.")
    kwargs = given | {n.removeprefix(prefix): v for n, v in values.items() if n.startswith(prefix)}
    if "activation_fn" in kwargs:
        known = torch.nn.modules.activation.__all__
        name = checks.choice("activation_fn", kwargs["activation_fn"], known)
        kwargs["activation_fn"] = getattr(torch.nn, name)
    return options | {"policy_kwargs": kwargs} if kwargs else options


def import_env_id(text: str) -> str:
    """The id in `ID` or `MODULE:ID`, once that module is imported."""
    module, _, env_id = text.rpartition(":")
    if module:
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())  # an installed command does not look here by itself
        import_module(module)
    return env_id


def env_maker(env_id: str, kwargs: Mapping[str, Any]) -> EnvMaker:
    import_env_id(env_id)
    return partial(make, env_id, **kwargs)
