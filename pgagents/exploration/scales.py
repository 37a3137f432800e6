"""Additions that make learning the same whatever the units and the level of the rewards."""

from collections.abc import Callable
from math import sqrt

from pgagents.arrays import Array
from pgagents.envs import Batch
from pgagents.exploration.base import Addition, Stage
from pgagents.moments import Moments

MEMORY = 1000  # advantages


class AdvantageNormalization(Addition):
    """Divides by a running root mean square, as one episode's own would hide how good it was."""

    saved = ("_moments",)

    def __init__(self, centers: Callable[[Batch], bool]) -> None:
        self._centers, self._moments = centers, Moments()

    def reweigh(self, batch: Batch, advantages: Array) -> Array:
        if self._centers(batch):
            advantages = advantages - advantages.mean()
        moments = self._moments
        moments.update(advantages, MEMORY)
        return advantages / (sqrt(moments.variance + moments.mean**2) or 1.0)

    def adapt(self, stage: Stage) -> None:
        self._moments = Moments()


class CenteredValues(Addition):
    """Shifts all values so that the mean TD error is 0.

    Bootstrapping would take 1 / (1 − γ) rounds to learn that constant, and a constant added to all
    the rewards would drown their differences until then.
    """

    def value_shift(self, errors: Array, slopes: Array) -> float:
        return float(slopes.any() and errors.sum() / slopes.sum())
