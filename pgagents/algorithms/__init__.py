"""One file for each algorithm. `BaseAgent.load` finds the saved class among those defined."""

from pgagents.agent.base import BaseAgent
from pgagents.algorithms.actor_critic import ActorCritic
from pgagents.algorithms.ppo import PPO
from pgagents.algorithms.reinforce import Reinforce
from pgagents.algorithms.sac import SAC

__all__ = ["PPO", "SAC", "ActorCritic", "BaseAgent", "Reinforce"]
