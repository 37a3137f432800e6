"""A batch of experience."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pgagents.arrays import Array
from pgagents.spaces import ObservationCodec


class Observed(NamedTuple):
    """What the policy is given at some steps. Masks and states have width 0 when unused."""

    rows: Array
    masks: Array
    states: Array

    def select(self, index: Any) -> Observed:
        return Observed(self.rows[index], self.masks[index], self.states[index])

    def unmasked(self) -> Observed:
        return Observed(self.rows, self.masks[:, :0], self.states)

    def inputs(self, codec: ObservationCodec) -> Array:
        """What the actor and the critic read: the features, then any recurrent state."""
        features = codec.inputs(self.rows)
        return np.concatenate((features, self.states), -1) if self.states.size else features

    @staticmethod
    def join(parts: Sequence[Observed]) -> Observed:
        return Observed(*map(np.concatenate, zip(*parts, strict=True)))


class Batch(NamedTuple):
    """N steps, laid end to end in S segments. A segment is a run of steps from one episode."""

    seen: Observed
    """(N, ...) What each action was chosen on."""
    actions: Array
    """(N, ...) As drawn, before any squashing or clipping."""
    log_probs: Array
    """(N,) log μ(a|s), under the policy μ that acted."""
    rewards: Array
    """(N,) What each action was paid."""
    times: Array
    """(N,) Each step's t within its episode."""
    is_new: Array
    """(N,) False for the steps of an earlier batch."""

    last: Array
    """(S,) The index of each segment's last step."""
    final: Observed
    """(S, ...) What followed that step."""
    terminated: Array
    """(S,) Whether the episode ended there by the env's rules, and not by a time limit."""
    goes_on: Array
    """(S,) Whether the episode continues in the next batch."""
    envs: Array
    """(S,) The index of the env."""
    final_actions: Array
    """(S,) For a Q critic, the action that is taken next."""

    @staticmethod
    def of(steps: Sequence[Any], segments: Sequence[Any]) -> Batch:
        """A new batch, from the fields above without `is_new` and `final_actions`."""
        is_new, final_actions = np.ones(len(steps[1]), bool), np.zeros(len(segments[0]), np.int32)
        return Batch._make([*steps, is_new, *segments, final_actions])

    @property
    def n_steps(self) -> int:
        return len(self.rewards)

    @property
    def n_segments(self) -> int:
        return len(self.last)

    def tail(self, count: int) -> Batch:
        """The last `count` steps."""
        start = max(0, self.n_steps - count)
        split = self._fields.index("last")
        cuts = [start] * split + [self.last.searchsorted(start)] * (len(self) - split)
        tail = Batch._make(
            x.select(slice(cut, None)) if isinstance(x, Observed) else x[cut:]  # type: ignore[index]
            for x, cut in zip(self, cuts, strict=True)
        )
        return tail._replace(last=tail.last - start)

    @staticmethod
    def join(parts: Sequence[Batch]) -> Batch:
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
        return Batch(*fields)

    def to_data(self) -> dict[str, Any]:
        return self._asdict() | {"seen": self.seen._asdict(), "final": self.final._asdict()}

    @staticmethod
    def from_data(data: dict[str, Any]) -> Batch:
        fields: dict[str, Any] = {key: Observed(**data[key]) for key in ("seen", "final")}
        return Batch(**data | fields)
