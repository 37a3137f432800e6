"""Fully connected policies, without and with memory."""

from typing import Any

from gymnasium import spaces
from torch import nn

from pgagents import checks
from pgagents.networks.layers import KeepState, LstmStep
from pgagents.policies.base import BasePolicy, orthogonal, require_modest


class MlpPolicy(BasePolicy):
    """Two separate multilayer perceptrons, for every space that flattens."""

    def build_actor(self) -> nn.Module:
        return self.mlp([self.n_features, *self.actor_widths, self.n_outputs], output_gain=0.01)


class MlpLstmPolicy(BasePolicy):
    """An LSTM, then a perceptron over the observation and the LSTM's output.

    The actor maps [features, state] to [outputs, next state]. The critic has no memory of its
    own: it reads the features and the actor's state.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        *,
        lstm_hidden_size: int = 32,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **kwargs)
        self.lstm_hidden_size = checks.whole("lstm_hidden_size", lstm_hidden_size)
        self.state_size = 2 * self.lstm_hidden_size

    def _whole_actor(self) -> nn.Module:
        size = self.lstm_hidden_size
        require_modest(4 * size * (size + self.n_features))
        lstm = LstmStep(self.n_features, size)
        orthogonal(lstm.gates, 1.0)
        nn.init.constant_(lstm.gates.bias[size : 2 * size], 1.0)  # start by remembering
        head = nn.Sequential(
            self.mlp([self.n_features + size, *self.actor_widths, self.n_outputs], 0.01),
            *self._to_env_units(),
            *self._log_std(),
        )
        rescale = KeepState(self.scaler.rescale, self.state_size)
        return nn.Sequential(rescale, lstm, KeepState(head, self.state_size))

    def _whole_critic(self, n_values: int) -> nn.Module:
        widths = [self.n_features + self.state_size, *self.critic_widths, n_values]
        return nn.Sequential(KeepState(self.scaler.rescale, self.state_size), self.mlp(widths, 0.0))
