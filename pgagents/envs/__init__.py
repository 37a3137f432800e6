"""Every kind of env behind one interface, and the collectors that play in them."""

from pgagents.envs.batch import Batch, Observed
from pgagents.envs.collector import Collector
from pgagents.envs.source import EnvHandle, EnvSource

__all__ = ["Batch", "Collector", "EnvHandle", "EnvSource", "Observed"]
