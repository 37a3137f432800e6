"""An env of any shape that costs next to nothing, so that a timing shows the library's cost."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

EPISODE_LENGTH = 50


class NoiseEnv(gym.Env):
    """Plays the same random observations and masks in every episode. Even actions earn 1."""

    def __init__(self, observation_space: gym.Space, n_actions: int = 4) -> None:
        self.observation_space = observation_space
        self.action_space = spaces.Discrete(n_actions)
        observation_space.seed(0)
        self._observations = [observation_space.sample() for _ in range(EPISODE_LENGTH + 1)]
        self._masks = np.random.default_rng(0).random((EPISODE_LENGTH + 1, n_actions)) < 0.5
        self._masks[:, :2] = True
        self._time = 0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self._time = 0
        return self._observations[0], {}

    def step(self, action: int) -> tuple:
        self._time += 1
        ended = self._time == EPISODE_LENGTH
        return self._observations[self._time], float(action % 2 == 0), ended, False, {}

    def action_masks(self) -> np.ndarray:
        return self._masks[self._time]


def with_states(count: int) -> NoiseEnv:
    return NoiseEnv(spaces.Discrete(count))


def with_dict(keys: int, size: int) -> NoiseEnv:
    return NoiseEnv(spaces.Dict({f"key{i}": spaces.Box(-1, 1, (size,)) for i in range(keys)}))


def with_pictures(side: int) -> NoiseEnv:
    return NoiseEnv(spaces.Box(0, 255, (side, side, 3), np.uint8))


def with_actions(count: int) -> NoiseEnv:
    return NoiseEnv(spaces.Box(-1, 1, (8,)), count)
