"""Whether an env draws random numbers that the agent's seed does not reach."""

import random
from typing import Any

import gymnasium as gym
import numpy as np

from pgagents.envs.bookmark import own_attributes

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
LARGEST_GIVEN_SEED = 2**32  # Gymnasium makes up one of 128 bits when it is given none


class SeedWatch:
    """Made before an env's first reset, and asked after its first steps."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._core = env.unwrapped
        self._before = {name: (x, _state(x)) for name, x in _generators(self._core).items()}

    def fault(self) -> str | None:
        core = self._core
        if (vars(core).get("_np_random_seed") or 0) >= LARGEST_GIVEN_SEED:
            return "does not pass the seed on to Gymnasium"
        used = [
            name
            for name, generator in _generators(core).items()
            if (before := self._before.get(name)) and before[0] is generator
            if before[1] != _state(generator)
        ]
        return f"draws from {used[0]}" if used and not _seeds_by_hand(core) else None


def _generators(core: Any) -> dict[str, Any]:
    """The global ones, and the env's own beside Gymnasium's."""
    owners: dict[str, Any] = {
        "NumPy's global generator": np.random,
        "Python's global generator": random,
    }
    for name, value in own_attributes(core).items():
        if isinstance(value, GENERATORS) and value is not vars(core).get("_np_random"):
            owners[f"its own generator {name}"] = value
    return owners


def _state(owner: Any) -> str:
    if isinstance(owner, np.random.Generator):
        return repr(owner.bit_generator.state)
    return repr(owner.get_state() if hasattr(owner, "get_state") else owner.getstate())


def _seeds_by_hand(core: Any) -> bool:
    """Whether `reset` calls anything like `random.seed` or `default_rng`."""
    resets = [vars(base).get("reset") for base in type(core).__mro__ if base is not gym.Env]
    codes = [getattr(reset, "__code__", None) for reset in resets]
    names = {name.lower() for code in codes if code for name in code.co_names}
    return any("seed" in name for name in names) or bool(names & {"default_rng", "randomstate"})
