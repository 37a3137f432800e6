"""When one `learn` call has done enough."""

import math
from typing import Any

from pgagents import checks
from pgagents.episode import WINDOW, Episode, has_reached

DEFAULT_TIMESTEPS = 1_000_000


class Budget:
    """Counts the steps and episodes of one call, and knows when they are enough."""

    def __init__(
        self, episodes: Any, timesteps: Any, threshold: float | None, is_named: bool = True
    ) -> None:
        self.may_mean_steps = not is_named and timesteps is None
        is_open = episodes is None and timesteps is None
        self.max_episodes: float = math.inf
        self.max_steps: float = DEFAULT_TIMESTEPS if is_open else math.inf
        if episodes is not None:
            self.max_episodes = checks.whole("total_episodes", episodes, 0)
        if timesteps is not None:
            self.max_steps = checks.whole("total_timesteps", timesteps, 0)
        self.threshold = threshold if is_open else None
        self.is_open = is_open
        self.episodes = self.steps = 0
        self.is_solved = self.has_levelled_off = False
        self._played: list[Episode] = []

    def count_episode(self, episode: Episode) -> None:
        self.episodes += 1
        if self.threshold is not None:
            self._played.append(episode)
            self.is_solved = has_reached(self._played, self.threshold)

    @property
    def has_all_episodes(self) -> bool:
        return self.is_solved or self.episodes >= self.max_episodes

    @property
    def is_spent(self) -> bool:
        return self.has_all_episodes or self.has_levelled_off or self.steps >= self.max_steps

    @property
    def remaining(self) -> float:
        """The share that is left, from 1 down to 0."""
        used = max(self.steps / max(self.max_steps, 1), self.episodes / max(self.max_episodes, 1))
        return max(0.0, 1 - used)

    def outcome(self) -> str:
        unsolved = "" if self.threshold is None else ", not solved"
        if self.is_solved:
            return f"solved (mean of the last {WINDOW} episodes at least {self.threshold:g})"
        if self.has_levelled_off:
            return "the return stopped improving" + unsolved
        if not self.is_spent:
            return "stopped"
        if self.is_open:
            return "step limit reached" + unsolved
        return "done"
