"""The envs with pictures, whose packages come with the `benchmark` extra, and a slow one."""

import time

import gymnasium as gym
import numpy as np
from gymnasium import wrappers


def pong() -> gym.Env:
    import ale_py

    gym.register_envs(ale_py)
    env = wrappers.AtariPreprocessing(gym.make("PongNoFrameskip-v4"))
    return wrappers.FrameStackObservation(env, 4)


def breakout() -> gym.Env:
    from minatar.gym import BaseEnv

    env = wrappers.TimeLimit(BaseEnv("breakout", use_minimal_action_set=True), 2500)
    space = gym.spaces.Box(0, 1, env.observation_space.shape, np.uint8)
    return wrappers.TransformObservation(env, lambda grid: grid.view(np.uint8), space)


def door_key() -> gym.Env:
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gym.make("MiniGrid-DoorKey-6x6-v0"))


class Busy(gym.Wrapper):
    """CartPole, with 2 ms of computing in each step."""

    def __init__(self) -> None:
        super().__init__(gym.make("CartPole-v1"))

    def step(self, action):
        until = time.thread_time() + 0.002
        while time.thread_time() < until:
            pass
        return self.env.step(action)
