"""The collector for several envs.

An env that has finished its episode of a round waits if it can be stepped alone. Otherwise it plays
on, and that work is thrown away.

Native vector envs, vector wrappers and SB3's `VecEnv`s cannot reset one env alone. When one meets
`max_episode_steps`, all are reset, and the others' unfinished episodes are learned from as
truncated and left out of the history.
"""

from typing import Any, NamedTuple

import numpy as np

from pgagents.arrays import Array
from pgagents.envs.batch import Batch, Observed
from pgagents.envs.collector import Collector, Player
from pgagents.envs.source import EnvHandle
from pgagents.envs.steppers import Outcome, create_stepper
from pgagents.errors import EnvDataError


class VectorStep(NamedTuple):
    """One vector step; each array has a row for each env."""

    seen: Observed
    samples: Array
    outputs: Array
    times: Array
    outcome: Outcome
    next_states: Array
    counts: Array
    """Whether the step is trained on and counted."""
    closes: Array
    """Whether it is the last of its episode."""


class VectorCollector(Collector):
    def __init__(self, handle: EnvHandle, player: Player, seed: int | None) -> None:
        super().__init__(handle, player, seed)
        self._stepper = create_stepper(handle, player)
        self._size = handle.num_envs
        self._needs_reset = True
        self._playing = np.zeros(self._size, bool)
        self._times = np.zeros(self._size, np.int64)
        self._clear()

    def _clear(self) -> None:
        self._steps: list[VectorStep] = []

    @property
    def is_between_episodes(self) -> bool:
        return not self._playing.any()

    def advance(self, max_vector_steps: int) -> None:
        until, episodes = self.n_vector_steps + max_vector_steps, self.num_episodes
        try:
            if self.is_between_episodes:
                self._start()
            while self.n_vector_steps < until and self.num_episodes == episodes:
                self._step()
        except EnvDataError as error:
            env = self._stepper.suspect
            is_reset = self.is_between_episodes or self.num_episodes > episodes
            located = self._locate(error, 0 if is_reset else int(self._times[env]) + 1)
            raise EnvDataError(f"{located} It came from env {env}.") from None

    def _start(self) -> None:
        self._times = np.zeros(self._size, np.int64)
        self._returns = np.zeros(self._size)
        self._states = self._blank_states(self._size)
        # Envs that cannot wait have played on, under a policy that may have changed since.
        if self._needs_reset or not self._stepper.can_wait:
            self._reset(self._stepper.reset)
        self._needs_reset = False
        self._playing = np.ones(self._size, bool)

    def _step(self) -> None:
        stepper = self._stepper
        seen = Observed(stepper.rows, stepper.masks, self._states)
        samples, next_states, outputs = self.player.act(*seen)
        while self._planned:
            env, sample = self._planned.popitem()
            samples[env] = sample
        outcome = stepper.step(samples, self._playing)
        counts = outcome.is_real & self._playing
        capped = counts & (self._times + 1 >= self._cap) & ~outcome.is_over
        ended = outcome.is_over | capped
        step = VectorStep(
            seen, samples, outputs, self._times, outcome, next_states, counts, ended & counts
        )
        self._latest = step
        if n_counted := int(np.count_nonzero(counts)):
            self._steps.append(step)
            self.n_vector_steps += 1
            self.n_steps += n_counted
            self.num_timesteps += n_counted
        self._times = self._times + counts
        self._returns += stepper.unscaled(outcome.rewards) * counts
        if self.player.state_size:
            self._states = next_states * counts[:, None]
        if ended.any():
            self._renew(step, ended, capped)
        if self._scores.undecided:
            self._decide()

    def _renew(self, step: VectorStep, ended: Array, capped: Array) -> None:
        envs = np.flatnonzero(step.closes)
        totals, lengths = self._returns[envs].tolist(), self._times[envs].tolist()
        for total, length, env in zip(totals, lengths, envs.tolist(), strict=True):
            info, terminated = self._stepper.last_info(env), step.outcome.terminated[env]
            self._report(env, self._scores.end(env, total, length, info, terminated))
        renewed = self._stepper.restart(ended, capped)
        is_done = renewed.copy()
        for env in list(self._scores.unfinished):
            if ended[env]:
                is_done[env] = False
            elif renewed[env]:
                self._scores.forget(env)
        step.closes[:] = renewed & step.counts
        self.n_closed += int(np.count_nonzero(step.closes))
        self._times[renewed], self._returns[renewed], self._states[renewed] = 0, 0.0, 0.0
        if self.player.in_rounds:
            self._playing = self._playing & ~is_done

    def _decide(self) -> None:
        for env in list(self._scores.undecided):
            if not self._stepper.resetting[env]:
                self._report(env, self._scores.decide(env))
                if self.player.in_rounds and env not in self._scores.unfinished:
                    self._playing[env] = False

    def last_step(self) -> dict[str, Any]:
        actions, observations, infos = self._stepper.last_step()
        step = self._latest
        is_episode_over = not set(np.flatnonzero(step.closes)) <= self._scores.unfinished.keys()
        return {
            "actions": actions,
            "rewards": step.outcome.rewards * step.counts,
            "dones": step.closes.copy(),
            "infos": [info if real else {} for info, real in zip(infos, step.counts, strict=True)],
            "new_obs": observations,
            "at_break": self.is_between_episodes if self.player.in_rounds else is_episode_over,
        }

    def _gathered(self, cut: bool) -> list[Batch]:
        if not self._steps:
            return []
        fields = zip(*self._steps, strict=True)
        seen, samples, outputs, times, outcomes, next_states, counts, closes = fields
        rows, masks, rewards, terminated, *_ = zip(*outcomes, strict=True)
        envs, moments = np.array(counts).T.nonzero()  # env by env, each in time order

        def gather(arrays: Any, which: Any = slice(None)) -> Any:
            return np.array(arrays)[moments[which], envs[which]]

        is_closed = gather(closes)
        last = np.flatnonzero(is_closed | (np.diff(envs, append=-1) != 0))
        acted_on, actions = Observed(*map(gather, zip(*seen, strict=True))), gather(samples)
        log_probs = self.player.actions.distribution.log_prob(gather(outputs), actions)
        final = Observed(*(gather(arrays, last) for arrays in (rows, masks, next_states)))
        segments = last, final, gather(terminated, last), ~is_closed[last] & (not cut), envs[last]
        return [Batch.of((acted_on, actions, log_probs, gather(rewards), gather(times)), segments)]

    def _abandon_episodes(self) -> int:
        under_way = int(np.count_nonzero(self._playing & (self._times > 0)))
        self._playing = np.zeros(self._size, bool)
        self._needs_reset = True
        return under_way
