"""The parts that an algorithm is written with. They are built from spaces, and need no env."""

from pgagents.envs import Batch
from pgagents.learning.learner import Learner
from pgagents.learning.options import Options, TunedOptions
from pgagents.learning.plans import Episodes, Steps
from pgagents.learning.recent import RecentBatches
from pgagents.learning.rules import StepRule
from pgagents.spaces.own_distribution import ActionDistribution

__all__ = [
    "ActionDistribution",
    "Batch",
    "Episodes",
    "Learner",
    "Options",
    "RecentBatches",
    "StepRule",
    "Steps",
    "TunedOptions",
]
