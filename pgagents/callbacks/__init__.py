"""Watching and stopping a run."""

from typing import Any

from pgagents import sb3_names
from pgagents.callbacks.base import BaseCallback, CallbackList
from pgagents.callbacks.csv_logger import CSVLogger
from pgagents.callbacks.periodic import CheckpointCallback, EvalCallback, EveryNTimesteps
from pgagents.callbacks.stopping import (
    StopTrainingOnMaxEpisodes,
    StopTrainingOnNoModelImprovement,
    StopTrainingOnRewardThreshold,
)

__all__ = [
    "BaseCallback",
    "CSVLogger",
    "CallbackList",
    "CheckpointCallback",
    "EvalCallback",
    "EveryNTimesteps",
    "StopTrainingOnMaxEpisodes",
    "StopTrainingOnNoModelImprovement",
    "StopTrainingOnRewardThreshold",
]


def __getattr__(name: str) -> Any:
    raise sb3_names.missing_from(__name__, name)
