"""Measures training on envs that wait 20 ms a step: python -m tests.tools.ray_gain"""

import os
import time
from contextlib import closing

import gymnasium as gym

from pgagents import PPO, ActorCritic, RayVectorEnv, Reinforce
from tests.tools.loopback import is_isolated, run_isolated

STEPS_PER_ENV = 250


class Slow(gym.Wrapper):
    def __init__(self):
        super().__init__(gym.make("CartPole-v1"))

    def step(self, action):
        time.sleep(0.02)
        return super().step(action)


def steps_per_second(cls, env, n_envs):
    agent, start = cls("MlpPolicy", env, seed=0), time.perf_counter()
    agent.learn(total_timesteps=STEPS_PER_ENV * n_envs)
    return agent.num_timesteps / (time.perf_counter() - start)


def measure():
    alone = steps_per_second(ActorCritic, Slow, 1)
    print(f"ActorCritic, 1 env in this process: {alone:.0f} steps/s")
    for n_envs, classes in {4: [ActorCritic], 8: [ActorCritic, PPO, Reinforce]}.items():
        with closing(RayVectorEnv(Slow, n_envs)) as env:
            for cls in classes:
                rate = steps_per_second(cls, env, n_envs)
                print(f"{cls.__name__}, {n_envs} actors: {rate:.0f} steps/s, {rate / alone:.1f}x")
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    if is_isolated():
        measure()
    else:
        print(run_isolated("-m", __spec__.name))
