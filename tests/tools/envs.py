"""Small envs for the tools' tests."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Noise(gym.Env):
    """Random observations of any space, five steps an episode. It refuses illegal actions."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, observation_space, action_space, render_mode=None):
        self.observation_space, self.action_space = observation_space, action_space
        self.render_mode = render_mode
        self.is_closed = False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.time += 1
        return self.observation_space.sample(), self.np_random.normal(), self.time == 5, False, {}

    def render(self):
        return np.full((15, 21, 3), 40 * self.time, np.uint8)

    def close(self):
        self.is_closed = True


class OneLegalAction(Noise):
    """Only the action numbered like the step is legal, which `action_masks()` alone tells."""

    def __init__(self, render_mode=None):
        observations = spaces.Dict(where=spaces.Box(-1, 1, (2,)), what=spaces.Discrete(3))
        super().__init__(observations, spaces.Discrete(6), render_mode)

    def action_masks(self):
        return np.arange(6) == self.time

    def step(self, action):
        assert action == self.time
        return super().step(action)


class Mishap(gym.Wrapper):
    """CartPole, which calls `happen` at one step."""

    def __init__(self, happen, at_step):
        super().__init__(gym.make("CartPole-v1"))
        self.happen, self.steps_left = happen, at_step

    def step(self, action):
        self.steps_left -= 1
        if self.steps_left == 0:
            self.happen()
        return super().step(action)


class Meeting(gym.Wrapper):
    """CartPole, whose step returns only once `size` processes are inside theirs."""

    def __init__(self, folder, size):
        super().__init__(gym.make("CartPole-v1"))
        self.folder, self.size = Path(folder), size

    def step(self, action):
        (self.folder / str(os.getpid())).touch()
        while len(list(self.folder.iterdir())) < self.size:
            time.sleep(0.01)
        return super().step(action)
