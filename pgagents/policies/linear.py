"""The linear policy of the textbooks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import nn

from pgagents.arrays import Array
from pgagents.networks.layers import FixedFunction, Reshape
from pgagents.policies.base import BasePolicy, require_modest
from pgagents.spaces.tree import Leaf


class LinearPolicy(BasePolicy):
    """π(a|s) ∝ exp(θᵀφ(s, a)), from zero weights and with no bias.

    By default φ is the flat observation, with weights for each action; on `Discrete`
    observations that is a table. For a `Box` the mean is linear, around the range's middle.

    Args:
        features: `phi(obs, action)`, which returns a vector. Needs `Discrete` actions.
    """

    normalizes_by_default = False

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        *,
        features: Callable[[Any, int], Any] | None = None,
        log_std_init: float | None = None,
    ) -> None:
        super().__init__(observation_space, action_space, log_std_init=log_std_init)
        if features is not None and not callable(features):
            raise TypeError(f"features must be a function phi(obs, action), not {features!r}.")
        if features is not None and not isinstance(action_space, spaces.Discrete):
            raise ValueError(
                f"features=phi(obs, action) needs Discrete actions, not {action_space}."
            )
        self.features = features

    def build_actor(self) -> nn.Module:
        return _zeros(self.n_features, self.n_outputs)

    def build_critic(self, n_values: int) -> nn.Module:
        if self.n_action_inputs:
            raise ValueError(
                'SAC on a Box cannot use "LinearPolicy": a Q that is linear in the action has its '
                'best one at a bound. Use "MlpPolicy".'
            )
        return _zeros(self.n_features, n_values)

    def _pictures(self) -> list[Leaf]:
        return []

    def _whole_actor(self) -> nn.Sequential:
        if self.features is None:
            return super()._whole_actor()
        width = self._phi_of_each_action(self.observation_codec.example()[None]).shape[1]
        return nn.Sequential(
            FixedFunction(self._phi_of_each_action), _zeros(width, 1), Reshape((self.n_outputs,))
        )

    def _phi_of_each_action(self, batch: Array) -> Array:
        """(N, n_features) -> (N · number of actions, length of φ)."""
        assert self.features is not None and isinstance(self.action_space, spaces.Discrete)
        start = int(self.action_space.start)
        vectors = [
            self.features(observation, action)
            for observation in map(self.observation_codec.observation, batch)
            for action in range(start, start + self.n_outputs)
        ]
        shapes = set(map(np.shape, vectors))
        if len(shapes) > 1 or len(min(shapes)) != 1:
            raise ValueError(f"features must return vectors of one length, not shapes {shapes}.")
        table = np.array(vectors, np.float32)
        if not np.isfinite(table).all():
            raise ValueError(f"features returned NaN or inf: {table}.")
        return table


def _zeros(n_inputs: int, n_outputs: int) -> nn.Linear:
    require_modest(n_inputs * n_outputs)
    layer = nn.Linear(n_inputs, n_outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
