"""The budget of one `learn` call, and the bar and reports that follow it."""

import math
import sys
from collections import deque
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from pgagents import checks
from pgagents.episode import WINDOW, Episode
from pgagents.logger import Logger

DEFAULT_TIMESTEPS = 1_000_000
BAR_SECONDS, PRINT_SECONDS, DUMP_STEPS = 0.1, 2.0, 1000


class Budget:
    """Counts the steps and episodes of one call, and knows when they are enough."""

    def __init__(self, episodes: Any, timesteps: Any, threshold: float | None) -> None:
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
        self.is_solved = False
        self._recent: deque[float] = deque(maxlen=WINDOW)

    def count_episode(self, reward: float) -> None:
        self.episodes += 1
        if self.threshold is not None:
            self._recent.append(reward)
            self.is_solved = (
                self.episodes >= WINDOW and sum(self._recent) / WINDOW >= self.threshold
            )

    @property
    def has_all_episodes(self) -> bool:
        return self.is_solved or self.episodes >= self.max_episodes

    @property
    def is_spent(self) -> bool:
        return self.has_all_episodes or self.steps >= self.max_steps

    @property
    def remaining(self) -> float:
        """The share that is left, from 1 down to 0."""
        used = max(self.steps / max(self.max_steps, 1), self.episodes / max(self.max_episodes, 1))
        return max(0.0, 1 - used)

    def outcome(self) -> str:
        if self.is_solved:
            return f"solved (mean of the last {WINDOW} episodes at least {self.threshold:g})"
        if not self.is_spent:
            return "stopped"
        if self.is_open:
            return "step limit reached" + ("" if self.threshold is None else ", not solved")
        return "done"


class Reporter:
    """Keeps the bar, the printed table and TensorBoard up to date, each at its own pace."""

    def __init__(
        self, budget: Budget, history: Sequence[Episode], logger: Logger, show_bar: bool | None
    ) -> None:
        self._budget, self._history, self._logger = budget, history, logger
        self._counts_episodes = budget.max_steps == math.inf
        self._started = self._last_bar = self._last_print = perf_counter()
        self._last_dump = 0
        self._bar: Any = None
        if _is_interactive() if show_bar is None else checks.flag("progress_bar", show_bar):
            from tqdm.auto import tqdm

            total = budget.max_episodes if self._counts_episodes else budget.max_steps
            self._bar = tqdm(
                total=None if budget.threshold is not None else total,
                unit=" episodes" if self._counts_episodes else " steps",
                mininterval=0,
                miniters=1,
            )

    @property
    def elapsed(self) -> float:
        return perf_counter() - self._started

    def report(self, num_timesteps: int, is_final: bool = False) -> None:
        now = perf_counter()
        if now - self._last_bar > BAR_SECONDS or is_final:
            self._last_bar = now
            self._draw_bar()
        if self._budget.steps - self._last_dump >= DUMP_STEPS or is_final:
            self._last_dump = self._budget.steps
            self._logger.dump(num_timesteps)
        if now - self._last_print > PRINT_SECONDS or is_final:
            self._last_print = now
            self._logger.print()

    def metrics(self, num_timesteps: int, elapsed: float) -> dict[str, float]:
        recent = self._history[-WINDOW:]
        metrics = {
            "time/total_timesteps": num_timesteps,
            "time/episodes": len(self._history),
            "time/time_elapsed": elapsed,
            "time/fps": int(self._budget.steps / max(elapsed, 1e-9)),
        }
        if recent:
            metrics["rollout/ep_rew_mean"] = sum(e.reward for e in recent) / len(recent)
            metrics["rollout/ep_len_mean"] = sum(e.length for e in recent) / len(recent)
        return metrics

    def _draw_bar(self) -> None:
        if self._bar is None:
            return
        if recent := self._history[-WINDOW:]:
            mean = sum(episode.reward for episode in recent) / len(recent)
            self._bar.set_postfix_str(f"mean return {mean:.4g}", refresh=False)
        done = self._budget.episodes if self._counts_episodes else self._budget.steps
        self._bar.update(min(done, self._bar.total or done) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._draw_bar()
            self._bar.set_description_str(self._budget.outcome(), refresh=False)
            self._bar.close()


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
