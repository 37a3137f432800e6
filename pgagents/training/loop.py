"""The one training loop: collect until the batch is full, learn from it, and tell the watchers."""

import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

from pgagents.callbacks.base import Dispatcher
from pgagents.envs import Batch, Collector
from pgagents.episode import Episode
from pgagents.learning import Episodes, Learner, Steps
from pgagents.training.budget import Budget
from pgagents.training.experience import Experience
from pgagents.training.progress import Display, Reporter

LONGEST_STRETCH = 1000  # env steps between two looks at the clock and the bar
SUSPICIOUS_WAIT = 10_000  # steps


class Algorithm(Protocol):
    learner: Learner
    experience: Experience

    def batch_plan(self) -> Steps | Episodes: ...

    def train(self, batch: Batch) -> None: ...


class TrainingLoop:
    """One call of `learn`."""

    def __init__(
        self,
        agent: Algorithm,
        collector: Collector,
        budget: Budget,
        callbacks: Dispatcher,
        display: Display,
    ) -> None:
        self._agent, self._collector = agent, collector
        self._budget, self._callbacks = budget, callbacks
        self._first_step = collector.num_timesteps
        self._learner, self._experience = agent.learner, agent.experience
        self._reporter = Reporter(budget, agent.experience.history, agent.learner.logger, display)
        self._needs_episodes = collector.player.in_rounds or budget.max_steps == math.inf

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._reporter.close)
            stack.callback(self._learner.logger.close)
            self._learner.logger.open()
            stack.enter_context(self._holding_the_env())
            with self._callbacks.attached(self._agent):
                self._alternate()
            self._reporter.report(self._experience.counted_timesteps, is_final=True)
        if not self._experience.history and self._collector.waited >= SUSPICIOUS_WAIT:
            warnings.warn(
                f"No episode has ended in {self._collector.waited:,} steps, so an agent that needs "
                "whole episodes has learned nothing yet. If the env can go on for ever, give the "
                "agent max_episode_steps=N.",
                stacklevel=3,
            )

    def _alternate(self) -> None:
        agent, budget, callbacks = self._agent, self._budget, self._callbacks
        self._learner.follow_user_changes()
        callbacks.tell("rollout_start")
        goes_on = self._record_episodes()
        while goes_on:
            wanted = agent.batch_plan().vector_steps_wanted(self._collector)
            if not wanted and not budget.is_solved:
                callbacks.tell("rollout_end")
                if callbacks:
                    self._learner.follow_user_changes()
                self._learner.update(self._collector.take(), agent.train, budget.remaining)
                self._reporter.count_update(self._experience)
                if not budget.is_spent:
                    callbacks.tell("rollout_start")
            elif budget.is_spent:
                break
            else:
                goes_on = self._collect(wanted)

    def _collect(self, wanted: int) -> bool:
        """Step the env until somebody needs to hear of it. Returns whether training goes on."""
        collector, budget, callbacks = self._collector, self._budget, self._callbacks
        if callbacks:
            self._learner.actor.network.refresh()
        n_envs, before = collector.handle.num_envs, collector.n_vector_steps
        allowed = math.ceil(min(budget.max_steps - budget.steps, LONGEST_STRETCH) / n_envs)
        advance = collector.advance_to_episode if self._needs_episodes else collector.advance
        advance(min(wanted, allowed, callbacks.vector_steps_until_needed(n_envs)))
        budget.steps, reporter = collector.num_timesteps - self._first_step, self._reporter
        now, elapsed = self._experience.counted_timesteps, reporter.elapsed
        self._learner.logger.defer("progress", lambda: reporter.metrics(now, elapsed))
        callbacks.observe(collector.n_vector_steps - before, collector.last_step)
        goes_on = self._record_episodes()
        goes_on &= callbacks.step()
        reporter.report(now)
        return goes_on

    def _record_episodes(self) -> bool:
        """Move finished episodes to the history. Those past the budget wait for the next call."""
        finished, history = self._collector.finished, self._experience.history
        while finished and not self._budget.has_all_episodes:
            reward, length, timesteps, _ = finished.popleft()
            history.append(Episode(reward, length, timesteps, self._experience.seconds))
            self._budget.count_episode(history[-1])
            if not self._callbacks.episode_end(history[-1]):
                return False
        return True

    @contextmanager
    def _holding_the_env(self) -> Iterator[None]:
        try:
            self._collector.resume()
            yield
        except BaseException:
            self._collector.cut()  # the env may have stopped halfway through a step
            raise
        finally:
            self._collector.pause()
