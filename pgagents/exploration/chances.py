"""Additions that keep a policy from becoming sure too soon, or from losing what it was taught."""

from math import log1p, sqrt

import numpy as np
import torch
from torch import Tensor

from pgagents.arrays import Array, Vector
from pgagents.envs import Batch
from pgagents.exploration.base import Addition, Stage
from pgagents.networks import Network
from pgagents.networks.layers import AppendLogStd
from pgagents.networks.weights import to_array
from pgagents.policies import BasePolicy
from pgagents.spaces.distributions import Distribution

FIRST_BARRIER, TAUGHT_BARRIER = 0.05, 0.002  # with more, a taught choice may flip at random
FIRST_LOG_STD_FLOOR, NOISE_HALF_LIFE = -1.2, 250_000
CAUTIOUS_STEPS = 20_000


def log_std_floor(policy: BasePolicy, maturity: float) -> Array:
    """The least log σ of each `Box` action number, in the env's units."""
    first = policy.log_std_init
    least = min(first, FIRST_LOG_STD_FLOOR) - log1p(maturity / NOISE_HALF_LIFE)
    return np.asarray(policy.first_log_stds() + least - first)


class Barrier(Addition):
    """Adds the mean log π of all actions, so that none dies out before its use is seen.

    Unlike the entropy's, its gradient does not vanish with an action's probability.
    """

    def __init__(self, distribution: Distribution) -> None:
        self._distribution, self._weight = distribution, 0.0

    def prepare(self, batch: Batch, stage: Stage) -> None:
        self._weight = max(FIRST_BARRIER * stage.boldness, TAUGHT_BARRIER * stage.is_taught)

    def add_bonus(self, outputs: Array, gradient: Array) -> None:
        gradient += self._weight * self._distribution.barrier_gradient(outputs)


class NoiseFloor(Addition):
    """log σ takes natural steps of its own, down to a floor: less noise pays only at first.

    It learns from the newest batch alone. The means have moved towards the lucky ones of older
    actions, which would shrink σ.
    """

    def __init__(
        self, policy: BasePolicy, actor: Network, ent_coef: float, kl: float, kl_share: float
    ) -> None:
        self._policy, self._actor, self._ent_coef = policy, actor, ent_coef
        self._limit, self._rate = sqrt(kl / 2), sqrt(kl_share)

    def prepare(self, batch: Batch, stage: Stage) -> None:
        self._floor = log_std_floor(self._policy, stage.maturity)
        self._trained = self._log_stds()

    def _log_stds(self) -> list[Tensor]:
        layers = [x for x in self._policy.actor.modules() if isinstance(x, AppendLogStd)]
        return [x.log_std.weight for x in layers if x.log_std.weight.requires_grad]

    def adapt(self, stage: Stage) -> None:
        floor = log_std_floor(self._policy, stage.maturity)
        least = floor + stage.boldness * (self._policy.first_log_stds() - floor)
        for log_std in self._log_stds():
            log_std.data[:, 0] = torch.from_numpy(np.maximum(to_array(log_std[:, 0]), least))

    def before_step(self, gradient: Vector) -> None:
        for log_std in self._trained:
            gradient[self._actor.weights.places[id(log_std)]] = 0.0

    def after_step(self, outputs: Array, actions: Array, weights: Array) -> None:
        codec = self._policy.action_codec
        for log_std in self._trained if len(weights) else ():
            scores = codec.distribution.score(outputs, actions)[:, codec.n_outputs :]
            gradient = weights.dot(scores) / len(weights) + self._ent_coef
            step = (self._rate * gradient / 2).clip(-self._limit, self._limit)  # its Fisher is 2
            now = to_array(log_std[:, 0])
            stepped = np.maximum(now + step, np.minimum(self._floor, now))
            log_std.data[:, 0] = torch.from_numpy(stepped)


class Caution(Addition):
    """A taught actor's steps start near 0, and grow while its critic catches up."""

    def prepare(self, batch: Batch, stage: Stage) -> None:
        self.step_share = min(1.0, stage.timesteps / CAUTIOUS_STEPS) ** 4 if stage.is_taught else 1
