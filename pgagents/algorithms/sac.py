"""Soft actor-critic: a Q actor-critic with an entropy bonus, which learns from replayed steps."""

from pgagents.agent.base import BaseAgent
from pgagents.arrays import Array
from pgagents.envs import Batch
from pgagents.learning import Steps
from pgagents.learning.acting import ExploringSampler
from pgagents.learning.replay import ReplayBuffer
from pgagents.learning.soft import AllActions, DrawnActions, Temperature
from pgagents.learning.soft_options import SACOptions
from pgagents.learning.twin_critic import TwinCritic


class SAC(BaseAgent[SACOptions]):
    """Soft actor-critic (Haarnoja et al., 2018), for `Box` and `Discrete` actions."""

    options_class = SACOptions
    saved = ("replay_buffer", "temperature", "n_gradient_steps", "_steps_owed")
    critic: TwinCritic

    def setup(self) -> None:
        options, learner = self.options, self.learner
        self.replay_buffer = ReplayBuffer(options.capacity(self.policy))
        self.temperature = Temperature(options, self.critic.scale, lambda: learner.age)
        self.n_gradient_steps, self._steps_owed = 0, 0.0
        learner.sampler = ExploringSampler(
            self.policy,
            self.actor.network,
            learner.rng.spawn(1)[0],
            options.noise_correlation(self.policy.action_codec),
            is_uniform=lambda: (
                options.acts_uniformly(learner.num_timesteps) and not learner.is_taught
            ),
        )

    def train(self, batch: Batch) -> None:
        options, buffer = self.options, self.replay_buffer
        buffer.add(batch)
        owed = self._steps_owed + options.gradient_steps_for(batch, self._n_replayable)
        count, self._steps_owed = divmod(owed, 1)
        for _ in range(int(count)):
            positions, n_steps = options.draw(buffer, self.learner.rng, self.policy.action_codec)
            replayed, discounts = buffer.transitions(positions, n_steps, self.gamma)
            self.train_critic(replayed, discounts)
            self.n_gradient_steps += 1
            if self.n_gradient_steps % options.policy_delay == 0:
                self.train_actor(replayed)

    def train_critic(self, batch: Batch, discounts: Array) -> None:
        """Both Q step towards r + γⁿ E[Q̄(s′, a′) − α log π(a′|s′)], with a′ from π."""
        critic, alpha = self.critic, self.temperature.value
        choices = self._choices(self.learner.sampler.outputs(*batch.final)[0])
        self.temperature.limit_entropy(choices if self.learner.is_taught else None)
        values = critic.target_values(batch.final, choices.actions)
        soft_values = choices.mean(values - alpha * choices.log_probs)
        soft_values -= self.temperature.usual_bonus(choices)
        critic.learn(batch, batch.rewards + discounts * soft_values, discounts)
        critic.move_targets(self.options.tau)

    def train_actor(self, batch: Batch) -> None:
        """π steps up E[Q(s, a) − α log π(a|s)], and α towards the target entropy."""
        pi, alpha = self.actor.evaluate(batch), self.temperature.value
        choices = self._choices(pi.outputs)
        turn = self.n_gradient_steps // self.options.policy_delay
        values, slopes = self.critic.values_and_slopes(batch.seen, choices.actions, turn)
        pull = self.options.pull(self.learner.age, self.policy.action_codec)
        gradient = choices.gradient(values, slopes, alpha, pull) / batch.n_steps
        self.actor.ascend_outputs(pi, gradient, self.temperature.step_unit)
        self.temperature.learn(choices, self.actor.optimizer.size, self.additions.step_share)
        self.logger.defer("actor", lambda: choices.metrics(values, alpha))

    def batch_plan(self) -> Steps:
        return self.options.plan(self._n_replayable)

    def forget_steps(self) -> None:
        self.replay_buffer = ReplayBuffer(self.replay_buffer.capacity)

    @property
    def _n_replayable(self) -> int:
        """A buffer that was emptied has to warm up again."""
        return min(self.learner.age, self.replay_buffer.total)

    def critic_class(self) -> type[TwinCritic]:
        return TwinCritic

    def _choices(self, outputs: Array) -> AllActions | DrawnActions:
        if self.critic.is_by_action:
            return AllActions(outputs)
        noise = self.actor.distribution.noise(self.learner.rng, len(outputs))
        return DrawnActions(outputs, noise, self.policy.action_codec)
