"""The latest batches, which the actor learns from again now that the critic knows more."""

from collections import deque
from collections.abc import Callable
from math import log
from typing import Any, NamedTuple

import numpy as np

from pgagents.arrays import Array
from pgagents.envs import Rollout

LARGEST_RATIO = 1.5  # a few steps with larger ones would make up the whole gradient


class Recent(NamedTuple):
    """Several batches as one. The last `n_new` steps are the newest."""

    rollout: Rollout
    n_new: int
    log_probs: Array | None = None
    """log μ(a|s), under the policy μ that acted. None if that is π itself at every step."""

    def ratios(self, log_probs: Callable[[], Array]) -> Array:
        """π(a|s) / μ(a|s), truncated."""
        if self.log_probs is None:
            return np.ones(self.n_new)
        ratios: Array = np.exp(np.minimum(log_probs() - self.log_probs, log(LARGEST_RATIO)))
        return ratios

    @property
    def is_new(self) -> Array:
        return np.arange(self.rollout.n_steps) >= self.rollout.n_steps - self.n_new


class RecentBatches:
    def __init__(self, count: int) -> None:
        self._earlier: deque[tuple[Rollout, Array]] = deque(maxlen=count - 1)

    def ending_with(self, rollout: Rollout, log_probs: Callable[[], Array]) -> Recent:
        if not self._earlier.maxlen:
            return Recent(rollout, rollout.n_steps)
        # `load` can turn masks on or off.
        fitting = [
            x for x in self._earlier if x[0].seen.masks.shape[1] == rollout.seen.masks.shape[1]
        ]
        self._earlier.append((rollout, log_probs()))
        rollouts, all_log_probs = zip(*fitting, self._earlier[-1], strict=True)
        return Recent(Rollout.join(rollouts), rollout.n_steps, np.concatenate(all_log_probs))

    def state(self) -> list[Any]:
        return [[rollout.to_data(), log_probs] for rollout, log_probs in self._earlier]

    def restore(self, state: list[Any]) -> None:
        self._earlier.extend((Rollout.from_data(data), log_probs) for data, log_probs in state)
