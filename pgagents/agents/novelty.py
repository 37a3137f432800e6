"""What the actor does until the reward has told it anything: head for unusual observations.

While every step has paid the same and nothing has ended early, all actions look equally good,
and a step along their advantages would follow only the critic's noise.
"""

from typing import Any

import numpy as np

from pgagents.agents import defaults
from pgagents.arrays import Array
from pgagents.envs import Rollout
from pgagents.estimators import discounted_sums, td_errors
from pgagents.moments import Moments
from pgagents.spaces import ObservationCodec


class NoveltySeeker:
    def __init__(self, codec: ObservationCodec, is_on: bool) -> None:
        self._codec, self._is_on = codec, is_on
        self._only_reward: float | None = None
        self._moments = Moments()

    def guide(self, rollout: Rollout, advantages: Array) -> Array:
        """The advantages, or while they can mean nothing, each step's gain in novelty."""
        if self._is_on and self._is_informative(rollout):
            self.stop()
        if not self._is_on:
            return advantages
        features = self._codec.features(rollout.seen.rows)
        self._moments.update(features)
        final = self._novelty(self._codec.features(rollout.final.rows))
        gains = td_errors(np.zeros(1), self._novelty(features), 1.0, rollout.last, final)
        return discounted_sums(gains, defaults.NOVELTY_DISCOUNT, rollout.last)

    def stop(self) -> None:
        self._is_on, self._moments = False, Moments()

    def _is_informative(self, rollout: Rollout) -> bool:
        if self._only_reward is None:
            self._only_reward = float(rollout.rewards[0])
        if self._only_reward > 0:  # it pays to go on, so the usual states are the good ones
            return True
        return bool(rollout.terminated.any() or (rollout.rewards != self._only_reward).any())

    def _novelty(self, features: Array) -> Any:
        """log(1 + the mean squared distance from the usual observation, in standard deviations)."""
        squares, variance = (features - self._moments.mean) ** 2, self._moments.variance
        # A value never seen before counts as if it had been seen once.
        spreads = variance + squares / self._moments.count + 1e-30
        return np.log1p((squares / spreads).mean(axis=1))

    def state(self) -> list[Any]:
        return [self._is_on, self._only_reward, vars(self._moments)]

    def restore(self, state: list[Any]) -> None:
        was_on, self._only_reward, moments = state
        self._is_on, self._moments = self._is_on and was_on, Moments(**moments)
