"""Pong on a GPU, with 8 envs in 8 processes: `python -m tests.benchmarks.on_gpu AGENT SECONDS`.

AGENT is actor-critic, ppo or sb3-ppo. It prints the steps, their rate in wall time, and the mean
return of the latest 20 training episodes.
"""

import sys
import time

import numpy as np

from .picture_envs import pong

REPORT_SECONDS = 30


def build(name: str, seed: int):
    """The agent, and a function that gives its episodes' returns."""
    from . import contenders
    from .sections.pictures import N_ENVS, ZOO_ATARI

    algorithm, options = contenders.algorithm(name), {"device": "cuda", "seed": seed}
    if name != "sb3-ppo":
        agent = algorithm("CnnPolicy", pong, n_envs=N_ENVS, n_workers=N_ENVS, **options)
        return agent, lambda: [episode.reward for episode in agent.history]
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv

    env = make_vec_env(pong, N_ENVS, vec_env_cls=SubprocVecEnv)
    agent = algorithm("CnnPolicy", env, **options, **ZOO_ATARI)
    return agent, lambda: [info["r"] for info in agent.ep_info_buffer]


def main(name: str, seconds: str, seed: str = "0") -> None:
    agent, returns = build(name, int(seed))
    start, due = time.perf_counter(), REPORT_SECONDS
    while due <= float(seconds):
        agent.learn(total_timesteps=4096, reset_num_timesteps=False)
        if (elapsed := time.perf_counter() - start) >= due:
            due, steps, mean = due + REPORT_SECONDS, agent.num_timesteps, np.mean(returns()[-20:])
            print(f"{name} {elapsed:.0f} s, {steps:,} steps, {steps / elapsed:.0f}/s: {mean:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
