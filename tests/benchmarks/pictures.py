"""The envs with pictures. Their packages come with the `benchmark` extra."""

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
