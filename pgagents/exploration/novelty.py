"""What an untrained actor does until the reward has told it anything about the states.

While every step has paid the same, a cost of effort aside, and no episode has terminated, the
advantages hold only the critic's noise, or the advice to do nothing. So the actor heads for unusual
observations instead, then for the usual ones, where the reward may be just as well, and then acts
at random: a reward that needs a sequence of actions, such as a key and a door, is found that way.
"""

from math import log2
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import nn

from pgagents.arrays import Array
from pgagents.envs import Batch
from pgagents.estimators import discounted_sums, td_errors
from pgagents.exploration.base import Addition, Stage
from pgagents.moments import Moments
from pgagents.networks import Network
from pgagents.policies import BasePolicy

DISCOUNT = 0.8
FIRST_ROUND = 12_000  # steps; each round of the three is twice as long as the last
OUTWARD_UNTIL, INWARD_UNTIL = 1 / 3, 1 / 2  # of a round
USUAL_STEPS = 512  # the first steps, which show what is usual
UNDECIDED = 0.3  # the mean size of logits, or of means in half ranges
MOST_COSTLY_STEPS = 30_000  # for which a cost of effort is ignored


class Novelty(Addition):
    saved = ("replaces_advantages", "_steps", "_usual", "_pay")

    def __init__(self, policy: BasePolicy, actor: Network) -> None:
        self._actor = actor
        self._observations, self._actions = policy.observation_codec, policy.action_codec
        self._policy, self.replaces_advantages, self._is_turning = policy, True, False
        self._steps = 0
        self._usual = Moments()
        self._pay = np.zeros((0, 3))
        """Rows of Σa², Σ|a| and the reward: the latest that were all explained by one cost."""

    def prepare(self, batch: Batch, stage: Stage) -> None:
        """Stop for good if this batch's rewards say anything."""
        if self.replaces_advantages and (stage.is_taught or not self._is_needed(batch)):
            self.replaces_advantages, self._usual, self._pay = False, Moments(), self._pay[:0]

    def reweigh(self, batch: Batch, advantages: Array) -> Array:
        """The advantages, or while they can mean nothing, each step's gain in novelty."""
        if not self.replaces_advantages:
            return advantages
        features = self._observations.features(batch.seen.rows)
        if self._usual.count < USUAL_STEPS:
            self._usual.update(features)
        final = self._novelty(self._observations.features(batch.final.rows))
        gains = td_errors(np.zeros(1), self._novelty(features), 1.0, batch.last, final)
        direction = self._direction()
        self._steps += batch.n_steps
        self._is_turning = self._direction() != direction or not direction
        return direction * discounted_sums(gains, DISCOUNT, batch.last)

    def _direction(self) -> int:
        share_of_round = 2 ** (log2(1 + self._steps / FIRST_ROUND) % 1) - 1
        return 1 if share_of_round < OUTWARD_UNTIL else -(share_of_round < INWARD_UNTIL)

    def after_update(self) -> None:
        """At a turn, start again from even chances: a policy that is sure has no gradient left."""
        if self._is_turning:
            self._is_turning = False
            layers = [x for name, x in self._policy.actor.named_modules() if "log_std" not in name]
            for last in [x for x in layers if isinstance(x, nn.Linear)][-1:]:
                for parameter in filter(lambda weight: weight.requires_grad, last.parameters()):
                    parameter.data.zero_()

    def _is_needed(self, batch: Batch) -> bool:
        if batch.terminated.any() or not self._pays_for_effort_only(batch):
            return False
        return self._steps > 0 or self._is_undecided(batch)

    def _is_undecided(self, batch: Batch) -> bool:
        """A module that comes trained may have rewards all alike because it never fails."""
        codec = self._actions
        outputs = self._actor.run(batch.seen.inputs(self._observations))[:, : codec.n_outputs]
        return bool(np.abs((outputs - codec.centers) / codec.half_ranges).mean() < UNDECIDED)

    def _pays_for_effort_only(self, batch: Batch) -> bool:
        """Whether the rewards are a constant, less some multiples of Σa² and Σ|a|."""
        sizes = np.zeros((batch.n_steps, 1))
        if isinstance(self._actions.space, spaces.Box) and self._steps < MOST_COSTLY_STEPS:
            sizes = np.abs(self._actions.decode(batch.actions), dtype=np.float64)
        sizes = sizes.reshape(batch.n_steps, -1)
        new = np.column_stack([(sizes**2).sum(axis=1), sizes.sum(axis=1), batch.rewards])
        self._pay = np.concatenate([self._pay[-USUAL_STEPS:], new])
        efforts, rewards = np.hsplit(self._pay - self._pay[0], [2])
        prices = np.linalg.lstsq(efforts, rewards, rcond=None)[0]
        is_explained = np.abs(rewards - efforts @ prices).max() <= 1e-3 * np.abs(rewards).max()
        return bool(is_explained and (efforts @ prices * efforts[:, :1]).sum() <= 0)

    def _novelty(self, features: Array) -> Any:
        """log(1 + the mean squared distance from the usual observation, in standard deviations)."""
        squares = (features - self._usual.mean) ** 2
        # A value never seen before counts as if it had been seen once.
        spreads = self._usual.variance + squares / self._usual.count + 1e-30
        return np.log1p((squares / spreads).mean(axis=1))
