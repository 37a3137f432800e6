"""`predict(deterministic=True)` in torch operations alone, so that it can be traced."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from pgagents.policies import BasePolicy
from pgagents.spaces.actions import box_limits
from pgagents.spaces.distributions import ILLEGAL_LOGIT
from pgagents.spaces.tree import Leaf

EXAMPLE_BATCH = 2  # a tracer takes a size of 1 for a constant


class DeployedPolicy(nn.Module):
    """From raw observations to env-ready actions, with a tensor for each leaf of the spaces."""

    def __init__(self, policy: BasePolicy, masked: bool) -> None:
        super().__init__()
        self.actor = deepcopy(policy.actor).to("cpu", torch.float32)
        self._observations, self._actions = policy.observation_codec, policy.action_codec
        self._masked, self._hidden_size = masked, policy.state_size // 2
        self.eval()

    def example_inputs(self) -> dict[str, Tensor]:
        """The inputs by name, in order."""
        inputs = {
            _name("observation", leaf): torch.zeros(
                EXAMPLE_BATCH, *leaf.space.shape, dtype=_dtype(leaf)
            )
            for leaf in self._observations.leaves
        }
        if self._masked:
            n_choices = len(self._actions.mask_columns)
            inputs["action_masks"] = torch.ones(EXAMPLE_BATCH, n_choices, dtype=torch.bool)
        if self._hidden_size:
            inputs["h"] = torch.zeros(EXAMPLE_BATCH, self._hidden_size)
            inputs["c"] = torch.zeros(EXAMPLE_BATCH, self._hidden_size)
            inputs["episode_start"] = torch.zeros(EXAMPLE_BATCH, dtype=torch.bool)
        return inputs

    def output_names(self) -> list[str]:
        names = [_name("action", leaf) for leaf in self._actions.leaves]
        return [*names, "next_h", "next_c"] if self._hidden_size else names

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        unread = iter(inputs)
        parts = [_features(leaf, next(unread)) for leaf in self._observations.leaves]
        masks = next(unread) if self._masked else None
        if size := self._hidden_size:
            h, c, starts = unread
            parts.append(torch.where(starts[:, None], 0.0, torch.cat([h, c], dim=1)))
        outputs = self.actor(torch.cat(parts, dim=1))

        actions = []
        for leaf, columns in zip(self._actions.leaves, self._actions.columns, strict=True):
            own = outputs[:, columns]
            if masks is not None and leaf.is_categorical:
                own = torch.where(masks[:, : leaf.width], own, float(ILLEGAL_LOGIT))
                masks = masks[:, leaf.width :]
            pi = self._actions.own
            best = _legal(leaf, pi.to_action(pi.best(own)) if pi else _mode(leaf, own))
            actions.append(best.to(_dtype(leaf)).reshape(-1, *leaf.space.shape))
        state = [outputs[:, -2 * size : -size], outputs[:, -size:]] if size else []
        return (*actions, *state)


def _name(role: str, leaf: Leaf) -> str:
    return ".".join([role, *map(str, leaf.path)])


def _dtype(leaf: Leaf) -> torch.dtype:
    return getattr(torch, np.dtype(leaf.space.dtype).name)  # type: ignore[no-any-return]


def _constant(values: Any, dtype: torch.dtype) -> Tensor:
    return torch.tensor(np.ravel(values).tolist(), dtype=dtype)


def _features(leaf: Leaf, value: Tensor) -> Tensor:
    flat = value.reshape(-1, leaf.size)
    if not leaf.is_categorical:
        return flat.float()
    ranks = flat.long() - _constant(leaf.space.start, torch.int64)
    counts = enumerate(leaf.counts.tolist())
    return torch.cat([(ranks[:, i, None] == torch.arange(n)).float() for i, n in counts], dim=1)


def _mode(leaf: Leaf, outputs: Tensor) -> Tensor:
    if leaf.is_categorical:
        return torch.stack(
            [x.argmax(dim=1) for x in torch.split(outputs, leaf.counts.tolist(), 1)], 1
        )
    return outputs > 0 if isinstance(leaf.space, spaces.MultiBinary) else outputs


def _legal(leaf: Leaf, outputs: Tensor) -> Tensor:
    if not isinstance(leaf.space, spaces.Box):
        return outputs + _constant(getattr(leaf.space, "start", 0), torch.int64)
    # Bounds that float32 would round could let an action out of its space.
    precision = torch.float32 if leaf.space.dtype in (np.float16, np.float32) else torch.float64
    low, high = (_constant(limit, precision) for limit in box_limits(leaf.space))
    means = outputs if leaf.space.dtype.kind == "f" else outputs.round()
    return means.to(precision).maximum(low).minimum(high)
