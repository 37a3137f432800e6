"""A digest of a setting that is the same in every process. Pickles are not."""

import ast
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
import torch

LIBRARIES = [  # whose code is known by name alone
    Path(__file__).parents[2],
    *map(Path, (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())),
]


def fingerprint(value: Any) -> str:
    """Follows data, weights, and the code and variables of the functions that it is given."""
    return hashlib.sha256(repr(_describe(value, ())).encode()).hexdigest()[:12]


def _describe(value: Any, enclosing: tuple[int, ...]) -> Any:
    def each(*items: Any) -> list[Any]:
        return [_describe(item, (*enclosing, id(value))) for item in items]

    if id(value) in enclosing:
        return "cycle"
    if isinstance(value, str) and (":" in value or value in gym.registry):
        module, _, name = value.rpartition(":")  # an entry point, or an env's id
        spec = gym.registry.get(name)
        return value, _sources(module), spec and each(spec.entry_point, spec.kwargs)
    if isinstance(value, str | bytes | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return each(*value)
    if isinstance(value, Mapping | set | frozenset):
        return sorted(map(repr, each(*(value.items() if isinstance(value, Mapping) else value))))
    if isinstance(value, torch.Tensor):
        return each(value.detach().cpu().double().numpy(), str(value.dtype), value.requires_grad)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, ModuleType):
        return value.__name__, _sources(value.__name__)
    if isinstance(value, CodeType):
        return each(value.co_code, value.co_consts, value.co_names)
    if isinstance(value, property):
        return each(value.fget, value.fset)
    if isinstance(value, staticmethod | classmethod):
        return each(value.__func__)
    if isinstance(value, cached_property):
        return each(value.func)
    if isinstance(value, FunctionType | type):
        name = f"{value.__module__}.{value.__qualname__}"
        is_users = value.__module__ == "__main__" or "<" in name
        return each(name, *_definition(value)) if is_users else (name, _sources(value.__module__))
    try:
        parts = value.__reduce_ex__(4)
    except TypeError:  # such as a lock
        return type(value).__name__
    return (
        parts if isinstance(parts, str) else each(*parts[:3], *(list(p or ()) for p in parts[3:5]))
    )


def _sources(module_name: str) -> list[bytes]:
    """The files of a module of the user's own, and of all such that it imports."""
    names, sources = [module_name], []
    for name in names:
        module: Any = sys.modules.get(name)
        file = Path(getattr(module, "__file__", None) or "")
        if name == "__main__" or not file.is_file() or any(map(file.is_relative_to, LIBRARIES)):
            continue
        sources.append(file.read_bytes())
        if file.suffix == ".py":
            names += set(_imported(sources[-1], module.__package__)).difference(names)
    return sorted(sources)


def _imported(source: bytes, package: str | None) -> Iterator[str]:
    """The names in its import statements that may be modules."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (parent, *(f"{parent}.{alias.name}" for alias in node.names))


def _definition(value: FunctionType | type) -> list[Any]:
    """What a script's or a notebook's own function or class is made of."""
    if isinstance(value, type):
        members = vars(value).items()
        own = {k: v for k, v in members if callable(v) or not k.startswith(("__", "_abc_"))}
        return [value.__bases__, own]
    code = value.__code__
    variables = [cell.cell_contents for cell in value.__closure__ or ()]
    used = {name: value.__globals__[name] for name in _names(code) if name in value.__globals__}
    return [code, value.__defaults__, value.__kwdefaults__, variables, used]


def _names(code: CodeType) -> set[str]:
    """The names that the code uses, also in the lambdas and functions inside it."""
    inner = [_names(part) for part in code.co_consts if isinstance(part, CodeType)]
    return set(code.co_names).union(*inner)
