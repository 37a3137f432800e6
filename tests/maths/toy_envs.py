"""Envs small enough to work out on paper."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Step(NamedTuple):
    state: Any
    action: Any
    reward: float
    next_state: Any
    terminated: bool
    truncated: bool

    @property
    def is_last(self) -> bool:
        return self.terminated or self.truncated


class Recorded(gym.Wrapper):
    """Keeps every step, so that a test can redo the agent's sums."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.steps: list[Step] = []

    def reset(self, *, seed=None, options=None):
        self._state, info = self.env.reset(seed=seed, options=options)
        return self._state, info

    def step(self, action):
        next_state, *outcome, info = self.env.step(action)
        self.steps.append(Step(self._state, action, outcome[0], next_state, *outcome[1:]))
        self._state = next_state
        return next_state, *outcome, info

    @property
    def episodes(self) -> list[list[Step]]:
        """The finished ones."""
        ends = [i + 1 for i, step in enumerate(self.steps) if step.is_last]
        return [self.steps[start:end] for start, end in zip([0, *ends], ends, strict=False)]


class Script(gym.Env):
    """Pays the listed episodes in turn, whatever the actions. The observation counts the steps.

    Each episode has observations of its own, so a table keeps what it learns from them apart.
    """

    action_space = spaces.Discrete(2)

    def __init__(self, *episodes: Sequence[float], terminated=True, truncated=False) -> None:
        self.observation_space = spaces.Discrete(sum(len(rewards) + 1 for rewards in episodes))
        self._episodes, self._flags, self._count = episodes, (terminated, truncated), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        index = self._count % len(self._episodes)
        self._count += 1
        self._rewards = list(self._episodes[index])
        self._state = sum(len(rewards) + 1 for rewards in self._episodes[:index])
        return self._state, {}

    def step(self, action):
        self._state += 1
        reward = self._rewards.pop(0)
        return self._state, reward, *((False, False) if self._rewards else self._flags), {}


class Bandit(gym.Env):
    """One step, paid by a function of the action."""

    observation_space = spaces.Discrete(1)

    def __init__(self, action_space: spaces.Space, pay: Callable[[Any], float] = float) -> None:
        self.action_space, self._pay = action_space, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self._pay(action), True, False, {}


class Drift(gym.Env):
    """Random observations and rewards. Some episodes terminate, and some run out of time."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,))
    TIME_LIMIT = 4

    def __init__(self, action_space: spaces.Space | None = None, ends: bool = True) -> None:
        self.action_space, self._ends = action_space or spaces.Discrete(3), ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._time = 0
        return self._observe(), {}

    def step(self, action):
        self._time += 1
        terminated = self._ends and self.np_random.random() < 0.25
        truncated = self._ends and self._time == self.TIME_LIMIT
        return self._observe(), self.np_random.normal(1, 1), terminated, truncated, {}

    def _observe(self):
        return self.np_random.normal(size=3).astype(np.float32)


class Cue(gym.Env):
    """Shows ±1 once, at time `wait`. The choice `delay` steps later pays 1 if it matches."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, delay: int = 8, wait: int = 0) -> None:
        self._cue_time, self._choice_time = wait, wait + delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue, self._time = int(self.np_random.integers(2)), 0
        return self._observe(), {}

    def step(self, action):
        is_choice = self._time == self._choice_time
        self._time += 1
        return self._observe(), float(is_choice and action == self._cue), is_choice, False, {}

    def _observe(self):
        cue = 2 * self._cue - 1 if self._time == self._cue_time else 0
        return np.array([cue, self._time == self._choice_time], np.float32)
