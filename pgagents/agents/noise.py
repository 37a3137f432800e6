"""The random numbers that turn a policy's outputs into actions.

Noise that is new at every step all but never does one thing for long, such as leaving a landed
craft's engines off. So a draw can be held: used again, while the outputs still follow the state.
"""

from typing import Any

import numpy as np

from pgagents.agents import defaults
from pgagents.arrays import Array
from pgagents.spaces.distributions import Distribution

BLOCK = 1024  # numbers drawn at once; a draw for each step would cost as much as acting


class ActionNoise:
    def __init__(self, distribution: Distribution, rng: np.random.Generator) -> None:
        self._distribution, self._rng = distribution, rng
        self.holds = False
        """Whether some draws serve many steps in a row."""
        self._rows: list[Array] = []
        self._batches: list[Array] = []

    def for_one(self) -> Array:
        if not self._rows:
            count = max(1, BLOCK // self._distribution.noise_size)
            rows = self._distribution.noise(self._rng, count)
            self._rows = list(np.repeat(rows, self._uses(count), axis=0) if self.holds else rows)
        return self._rows.pop()

    def for_batch(self, count: int) -> Array:
        if not self._batches or len(self._batches[-1]) != count:
            batch = self._distribution.noise(self._rng, count)
            self._batches = [batch] * (int(self._uses(1)[0]) if self.holds else 1)
        return self._batches.pop()

    def _uses(self, count: int) -> Array:
        """How many steps each of `count` draws serves."""
        is_held = self._rng.random(count) < defaults.HOLD_CHANCE
        return np.where(is_held, self._rng.geometric(1 / defaults.HOLD_STEPS, count), 1)

    def state(self) -> dict[str, Any]:
        return {
            "generator": self._rng.bit_generator.state,
            "holds": self.holds,
            "rows": np.array(self._rows),
            "batch": self._batches[:1],
            "batch_uses": len(self._batches),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state, self.holds = state["generator"], state["holds"]
        self._rows, self._batches = list(state["rows"]), state["batch"] * state["batch_uses"]
