"""Callbacks that end training early."""

import math
import sys

from tqdm import tqdm

from pgagents import checks
from pgagents.callbacks.base import BaseCallback
from pgagents.callbacks.periodic import EvalCallback
from pgagents.episode import Episode, has_reached, recent_mean


def _is_in_evaluation(callback: BaseCallback) -> bool:
    if callback.parent is not None and not isinstance(callback.parent, EvalCallback):
        raise ValueError(
            f"{type(callback).__name__} watches returns, which {type(callback.parent).__name__} "
            "does not measure. Pass it to an EvalCallback."
        )
    return callback.parent is not None


class StopTrainingOnRewardThreshold(BaseCallback):
    """Stops once the mean return reaches a threshold, by default the env's own.

    Alone it watches this call's last 100 training episodes. Inside an `EvalCallback` it watches
    the evaluations.
    """

    def __init__(self, reward_threshold: float | None = None, verbose: int = 0) -> None:
        super().__init__(verbose)
        if reward_threshold is not None:
            reward_threshold = checks.number("reward_threshold", reward_threshold)
        self.reward_threshold = reward_threshold

    def _on_training_start(self) -> None:
        given = self.reward_threshold
        threshold = self.model.reward_threshold if given is None else given
        if threshold is None:
            raise ValueError("The env states no reward_threshold, so pass one to this callback.")
        self._threshold = threshold
        self._watches_evaluations = _is_in_evaluation(self)
        self._played: list[Episode] = []

    def steps_until_needed(self) -> int:
        return sys.maxsize

    def _on_step(self) -> bool:
        if not self._watches_evaluations or self.parent.last_mean_reward < self._threshold:
            return True
        return self._stop(self.parent.last_mean_reward)

    def _on_episode_end(self, episode: Episode) -> bool:
        self._played.append(episode)
        is_reached = has_reached(self._played, self._threshold)
        return not is_reached or self._stop(recent_mean(self._played))

    def _stop(self, mean: float) -> bool:
        if self.verbose:
            tqdm.write(f"Stopping: the mean return {mean:.2f} has reached {self._threshold:g}")
        return False


class StopTrainingOnMaxEpisodes(BaseCallback):
    """Stops once it has seen `max_episodes` episodes for each env, counted over all of them."""

    def __init__(self, max_episodes: int, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.max_episodes, self.n_episodes = checks.whole("max_episodes", max_episodes), 0

    def _on_training_start(self) -> None:
        self._limit = self.max_episodes * self.model.experience.env.handle().num_envs

    def _on_episode_end(self, episode: Episode) -> bool:
        self.n_episodes += 1
        if self.n_episodes >= self._limit and self.verbose:
            tqdm.write(f"Stopping: {self.n_episodes:,} episodes have ended")
        return bool(self.n_episodes < self._limit)


class StopTrainingOnNoModelImprovement(BaseCallback):
    """Stops after more than `max_no_improvement_evals` evaluations in a row without a new best.

    Pass it as `EvalCallback`'s `callback_after_eval`. The first `min_evals` are not counted.
    """

    def __init__(self, max_no_improvement_evals: int, min_evals: int = 0, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.max_no_improvement_evals = checks.whole(
            "max_no_improvement_evals", max_no_improvement_evals, 0
        )
        self.min_evals = checks.whole("min_evals", min_evals, 0)
        self.no_improvement_evals = 0
        self._best = -math.inf

    def _on_training_start(self) -> None:
        if not _is_in_evaluation(self):
            raise ValueError(
                "StopTrainingOnNoModelImprovement watches evaluations. Pass it as "
                "EvalCallback(..., callback_after_eval=...)."
            )

    def _on_step(self) -> bool:
        is_stale = self.n_calls > self.min_evals and self.parent.best_mean_reward <= self._best
        self.no_improvement_evals = self.no_improvement_evals + 1 if is_stale else 0
        self._best = self.parent.best_mean_reward
        goes_on = self.no_improvement_evals <= self.max_no_improvement_evals
        if not goes_on and self.verbose:
            tqdm.write(f"Stopping: no new best in {self.no_improvement_evals} evaluations")
        return goes_on
