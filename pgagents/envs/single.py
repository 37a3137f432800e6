"""The collector for one env. It keeps to Python scalars and lists, which cost least a step."""

from typing import Any

import numpy as np

from pgagents.arrays import Array
from pgagents.envs.batch import Batch, Observed
from pgagents.envs.collector import Collector, Player
from pgagents.envs.member import Member
from pgagents.envs.reading import batch_of
from pgagents.envs.source import EnvHandle
from pgagents.errors import EnvDataError

Seen = tuple[Array, Array, Array]  # row, mask, state


class SingleCollector(Collector):
    def __init__(self, handle: EnvHandle, player: Player, seed: int | None) -> None:
        super().__init__(handle, player, seed)
        self._member = Member(handle.env, player.observations, player.actions, player.masked)
        self._now: Seen | None = None
        self._next_start: tuple[Array, Array] | None = None
        self._time, self._return = 0, 0.0
        self._last_reward = 0.0
        self._clear()

    def _clear(self) -> None:
        self._steps: list[tuple[Array, Array, Array, Any, Array, float, int]] = []
        self._ends: list[tuple[int, Array, Array, Array, bool, bool]] = []

    @property
    def is_between_episodes(self) -> bool:
        return self._now is None and not self._scores.unfinished

    def advance(self, max_vector_steps: int) -> None:
        try:
            if self._now is None:
                self._time, self._return = 0, 0.0
                row, mask = self._next_start or self._reset(self._member.reset)
                self._now, self._next_start = (row, mask, self._blank_states()), None
            self._play(self._now, min(self._time + max_vector_steps, self._cap))
            if self._scores.undecided:
                self._time, self._next_start = 0, self._reset(self._member.reset)
                self._report(0, self._scores.decide(0))
        except EnvDataError as error:
            raise self._locate(error, self._time + (self._now is not None)) from None

    def _play(self, now: Seen, until: int) -> None:
        act, step, record = self.player.act, self._member.step, self._steps.append
        row, mask, state = now
        time, total, planned = self._time, self._return, self._planned
        reward, terminated, is_over = 0.0, False, False
        try:
            while time < until and not is_over:
                sample, next_state, outputs = act(row, mask, state)
                if planned:
                    sample = planned.pop(0)
                next_row, next_mask, reward, terminated, is_over = step(sample)
                record((row, mask, state, sample, outputs, reward, time))
                row, mask, state = next_row, next_mask, next_state
                time += 1
                total += reward
        finally:  # also after Ctrl-C, so that the steps so far can still be used
            taken = time - self._time
            self.num_timesteps += taken
            self.n_vector_steps += taken
            self.n_steps += taken
            self._time, self._return, self._last_reward = time, float(total), reward
            self._now = row, mask, state
            if is_over or time == self._cap:
                self._ends.append((len(self._steps) - 1, row, mask, state, terminated, False))
                self._now = None
                self.n_closed += 1
                info = self._member.last[2]
                self._report(0, self._scores.end(0, self._return, time, info, terminated))

    def last_step(self) -> dict[str, Any]:
        action, observation, info = self._member.last
        return {
            "actions": batch_of(self.handle.action_space, [action]),
            "rewards": np.array([self._last_reward]),
            "dones": np.array([self._now is None]),
            "infos": [info],
            "at_break": self.is_between_episodes,
            "new_obs": batch_of(self.handle.observation_space, [observation]),
        }

    def _has_open_segment(self) -> bool:
        closed = self._ends[-1][0] + 1 if self._ends else 0
        return self._now is not None and len(self._steps) > closed

    def _gathered(self, cut: bool) -> list[Batch]:
        if not self._steps:
            return []
        ends = self._ends
        if self._now is not None and self._has_open_segment():
            ends = [*ends, (len(self._steps) - 1, *self._now, False, not cut)]
        *seen, actions, outputs, rewards, times = map(_stack, zip(*self._steps, strict=True))
        last, *final, terminated, goes_on = map(_stack, zip(*ends, strict=True))
        log_probs = self.player.actions.distribution.log_prob(outputs, actions)
        segments = last, Observed(*final), terminated, goes_on, np.zeros(len(last), np.intp)
        return [Batch.of((Observed(*seen), actions, log_probs, rewards, times), segments)]

    def _abandon_episodes(self) -> int:
        was_playing = self._now is not None and self._time > 0
        self._now = self._next_start = None
        return int(was_playing)


def _stack(rows: tuple[Any, ...]) -> Array:
    is_empty = getattr(rows[0], "size", 1) == 0
    return np.empty((len(rows), 0), rows[0].dtype) if is_empty else np.array(rows)
