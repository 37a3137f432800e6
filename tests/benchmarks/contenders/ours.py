"""pgagents' agents, with no option set but the seed."""

from collections.abc import Callable

from ..referee import Referee
from ..tasks import Task


def trainer(algorithm: type) -> Callable:
    def train(task: Task, seed: int, referee: Referee) -> None:
        agent = algorithm(task.policy, task.make(), seed=seed)
        while not referee.ends_run(agent.num_timesteps, agent.predict):
            agent.learn(total_timesteps=referee.due - agent.num_timesteps, progress_bar=False)

    return train
