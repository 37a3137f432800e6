"""The last observation of an episode, in vector envs that reset in the same step.

They keep it without a copy, so an env that reuses its array overwrites it in that reset.

Where the envs live in other processes, that is an `EnvDataError` at the fourth truncation.
"""

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from pgagents.arrays import Array
from pgagents.envs.source import EnvHandle
from pgagents.errors import EnvDataError

MOST_COINCIDENCES = 3


class FinalObservations:
    """Copies them in time if the envs are in this process, and otherwise looks for the damage."""

    def __init__(self, handle: EnvHandle) -> None:
        self._env, self._core = handle.env, handle.env.unwrapped
        self._copying = [_CopiesFinal(env) for env in handle.members if isinstance(env, gym.Env)]
        self._is_safe = bool(self._copying)
        self._coincidences = 0

    def step(self, actions: Any) -> Any:
        """Step the vector env."""
        if not self._copying:
            return self._env.step(actions)
        own, self._core.envs = self._core.envs, self._copying
        try:
            return self._env.step(actions)
        finally:
            self._core.envs = own

    def check(self, before: Array, final: Array, first: Array) -> None:
        """Given the rows before and after a truncating step, and the next episode's first."""
        self._is_safe = self._is_safe or not np.array_equal(final, first)
        if self._is_safe or np.array_equal(before, final):
            return
        self._coincidences += 1
        if self._coincidences > MOST_COINCIDENCES:
            raise EnvDataError(
                "The last observation of every episode equals the first of the next. It seems that "
                "the env reuses its array, which the vector env's reset then overwrites. Return a "
                "copy from step(), or use next-step autoreset or envs in this process."
            )


class _CopiesFinal(gym.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        return (deepcopy(result[0]), *result[1:]) if result[2] or result[3] else result
