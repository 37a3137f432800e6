"""A user's own `nn.Module` as the actor."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from pgagents.networks.layers import Logits, Reshape
from pgagents.networks.pictures import find_pictures
from pgagents.policies.base import BasePolicy
from pgagents.policies.cnn import convolutional
from pgagents.spaces import ObservationCodec
from pgagents.spaces.tree import assemble

PROBE_SIZE = 3


class Structure(nn.Module):
    """Flat features as tensors nested like the space, with categorical leaves as integers."""

    def __init__(self, codec: ObservationCodec) -> None:
        super().__init__()
        self.codec = codec

    def forward(self, features: Tensor) -> Any:
        values = []
        for leaf, columns in zip(self.codec.leaves, self.codec.columns, strict=True):
            value = features[:, columns]
            if leaf.is_categorical:
                ranks = [part.argmax(dim=1) for part in torch.split(value, leaf.counts.tolist(), 1)]
                start = torch.tensor(np.ravel(leaf.space.start).tolist(), device=value.device)
                value = torch.stack(ranks, dim=1) + start
            values.append(value.reshape(-1, *leaf.space.shape))
        return assemble(self.codec.space, iter(values))


class ModulePolicy(BasePolicy):
    """Trains the module in place, on unscaled observations. Only the added critic scales them."""

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        module: nn.Module,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **kwargs)
        self.module = module
        if isinstance(widths := kwargs.get("net_arch"), Mapping) and "pi" in widths:
            raise ValueError('net_arch["pi"] cannot reshape your own module. Give only "vf".')
        self._critic_keys = [key for key in ("net_arch", "activation_fn") if key in kwargs]

    def assemble(self, normalize: bool | None, n_values: int) -> None:
        if normalize:
            raise ValueError(
                "normalize_observations=True does not go with your own module, which sees raw "
                "observations so that you can call it directly. Subclass BasePolicy instead."
            )
        if self._critic_keys and not n_values:
            raise ValueError(
                f"With your own module, {self._critic_keys[0]} shapes only the critic, and this "
                "agent has none. Leave it out of policy_kwargs."
            )
        super().assemble(None if n_values and normalize is None else False, n_values)

    def build_critic(self, n_values: int) -> nn.Module:
        if any(leaf.size > 256 for leaf in find_pictures(self.observation_codec)):
            return convolutional(self, [*self.critic_widths, n_values], 0.0, self.n_action_inputs)
        return super().build_critic(n_values)

    def _whole_actor(self) -> nn.Sequential:
        self.module.eval()
        if not any(parameter.requires_grad for parameter in self.module.parameters()):
            raise ValueError("The policy module has no trainable parameters.")
        with torch.enable_grad():
            adapter, outputs = self._find_input_form()
            body = Logits(self.module) if self._are_probabilities(outputs) else self.module
        self._require_same_output_alone(adapter, outputs)
        return nn.Sequential(adapter, body, *(layer.to(outputs) for layer in self._log_std()))

    def _examples(self, count: int) -> Tensor:
        """Copies of one observation's features, with the dtype and device of the module."""
        like = next(self.module.parameters())
        example = torch.from_numpy(self.observation_codec.example())
        return example.repeat(count, 1).to(like.device, like.dtype)

    def _require_same_output_alone(self, adapter: nn.Module, outputs: Tensor) -> None:
        """The agent acts on one observation and learns on a batch, so the two must agree."""
        with torch.no_grad():
            alone = self.module(adapter(self._examples(1)))
        if alone.shape != (1, self.n_outputs):
            raise ValueError(
                f"The policy module gives shape {tuple(alone.shape)} for a batch of one, but it "
                f"must give {(1, self.n_outputs)}. Does it call squeeze()?"
            )
        if not torch.allclose(
            alone.expand_as(outputs), outputs, rtol=1e-2, atol=1e-3, equal_nan=True
        ):
            raise ValueError(
                "The policy module gives different outputs for the same observation. Look for a "
                "softmax or a mean over dim=0 (the batch), or for noise that eval mode does not "
                "switch off, such as F.dropout without training=self.training."
            )

    def _find_input_form(self) -> tuple[nn.Module, Tensor]:
        """Try the module on each form of observation; return the first that fits, and outputs."""
        codec, space = self.observation_codec, self.observation_space
        forms: dict[str, nn.Module] = {f"{self.n_features} flat features": nn.Identity()}
        if not isinstance(space, spaces.Box | spaces.MultiBinary):
            forms["tensors nested like the space"] = Structure(codec)
        elif len(space.shape) != 1:
            forms = {f"shape {space.shape}": Reshape(space.shape), **forms}
        failures = []
        for description, adapter in forms.items():
            try:
                # A form that does not fit may make torch warn before it fails.
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    outputs = self.module(adapter(self._examples(PROBE_SIZE)))
            except Exception as error:
                failures.append(f"given {description}, it raised {error!r}")
                continue
            got = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
            if got == (PROBE_SIZE, self.n_outputs):
                return adapter, outputs
            failures.append(f"given {description}, its output was {got}")
        raise ValueError(
            f"The policy module must turn a batch of {PROBE_SIZE} observations into an output of "
            f"shape {(PROBE_SIZE, self.n_outputs)}, for the action space {self.action_space}; "
            f"but {', and '.join(failures)}."
        )

    def _are_probabilities(self, outputs: Tensor) -> bool:
        """Whether the outputs sum to 1 (in all, or in each choice), whatever the weights."""
        codec = self.action_codec
        if len(codec.mask_columns) < self.n_outputs or not outputs.requires_grad:
            return False
        totals = outputs.detach().sum(dim=1)
        n_choices = sum(leaf.size for leaf in codec.leaves)
        if outputs.min() < 0 or all((totals - n).abs().max() > 1e-2 for n in (1, n_choices)):
            return False
        trainable = [p for p in self.module.parameters() if p.requires_grad]

        def steepness(value: Tensor) -> float:
            slopes = torch.autograd.grad(value, trainable, retain_graph=True, allow_unused=True)
            return max(float(slope.abs().max()) for slope in slopes if slope is not None)

        return steepness(outputs.sum()) <= 1e-2 * steepness(outputs[:, 0].sum()) + 1e-3
