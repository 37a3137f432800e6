"""The policies: torch modules that hold an actor, a critic and the observation statistics."""

from pgagents.policies.base import BasePolicy
from pgagents.policies.cnn import CnnPolicy
from pgagents.policies.linear import LinearPolicy
from pgagents.policies.mlp import MlpLstmPolicy, MlpPolicy
from pgagents.policies.registry import register_policy

__all__ = [
    "BasePolicy",
    "CnnPolicy",
    "LinearPolicy",
    "MlpLstmPolicy",
    "MlpPolicy",
    "register_policy",
]
