"""Recent value targets. A critic that is fitted to the latest batch alone forgets the rest."""

from typing import Any

import numpy as np

from pgagents.agents.defaults import CRITIC_SAMPLES, REPLAY_SHARE
from pgagents.arrays import Array
from pgagents.envs import Observed

MAX_BYTES = 2**25


class Replay:
    def __init__(self, rng: np.random.Generator, capacity: int) -> None:
        self._rng, self._capacity = rng, capacity
        self.columns: list[Array] = []
        """Rows, states, targets and, for a Q critic, actions."""

    def add(self, seen: Observed, targets: Array, actions: Array | None, n_ever: float) -> None:
        """Keep these targets and the latest share of all `n_ever`; early ones soon go stale."""
        new = [seen.rows, seen.states, targets] + ([] if actions is None else [actions])
        keep = max(
            len(targets),
            min(int(n_ever * REPLAY_SHARE), self._capacity, MAX_BYTES // seen.rows[0].nbytes),
        )
        if self.columns:
            new = [np.concatenate(pair)[-keep:] for pair in zip(self.columns, new, strict=True)]
        self.columns = new

    def sample(self) -> tuple[Observed, Array, Array | None]:
        size = len(self.columns[0])
        index: Any = (
            self._rng.integers(size, size=CRITIC_SAMPLES) if size > CRITIC_SAMPLES else slice(None)
        )
        rows, states, targets, *actions = (column[index] for column in self.columns)
        return Observed(rows, rows[:, :0], states), targets, actions[0] if actions else None
