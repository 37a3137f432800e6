"""Agents by name, for settings that are typed or kept as text."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pgagents
from pgagents import checks

if TYPE_CHECKING:
    from pgagents.agents.base import BaseAgent

AgentMaker = Callable[..., "BaseAgent[Any]"]
"""Called like a constructor, with `(policy, env, **options)`."""

AGENT_NAMES = ("Reinforce", "ActorCritic", "PPO", "Reinforce.textbook", "ActorCritic.textbook")
DEFAULT_AGENT, DEFAULT_POLICY = "ActorCritic", "MlpPolicy"


def full_agent_name(name: str) -> str:
    """The name as the API spells it; `actor-critic` gives `ActorCritic`."""
    plain = name.lower().replace("-", "").replace("_", "")
    found = next((known for known in AGENT_NAMES if known.lower() == plain), name)
    return str(checks.choice("agent", found, AGENT_NAMES))


def find_agent(agent: str | AgentMaker) -> AgentMaker:
    if callable(agent):
        return agent
    class_name, _, method = full_agent_name(str(agent)).partition(".")
    cls = getattr(pgagents, class_name)
    maker: AgentMaker = getattr(cls, method) if method else cls
    return maker
