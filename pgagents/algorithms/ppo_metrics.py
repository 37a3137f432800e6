"""PPO's metrics, with the meanings that they have in Stable-Baselines3."""

from dataclasses import dataclass

import numpy as np

from pgagents.arrays import Array
from pgagents.spaces.distributions import Distribution


@dataclass
class Minibatch:
    """What one step saw. `gaps` are the critic's errors."""

    epoch: int
    outputs: Array
    ratios: Array
    surrogate: Array
    gaps: Array

    @property
    def kl(self) -> float:
        return float((self.ratios - 1 - np.log(self.ratios)).mean())


def summarize(
    seen: list[Minibatch], pi: Distribution, clip_range: float, vf_coef: float, ent_coef: float
) -> dict[str, float]:
    """Means over the minibatches, but the KL of the last epoch and the loss of the last step."""
    policy = [-batch.surrogate.mean() for batch in seen]
    value = [(batch.gaps**2).mean() for batch in seen]
    entropy = [-pi.entropy(batch.outputs).mean() for batch in seen]
    columns = {
        "policy_gradient_loss": policy,
        "value_loss": value,
        "entropy_loss": entropy,
        "clip_fraction": [(abs(x.ratios - 1) > clip_range).mean() for x in seen],
        "approx_kl": [batch.kl for batch in seen if batch.epoch == seen[-1].epoch],
        "loss": [policy[-1] + vf_coef * value[-1] + ent_coef * entropy[-1]],
    }
    return {f"train/{key}": float(np.mean(column)) for key, column in columns.items()}
