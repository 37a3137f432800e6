"""What every policy is made of."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from pgagents import checks
from pgagents.networks.layers import AppendLogStd, Rescale
from pgagents.policies.scaler import ObservationScaler
from pgagents.spaces import ActionCodec, ObservationCodec
from pgagents.spaces.observations import holds_bytes
from pgagents.spaces.tree import Leaf

MAX_WEIGHTS = 2**28  # in one built-in network: 1 GiB of float32
MAX_LAYERS = 1000


class BasePolicy(nn.Module):
    """An actor, the critic if the agent has one, and the observation statistics.

    A subclass defines `build_actor`, and may redefine `build_critic`. The agent passes
    `policy_kwargs` to the constructor.

    Args:
        net_arch: The hidden widths, or `{"pi": [...], "vf": [...]}` to set the actor's and the
            critic's apart.
        activation_fn: The class of the layers between them. By default ReLU, or tanh for an
            agent that updates from single steps, which uncentred activations unsettle.
        log_std_init: The first log σ of `Box` actions. 0 makes σ half the range.
    """

    normalizes_by_default: ClassVar[bool] = True
    default_net_arch: ClassVar[tuple[int, ...]] = (64, 64)

    actor: nn.Module
    critic: nn.Module | None
    value_scale: Tensor
    """The mean and the spread that turn the critic's outputs into the env's units."""

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        *,
        net_arch: Sequence[int] | Mapping[str, Sequence[int]] | None = None,
        activation_fn: Callable[[], nn.Module] | None = None,
        log_std_init: float = 0.0,
    ) -> None:
        super().__init__()
        self.observation_space, self.action_space = observation_space, action_space
        self.observation_codec = ObservationCodec(observation_space)
        self.action_codec = ActionCodec(action_space)
        self.n_features = self.observation_codec.n_features
        self.n_outputs = self.action_codec.n_outputs
        self.state_size = 0
        widths = net_arch if isinstance(net_arch, Mapping) else {"pi": net_arch, "vf": net_arch}
        checks.known_names("net_arch key", widths, ("pi", "vf"))
        self.actor_widths = self._read_widths(widths.get("pi"))
        self.critic_widths = self._read_widths(widths.get("vf"))
        if isinstance(activation_fn, nn.Module) or not callable(activation_fn or nn.ReLU):
            raise TypeError(f"activation_fn must be a class like nn.ReLU, not {activation_fn!r}.")
        self._activation_fn = activation_fn
        self.steps_singly = False
        """Whether the agent updates from single steps. It sets this before `assemble`."""
        self.log_std_init = checks.number("log_std_init", log_std_init, -20, 20)

    @property
    def activation_fn(self) -> Callable[[], nn.Module]:
        return self._activation_fn or (nn.Tanh if self.steps_singly else nn.ReLU)

    def _read_widths(self, widths: Any) -> list[int]:
        if widths is None:
            return list(self.default_net_arch)
        if not isinstance(widths, list | tuple | np.ndarray) or len(widths) > MAX_LAYERS:
            raise TypeError(
                f"net_arch must be a list of up to {MAX_LAYERS} widths, like [64, 64], "
                f"not {widths!r:.100}."
            )
        return [checks.whole("Each width in net_arch", width) for width in widths]

    def build_actor(self) -> nn.Module:
        """A module from scaled features (N, n_features) to (N, n_outputs).

        The outputs are logits, or for a `Box` the means, with -1 and 1 standing for its bounds.
        """
        raise NotImplementedError(f"{type(self).__name__} must define build_actor().")

    def build_critic(self, n_values: int) -> nn.Module:
        """A module from scaled features (N, n_features) to values (N, n_values)."""
        return self.mlp([self.n_features, *self.critic_widths, n_values], output_gain=0.0)

    def mlp(self, widths: Sequence[int], output_gain: float) -> nn.Sequential:
        """Linear layers of these widths, from input to output, with activations between."""
        require_modest(sum(a * b for a, b in pairwise(widths)))
        stack: list[nn.Module] = []
        for n_inputs, n_outputs in pairwise(widths[:-1]):
            stack += [orthogonal(nn.Linear(n_inputs, n_outputs), 2**0.5), self.activation_fn()]
        return nn.Sequential(*stack, orthogonal(nn.Linear(widths[-2], widths[-1]), output_gain))

    def forward(self, features: Tensor) -> Tensor:
        """Flat, unscaled features to logits or means, followed by the log σ of any means."""
        outputs: Tensor = self.actor(features)
        return outputs

    def get_extra_state(self) -> Tensor:
        """Whether there are tanh layers. Weights alone do not show which default they suit."""
        return torch.tensor(any(isinstance(layer, nn.Tanh) for layer in self.modules()))

    def set_extra_state(self, state: Any) -> None:
        """`load_state_dict` has checked it, before any weight was copied."""

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        has_tanh = bool(self.get_extra_state())
        if bool(state_dict.get("_extra_state", has_tanh)) != has_tanh:
            raise ValueError(
                f"These weights were trained {'without' if has_tanh else 'with'} tanh layers, "
                "unlike this policy. Give both the same activation_fn in policy_kwargs."
            )
        return super().load_state_dict(state_dict, *args, **kwargs)

    def assemble(self, normalize: bool | None, n_values: int) -> None:
        """Build the networks. The agent calls this once; `n_values` is 0 if it has no critic."""
        if type(self).forward is not BasePolicy.forward:
            raise TypeError(
                f"{type(self).__name__} redefines forward(), which the agent would not call. "
                "Return the module that computes the outputs from build_actor() instead."
            )
        adapts = self.normalizes_by_default if normalize is None else normalize
        self.scaler = ObservationScaler(self.observation_codec, self._pictures(), adapts)
        self.actor = self._whole_actor()
        self.critic = self._whole_critic(n_values) if n_values else None
        self.register_buffer("value_scale", torch.tensor([0.0, 1.0], dtype=torch.float64))
        self.eval()

    def _pictures(self) -> list[Leaf]:
        return [leaf for leaf in self.observation_codec.leaves if holds_bytes(leaf)]

    def _whole_actor(self) -> nn.Module:
        body = self._checked(self.build_actor(), "build_actor", self.n_outputs)
        return nn.Sequential(self.scaler.rescale, body, *self._to_env_units(), *self._log_std())

    def _whole_critic(self, n_values: int) -> nn.Module:
        body = self._checked(self.build_critic(n_values), "build_critic", n_values)
        return nn.Sequential(self.scaler.rescale, body)

    def _checked(self, module: nn.Module, maker: str, width: int) -> nn.Module:
        with torch.no_grad():
            shape = tuple(module.eval()(torch.zeros(2, self.n_features)).shape)
        if shape != (2, width):
            raise ValueError(
                f"The module from {type(self).__name__}.{maker}() gives shape {shape} for a "
                f"batch of 2, but it must give {(2, width)}."
            )
        return module

    def _to_env_units(self) -> list[nn.Module]:
        centers, half_ranges = self.action_codec.centers, self.action_codec.half_ranges
        if not centers.any() and (half_ranges == 1).all():
            return []
        return [Rescale(-centers / half_ranges, half_ranges)]

    def _log_std(self) -> list[nn.Module]:
        half_ranges = self.action_codec.half_ranges[self.action_codec.is_mean]
        return [AppendLogStd(self.log_std_init + np.log(half_ranges))] if len(half_ranges) else []


def require_modest(n_weights: int) -> None:
    if n_weights > MAX_WEIGHTS:
        raise ValueError(
            f"The network would have {n_weights:,} weights; the limit is {MAX_WEIGHTS:,}."
        )


def orthogonal(layer: nn.Linear | nn.Conv2d, gain: float) -> nn.Module:
    """The layer, with orthogonal weights of this gain and no offset."""
    if layer.weight.numel() < 2**20:
        nn.init.orthogonal_(layer.weight, gain)
    else:  # nearly orthogonal at this size, without the cubic cost
        nn.init.normal_(layer.weight, std=gain / layer.weight[0].numel() ** 0.5)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer
