"""The bar and the reports that follow one `learn` call."""

import math
import sys
from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

from pgagents import checks
from pgagents.episode import WINDOW, Episode, recent_mean
from pgagents.logger import Logger
from pgagents.training.budget import Budget
from pgagents.training.experience import Experience

BAR_SECONDS, PRINT_SECONDS, DUMP_STEPS = 0.1, 2.0, 1000


class Display(NamedTuple):
    progress_bar: bool | None
    log_interval: int | None
    counts_episodes: bool
    """Whether `log_interval` counts those, and not updates."""


class Reporter:
    """Keeps the bar, the printed table and TensorBoard up to date, each at its own pace."""

    def __init__(
        self, budget: Budget, history: Sequence[Episode], logger: Logger, display: Display
    ) -> None:
        show_bar, self._interval = display.progress_bar, display.log_interval
        if self._interval is not None:
            self._interval = checks.whole("log_interval", self._interval)
        self._n_intervals, self._n_updates, self._logs_by_episodes = 0, 0, display.counts_episodes
        self._budget, self._history, self._logger = budget, history, logger
        self._counts_episodes = budget.max_steps == math.inf
        self._started = self._last_bar = self._last_print = perf_counter()
        self._last_dump = 0
        self._bar: Any = None
        if _is_interactive() if show_bar is None else checks.flag("progress_bar", show_bar):
            from tqdm.auto import tqdm

            total = budget.max_episodes if self._counts_episodes else budget.max_steps
            self._bar = tqdm(
                total=None if budget.is_open else total,
                unit=" episodes" if self._counts_episodes else " steps",
                mininterval=0,
                miniters=1,
            )

    @property
    def elapsed(self) -> float:
        return perf_counter() - self._started

    def count_update(self, experience: Experience) -> None:
        if self._interval:
            self._n_updates += 1
            self.report(experience.counted_timesteps)

    def report(self, num_timesteps: int, is_final: bool = False) -> None:
        now = perf_counter()
        if now - self._last_bar > BAR_SECONDS or is_final:
            self._last_bar = now
            self._draw_bar()
        if self._interval:
            count = self._budget.episodes if self._logs_by_episodes else self._n_updates
            dumps = prints = count // self._interval > self._n_intervals
            self._n_intervals = count // self._interval
        else:
            dumps = self._budget.steps - self._last_dump >= DUMP_STEPS
            prints = now - self._last_print > PRINT_SECONDS
        if dumps or is_final:
            self._last_dump = self._budget.steps
            self._logger.dump(num_timesteps)
        if prints or is_final:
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
            metrics["rollout/ep_rew_mean"] = recent_mean(recent)
            metrics["rollout/ep_len_mean"] = sum(e.length for e in recent) / len(recent)
        return metrics

    def _draw_bar(self) -> None:
        if self._bar is None:
            return
        if self._history:
            mean = recent_mean(self._history)
            self._bar.set_postfix_str(f"mean return {mean:.4g}", refresh=False)
        done = self._budget.episodes if self._counts_episodes else self._budget.steps
        self._bar.update(min(done, self._bar.total or done) - self._bar.n)

    def close(self, reason: str) -> None:
        if self._bar is not None:
            self._draw_bar()
            self._bar.set_description_str(reason, refresh=False)
            self._bar.close()


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
