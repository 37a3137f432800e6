"""Summaries over seeds that one lucky or unlucky seed cannot sway."""

import math
from collections.abc import Sequence

import numpy as np

from pgagents.arrays import Array
from pgagents.episode import WINDOW, Episode
from pgagents.tools.curves import trailing_mean

RESAMPLES = 10_000


def interquartile_mean(scores: Array) -> Array:
    """The mean along the last axis, without the lowest and highest quarter (rounded down)."""
    count = scores.shape[-1]
    means: Array = np.sort(scores)[..., count // 4 : count - count // 4].mean(axis=-1)
    return means


def bootstrap_interval(scores: Array) -> tuple[float, float]:
    """A 95% percentile interval for the interquartile mean, the same on every call."""
    resamples = np.random.default_rng(0).choice(np.sort(scores), (RESAMPLES, len(scores)))
    low, high = np.percentile(interquartile_mean(resamples), [2.5, 97.5])
    return float(low), float(high)


def steps_to_solve(history: Sequence[Episode], threshold: float) -> float:
    """The env steps until the mean of 100 episodes in a row reached the threshold, or inf."""
    means = trailing_mean(np.array([episode.reward for episode in history]), WINDOW)
    solved = np.flatnonzero(means[WINDOW - 1 :] >= threshold)
    return history[int(solved[0]) + WINDOW - 1].timesteps if len(solved) else math.inf
