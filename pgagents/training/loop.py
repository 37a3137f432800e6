"""The one training loop: collect until the batch is full, learn from it, and tell the watchers."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

from pgagents.callbacks.base import Dispatcher
from pgagents.envs import Batch, Collector
from pgagents.envs.seeding import SeedWatch
from pgagents.episode import Episode
from pgagents.learning import Episodes, Steps
from pgagents.training import evaluation, selection
from pgagents.training.budget import Budget
from pgagents.training.progress import Display, Reporter

LONGEST_STRETCH = 1000  # env steps between two looks at the clock and the bar


class Algorithm(evaluation.Agent, Protocol):
    def forget_steps(self) -> None: ...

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
        self._selection = None
        if budget.is_open:
            self._selection = selection.Selection(agent, collector, budget.threshold is not None)
        self._went_back_to: int | None = None
        self._diagnosis = agent.experience.diagnosis
        self._rule_out_warnings()

    def _rule_out_warnings(self) -> None:
        learner = self._learner
        if learner.is_taught:  # it may never fail
            self._diagnosis.rule_out("rewards")
        if learner.options.objective == "average" or self._collector.has_limit:
            self._diagnosis.rule_out("endless")
        if learner.policy.observation_codec.has_one_member:
            self._diagnosis.rule_out("observations")

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._conclude)
            stack.callback(self._learner.logger.close)
            self._learner.logger.open()
            stack.enter_context(self._holding_the_env())
            with self._callbacks.attached(self._agent):
                goes_on = self._alternate()
                if self._selection and goes_on and not self._budget.is_solved:
                    self._keep_the_best(self._selection)
            self._reporter.report(self._experience.counted_timesteps, is_final=True)
        self._examine_episodes(is_final=True)

    def _conclude(self) -> None:
        reason = self._budget.outcome()
        if self._went_back_to is not None:
            reason += f"; kept the policy from step {self._went_back_to:,}"
        self._experience.stop_reason, self._experience.played_by = reason, self._learner.signature
        self._reporter.close(reason)

    def _keep_the_best(self, checks: selection.Selection) -> None:
        self._went_back_to = checks.finish()
        if checks.gap:
            self._diagnosis.warn("sampling", *checks.gap)

    def _alternate(self) -> bool:
        """Returns False if a callback has stopped training."""
        agent, budget, callbacks = self._agent, self._budget, self._callbacks
        self._learner.follow_user_changes()
        self._follow_a_move()
        callbacks.tell("rollout_start")
        goes_on = self._record_episodes()
        while goes_on:
            wanted = agent.batch_plan().vector_steps_wanted(self._collector, self._learner.age)
            if not wanted and not budget.is_solved:
                callbacks.tell("rollout_end")
                if callbacks:
                    self._learner.follow_user_changes()
                batch, actions = self._collector.take(), self._learner.policy.action_codec
                self._learner.update(batch, agent.train, budget.remaining)
                self._diagnosis.examine(batch, actions, self._experience.history)
                self._reporter.count_update(self._experience)
                if not budget.is_spent:
                    callbacks.tell("rollout_start")
            elif budget.is_spent:
                break
            elif self._selection and self._selection.is_due:
                budget.has_levelled_off = self._selection.check()
                self._learner.logger.record("time/checking_steps", self._selection.cost)
            else:
                goes_on = self._collect(wanted)
        return goes_on

    def _collect(self, wanted: int) -> bool:
        """Step the env until somebody needs to hear of it. Returns whether training goes on."""
        collector, budget, callbacks = self._collector, self._budget, self._callbacks
        if callbacks:
            self._learner.actor.network.refresh()
        n_envs, before = collector.handle.num_envs, collector.n_vector_steps
        allowed = math.ceil(min(budget.max_steps - budget.steps, LONGEST_STRETCH) / n_envs)
        advance = collector.advance_to_episode if self._needs_episodes else collector.advance
        is_first = not collector.num_timesteps and self._learner.options.seed is not None
        watches = list(map(SeedWatch, collector.handle.members[:1])) if is_first else []
        with self._learner.rounding():
            advance(min(wanted, allowed, callbacks.vector_steps_until_needed(n_envs)))
        for fault in filter(None, (watch.fault() for watch in watches)):
            self._diagnosis.warn("seed", fault)
        if not self._experience.history:
            self._examine_episodes(is_final=False)
        budget.steps, reporter = collector.num_timesteps - self._first_step, self._reporter
        now, elapsed = self._experience.counted_timesteps, reporter.elapsed
        self._learner.logger.defer("progress", lambda: reporter.metrics(now, elapsed))
        callbacks.observe(collector.n_vector_steps - before, collector.last_step)
        goes_on = self._record_episodes()
        goes_on &= callbacks.step()
        reporter.report(now)
        return goes_on

    def _examine_episodes(self, is_final: bool) -> None:
        collector = self._collector
        if not collector.num_episodes:
            steps = collector.num_timesteps // collector.handle.num_envs
            self._diagnosis.examine_wait(steps, is_final)

    def _follow_a_move(self) -> None:
        """Recent steps are cheap to replace. A replay buffer is not, and waits for evidence."""
        learner, has_moved = self._learner, self._experience.has_moved
        self._experience.has_moved = False
        if has_moved and learner.age and not learner.options.IS_SOFT:
            learner.adapt(learner.age)  # it keeps the batch, which frequent moves would never fill

    def _follow_episode(self) -> None:
        experience, learner, budget = self._experience, self._learner, self._budget
        if budget.may_mean_steps and budget.episodes.bit_count() == 1:
            latest = experience.history[-budget.episodes :]
            self._diagnosis.examine_budget(int(budget.max_episodes), latest)
        since = learner.num_timesteps - learner.age
        if (timesteps := experience.env_change(since)) is not None:
            learner.adapt(timesteps - since)
            self._agent.forget_steps()
            if not self._collector.player.in_rounds:  # there, episodes must stay whole
                self._collector.discard()

    def _record_episodes(self) -> bool:
        """Move finished episodes to the history. Those past the budget wait for the next call."""
        finished, history = self._collector.finished, self._experience.history
        while finished and not self._budget.has_all_episodes:
            reward, length, timesteps, _ = finished.popleft()
            history.append(Episode(reward, length, timesteps, self._experience.seconds))
            self._budget.count_episode(history[-1])
            self._follow_episode()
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
