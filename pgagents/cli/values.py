"""From the text of `NAME=VALUE` arguments to values, and to an agent's options."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from pgagents import checks

CONSTANTS = {"true": True, "false": False, "none": None, "null": None}


def read_pairs(pairs: Iterable[str]) -> dict[str, Any]:
    """Values are Python literals, or else text. A later pair replaces an earlier one."""
    values: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name.strip() and equals):
            raise ValueError(f"Expected NAME=VALUE, such as gamma=0.98, not {pair!r}.")
        first, dot, rest = name.strip().partition(".")  # the keys of a dict keep their hyphens
        key = first.replace("-", "_") + dot + rest
        values.pop(key, None)
        values[key] = _read_value(text.strip())
    return values


def _read_value(text: str) -> Any:
    if text.lower() in CONSTANTS:
        return CONSTANTS[text.lower()]
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text


def agent_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """Gathers the `policy_kwargs.NAME` entries, and finds the activation by its name."""
    prefix = "policy_kwargs."
    options = {name: value for name, value in values.items() if not name.startswith(prefix)}
    given = options.pop("policy_kwargs", {})
    if not isinstance(given, dict):
        raise TypeError(f"policy_kwargs must be a dict, not {given!r}.")
    own = {n.removeprefix(prefix): v for n, v in values.items() if n.startswith(prefix)}
    kwargs = nested({name.replace("-", "_"): value for name, value in own.items()}, given)
    kwargs = given | kwargs
    if "activation_fn" in kwargs:
        known = torch.nn.modules.activation.__all__
        name = checks.choice("activation_fn", kwargs["activation_fn"], known)
        kwargs["activation_fn"] = getattr(torch.nn, name)
    return options | {"policy_kwargs": kwargs} if kwargs else options


def nested(values: Mapping[str, Any], registered: Mapping[str, Any]) -> dict[str, Any]:
    """`a.b=1` sets one entry of the dict `a`, and keeps the others that it has."""
    arguments: dict[str, Any] = {}
    for name, value in values.items():
        first, dot, rest = name.partition(".")
        if dot:
            whole = arguments.get(first, registered.get(first))
            whole = {} if whole is None else whole
            if not isinstance(whole, dict):
                raise ValueError(f"Cannot set {name}, since {first} is {whole!r} and not a dict.")
            value = whole | nested({rest: value}, whole)
        arguments[first] = value
    return arguments
