"""PPO's metrics, with the meanings that they have in Stable-Baselines3."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pgagents.arrays import Array
from pgagents.spaces.distributions import Distribution

if TYPE_CHECKING:
    from pgagents.agents.ppo import PPOOptions


class Minibatch(NamedTuple):
    """What one step saw, for the metrics."""

    epoch: int
    kl: float
    outputs: Array
    ratios: Array
    surrogate: Array
    gaps: Array


def summarize(
    seen: list[Minibatch], options: "PPOOptions", distribution: Distribution
) -> dict[str, float]:
    """Means over the minibatches, but the KL of the last epoch and the loss of the last step."""
    policy = [-batch.surrogate.mean() for batch in seen]
    value = [(batch.gaps**2).mean() for batch in seen]
    entropy = [-distribution.entropy(batch.outputs).mean() for batch in seen]
    columns = {
        "policy_gradient_loss": policy,
        "value_loss": value,
        "entropy_loss": entropy,
        "clip_fraction": [(abs(x.ratios - 1) > options.clip_range).mean() for x in seen],
        "approx_kl": [batch.kl for batch in seen if batch.epoch == seen[-1].epoch],
        "loss": [policy[-1] + options.vf_coef * value[-1] + options.ent_coef * entropy[-1]],
    }
    return {f"train/{key}": float(np.mean(column)) for key, column in columns.items()}
