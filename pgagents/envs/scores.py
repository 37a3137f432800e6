"""An episode's return as the env itself counts it, before any wrapper scales or clips it.

Lengths count the agent's steps. `VecNormalize` keeps the original rewards, so it needs no recorder.
"""

import sys
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorRewardWrapper

from pgagents.envs.layers import Level, VectorLayer, layers, levels
from pgagents.envs.reading import read_reward
from pgagents.envs.source import EnvHandle

Score = tuple[float, int]
"""A return, and a length in the agent's steps."""

# By name, as SB3 may not be installed.
RECORDERS = {"Monitor", "VecMonitor", "RecordEpisodeStatistics"}
SCALERS = {gym.RewardWrapper.__name__, VectorRewardWrapper.__name__, "NormalizeReward"}


class Scoreboard:
    """Takes the return from a recorder (`Monitor`, `RecordEpisodeStatistics`), if there is one.

    A wrapper outside the recorder can signal an end that the recorder does not see. That is a
    lost life if the recorder's count runs on through the reset, and otherwise a true end.
    """

    def __init__(self, handle: EnvHandle) -> None:
        self._recorder = next(filter(_records, levels(handle.env)), None)
        self._keys = ["episode"]
        if self._recorder is not None and self._recorder.has("_stats_key"):
            self._keys += self._recorder.get("_stats_key")[:1]
        self.unfinished: dict[int, Score] = {}
        """By env: the sum of the rewards, and the steps, of the lives so far."""
        self.undecided: dict[int, float] = {}
        """By env: the return to report, should the reset show that the episode is over."""

    def end(self, env: int, total: float, length: int, info: Any, terminated: bool) -> Score | None:
        """The score of the episode that has just ended, or None if `decide` has to tell."""
        if env in self.unfinished:
            earlier_total, earlier_length = self.unfinished.pop(env)
            total, length = total + earlier_total, length + earlier_length
        for key in self._keys if info else ():
            if isinstance(record := info.get(key), Mapping) and "r" in record:
                return read_reward(record["r"]), length
        if self._recorder is None:
            return total, length
        recorded, steps = _count_so_far(self._recorder, env)
        best = recorded if steps >= length else total  # a vector env may have reset it already
        if not terminated:
            return best, length
        self.unfinished[env], self.undecided[env] = (total, length), best
        return None

    def decide(self, env: int) -> Score | None:
        """After the reset: the score of an undecided episode, or None if it goes on."""
        assert self._recorder is not None
        best, (_, length) = self.undecided.pop(env), self.unfinished[env]
        if _count_so_far(self._recorder, env)[1] >= length:
            return None
        del self.unfinished[env]
        return best, length

    def forget(self, env: int) -> None:
        self.unfinished.pop(env, None)
        self.undecided.pop(env, None)


def _records(level: Level) -> bool:
    marks = ("episode_count", "episode_returns", "episode_lengths")
    return level.has("get_episode_rewards") or all(map(level.has, marks))


def _count_so_far(recorder: Level, env: int) -> Score:
    if recorder.has("get_episode_rewards"):  # SB3's Monitor
        rewards = recorder.get("rewards")[env]
        return float(sum(rewards)), len(rewards)
    totals, lengths = recorder.get("episode_returns"), recorder.get("episode_lengths")
    if isinstance(recorder, VectorLayer):
        totals, lengths = totals[0], lengths[0]
    return read_reward(totals[env]), int(lengths[env])


def reward_threshold(handle: EnvHandle) -> float | None:
    """The env's threshold, unless a wrapper changes the rewards before they are added up."""
    if handle.spec is None:
        return None
    kinds = [{base.__name__ for base in kind.__mro__} for kind in _added_wrappers(handle)]
    recorder = next((i for i, names in enumerate(kinds) if names & RECORDERS), None)
    # With no recorder, `VecNormalize` still gives its original rewards.
    scalers = SCALERS if recorder is None else SCALERS | {"VecNormalize"}
    is_changed = any(names & scalers for names in kinds[recorder:])
    return None if is_changed else handle.spec.reward_threshold


def _added_wrappers(handle: EnvHandle) -> list[type]:
    """Outermost first. Those that come with the env's id are a part of what its threshold means."""
    assert handle.spec is not None
    outer = [] if handle.is_single else list(map(type, layers(handle.env)))
    inner = list(map(type, layers(handle.specimens[0]))) if handle.specimens else []
    if gym.wrappers.OrderEnforcing in inner:
        inner = inner[: inner.index(gym.wrappers.OrderEnforcing)]
    else:  # of an env in another process, only the spec is at hand
        for wrapper in reversed(handle.spec.additional_wrappers):
            module, _, name = wrapper.entry_point.partition(":")
            inner.append(getattr(sys.modules.get(module), name, object))
    registered = gym.registry.get(handle.spec.id)
    own = {wrapper.name for wrapper in registered.additional_wrappers} if registered else set()
    return outer + [kind for kind in inner if kind.__name__ not in own]
