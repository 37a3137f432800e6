"""Small envs whose right results are known."""

import os
import signal
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Countdown(gym.Env):
    """Shows how many steps have passed and pays 1 for each, whatever the action."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, truncates=False):
        self.length, self.truncates = length, truncates
        self.time, self.n_closes = 0, 0

    def observe(self):
        return np.array([self.time], np.float32)

    def reward(self, action):
        return 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        assert self.time < self.length, "stepped after the end"
        self.time += 1
        is_over = self.time == self.length
        flags = is_over and not self.truncates, is_over and self.truncates
        return self.observe(), self.reward(action), *flags, {"time": self.time}

    def close(self):
        self.n_closes += 1


class Bandit(Countdown):
    """Pays the action: 0 or 1."""

    def reward(self, action):
        return float(action)


class Masked(Countdown):
    """Only the action numbered like the step is legal, and none at the end."""

    def __init__(self, by_method=False, n_actions=4):
        super().__init__()
        self.action_space = spaces.Discrete(n_actions)
        self.by_method = by_method
        if by_method:
            self.action_masks = self.mask

    def mask(self):
        is_legal = (np.arange(self.action_space.n) == self.time) & (self.time < self.length)
        return is_legal.astype(np.int8)

    def info(self):
        return {} if self.by_method else {"action_mask": self.mask()}

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self.info()

    def step(self, action):
        assert action == self.time, "illegal action"
        return *super().step(action)[:4], self.info()


class AnySpaces(gym.Env):
    """Shows random members of one space, and insists on members of another as actions."""

    def __init__(self, observation_space=None, action_space=None, length=4):
        self.observation_space = (
            spaces.Box(-1, 1, (2,)) if observation_space is None else observation_space
        )
        self.action_space = spaces.Discrete(2) if action_space is None else action_space
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space, f"{action!r} is not in {self.action_space}"
        self.time += 1
        reward = self.np_random.normal()
        return self.observation_space.sample(), reward, self.time == self.length, False, {}


class Guess(gym.Env):
    """One step: `show(answer, rng)` is the observation, and the right one of two answers pays 1."""

    action_space = spaces.Discrete(2)

    def __init__(self, observation_space, show):
        self.observation_space, self.show = observation_space, show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = int(self.np_random.integers(2))
        self.observation = self.show(self.answer, self.np_random)
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action == self.answer), True, False, {}


class Spoil(gym.Wrapper):
    """Passes the result of the `at`-th step of its life through `change`."""

    def __init__(self, env, at, change):
        super().__init__(env)
        self.at, self.change, self.n_steps = at, change, 0

    def step(self, action):
        self.n_steps += 1
        result = self.env.step(action)
        return self.change(*result) if self.n_steps == self.at else result


class ReusesItsArray:
    """Before a `Countdown` among the bases, it changes and returns one array at each step."""

    def __init__(self):
        super().__init__(truncates=True)
        self.array = np.zeros(1, np.float32)

    def observe(self):
        self.array[0] = self.time
        return self.array


class JamError(Exception):
    def __init__(self, part, number):
        super().__init__(f"{part} {number}")


class Fragile(Bandit):
    """Its next step has the `fault`."""

    fault = None

    def pid(self):
        return os.getpid()

    def step(self, action):
        fault, self.fault = self.fault, None
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "hang":
            time.sleep(1000)
        if fault == "raise":
            raise KeyError("no such part")
        if fault == "grow":
            self.table = np.ones(400_000_000, np.uint8)
            time.sleep(1.1)  # loky looks at a worker's memory once a second
        if fault == "jam":
            raise JamError("belt", 3)
        return super().step(action)
