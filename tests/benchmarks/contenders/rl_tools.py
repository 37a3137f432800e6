"""The PPO of rl-tools, a C++ library that is compiled for each task on first use."""

import itertools
import os
from collections.abc import Callable

import gymnasium as gym
import numpy as np
import rltools

from ..referee import Referee
from ..tasks import Task

# The Zoo has no values for it. These are its own defaults, with a batch and γ from the Zoo's PPO.
N_ENVS, N_STEPS = 4, 1024
GAMMAS = {"Pendulum-v1": 0.9, "LunarLanderContinuous-v3": 0.999}


def train(task: Task, seed: int, referee: Referee) -> None:
    seeds = itertools.count(1000 * seed)

    def make() -> gym.Env:
        env = task.make()
        if (env.action_space.high != 1).any():
            env = gym.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))
        env.reset(seed=next(seeds))
        return env

    with referee.clock.stopped():
        sample = task.make()
        module = rltools.PPO(
            make,
            interface_name=task.name.replace("-", "_"),
            enable_evaluation=False,
            GAMMA=GAMMAS[task.name],
            N_ENVIRONMENTS=N_ENVS,
            ON_POLICY_RUNNER_STEPS_PER_ENV=N_STEPS,
            EPISODE_STEP_LIMIT=sample.spec.max_episode_steps,
            TOTAL_STEP_LIMIT=2 * task.budget,
        )
    state = module.State(seed)

    def predict(obs, **_) -> tuple:
        actions = np.clip([state.action(row) for row in obs], -1, 1)
        return actions * sample.action_space.high, None

    steps = 0
    while not referee.ends_run(steps, predict):
        state.step()
        steps += N_ENVS * N_STEPS


def trainer() -> Callable:
    os.environ["RL_TOOLS_IGNORE_TORCH_WARNING"] = "1"  # it is about MKL, and OpenBLAS is used
    return train
