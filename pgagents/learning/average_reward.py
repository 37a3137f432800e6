"""r̄, the reward per step of a task that never ends."""

from pgagents.arrays import Array
from pgagents.envs import Batch
from pgagents.learning import defaults
from pgagents.learning.critic import Critic
from pgagents.learning.options import Options
from pgagents.logger import Logger
from pgagents.stateful import Stateful


class AverageReward(Stateful):
    """Stays 0 unless `objective="average"`."""

    saved = ("value",)

    def __init__(self, options: Options, critic: Critic, logger: Logger) -> None:
        self._options, self._critic, self._logger, self.value = options, critic, logger, 0.0

    def subtracted_from(self, batch: Batch) -> Batch:
        return batch._replace(rewards=batch.rewards - self.value) if self.value else batch

    def learn(self, batch: Batch, errors: Array) -> None:
        """r̄ ← r̄ + α δ."""
        if self._options.objective != "average":
            return
        if batch.terminated.any():
            raise ValueError(
                'objective="average" is for tasks that never end, but the env terminated. '
                'Use objective="discounted".'
            )
        errors = errors[batch.is_new]
        rate = min(0.5, defaults.AVERAGE_REWARD_RATE * len(errors))
        if self._options.optimizer == "sgd":
            rate = self._critic.optimizer.size
        self.value += rate * float(errors.mean())
        self._logger.record("train/average_reward", self.value)
