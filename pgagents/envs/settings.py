"""An env's settings, as digests, to tell whether one that is made again is the same env.

The digests see numbers, text, arrays, containers, dataclasses, functions and MuJoCo's main physical
constants. They cannot see into other objects, or tell play from an edit in place after the agent
was built.
"""

import dis
import inspect
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache
from math import prod
from operator import attrgetter
from types import CodeType, SimpleNamespace
from typing import Any

import numpy as np
from gymnasium import Wrapper
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from pgagents.envs.bookmark import own_attributes
from pgagents.envs.layers import layers
from pgagents.envs.source import EnvHandle

PLAYING = ("reset", "step", "render", "close", "action_masks")
ABOUT_RENDERING = {"render_mode", "metadata", "spec", "_ezpickle_args", "_ezpickle_kwargs"}
LIBRARIES = ("gymnasium.", "stable_baselines3.", "builtins", "typing", "abc")
PHYSICS = (
    *("opt.gravity", "opt.timestep", "opt.wind", "opt.viscosity", "body_mass", "geom_size"),
    *("geom_friction", "dof_damping", "jnt_stiffness", "jnt_range", "actuator_gear"),
)
MOST_ITEMS, MOST_NUMBERS, DEEPEST = 1000, 1_000_000, 5  # of more, an even sample is taken


class Settings:
    """The attributes of an unwrapped env that playing does not change."""

    def __init__(self, core: Any) -> None:
        self._core = core
        self._first = {name: (value, digest(value)) for name, value in _candidates(core).items()}

    def read(self) -> dict[str, int]:
        """Leaves out those that have changed in place, as a board or a log does in play."""
        digests = {}
        for name, value in _candidates(self._core).items():
            now = digest(value)
            first, first_digest = self._first.get(name, (None, now))
            if first is not value or first_digest == now:
                digests[name] = now
        return digests


def differing(core: Any, digests: Mapping[str, int]) -> list[str]:
    """The settings that have another value in this env."""
    held = {name: inspect.getattr_static(core, name, core) for name in digests}
    return [name for name, x in held.items() if x is not core and digest(x) != digests[name]]


def fingerprint(handle: EnvHandle) -> int:
    """A digest of the env's wrappers, their settings, and the constants in their classes."""
    parts: list[Any] = [handle.spec and (handle.spec.id, handle.spec.max_episode_steps)]
    for layer in layers(handle.specimens[0]) if handle.specimens else []:
        if isinstance(layer, PassiveEnvChecker | OrderEnforcing):
            continue
        own = [kind for kind in type(layer).__mro__ if not kind.__module__.startswith(LIBRARIES)]
        # The libraries' wrappers hold clock readings and buffers, so only their arguments count.
        is_stock = isinstance(layer, Wrapper) and not own
        settings = vars(layer).get("_saved_kwargs", {}) if is_stock else _candidates(layer)
        members = [item for table in (settings, *map(vars, own)) for item in table.items()]
        parts.append(type(layer).__name__)
        parts += [(name, _constants(x)) for name, x in members if not name.startswith("__")]
    return zlib.crc32(repr([digest(part) for part in parts]).encode())


def _constants(member: Any) -> Any:
    """Of a function, the numbers that are written in it."""
    if not inspect.isfunction(member):
        return member
    return [x for x in member.__code__.co_consts if isinstance(x, int | float)]


def _candidates(core: Any) -> dict[str, Any]:
    skipped = _assigned_in_play(type(core)) | ABOUT_RENDERING  # type: ignore[arg-type]
    return {name: value for name, value in own_attributes(core).items() if name not in skipped}


@cache
def _assigned_in_play(kind: type) -> set[str]:
    """The attributes that `reset`, `step` and the methods that they name assign to."""
    assigned, names = set(), list(PLAYING)
    for name in names:
        for base in kind.__mro__:
            for code in _code_of(vars(base).get(name)):
                names += set(code.co_names).difference(names)
                steps = dis.get_instructions(code)
                assigned |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
    return assigned


def _code_of(member: Any) -> Iterator[CodeType]:
    if isinstance(member, CodeType):
        yield member
        parts = list(member.co_consts)
    elif isinstance(member, property):
        parts = [member.fget, member.fset]
    elif inspect.isfunction(member):  # a decorator keeps the method in its closure
        held = []
        for cell in member.__closure__ or ():
            with suppress(ValueError):  # its name has no value yet
                held.append(cell.cell_contents)
        parts = [member.__code__, *(x.__code__ for x in held if inspect.isfunction(x))]
    else:
        parts = [getattr(member, "__wrapped__", None)] if callable(member) else []
    for part in parts:
        yield from _code_of(part)


def digest(value: Any) -> int:
    try:
        outline = _outline(value, DEEPEST)
    except Exception:  # an env may hold anything, such as a closed file or a tensor on a GPU
        outline = type(value).__name__
    return zlib.crc32(repr(outline).encode())


def _outline(value: Any, depth: int) -> Any:
    """Plain data by its contents, the same on any machine; any other object by its kind."""
    if isinstance(value, np.timedelta64 | np.datetime64):
        return str(value)
    if isinstance(value, int | float | np.number | np.bool_):
        return f"{value + 0:.12g}"
    if isinstance(value, str | os.PathLike):
        return os.path.basename(value) if os.path.isabs(value) else os.fspath(value)
    if hasattr(type(value), "__array__"):
        return _outline_array(value, depth)
    if type(value).__name__ == "MjModel":  # MuJoCo's, which is no plain data but often edited
        value = attrgetter(*PHYSICS)(value)
    elif isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    elif isinstance(value, SimpleNamespace) or (is_dataclass(value) and hasattr(value, "__dict__")):
        value = vars(value)
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple) and depth:
        sample = value[:: len(value) // MOST_ITEMS + 1]
        return len(value), [_outline(item, depth - 1) for item in sample]
    return value if isinstance(value, bytes) else getattr(value, "__name__", type(value).__name__)


def _outline_array(value: Any, depth: int) -> Any:
    try:
        if not isinstance(value, np.ndarray) and prod(getattr(value, "shape", ())) > MOST_NUMBERS:
            value = value[:: prod(value.shape) // MOST_NUMBERS]  # a table or a file, to be copied
        array = np.asarray(value)
    except TypeError, RuntimeError:  # a tensor with a gradient, or on another device
        return type(value).__name__
    sample = array.flat[:: array.size // MOST_NUMBERS + 1]
    if array.dtype.kind not in "biuf":
        return array.shape, _outline(sample.tolist(), depth)
    with np.errstate(over="ignore"):  # single precision hides another machine's round-off
        return array.shape, zlib.crc32(sample.astype(np.float32).tobytes())
