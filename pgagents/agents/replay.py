"""The latest steps. A critic that is fitted to one batch alone forgets the rest."""

from typing import Any, NamedTuple

import numpy as np

from pgagents.arrays import Array
from pgagents.envs import Observed, Rollout

MAX_BYTES = 2**25


class Steps(NamedTuple):
    """What a critic needs of a `Rollout`: N steps, then what followed each of S segments."""

    rows: Array
    states: Array
    actions: Array
    """Which of the critic's outputs each step trains: the action for Q, and 0 for V."""
    rewards: Array
    is_last: Array

    final_rows: Array
    final_states: Array
    final_actions: Array
    terminated: Array

    @staticmethod
    def of(rollout: Rollout, actions: Array | None, final_actions: Array | None) -> "Steps":
        is_last = np.zeros(rollout.n_steps, bool)
        is_last[rollout.last] = True
        return Steps(
            rollout.seen.rows,
            rollout.seen.states,
            np.zeros(rollout.n_steps, np.int32) if actions is None else actions,
            rollout.rewards,
            is_last,
            rollout.final.rows,
            rollout.final.states,
            np.zeros(rollout.n_segments, np.int32) if final_actions is None else final_actions,
            rollout.terminated,
        )

    def seen(self, index: Any = slice(None)) -> Observed:
        rows = self.rows[index]
        return Observed(rows, rows[:, :0], self.states[index])

    @property
    def final(self) -> Observed:
        return Observed(self.final_rows, self.final_rows[:, :0], self.final_states)

    def followed_by(self, new: "Steps", limit: int) -> "Steps":
        """The latest `limit` steps of both, or fewer if they are large, but all the new ones."""
        limit = max(len(new.rows), min(limit, MAX_BYTES // new.rows[0].nbytes))
        start = max(0, len(self.rows) + len(new.rows) - limit)
        segment = np.count_nonzero(self.is_last[:start])
        kept = [column[start:] for column in self[:5]] + [column[segment:] for column in self[5:]]
        return Steps(*map(np.concatenate, zip(kept, new, strict=True)))
