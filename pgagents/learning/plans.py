"""When a batch is full."""

import sys
from typing import NamedTuple

from pgagents.envs import Collector
from pgagents.learning import defaults


class Steps(NamedTuple):
    """A batch of `n` steps of each env. If that is left out, it grows with the run."""

    n: int | None = None
    at_least: int = 0
    """Steps over all envs."""

    def vector_steps_wanted(self, collector: Collector, age: int) -> int:
        count = self.n or defaults.vector_steps(collector, age)
        lacking = -((collector.n_steps - self.at_least) // collector.handle.num_envs)
        return max(0, count - collector.n_vector_steps, lacking)


class Episodes(NamedTuple):
    """A batch of at least `n` whole episodes. If that is left out, it grows with the run."""

    n: int | None = None

    def vector_steps_wanted(self, collector: Collector, age: int) -> int:
        if self.n is None:
            size = defaults.batch_steps(collector, age, defaults.MONTE_CARLO_BATCH_GROWTH)
            has_enough = collector.n_steps >= size
        else:
            has_enough = collector.n_closed >= self.n
        return 0 if has_enough and collector.is_between_episodes else sys.maxsize
