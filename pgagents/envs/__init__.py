"""Every kind of env behind one interface, and the collectors that play in them."""

from pgagents.envs.collector import Collector
from pgagents.envs.rollout import Observed, Rollout
from pgagents.envs.source import EnvHandle, EnvSource

__all__ = ["Collector", "EnvHandle", "EnvSource", "Observed", "Rollout"]
