"""The random numbers that turn a policy's outputs into actions."""

from typing import Any

import numpy as np

from pgagents.arrays import Array
from pgagents.spaces.distributions import Distribution

BLOCK = 1024  # numbers drawn at once; a draw for each step would cost as much as acting


class ActionNoise:
    def __init__(self, distribution: Distribution, rng: np.random.Generator) -> None:
        self._distribution, self._rng = distribution, rng
        self._rows: list[Array] = []

    def for_one(self) -> Array:
        if not self._rows:
            self._rows = list(self.for_batch(max(1, BLOCK // self._distribution.noise_size)))
        return self._rows.pop()

    def for_batch(self, count: int) -> Array:
        return self._distribution.noise(self._rng, count)

    def state(self) -> dict[str, Any]:
        return {"generator": self._rng.bit_generator.state, "rows": np.array(self._rows)}

    def restore(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state, self._rows = state["generator"], list(state["rows"])
