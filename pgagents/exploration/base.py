"""The interface of an addition. Every hook does nothing unless it is overridden."""

from typing import NamedTuple

from pgagents.arrays import Array, Vector
from pgagents.envs import Batch
from pgagents.stateful import Stateful


class Stage(NamedTuple):
    """How far training has come."""

    timesteps: int
    """The learner's `age`."""
    is_taught: bool
    """Whether the actor's first weights were the user's."""
    maturity: float
    """In steps, with a head start for a taught actor."""
    boldness: float
    """From 1 towards 0."""


class Addition(Stateful):
    step_share = 1.0
    """Of the actor's usual KL divergence."""
    replaces_advantages = False

    def prepare(self, batch: Batch, stage: Stage) -> None:
        """Before each update."""

    def reweigh(self, batch: Batch, advantages: Array) -> Array:
        return advantages

    def add_bonus(self, outputs: Array, gradient: Array) -> None:
        """Add a term's gradient by the policy's outputs."""

    def value_shift(self, errors: Array, slopes: Array) -> float:
        """A constant to add to all values. Each TD error would fall by its slope times that."""
        return 0.0

    def before_step(self, gradient: Vector) -> None:
        """May change the actor's gradient in place."""

    def after_step(self, outputs: Array, actions: Array, weights: Array) -> None:
        """Gets the step's terms from the newest batch."""

    def after_update(self) -> None:
        pass

    def adapt(self, stage: Stage) -> None:
        """The env has changed, and the schedules have gone back to this stage."""
