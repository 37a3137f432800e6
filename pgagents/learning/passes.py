"""The policy at some steps of a batch, ready to be differentiated: by weights, or by autograd."""

from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgagents.arrays import Array
from pgagents.envs import Batch, Observed
from pgagents.networks import Tape
from pgagents.spaces.distributions import Distribution

Index = Array | slice
ALL = slice(None)
LARGEST_RATIO = 1.5  # a few steps with larger ones would make up the whole gradient


@dataclass
class PolicyPass:
    """From `actor.evaluate`. All are NumPy arrays, with a row for each step."""

    batch: Batch
    steps: Index
    seen: Observed
    actions: Array
    outputs: Array
    """Logits, or means followed by their log σ."""
    tape: Tape
    distribution: Distribution

    @cached_property
    def log_prob(self) -> Array:
        """log π(a_t|s_t)."""
        return np.asarray(self.distribution.log_prob(self.outputs, self.actions))

    def truncated_ratios(self) -> Array:
        """min(1.5, π / μ), with μ the policy that acted. 1 if no step is from an earlier batch."""
        if self.batch.is_new[0]:
            return np.ones(len(self.actions))
        gaps = np.nan_to_num(self.log_prob - self.batch.log_probs[self.steps])
        return np.asarray(np.exp(np.minimum(gaps, log(LARGEST_RATIO))))

    def grad_log_prob(self, weights: Any) -> PolicyGradient:
        """Σ_t w_t ∇log π(a_t|s_t), for `actor.ascend`. Divide it by a number for a mean."""
        if np.shape(weights) != (len(self.actions),):
            raise ValueError(
                f"Expected a weight for each of {len(self.actions)} steps, "
                f"not shape {np.shape(weights)}."
            )
        return PolicyGradient(self, np.asarray(weights))


class PolicyGradient(NamedTuple):
    pi: PolicyPass
    weights: Array
    divisor: float = 1

    def __truediv__(self, divisor: float) -> PolicyGradient:
        return PolicyGradient(self.pi, self.weights, self.divisor * divisor)


@dataclass
class TorchPass:
    """From `actor.forward`. All are tensors on the policy's device, with a row for each step."""

    batch: Batch
    steps: Index
    outputs: Tensor
    """Logits, or means followed by their log σ."""
    distribution: Distribution

    @property
    def log_prob(self) -> Tensor:
        """log π(a_t|s_t)."""
        actions = self.tensor(self.batch.actions[self.steps])
        return self.distribution.torch_log_prob(self.outputs, actions)

    @property
    def entropy(self) -> Tensor:
        """H(π(·|s_t))."""
        return self.distribution.torch_entropy(self.outputs)

    def tensor(self, values: Any) -> Tensor:
        """An array as a tensor like these."""
        return torch.as_tensor(values).to(self.outputs)
