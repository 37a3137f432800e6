"""The latest steps, to learn from again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pgagents.envs import Batch
from pgagents.stateful import KEEPS_EXPERIENCE


class RecentSteps:
    def __init__(self) -> None:
        self._steps: Batch | None = None

    def clear(self) -> None:
        self._steps = None

    def extend(self, batch: Batch, n_earlier: int) -> Batch:
        """The batch, after up to `n_earlier` of the steps before it."""
        kept = self._steps
        # `load` can turn masks on or off.
        if kept and n_earlier > 0 and kept.seen.masks.shape[1] == batch.seen.masks.shape[1]:
            kept = kept.tail(n_earlier)
            batch = Batch.join([kept._replace(is_new=np.zeros_like(kept.is_new)), batch])
        self._steps = batch
        return batch

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps.to_data() if self._steps and KEEPS_EXPERIENCE.get() else None}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._steps = state["steps"] and Batch.from_data(state["steps"])


class RecentBatches(RecentSteps):
    """Keeps the latest `count` batches. As an attribute of an agent, it is saved with it."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self._count = count
        self._sizes: list[int] = []

    def add(self, batch: Batch) -> Batch:
        """This batch and those before it, as one. `is_new` marks this one's steps."""
        if self._count == 1:
            return batch
        self._sizes = [*self._sizes, batch.n_steps][-self._count :]
        return self.extend(batch, sum(self._sizes[:-1]))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"sizes": self._sizes}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._sizes = state["sizes"]
