"""REINFORCE's baselines other than the critic."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pgagents.arrays import Array
from pgagents.spaces import ObservationCodec
from pgagents.spaces.tree import to_numpy

MEAN_MEMORY = 100  # episodes


def update_mean(memory: dict[str, Any], returns: Array, last: Array) -> None:
    """Blend each episode's mean G_t into the running mean, once it has been learned from."""
    for episode in np.split(returns, last[:-1] + 1):
        memory["episodes"] = count = min(memory.get("episodes", 0) + 1, MEAN_MEMORY)
        mean = memory.get("mean_return", 0.0)
        memory["mean_return"] = mean + (float(episode.mean()) - mean) / count


def apply(baseline: Callable[[Any], Any], codec: ObservationCodec, rows: Array) -> Array:
    """The user's b(s), called on each observation."""
    values = np.empty(len(rows))
    for index, row in enumerate(rows):
        value = baseline(codec.observation(codec.features(row)))
        number = to_numpy(value)
        if number.size != 1 or number.dtype.kind not in "biuf" or not np.isfinite(number).all():
            raise ValueError(f"baseline(obs) must return one finite number, not {value!r:.200}.")
        values[index] = number.item()
    return values
