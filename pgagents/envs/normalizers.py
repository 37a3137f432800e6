"""The running statistics of `VecNormalize`, `NormalizeObservation` and `NormalizeReward`.

A policy that was trained behind such a wrapper is worth nothing behind other statistics.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from itertools import chain, cycle
from typing import Any

from pgagents.envs.layers import Level, levels

ATTRIBUTES = {"observations": ("obs_rms",), "rewards": ("ret_rms", "return_rms")}
MOMENTS = ("mean", "var", "count")

Statistics = dict[str, list[list[Any]]]
"""For observations and for rewards: for each wrapper, the moments of each env that has its own."""


class Normalizers:
    """Those of one env."""

    def __init__(self, env: Any) -> None:
        places = levels(env)
        self._found = {
            kind: [(level, name) for level in places for name in names if _holds(level, name)]
            for kind, names in ATTRIBUTES.items()
        }

    def read(self) -> Statistics:
        return {
            kind: [list(map(_as_data, level.get(name))) for level, name in found]
            for kind, found in self._found.items()
            if found
        }

    def write(self, statistics: Statistics) -> None:
        wanted, found = len(statistics.get("observations", [])), len(self._found["observations"])
        if wanted not in (0, found):
            raise ValueError(
                "The agent was trained behind a wrapper that normalises observations (VecNormalize "
                f"or NormalizeObservation): {wanted} of them, where this env has {found}. Wrap it "
                "in the same way. The statistics are then copied in for you."
            )
        for kind, saved in statistics.items():
            for (level, name), moments in zip(self._found[kind], saved, strict=False):
                level.set(name, list(map(_filled, level.get(name), cycle(moments))))

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Keep the statistics as they are for a while."""
        with ExitStack() as stack:
            # A wrapper's own switch cannot be reached under another that has one of the same name.
            for level, name in chain(*self._found.values()):
                running = level.get(name)
                stack.callback(level.set, name, running)
                level.set(name, list(map(_frozen, running)))
            yield


def _frozen(running: Any) -> Any:
    twin = deepcopy(running)
    for part in _parts(twin).values():
        part.update = _ignore
    return twin


def _ignore(batch: Any) -> None:
    pass


def _holds(level: Level, name: str) -> bool:
    if not level.has(name):
        return False
    return all(hasattr(part, x) for part in _parts(level.get(name)[0]).values() for x in MOMENTS)


def _parts(running: Any) -> Mapping[str, Any]:
    """`VecNormalize` keeps moments for each key of a `Dict` space."""
    return running if isinstance(running, Mapping) else {"": running}


def _as_data(running: Any) -> dict[str, list[Any]]:
    return {
        key: [deepcopy(getattr(part, name)) for name in MOMENTS]
        for key, part in _parts(running).items()
    }


def _filled(running: Any, data: Mapping[str, list[Any]]) -> Any:
    parts = _parts(running)
    if parts.keys() != data.keys():
        raise ValueError(
            f"The env normalises the observations {list(parts)}, but the agent was trained with "
            f"{list(data)} normalised."
        )
    for key, moments in data.items():
        vars(parts[key]).update(zip(MOMENTS, deepcopy(moments), strict=True))
    return running
