"""Callbacks that act every so many env steps: checkpoints and evaluation."""

import json
import math
import os
from abc import ABC, abstractmethod
from contextlib import ExitStack
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pgagents import checks, sb3_names
from pgagents.callbacks.base import BaseCallback, CallbackSource, Dispatcher
from pgagents.envs import EnvHandle, EnvSource
from pgagents.saving.atomic import replacing
from pgagents.training.evaluation import evaluate_policy

Folder = str | os.PathLike[str]


class PeriodicCallback(BaseCallback, ABC):
    """Calls `_on_period` each time `num_timesteps` passes a multiple of the period."""

    def __init__(self, period: int, verbose: int) -> None:
        super().__init__(verbose)
        self._period = period

    def _on_training_start(self) -> None:
        self._schedule_next()

    def _schedule_next(self) -> None:
        self._due = (self.num_timesteps // self._period + 1) * self._period

    def steps_until_needed(self) -> int:
        return self._due - self.num_timesteps

    def _on_step(self) -> bool:
        if self.num_timesteps < self._due or not self._is_good_moment():
            return True
        self._schedule_next()
        return self._on_period()

    def _is_good_moment(self) -> bool:
        return True

    @abstractmethod
    def _on_period(self) -> bool:
        """Do the periodic work, and say whether training goes on."""


class EveryNTimesteps(PeriodicCallback):
    """Calls `callback`'s `_on_step` every `n_steps` steps of all envs."""

    def __init__(self, n_steps: int, callback: CallbackSource) -> None:
        self.n_steps, self.callback = checks.whole("n_steps", n_steps), callback
        super().__init__(self.n_steps, 0)
        self._inner = _steppers(callback)

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._children = ExitStack()
        self._children.enter_context(self._inner.attached(self.model, self))

    def _on_training_end(self) -> None:
        self._children.close()

    def _on_period(self) -> bool:
        self._inner.observe(1, self.read_locals)
        return self._inner.step()


class CheckpointCallback(PeriodicCallback):
    """Saves `{save_path}/{name_prefix}_{steps}_steps.zip` every `save_freq` steps of all envs.

    Whatever SB3's two `save_` flags say, the file holds the buffer and the env's statistics.
    """

    def __init__(
        self,
        save_freq: int,
        save_path: Folder,
        name_prefix: str = "rl_model",
        verbose: int = 0,
        *,
        save_replay_buffer: bool = True,
        save_vecnormalize: bool = True,
    ) -> None:
        self.save_freq = checks.whole("save_freq", save_freq)
        super().__init__(self.save_freq, verbose)
        self.save_path, self.name_prefix = Path(checks.path("save_path", save_path)), name_prefix

    def _on_period(self) -> bool:
        path = self.model.save(self.save_path / f"{self.name_prefix}_{self.num_timesteps}_steps")
        if self.verbose:
            tqdm.write(f"Saved {path}")
        return True


class EvalCallback(PeriodicCallback):
    """Evaluates every `eval_freq` steps of all envs, and keeps the best agent.

    Given the training env itself, it waits until the training episode (or round) ends.

    Args:
        callback_on_new_best: Its `_on_step` is called after each new best mean.
        callback_after_eval: Its `_on_step` is called after each evaluation.
        log_path: A folder for `evaluations.npz`, with `timesteps`, `results` and `ep_lengths`.
        best_model_save_path: A folder for `best_model.zip`, and its score in `best_model.json`.
    """

    def __init__(
        self,
        eval_env: EnvSource,
        callback_on_new_best: CallbackSource = None,
        callback_after_eval: CallbackSource = None,
        n_eval_episodes: int = 5,
        eval_freq: int = 10_000,
        log_path: Folder | None = None,
        best_model_save_path: Folder | None = None,
        deterministic: bool = True,
        verbose: int = 1,
        *,
        render: bool = False,
        **sb3_arguments: Any,
    ) -> None:
        sb3_names.accept("argument", sb3_arguments, signature(EvalCallback).parameters)
        self.render = checks.flag("render", render)
        self.eval_freq = checks.whole("eval_freq", eval_freq)
        super().__init__(self.eval_freq, verbose)
        self.n_eval_episodes = checks.whole("n_eval_episodes", n_eval_episodes)
        self.deterministic = checks.flag("deterministic", deterministic)
        self._on_best, self._after = _steppers(callback_on_new_best), _steppers(callback_after_eval)
        self._log_file = _inside("log_path", log_path, "evaluations.npz")
        self._score_file = _inside("best_model_save_path", best_model_save_path, "best_model.json")
        self._handle = EnvHandle(eval_env)
        self.eval_env = self._handle.env
        self.best_mean_reward = self.last_mean_reward = -math.inf
        self.evaluations_timesteps: list[int] = []
        self.evaluations_results: list[list[float]] = []
        self.evaluations_length: list[list[int]] = []

    def close(self) -> None:
        """Close the evaluation env, if this callback made it."""
        self._handle.close()

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self.model.prepare_to_play(self._handle)
        self._borrows_env = self.model.experience.env.shares_state_with(self._handle)
        self._seed = None if self._borrows_env or self.evaluations_timesteps else self.model.seed
        if self.model.experience.num_timesteps and not self.evaluations_timesteps:
            self._recall_earlier_run()
        with ExitStack() as stack:
            stack.enter_context(self._on_best.attached(self.model, self))
            stack.enter_context(self._after.attached(self.model, self))
            self._children = stack.pop_all()

    def _recall_earlier_run(self) -> None:
        """A resumed run must not replace a better model, or drop the earlier evaluations."""
        run_id = self.model.run_id
        if self._score_file and self._score_file.exists():
            score = json.loads(self._score_file.read_bytes())
            if score.get("run_id") == run_id:
                self.best_mean_reward = score["mean_reward"]
        if self._log_file and self._log_file.exists():
            with np.load(self._log_file) as log:
                if str(log.get("run_id")) != run_id:
                    return
                if log["results"].shape[1] != self.n_eval_episodes:
                    raise ValueError(
                        f"{self._log_file} has {log['results'].shape[1]} episodes in each "
                        f"evaluation, not {self.n_eval_episodes}. Use another log_path."
                    )
                self.evaluations_timesteps = log["timesteps"].tolist()
                self.evaluations_results = log["results"].tolist()
                self.evaluations_length = log["ep_lengths"].tolist()

    def _on_training_end(self) -> None:
        self._children.close()

    def _is_good_moment(self) -> bool:
        return not self._borrows_env or bool(self.locals["at_break"])

    def _on_period(self) -> bool:
        rewards, lengths = evaluate_policy(
            self.model,
            self.eval_env,
            self.n_eval_episodes,
            self.deterministic,
            return_episode_rewards=True,
            seed=self._seed,
            render=self.render,
        )
        self._seed = None
        self._record(rewards, lengths)
        goes_on = True
        if self.last_mean_reward > self.best_mean_reward:
            self.best_mean_reward = self.last_mean_reward
            self._save_best()
            goes_on = self._tell(self._on_best)
        return self._tell(self._after) and goes_on

    def _tell(self, children: Dispatcher) -> bool:
        children.observe(1, self.read_locals)
        return children.step()

    def _record(self, rewards: list[float], lengths: list[int]) -> None:
        self.last_mean_reward = float(np.mean(rewards))
        self.evaluations_timesteps.append(self.num_timesteps)
        self.evaluations_results.append(rewards)
        self.evaluations_length.append(lengths)
        self.logger.record("eval/mean_reward", self.last_mean_reward)
        self.logger.record("eval/mean_ep_length", float(np.mean(lengths)))
        self.logger.dump(self.num_timesteps)
        if self.verbose:
            tqdm.write(
                f"Evaluation at step {self.num_timesteps:,}: "
                f"return {self.last_mean_reward:.2f} +/- {np.std(rewards):.2f}"
            )
        if self._log_file:
            with replacing(self._log_file) as file:
                np.savez(
                    file,
                    timesteps=self.evaluations_timesteps,
                    results=self.evaluations_results,
                    ep_lengths=self.evaluations_length,
                    run_id=self.model.run_id,
                )

    def _save_best(self) -> None:
        if self._score_file:
            self.model.save(self._score_file.with_suffix(".zip"))
            score = {
                "mean_reward": self.best_mean_reward,
                "timesteps": self.num_timesteps,
                "run_id": self.model.run_id,
            }
            with replacing(self._score_file) as file:
                file.write(json.dumps(score).encode())


def _steppers(source: CallbackSource) -> Dispatcher:
    if any(map(callable, source if isinstance(source, list | tuple) else [source])):
        raise TypeError(f"A callback's own callbacks must be BaseCallback instances: {source!r}.")
    return Dispatcher(source)


def _inside(option: str, folder: Folder | None, name: str) -> Path | None:
    return None if folder is None else Path(checks.path(option, folder)).expanduser() / name
