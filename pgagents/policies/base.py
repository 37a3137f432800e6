"""What every policy is made of."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from itertools import pairwise
from math import log
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from pgagents import checks
from pgagents.arrays import Array
from pgagents.networks.layers import (
    AppendLogStd,
    Clamp,
    HoldsStatistics,
    KeepState,
    Rescale,
    RmsNorm,
    Squash,
    orthogonal,
)
from pgagents.policies.scaler import ObservationScaler
from pgagents.spaces import ActionCodec, ObservationCodec
from pgagents.spaces.actions import SQUASH_REACH
from pgagents.spaces.observations import holds_bytes
from pgagents.spaces.own_distribution import ActionDistribution
from pgagents.spaces.tree import Leaf

MAX_WEIGHTS = 2**28  # in one built-in network: 1 GiB of float32
MAX_LAYERS = 1000

Design = Literal["plain", "single-step", "tuned"]
"""What the built-in layers suit: any step rule, updates from single steps, or natural steps."""

TUNED_CRITIC_WIDTH, TWIN_CRITIC_WIDTH = 96, 128
LOG_STD_RANGE = -20, 2  # where it depends on the state
NOISE_EXPONENT = 1 / 3  # σ = n ** -this for n action numbers, whose noise adds up
NORMALIZES_FIRST_LAYER = True
# Only the direction of a normalised layer's weights counts, so small ones soon give way to what
# is learned. Large ones would keep the units of the first observations for good.
ACTOR_FIRST_GAIN, CRITIC_FIRST_GAIN, FIRST_BIAS = 0.5, 0.5, 1.0


class BasePolicy(HoldsStatistics):
    """An actor, the critic if the agent has one, and the observation statistics.

    A subclass defines `build_actor`, and may redefine `build_critic`. The agent passes
    `policy_kwargs` to the constructor.

    Args:
        net_arch: The hidden widths, or `{"pi": [...], "vf": [...]}` to set the actor's and the
            critic's apart.
        activation_fn: The class of the layers between them. By default ReLU, or tanh for an
            agent that updates from single steps, which uncentred activations unsettle.
        log_std_init: The first log σ of `Box` actions, with σ in half ranges. By default
            −log(n) / 3 for n squashed numbers, and otherwise 0.
        distribution: A subclass of `ActionDistribution`, in place of the space's usual one.
        ortho_init: False leaves the perceptrons' weights as torch draws them.
    """

    statistics = "value_scale"
    normalizes_by_default: ClassVar[bool] = True
    default_net_arch: ClassVar[tuple[int, ...]] = (64, 64)
    may_squash: ClassVar[bool] = False
    """Whether, for natural steps, tanh bends `Box` actions into their bounds."""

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
        log_std_init: float | None = None,
        distribution: type[ActionDistribution] | None = None,
        ortho_init: bool = True,
    ) -> None:
        super().__init__()
        self.ortho_init = checks.flag("ortho_init", ortho_init)
        self.observation_space, self.action_space = observation_space, action_space
        self.observation_codec = ObservationCodec(observation_space)
        if distribution and ActionDistribution not in getattr(distribution, "__mro__", ()):
            raise TypeError(
                f"distribution must subclass ActionDistribution, unlike {distribution}."
            )
        if distribution and log_std_init is not None:
            raise ValueError("log_std_init is for the built-in Gaussian, not for distribution=.")
        own = distribution(action_space) if distribution else None
        self.action_codec = ActionCodec(action_space, own)
        self.n_features = self.observation_codec.n_features
        self.n_outputs = self.action_codec.n_outputs
        self.state_size = self.n_action_inputs = 0
        self.is_soft = False
        """For SAC: two Q networks with slow copies, and for a `Box` a log σ among the outputs."""
        widths = net_arch if isinstance(net_arch, Mapping) else {"pi": net_arch, "vf": net_arch}
        checks.known_names("net_arch key", widths, ("pi", "vf", "qf"))
        widths = {"vf": widths.get("qf"), **widths}
        self.actor_widths = self._read_widths(widths.get("pi"))
        self.critic_widths = self._read_widths(widths.get("vf"))
        if isinstance(activation_fn, nn.Module) or not callable(activation_fn or nn.ReLU):
            raise TypeError(f"activation_fn must be a class like nn.ReLU, not {activation_fn!r}.")
        self._activation_fn = activation_fn
        self._has_default_critic = widths.get("vf") is None
        self.design: Design = "plain"
        """The agent sets this before `assemble`."""
        is_given = log_std_init is not None
        self._log_std_init = (
            checks.number("log_std_init", log_std_init, -20, 20) if is_given else None
        )

    @property
    def activation_fn(self) -> Callable[[], nn.Module]:
        return self._activation_fn or (nn.Tanh if self.design == "single-step" else nn.ReLU)

    @property
    def _squashes(self) -> bool:
        is_bounded = bool(self.action_codec.is_bounded.any())
        return is_bounded and (self.is_soft or (self.may_squash and self.design == "tuned"))

    @property
    def log_std_init(self) -> float:
        n_means = int(self.action_codec.is_mean.sum())
        usual = -NOISE_EXPONENT * log(n_means) if self._squashes and self.design == "tuned" else 0.0
        return usual if self._log_std_init is None else self._log_std_init

    @property
    def actor_gain(self) -> float:
        """Of the last layer. At 0, the first observations' unknown units sway no action."""
        return 0.0 if self.scaler.adapts else 0.01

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
        """A module from scaled features (N, n_features) to values (N, n_values).

        For `SAC` on a `Box`, the action's `n_action_inputs` numbers follow the features.
        """
        return self._critic_mlp(self.n_features + self.n_action_inputs, n_values)

    def _critic_mlp(self, n_inputs: int, n_values: int) -> nn.Sequential:
        is_widened = self.design == "tuned" and self._has_default_critic
        wide = TWIN_CRITIC_WIDTH if self.is_soft else TUNED_CRITIC_WIDTH
        widths = [wide if is_widened else width for width in self.critic_widths]
        return self.tuned_mlp([n_inputs, *widths, n_values], 0.0, CRITIC_FIRST_GAIN)

    def mlp(self, widths: Sequence[int], output_gain: float) -> nn.Sequential:
        """Linear layers of these widths, from input to output, with activations between."""
        require_modest(sum(a * b for a, b in pairwise(widths)))
        stack: list[nn.Module] = []
        draw: Any = orthogonal if self.ortho_init else lambda layer, gain: layer
        for n_inputs, n_outputs in pairwise(widths[:-1]):
            stack += [draw(nn.Linear(n_inputs, n_outputs), 2**0.5), self.activation_fn()]
        return nn.Sequential(*stack, draw(nn.Linear(widths[-2], widths[-1]), output_gain))

    def behind(
        self, encoder: nn.Module, n_encoded: int, widths: list[int], output_gain: float, n_more: int
    ) -> nn.Sequential:
        """The encoder, then a perceptron that also reads the `n_more` last inputs."""
        perceptron = self.mlp([n_encoded + n_more, *widths], output_gain)
        return nn.Sequential(KeepState(encoder, n_more) if n_more else encoder, perceptron)

    def tuned_mlp(
        self, widths: Sequence[int], output_gain: float, first_gain: float
    ) -> nn.Sequential:
        """`mlp`, but for natural steps with its first hidden layer normalised."""
        network = self.mlp(widths, output_gain)
        if self.design == "tuned" and len(widths) > 2 and NORMALIZES_FIRST_LAYER:
            first: Any = network[0]
            if self.ortho_init:
                nn.init.normal_(first.weight, std=first_gain / widths[0] ** 0.5)
                nn.init.normal_(first.bias, std=first_gain * FIRST_BIAS)
            network[1] = nn.Sequential(RmsNorm(), network[1])
        return network

    def unsquashed_actor(self) -> nn.Module:
        """The actor up to the Gaussian that actions are drawn from, before they are squashed."""
        actor = self.actor
        is_squashed = type(actor) is nn.Sequential and type(actor[-1]) is Squash
        codec = self.action_codec
        codec.squashes = is_squashed
        codec.reaches[:] = (actor[-1].reach if is_squashed else 1) * codec.half_ranges  # type: ignore[index]
        return actor[:-1] if is_squashed else actor  # type: ignore[index]

    def forward(self, features: Tensor) -> Tensor:
        """Flat, unscaled features to logits or means, followed by the log σ of any means."""
        outputs: Tensor = self.actor(features)
        return outputs

    def get_extra_state(self) -> Tensor:
        """Which of the default layers without weights there are; the weights suit only those."""
        kinds = {type(layer) for layer in self.modules()}
        return torch.tensor((nn.Tanh in kinds) + 2 * (RmsNorm in kinds))

    def set_extra_state(self, state: Any) -> None:
        """`load_state_dict` has checked it, before any weight was copied."""

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        mine = int(self.get_extra_state())
        theirs, has_tanh = int(state_dict.get("_extra_state", mine)), mine % 2
        if theirs % 2 != has_tanh:
            raise ValueError(
                f"These weights were trained {'without' if has_tanh else 'with'} tanh layers, "
                "unlike this policy. Give both the same activation_fn in policy_kwargs."
            )
        if theirs != mine:
            raise ValueError(
                "These weights are of a network that was built for another step rule or release. "
                "Load the saved agent itself, and change its options with custom_objects."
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
        codec = self.action_codec
        self.n_action_inputs = int(codec.is_mean.sum()) * self.is_soft
        self.actor = actor = self._whole_actor()
        if self._squashes:
            reach = SQUASH_REACH if self.design == "tuned" else 1.0
            actor.append(Squash(codec.centers, codec.half_ranges, codec.is_bounded, reach))
        self.critic = self._whole_critic(n_values) if n_values else None
        if self.critic is not None and self.is_soft:
            twins = [self.critic, self._whole_critic(n_values)]
            shared = {id(self.scaler.rescale): self.scaler.rescale}
            self.critic = nn.ModuleList([*twins, *deepcopy(twins, shared)])
        self.register_buffer("value_scale", torch.tensor([0.0, 1.0], dtype=torch.float64))
        self.eval()

    def _pictures(self) -> list[Leaf]:
        return [leaf for leaf in self.observation_codec.leaves if holds_bytes(leaf)]

    def _whole_actor(self) -> nn.Sequential:
        self.n_outputs += self.n_action_inputs
        body = self._checked(self.build_actor(), "build_actor", self.n_outputs)
        tail = (
            self._with_log_std() if self.n_action_inputs else self._to_env_units() + self._log_std()
        )
        return nn.Sequential(self.scaler.rescale, body, *tail)

    def _with_log_std(self) -> list[nn.Module]:
        """From means and log σ, as the body gives them, to the env's units."""
        codec, ones = self.action_codec, np.ones(self.n_action_inputs)
        free = np.finfo(np.float32).max * ones
        low, high = (
            np.r_[np.sign(x) * free, (x - self.log_std_init) * ones] for x in LOG_STD_RANGE
        )
        shift = -np.r_[codec.centers / codec.half_ranges, self.first_log_stds()]
        return [Clamp(low, high), Rescale(shift, np.r_[codec.half_ranges, ones])]

    def critics(self) -> list[nn.Module]:
        """The critic's networks."""
        if self.critic is None:
            return []
        return list(self.critic.children()) if self.is_soft else [self.critic]

    def _whole_critic(self, n_values: int) -> nn.Module:
        n_more = self.n_action_inputs
        body = self._checked(self.build_critic(n_values), "build_critic", n_values, n_more)
        rescale = KeepState(self.scaler.rescale, n_more) if n_more else self.scaler.rescale
        return nn.Sequential(rescale, body)

    def _checked(self, module: nn.Module, maker: str, width: int, n_more: int = 0) -> nn.Module:
        """The module, if it maps the features and `n_more` numbers to `width` outputs."""
        n_inputs = self.n_features + n_more
        try:
            with torch.no_grad():
                shape = tuple(module.eval()(torch.zeros(2, n_inputs)).shape)
        except RuntimeError as error:
            raise ValueError(
                f"The module from {type(self).__name__}.{maker}() must take shape (N, {n_inputs}), "
                f"but it raised: {error}"
            ) from error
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

    def first_log_stds(self) -> Array:
        """Of each `Box` action number, in the env's units."""
        half_ranges = self.action_codec.half_ranges[self.action_codec.is_mean]
        log_stds: Array = self.log_std_init + np.log(half_ranges)
        return log_stds

    def _log_std(self) -> list[nn.Module]:
        return [AppendLogStd(self.first_log_stds())] if self.action_codec.is_mean.any() else []


def require_modest(n_weights: int) -> None:
    if n_weights > MAX_WEIGHTS:
        raise ValueError(
            f"The network would have {n_weights:,} weights; the limit is {MAX_WEIGHTS:,}."
        )
