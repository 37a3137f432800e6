"""Agents by name, for settings that are typed or kept as text."""

from collections.abc import Callable
from typing import Any

from pgagents import algorithms, checks
from pgagents.algorithms import BaseAgent

AgentMaker = Callable[..., BaseAgent[Any]]
"""Called like a constructor, with `(policy, env, **options)`."""

AGENT_NAMES = (
    "Reinforce",
    "ActorCritic",
    "PPO",
    "SAC",
    "Reinforce.textbook",
    "ActorCritic.textbook",
)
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
    cls = getattr(algorithms, class_name)
    maker: AgentMaker = getattr(cls, method) if method else cls
    return maker
