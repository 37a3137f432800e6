"""Warnings about a run that cannot learn. Each is given once, and takes no step of the env."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from gymnasium import spaces

from pgagents.arrays import Array
from pgagents.envs import Batch
from pgagents.episode import Episode
from pgagents.errors import TrainingWarning
from pgagents.spaces import ActionCodec

ALIKE_STEPS, STILL_STEPS = 30_000, 5000
ENDLESS_STEPS, ENDLESS_CALL = 50_000, 10_000
BOUND_STEPS, BOUND_SHARE, BOUND_MARGIN, SAMPLE_EVERY = 20_000, 0.95, 0.01, 200
MANY_EPISODES, MANY_STEPS, SHORTEST_EPISODE = 10_000, 1_000_000, 10
FAR, FEWEST_RETURNS, RECENT_EPISODES = 0.1, 5, 30

PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"  # a warning points to the first line outside it
ADVICE = {
    "rewards": (
        "Every step has paid {:g} for {:,} steps, and all episodes the same, so there is nothing "
        "to learn from. Check that step() returns the reward. If it is rare, add one for progress "
        "towards it, start some episodes nearer to it, or show the way with agent.imitate()."
    ),
    "observations": (
        "The observation has not changed in {:,} steps, so the agent can only learn one action "
        "for all situations. Check that reset() and step() return the current state."
    ),
    "endless": (
        "No episode has ended in {:,} steps, so there is no return to report, and an agent that "
        "needs whole episodes has learned nothing yet. If the env can go on for ever, give the "
        "agent max_episode_steps=N."
    ),
    "bounds": (
        "For {:,} steps, {} of the action's {} numbers have stayed at one of their bounds (the "
        "first is number {}, at {:g}). If that is not the best thing to do, widen the action "
        "space, or check the reward's sign and what it charges for acting."
    ),
    "sampling": (
        "The most likely action scores {:.4g}, and drawn actions {:.4g}: this policy relies on "
        "chance. Use it with deterministic=False. If chance should not be needed, train for "
        'longer, or let the agent see more, such as with "MlpLstmPolicy".'
    ),
    "seed": (
        "seed= will not make this run repeat, as the env {}. In reset(), call "
        "super().reset(seed=seed), and draw all random numbers from self.np_random."
    ),
    "episodes": (
        "learn({0:_}) trains for that many episodes, which at their present length is {1:,} steps. "
        "For steps, write learn(total_timesteps={0:_}). If you mean episodes, write "
        "learn(total_episodes={0:_})."
    ),
}


def is_far_below(score: float, other: float) -> bool:
    return other - score > FAR * abs(other)


def relies_on_chance(most_likely: Sequence[float], drawn: Sequence[float]) -> bool:
    """Whether the first returns fall far short, and by more than the others' spread or luck."""
    if min(len(most_likely), len(drawn)) < FEWEST_RETURNS:
        return False
    score, other = fmean(most_likely), fmean(drawn)
    error = np.sqrt(sum(np.var(x, ddof=1) / len(x) for x in (most_likely, drawn)))
    return is_far_below(score, other) and bool(other - score > max(np.std(drawn), 3 * error))


class Diagnosis:
    """Follows one agent's training in one env, over all its `learn` calls."""

    def __init__(self) -> None:
        self._given: set[str] = set()
        self._first: Batch | None = None
        self._steps = self._unsampled = 0
        self._at_bounds: list[Array] = []
        self._sampled_from = 0

    def warn(self, kind: str, *facts: Any) -> None:
        if kind not in self._given:
            self._given.add(kind)
            warnings.warn(
                ADVICE[kind].format(*facts), TrainingWarning, skip_file_prefixes=(PACKAGE,)
            )

    def rule_out(self, kind: str) -> None:
        self._given.add(kind)

    def examine(self, batch: Batch, actions: ActionCodec, history: Sequence[Episode]) -> None:
        """Each test stops costing anything once a batch has passed it."""
        self._steps += batch.n_steps
        if self._first is None:
            self._first = batch.tail(1)
        if "rewards" not in self._given:
            self._examine_rewards(batch, self._first.rewards.item(), history)
        if "observations" not in self._given:
            self._examine_observations(batch, self._first.seen.rows[0])
        self._unsampled += batch.n_steps
        if self._unsampled >= SAMPLE_EVERY and "bounds" not in self._given:
            self._unsampled = 0
            self._examine_bounds(batch, actions)

    def _examine_rewards(self, batch: Batch, first: float, history: Sequence[Episode]) -> None:
        if set(batch.rewards.tolist()) != {first}:
            self.rule_out("rewards")
        elif self._steps >= ALIKE_STEPS:
            if len({episode.reward for episode in history}) <= 1:
                self.warn("rewards", first, self._steps)
            self.rule_out("rewards")

    def _examine_observations(self, batch: Batch, first: Array) -> None:
        if (batch.seen.rows != first).any():
            self.rule_out("observations")
        elif self._steps >= STILL_STEPS and batch.times.any():  # a bandit has one-step episodes
            self.warn("observations", self._steps)

    def _examine_bounds(self, batch: Batch, actions: ActionCodec) -> None:
        space = actions.space
        if not isinstance(space, spaces.Box) or space.dtype.kind != "f":
            return self.rule_out("bounds")
        taken = actions.decode(batch.actions[:: 1 + batch.n_steps // 64]).reshape(
            -1, space.low.size
        )
        bounds = np.array([space.low.ravel(), space.high.ravel()], np.float64)
        width = np.nan_to_num(bounds[1] - bounds[0], posinf=0.0)
        is_near = np.abs(taken[:, None] - bounds) <= BOUND_MARGIN * np.minimum(width, 1e9)
        self._at_bounds.append((is_near & (bounds[0] < bounds[1])).mean(axis=0))
        if (steps := self._steps - self._sampled_from) >= BOUND_STEPS:
            sides, numbers = np.nonzero(np.mean(self._at_bounds, axis=0) > BOUND_SHARE)
            if 2 * len(numbers) >= space.low.size:
                first = numbers[0], bounds[sides[0], numbers[0]]
                self.warn("bounds", steps, len(numbers), space.low.size, *first)
            self._at_bounds, self._sampled_from = [], self._steps

    def examine_wait(self, steps: int, is_final: bool) -> None:
        """After this many steps of each env, in none of which an episode has ever ended."""
        if steps >= (ENDLESS_CALL if is_final else ENDLESS_STEPS):
            self.warn("endless", steps)

    def examine_budget(self, episodes: int, history: Sequence[Episode]) -> None:
        """For a number that was given to `learn` without its name."""
        length = sum(episode.length for episode in history) / len(history)
        is_long = length >= SHORTEST_EPISODE and episodes * length >= MANY_STEPS
        if episodes >= MANY_EPISODES and is_long:
            self.warn("episodes", episodes, int(episodes * length))
