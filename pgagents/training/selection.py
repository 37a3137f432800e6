"""For a `learn` call without a budget: check the policy as it trains, and end on its best one.

A check plays the most likely action on the same 8 seeds, or drawn actions where those score far
more. It comes after 20% more steps, and after at least four times as many as the last one took.
With several envs, it truncates their unfinished episodes.

At the end, the three best checks play the latest policy on 16 new seeds, and replace it only if one
wins clearly. So luck in a check does not decide.
"""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from pgagents.arrays import Array
from pgagents.envs import Collector
from pgagents.envs.collector import Finished
from pgagents.envs.normalizers import Statistics
from pgagents.episode import WINDOW, recent_mean
from pgagents.training import evaluation, plateau
from pgagents.training.diagnosis import RECENT_EPISODES, is_far_below
from pgagents.training.plateau import Check

SEEDS, FEWEST_STEPS = 8, 60  # each seed is played for whole episodes, and for so many steps
GROWTH, TRAINING_PER_CHECKING = 0.2, 4  # a check is due after the longer of these two waits
LONGEST_EPISODE = 5  # times the longest in training: the most likely action can go in circles
FIRST_CHECK_WITH_THRESHOLD = 50_000  # steps; a task that is solved sooner pays for no check
SAMPLING_MARGIN = 3.0  # standard errors
KEPT, PLAYOFF_SEEDS, PLAYOFF_MARGIN = 3, 16, 1.5


class Snapshot(NamedTuple):
    score: float
    timesteps: int
    weights: dict[str, Any]
    statistics: Statistics
    gap: tuple[float, float] | None


class Selection:
    """Checks borrow the training env between episodes. Their steps are not learned from."""

    def __init__(self, agent: evaluation.Agent, collector: Collector, has_threshold: bool) -> None:
        self._agent, self._collector, self._is_patient = agent, collector, has_threshold
        self._experience = agent.experience
        self._came_trained = agent.learner.age > 0 or agent.learner.is_taught
        self._first_step, self._checked_at = collector.num_timesteps, collector.num_timesteps
        self._episodes = len(self._experience.history)
        self._due = FIRST_CHECK_WITH_THRESHOLD * has_threshold
        self._rng = np.random.default_rng(self._experience.new_seed("checks"))
        self._seeds, self._best = self._draw_seeds(SEEDS), list[Snapshot]()
        self.gap: tuple[float, float] | None = None
        """The scores of the most likely and of drawn actions, if the latter were far better."""
        self.checks: list[Check] = []
        self.cost = 0
        """The env steps that checks have taken."""

    def _draw_seeds(self, count: int) -> list[int]:
        """A vector env plays one episode in each env for a seed."""
        rounds = -(-count // self._collector.handle.num_envs)
        return list(self._rng.integers(2**30, size=rounds).tolist())

    @property
    def is_due(self) -> bool:
        collector = self._collector
        if collector.num_timesteps - self._first_step < self._due:
            return False
        # Several envs that play on their own are never all between episodes, and have to be cut.
        is_free = collector.is_between_episodes or not collector.player.in_rounds
        is_free &= collector.is_between_episodes or not collector.handle.is_single
        n_new = len(self._experience.history) - self._episodes
        return is_free and n_new >= collector.handle.num_envs

    def check(self) -> bool:
        """Score the policy. Returns whether training has stopped improving."""
        history, spent = self._experience.history, self.cost
        returns, self.gap = self._play(self._seeds, True), None
        if is_far_below(returns.mean(), recent_mean(history[-RECENT_EPISODES:])):
            drawn = self._play(self._seeds, False)
            if plateau.is_clearly_better(drawn, returns, SAMPLING_MARGIN):
                returns, self.gap = drawn, (returns.mean(), drawn.mean())
        self._episodes, self._checked_at = len(history), self._collector.num_timesteps
        steps = self._checked_at - self._first_step
        self._due = steps + max(int(GROWTH * steps), TRAINING_PER_CHECKING * (self.cost - spent))
        self.checks.append(Check(steps, returns))
        self._best = sorted([self._snapshot(), *self._best], key=lambda x: -x.score)[:KEPT]
        return plateau.has_stopped_improving(self.checks, self._came_trained, self._is_patient)

    def finish(self) -> int | None:
        """Go back to an earlier policy that wins on new seeds too. Returns its step count."""
        if not self.checks:
            return None
        if self._checked_at < self._collector.num_timesteps:
            self.check()
        latest = self._snapshot()
        bar = latest.score + plateau.tolerance(self.checks, self._came_trained) / 2
        if not (rivals := [snapshot for snapshot in self._best if snapshot.score > bar]):
            return None
        seeds, winner = self._draw_seeds(PLAYOFF_SEEDS), latest
        try:
            own, *others = (self._replay(x, seeds) for x in (latest, *rivals))
            best = int(np.argmax([returns.mean() for returns in others]))
            if plateau.is_clearly_better(others[best], own, PLAYOFF_MARGIN):
                winner = rivals[best]
                self._collector.discard()  # another policy has played these steps
        finally:
            self._restore(winner)
            self.gap = winner.gap
        return None if winner is latest else winner.timesteps

    def _snapshot(self) -> Snapshot:
        weights, experience = self._agent.learner.policy.state_dict(), self._experience
        timesteps, statistics = experience.counted_timesteps, experience.env.statistics()
        return Snapshot(self.checks[-1].score, timesteps, deepcopy(weights), statistics, self.gap)

    def _restore(self, snapshot: Snapshot) -> None:
        self._agent.learner.policy.load_state_dict(snapshot.weights)
        self._experience.env.set_statistics(snapshot.statistics)

    def _replay(self, snapshot: Snapshot, seeds: list[int]) -> Array:
        self._restore(snapshot)
        return self._play(seeds, snapshot.gap is None)

    def _play(self, seeds: list[int], deterministic: bool) -> Array:
        """The mean return for each seed and env."""
        handle, means = self._collector.handle, []
        limit = LONGEST_EPISODE * max(x.length for x in self._experience.history[-WINDOW:])
        for seed in seeds:
            with self._agent.playing(handle, deterministic, seed, limit) as collector:
                episodes = evaluation.play_round(collector)
                while collector.num_timesteps < FEWEST_STEPS * handle.num_envs:
                    episodes += evaluation.play_round(collector)
            self.cost += collector.num_timesteps
            means.append(_means_by_env(episodes, handle.num_envs))
        # An env with a generator of its own would go on from the same seed after each check.
        self._collector.reseed(int(self._rng.integers(2**30)))
        return np.concatenate(means)


def _means_by_env(episodes: list[Finished], n_envs: int) -> Array:
    """An env can have none, where all had to be reset for one. It gets the others' mean."""
    envs, rewards = [x.env for x in episodes], [x.reward for x in episodes]
    counts, totals = np.bincount(envs, minlength=n_envs), np.bincount(envs, rewards, n_envs)
    return np.where(counts, totals / np.maximum(counts, 1), np.mean(rewards))
