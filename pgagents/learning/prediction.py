"""The trained policy as users call it: on observations in any form, one or many."""

import warnings
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from pgagents import checks
from pgagents.arrays import Array
from pgagents.envs import Observed
from pgagents.learning.acting import Sampler
from pgagents.networks import Network
from pgagents.policies import BasePolicy

LstmState = tuple[Array, Array]
"""(h, c), each of shape (1, number of envs, hidden size), as in sb3-contrib."""

SUSPICIOUS_CALLS = 5
BLOCK = 512  # observations at a time: each layer's outputs then stay in the cache
_UNUSED = np.zeros(0, np.float32)


class Predictor:
    """Has random numbers of its own, so that using it leaves training as it would have been."""

    def __init__(
        self, policy: BasePolicy, network: Network, rng: np.random.Generator, needs_masks: bool
    ) -> None:
        self._policy, self._network, self._needs_masks = policy, network, needs_masks
        self._pack, self._codec = policy.observation_codec.pack_any, policy.action_codec
        self._state_size = policy.state_size
        self._calls_without_state = 0
        self.sampler = Sampler(policy, network, rng)

    def read(
        self, observation: Any, state: Any, episode_start: Any, masks: Any
    ) -> tuple[Array, Array, Array]:
        self._network.refresh()
        rows = self._pack(observation)
        if masks is None:
            if self._needs_masks:
                raise ValueError(
                    "This agent has use_action_masks=True, so it has not learned to avoid illegal "
                    "actions. Pass action_masks=mask, or action_masks=True if all are legal."
                )
        elif masks is True:
            masks = None
        else:
            if not len(self._codec.mask_columns):
                raise ValueError(f"action_masks need discrete actions, not {self._codec.space}.")
            masks = self._codec.require_playable(self._codec.read_mask(masks, rows.shape[:-1]))
        states = self._read_state(rows, state, episode_start) if self._state_size else _UNUSED
        return rows, _UNUSED if masks is None else masks, states

    def _read_state(self, rows: Array, state: Any, episode_start: Any) -> Array:
        count = len(rows) if rows.ndim > 1 else 1
        expected = (2, 1, count, self._state_size // 2)
        parts = np.zeros(expected, np.float32) if state is None else np.array(state, np.float32)
        if parts.shape != expected:
            raise ValueError(
                f"state must be what predict returned for as many observations: two arrays of "
                f"shape {expected[1:]}, not shape {parts.shape}."
            )
        states = np.concatenate(parts[:, 0], axis=1)
        if episode_start is not None:
            starts = np.asarray(episode_start, bool).ravel()
            if len(starts) not in (1, count):
                raise ValueError(f"episode_start has {len(starts)} flags for {count} observations.")
            states *= ~starts[:, None]
        return states if rows.ndim > 1 else states[0]

    def predict(
        self,
        observation: Any,
        deterministic: bool = False,
        state: Any = None,
        episode_start: Any = None,
        masks: Any = None,
    ) -> tuple[Any, LstmState | None]:
        """As `BaseAgent.predict`."""
        if deterministic is not True and deterministic is not False:  # SB3 takes `state` here
            checks.flag("deterministic", deterministic)
        choose = self.sampler.mode if deterministic else self.sampler.sample
        seen = self.read(observation, state, episode_start, masks)
        if seen[0].ndim == 1 or len(seen[0]) <= BLOCK:
            samples, states, _ = choose(*seen)
        else:
            blocks = range(0, len(seen[0]), BLOCK)
            parts = [choose(*(x[at : at + BLOCK] for x in seen))[:2] for at in blocks]
            samples, states = map(np.concatenate, zip(*parts, strict=True))
        if not self._state_size:
            return self._codec.decode(samples), None
        is_blank = state is None and episode_start is None
        self._calls_without_state = self._calls_without_state + 1 if is_blank else 0
        if self._calls_without_state == SUSPICIOUS_CALLS:
            warnings.warn(
                f"This recurrent policy was not given its state in {SUSPICIOUS_CALLS} calls in a "
                "row, so it remembers nothing. Write: action, state = predict(obs, state=state). "
                "If each of these observations does start an episode, pass episode_start=True.",
                stacklevel=3,
            )
        half, states = self._state_size // 2, states.reshape(1, -1, self._state_size)
        return self._codec.decode(samples), (states[..., :half], states[..., half:])

    def probabilities(self, seen: Observed) -> Array:
        distribution: Any = self._codec.distribution
        if not isinstance(self._codec.space, spaces.Discrete):
            raise ValueError(
                f"action_probabilities needs Discrete actions, not {self._codec.space}."
            )
        outputs = self.sampler.outputs(*seen)[0].astype(np.float64)
        if self._codec.own:
            return np.asarray(distribution.in_torch(torch.tensor(outputs)).probs)
        return np.ascontiguousarray(distribution.probabilities(outputs))
