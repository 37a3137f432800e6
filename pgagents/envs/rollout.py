"""A batch of experience."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pgagents.arrays import Array


class Observed(NamedTuple):
    """What the policy is given at some steps. Masks and states have width 0 when unused."""

    rows: Array
    masks: Array
    states: Array

    def select(self, index: Any) -> "Observed":
        return Observed(self.rows[index], self.masks[index], self.states[index])

    @staticmethod
    def join(parts: Sequence["Observed"]) -> "Observed":
        return Observed(*map(np.concatenate, zip(*parts, strict=True)))


class Rollout(NamedTuple):
    """N steps, laid end to end in S segments. A segment is a run of steps from one episode."""

    seen: Observed
    """(N, ...) What each action was chosen on."""
    actions: Array
    """(N, ...) As drawn, before any clipping."""
    rewards: Array
    times: Array
    """(N,) Each step's t within its episode."""

    last: Array
    """(S,) The index of each segment's last step."""
    final: Observed
    """(S, ...) What followed that step."""
    terminated: Array
    goes_on: Array
    """(S,) Whether the episode continues in the next rollout."""
    envs: Array
    """(S,) The index of the env."""

    @property
    def n_steps(self) -> int:
        return len(self.rewards)

    @property
    def n_segments(self) -> int:
        return len(self.last)

    @staticmethod
    def join(parts: Sequence["Rollout"]) -> "Rollout":
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum([0, *(part.n_steps for part in parts[:-1])])
        moved = [
            part._replace(last=part.last + offset)
            for part, offset in zip(parts, offsets, strict=True)
        ]
        fields: list[Any] = [
            Observed.join(field) if isinstance(field[0], Observed) else np.concatenate(field)
            for field in zip(*moved, strict=True)
        ]
        return Rollout(*fields)

    def to_data(self) -> dict[str, Any]:
        return self._asdict() | {"seen": self.seen._asdict(), "final": self.final._asdict()}

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Rollout":
        fields: dict[str, Any] = {key: Observed(**data[key]) for key in ("seen", "final")}
        return Rollout(**data | fields)
