"""Watching and stopping a run."""

from pgagents.callbacks.base import BaseCallback
from pgagents.callbacks.csv_logger import CSVLogger
from pgagents.callbacks.periodic import CheckpointCallback, EvalCallback
from pgagents.callbacks.stopping import (
    StopTrainingOnNoModelImprovement,
    StopTrainingOnRewardThreshold,
)

__all__ = [
    "BaseCallback",
    "CSVLogger",
    "CheckpointCallback",
    "EvalCallback",
    "StopTrainingOnNoModelImprovement",
    "StopTrainingOnRewardThreshold",
]
