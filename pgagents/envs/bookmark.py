"""Where an env stood when training paused, to tell whether anyone has touched it since."""

from operator import is_
from typing import Any

import gymnasium as gym
import numpy as np


def random_state(env: Any) -> dict[str, Any] | None:
    """The state of the env's own generator, if it is Gymnasium's usual kind."""
    generator = getattr(env.unwrapped, "_np_random", None)
    source = getattr(generator, "bit_generator", None)
    return dict(source.state) if isinstance(source, np.random.PCG64) else None


def set_random_state(env: Any, state: dict[str, Any] | None) -> None:
    if state is not None and random_state(env) is not None:
        env.unwrapped.np_random.bit_generator.state = state


def _attributes(layer: Any) -> list[Any]:
    """Leaves out the cache that merely reading a wrapper's `spec` fills, as `save` does."""
    return [value for name, value in vars(layer).items() if name != "_cached_spec"]


class Bookmark:
    """The attributes of some envs and of all their wrappers, by identity."""

    def __init__(self, envs: list[gym.Env[Any, Any]]) -> None:
        self._envs = envs
        self.random_states = [random_state(env) for env in envs]
        self._attributes = [_attributes(layer) for layer in self._layers()]

    def _layers(self) -> list[Any]:
        layers = list(self._envs)
        for layer in layers:
            if isinstance(layer, gym.Wrapper):
                layers.append(layer.env)
        return layers

    def is_untouched(self) -> bool:
        """True only when sure. An env may change in place, so each must have a step counter."""
        layers = self._layers()
        counters = sum(isinstance(layer, gym.wrappers.TimeLimit) for layer in layers)
        return (
            counters >= len(self._envs) > 0
            and self.random_states == [random_state(env) for env in self._envs]
            and all(
                len(before) == len(now) and all(map(is_, before, now))
                for before, now in zip(self._attributes, map(_attributes, layers), strict=False)
            )
        )
