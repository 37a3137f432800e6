"""How well an agent plays."""

from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol, overload

import numpy as np

from pgagents import checks, sb3_names
from pgagents.envs import Collector, EnvHandle, EnvSource
from pgagents.envs.collector import Finished
from pgagents.learning import Learner
from pgagents.training.diagnosis import RECENT_EPISODES, relies_on_chance
from pgagents.training.experience import Experience

STRETCH = 256  # steps kept in memory at a time


class Agent(Protocol):
    experience: Experience
    learner: Learner

    def playing(
        self, handle: EnvHandle, deterministic: bool, seed: int | None, limit: int | None = None
    ) -> AbstractContextManager[Collector]: ...


def play_round(collector: Collector, render: bool = False) -> list[Finished]:
    """One episode in each env."""
    handle = collector.handle
    while not (collector.finished and collector.is_between_episodes):
        collector.advance_to_episode(1 if render else max(1, STRETCH // handle.num_envs))
        if render:
            handle.env.render()
        collector.discard()
    episodes = sorted(collector.finished, key=lambda episode: episode.env)
    collector.finished.clear()
    return episodes


@overload
def evaluate_policy(
    agent: Agent,
    env: EnvSource,
    n_eval_episodes: int = ...,
    deterministic: bool = ...,
    *,
    return_episode_rewards: Literal[False] = ...,
    seed: int | None = ...,
    render: bool = ...,
) -> tuple[float, float]: ...
@overload
def evaluate_policy(
    agent: Agent,
    env: EnvSource,
    n_eval_episodes: int = ...,
    deterministic: bool = ...,
    *,
    return_episode_rewards: Literal[True],
    seed: int | None = ...,
    render: bool = ...,
) -> tuple[list[float], list[int]]: ...
def evaluate_policy(
    agent: Agent,
    env: EnvSource,
    n_eval_episodes: int = 10,
    deterministic: bool = True,
    *,
    return_episode_rewards: bool = False,
    seed: int | None = None,
    render: bool = False,
    **sb3_arguments: Any,
) -> tuple[Any, Any]:
    """The mean and standard deviation of the return over some episodes.

    The agent's `max_episode_steps` and action masks apply. Several envs each play equally many
    episodes, so short ones are not favoured. If the training env normalises, this one is given
    its statistics.

    Args:
        env: Any form that an agent takes.
        return_episode_rewards: Return each episode's return and length instead.
        seed: Seeds the env and any drawn actions, for the same episodes each time.
        render: Call the env's `render` after each step.
    """
    for name in ("callback", "reward_threshold"):
        if sb3_arguments.pop(name, None) is not None:
            raise TypeError(
                f"evaluate_policy has no {name}, unlike Stable-Baselines3's. Check the returns "
                "that return_episode_rewards=True gives, or wrap the env to watch its steps."
            )
    sb3_names.accept("argument", sb3_arguments, ["return_episode_rewards", "seed", "render"])
    count = checks.whole("n_eval_episodes", n_eval_episodes)
    deterministic = checks.flag("deterministic", deterministic)
    seed = None if seed is None else checks.whole("seed", seed, 0)
    render, handle = checks.flag("render", render), EnvHandle(env)
    episodes: list[Finished] = []
    try:
        with agent.playing(handle, deterministic, seed) as collector:
            while len(episodes) < count:
                episodes += play_round(collector, render)
        rewards = [episode.reward for episode in episodes[:count]]
        if deterministic:
            _compare_with_training(agent, handle, rewards)
    finally:
        handle.close()
    if return_episode_rewards:
        return rewards, [episode.length for episode in episodes[:count]]
    return float(np.mean(rewards)), float(np.std(rewards))


def _compare_with_training(agent: Agent, handle: EnvHandle, rewards: list[float]) -> None:
    """Not during training, when it is common for the most likely action to lag for a while."""
    experience = agent.experience
    drawn = [episode.reward for episode in experience.history[-RECENT_EPISODES:]]
    is_trained = len(drawn) == RECENT_EPISODES and not experience.call
    is_trained &= experience.played_by == agent.learner.signature
    if is_trained and relies_on_chance(rewards, drawn) and experience.is_like(handle):
        experience.diagnosis.warn("sampling", np.mean(rewards), np.mean(drawn))
