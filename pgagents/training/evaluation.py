"""How well an agent plays."""

from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol, overload

import numpy as np

from pgagents import checks
from pgagents.envs import Collector, EnvHandle, EnvSource
from pgagents.envs.collector import Finished

STRETCH = 256  # steps kept in memory at a time


class Agent(Protocol):
    def playing(
        self, handle: EnvHandle, deterministic: bool, seed: int | None
    ) -> AbstractContextManager[Collector]: ...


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
    count = checks.whole("n_eval_episodes", n_eval_episodes)
    deterministic = checks.flag("deterministic", deterministic)
    seed = None if seed is None else checks.whole("seed", seed, 0)
    render, handle = checks.flag("render", render), EnvHandle(env)
    episodes: list[Finished] = []
    try:
        with agent.playing(handle, deterministic, seed) as collector:
            while len(episodes) < count:
                collector.advance_to_episode(1 if render else max(1, STRETCH // handle.num_envs))
                if render:
                    handle.env.render()
                collector.discard()
                if collector.is_between_episodes:
                    episodes += sorted(collector.finished, key=lambda episode: episode.env)
                    collector.finished.clear()
    finally:
        handle.close()
    rewards = [episode.reward for episode in episodes[:count]]
    if return_episode_rewards:
        return rewards, [episode.length for episode in episodes[:count]]
    return float(np.mean(rewards)), float(np.std(rewards))
