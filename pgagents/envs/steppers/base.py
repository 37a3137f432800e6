"""The stepping interface of vector envs."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from pgagents.arrays import Array
from pgagents.envs.collector import Player
from pgagents.envs.source import EnvHandle


class Outcome(NamedTuple):
    """One vector step. `rows` and `masks` are the true successors, never those of a reset."""

    rows: Array
    masks: Array
    rewards: Array
    terminated: Array
    is_over: Array
    is_real: Array
    """False for an env that only reset, or that waited."""


class Stepper(ABC):
    """`rows` and `masks` are what each env acts on next. They are replaced, never changed."""

    can_wait = False
    """Whether an env that is not `active` stays where it is."""
    rows: Array
    masks: Array

    def __init__(self, handle: EnvHandle, player: Player) -> None:
        self.handle, self.env, self.player = handle, handle.env, player
        self.size = handle.num_envs
        self.suspect = 0
        """The env whose data is being read, for error messages."""
        self.resetting = np.zeros(self.size, bool)
        """The envs whose next step only resets them."""

    @abstractmethod
    def reset(self, seed: int | None) -> None:
        """Start an episode in every env."""

    @abstractmethod
    def step(self, samples: Array, active: Array) -> Outcome:
        """Step once."""

    @abstractmethod
    def restart(self, ended: Array, capped: Array) -> Array:
        """Renew the `ended` envs; the `capped` do not know of it. Returns all that start anew."""

    @abstractmethod
    def last_step(self) -> tuple[Any, Any, list[dict[str, Any]]]:
        """The latest actions, observations and infos."""

    @abstractmethod
    def last_info(self, env: int) -> dict[str, Any]:
        """The info of one env's latest step, and not that of a reset in the same step."""

    def unscaled(self, rewards: Array) -> Array:
        """The latest rewards as the envs paid them, where a wrapper still knows that."""
        return rewards
