"""REINFORCE's baselines, b(s)."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pgagents.arrays import Array
from pgagents.envs import Batch
from pgagents.learning import defaults
from pgagents.learning.critic import Critic
from pgagents.learning.learner import Learner
from pgagents.spaces import ObservationCodec
from pgagents.spaces.tree import to_numpy
from pgagents.stateful import Stateful

MEAN_MEMORY = 100  # episodes


class Baseline(Stateful):
    """b = 0."""

    def beyond(self, batch: Batch, gamma: float) -> Array:
        """What each episode would have gone on to earn. Only a critic can say."""
        return np.zeros(batch.n_segments)

    def __call__(self, batch: Batch, steps: slice) -> Array | float:
        return 0.0

    def after_step(self, batch: Batch, steps: slice, returns: Array, n_episodes: int) -> None:
        pass

    def after_batch(self, batch: Batch, credits: Array) -> None:
        """Only now, as a baseline that knew the returns which it judges would bias the gradient."""


class MeanBaseline(Baseline):
    """The running mean of earlier episodes' returns."""

    saved = ("_mean", "_episodes")
    _mean, _episodes = 0.0, 0

    def __call__(self, batch: Batch, steps: slice) -> float:
        return self._mean

    def after_batch(self, batch: Batch, credits: Array) -> None:
        for episode in np.split(credits, batch.last[:-1] + 1):
            self._episodes = min(self._episodes + 1, MEAN_MEMORY)
            self._mean += (float(episode.mean()) - self._mean) / self._episodes

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state or self.state_dict())  # `load` can change the baseline


class ValueBaseline(Baseline):
    """A learned V."""

    def __init__(self, critic: Critic) -> None:
        self._critic = critic

    def beyond(self, batch: Batch, gamma: float) -> Array:
        if self._critic.replays:
            self._lesson = self._critic.review(batch, gamma, defaults.BASELINE_LAMBDA)
        return self._critic.final_values(batch)

    def __call__(self, batch: Batch, steps: slice) -> Array:
        return self._critic.values(batch, steps)

    def after_step(self, batch: Batch, steps: slice, returns: Array, n_episodes: int) -> None:
        if not self._critic.replays:
            self._critic.take_step(batch, returns[steps], steps, n_episodes)

    def after_batch(self, batch: Batch, credits: Array) -> None:
        if self._critic.replays:
            self._critic.study(*self._lesson)


class FunctionBaseline(Baseline):
    """The user's b(obs)."""

    def __init__(self, function: Callable[[Any], Any], codec: ObservationCodec) -> None:
        self._function, self._codec = function, codec

    def __call__(self, batch: Batch, steps: slice) -> Array:
        return np.array(list(map(self._at, batch.seen.rows[steps])))

    def _at(self, row: Array) -> float:
        value = self._function(self._codec.observation(self._codec.features(row)))
        number = to_numpy(value)
        if number.size != 1 or number.dtype.kind not in "biuf" or not np.isfinite(number).all():
            raise ValueError(f"baseline(obs) must return one finite number, not {value!r:.200}.")
        return float(number.item())


def create_baseline(choice: Any, learner: Learner) -> Baseline:
    if callable(choice):
        return FunctionBaseline(choice, learner.policy.observation_codec)
    if learner.critic:
        return ValueBaseline(learner.critic)
    return MeanBaseline() if choice == "mean" else Baseline()
