"""Every step so far, to draw n-step transitions from."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pgagents.arrays import Array
from pgagents.envs import Batch, Observed
from pgagents.policies import BasePolicy
from pgagents.stateful import KEEPS_EXPERIENCE

MAX_BYTES = 2**32
GROWTH = 1.25


class Transitions(NamedTuple):
    """Each step of `batch` is a segment of its own, and its reward is r + γ r′ + …, n in all."""

    batch: Batch
    discounts: Array
    """Of the value at `batch.final`: γⁿ, or 0 where the episode terminated."""


class ReplayBuffer:
    """A ring of the latest `capacity` observations. Each is stored once, and points to the next.

    Positions count all observations so far. One without an action points to itself.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity, self.total = capacity, 0
        self._columns: dict[str, Array] = {}
        self._open: dict[int, int] = {}
        """By env, the position of the observation that it acts on next."""

    def __len__(self) -> int:
        return min(self.total, self.capacity)

    @staticmethod
    def most_observations(policy: BasePolicy, has_masks: bool) -> int:
        """How many fit into `MAX_BYTES`."""
        others = max(8, 4 * policy.n_action_inputs) + has_masks * policy.n_outputs + 17
        return MAX_BYTES // (policy.observation_codec.row_bytes + others)

    def add(self, batch: Batch) -> None:
        start = 0
        for segment, last in enumerate(batch.last.tolist()):
            self._add_segment(batch, slice(start, last + 1), segment)
            start = last + 1

    def _add_segment(self, batch: Batch, steps: slice, segment: int) -> None:
        count, env = steps.stop - steps.start, int(batch.envs[segment])
        first = self._open.pop(env, -self.capacity)
        if not batch.times[steps.start] or first < self.total + count - self.capacity:
            first, self.total = self.total, self.total + 1
        positions = np.array([first, *range(self.total, self.total + count)])
        self.total += count
        if batch.goes_on[segment]:
            self._open[env] = self.total - 1
        values = {
            "rows": (batch.seen.rows[steps], batch.final.rows[segment]),
            "masks": (batch.seen.masks[steps], batch.final.masks[segment]),
            "actions": (batch.actions[steps], 0),
            "rewards": (batch.rewards[steps].astype(np.float64), 0.0),
            "is_terminal": (np.zeros(count, bool), batch.terminated[segment]),
            "next": (positions[1:], positions[-1]),
        }
        slots = positions % self.capacity
        for name, (acted, final) in values.items():
            column = self._with_room(name, acted)
            column[slots[:-1]], column[slots[-1]] = acted, final

    def _with_room(self, name: str, like: Array) -> Array:
        column = self._columns.get(name)
        if column is None or column.shape[1:] != like.shape[1:]:  # `load` can turn masks on
            column = self._columns[name] = np.ones((len(self), *like.shape[1:]), like.dtype)
        if len(column) < len(self):  # in place, so that it never takes twice the memory
            length = min(self.capacity, int(GROWTH * len(self)))
            column.resize((length, *like.shape[1:]), refcheck=False)
        return column

    def draw(self, rng: np.random.Generator, count: int, window: int | None = None) -> Array:
        """Positions of steps, from among the latest `window` or all."""
        positions = self.total - 1 - rng.integers(min(window or len(self), len(self)), size=count)
        while (is_last := self._columns["next"][positions % self.capacity] == positions).any():
            positions[is_last] = self.total - 1 - rng.integers(len(self), size=is_last.sum())
        return positions

    def transitions(self, positions: Array, n_steps: Array, gamma: float) -> Transitions:
        """From each position, as many steps as `n_steps` says, or as its episode has had."""
        columns, count = self._columns, len(positions)
        path = [positions % self.capacity]
        for _ in range(n_steps.max()):
            path.append(columns["next"][path[-1]] % self.capacity)
        slots, offsets = np.array(path), np.arange(len(path) - 1)
        counts = (slots[1:] != slots[:-1]) & (offsets[:, None] < n_steps)
        lengths, order = counts.sum(axis=0), np.arange(count)
        returns = (gamma**offsets).dot(columns["rewards"][slots[:-1]] * counts)
        starts, ends = slots[0], slots[lengths, order]
        terminated, zeros = columns["is_terminal"][ends], np.zeros(count, np.intp)
        steps = self._seen(starts), columns["actions"][starts], zeros * np.nan, returns, zeros
        batch = Batch.of(steps, (order, self._seen(ends), terminated, zeros > 0, zeros))
        return Transitions(batch, gamma**lengths * ~terminated)

    def _seen(self, slots: Array) -> Observed:
        rows, masks = (self._columns[name].take(slots, axis=0) for name in ("rows", "masks"))
        return Observed(rows, masks, np.zeros((len(slots), 0), np.float32))

    def state_dict(self) -> dict[str, Any]:
        if not KEEPS_EXPERIENCE.get():
            return {"total": 0, "open": {}, "columns": {}}
        columns = {name: column[: len(self)] for name, column in self._columns.items()}
        return {"total": self.total, "open": self._open, "columns": columns}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Positions are counted afresh if `load` has changed the capacity."""
        total, columns = state["total"], state["columns"]
        size = len(columns.get("next", ()))
        if size == min(total, self.capacity):
            self.total, self._open = total, dict(state["open"])
            self._columns = {name: column.copy() for name, column in columns.items()}
            return
        self.total = min(size, self.capacity)
        slots = np.arange(total - self.total, total) % size
        self._columns = {name: column[slots] for name, column in columns.items()}
        self._columns["next"] -= total - self.total
