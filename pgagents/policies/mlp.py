"""Fully connected policies, without and with memory."""

from typing import Any

from gymnasium import spaces
from torch import nn

from pgagents import checks
from pgagents.networks.layers import KeepState, LstmStep, orthogonal
from pgagents.policies.base import ACTOR_FIRST_GAIN, BasePolicy, require_modest


class MlpPolicy(BasePolicy):
    """Two separate multilayer perceptrons, for every space that flattens."""

    may_squash = True

    def build_actor(self) -> nn.Module:
        widths = [self.n_features, *self.actor_widths, self.n_outputs]
        return self.tuned_mlp(widths, self.actor_gain, ACTOR_FIRST_GAIN)


class MlpLstmPolicy(BasePolicy):
    """An LSTM, then a perceptron over the observation and the LSTM's output.

    The actor maps [features, state] to [outputs, next state]. The critic has no memory of its
    own: it reads the features and the actor's state.

    A subclass can redefine the perceptrons. `build_actor`'s module reads `n_features +
    lstm_hidden_size` numbers, and `build_critic`'s `n_features + state_size`.
    """

    may_squash = True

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

    def build_actor(self) -> nn.Module:
        widths = [self.n_features + self.lstm_hidden_size, *self.actor_widths, self.n_outputs]
        return self.tuned_mlp(widths, self.actor_gain, ACTOR_FIRST_GAIN)

    def build_critic(self, n_values: int) -> nn.Module:
        return self._critic_mlp(self.n_features + self.state_size, n_values)

    def _whole_actor(self) -> nn.Sequential:
        size = self.lstm_hidden_size
        require_modest(4 * size * (size + self.n_features))
        lstm = LstmStep(self.n_features, size)
        orthogonal(lstm.gates, 1.0)
        nn.init.constant_(lstm.gates.bias[size : 2 * size], 1.0)  # start by remembering
        body = self._checked(self.build_actor(), "build_actor", self.n_outputs, size)
        head = nn.Sequential(body, *self._to_env_units(), *self._log_std())
        rescale = KeepState(self.scaler.rescale, self.state_size)
        return nn.Sequential(rescale, lstm, KeepState(head, self.state_size))

    def _whole_critic(self, n_values: int) -> nn.Module:
        body = self._checked(self.build_critic(n_values), "build_critic", n_values, self.state_size)
        return nn.Sequential(KeepState(self.scaler.rescale, self.state_size), body)
