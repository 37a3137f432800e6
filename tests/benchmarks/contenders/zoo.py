"""SB3, sb3-contrib and SBX, with the values that RL Baselines3 Zoo tuned for each task."""

from collections.abc import Callable
from importlib.metadata import distribution

import yaml
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from ..referee import Referee
from ..tasks import Task

ZOO_FILES = {"A2C": "a2c", "PPO": "ppo", "RecurrentPPO": "ppo_lstm", "SAC": "sac"}


def linear_decay(start: float) -> Callable[[float], float]:
    return lambda remaining: start * max(remaining, 0.0)


def decode(values: dict) -> dict:
    """One task's entry in the Zoo's file, with its schedules and ``policy_kwargs`` as objects."""
    options = dict(values)
    for name, value in values.items():
        if isinstance(value, str) and value.startswith("lin_"):
            options[name] = linear_decay(float(value.removeprefix("lin_")))
    if "policy_kwargs" in values:  # The Zoo writes these as a Python expression.
        options["policy_kwargs"] = eval(values["policy_kwargs"], {"nn": nn})
    return options


class Refereed(BaseCallback):
    """Shows the referee the policy straight after each update, when it is at its newest."""

    def __init__(self, referee: Referee) -> None:
        super().__init__()
        self._referee = referee
        self._ended = False

    def _predict(self, obs, **options) -> tuple:
        normalizer = self.model.get_vec_normalize_env()
        return self.model.predict(normalizer.normalize_obs(obs) if normalizer else obs, **options)

    def _on_rollout_start(self) -> None:
        self._ended = self._ended or self._referee.ends_run(self.model.num_timesteps, self._predict)

    _on_training_end = _on_rollout_start

    def _on_step(self) -> bool:
        return not self._ended


def trainer(algorithm: type) -> Callable:
    zoo_file = ZOO_FILES[algorithm.__name__]
    path = distribution("rl_zoo3").locate_file(f"rl_zoo3/hyperparams/{zoo_file}.yml")
    zoo = yaml.safe_load(path.read_text())

    def train(task: Task, seed: int, referee: Referee) -> None:
        options = decode(zoo[task.name])
        # Given an id instead of a function, make_vec_env would turn rendering on.
        env = make_vec_env(task.make, n_envs=options.pop("n_envs", 1), seed=seed)
        if options.pop("normalize", False):
            env = VecNormalize(env, gamma=options.get("gamma", 0.99))
        # A schedule runs over the Zoo's own budget, and nothing is learned once it reaches zero.
        zoo_budget = int(options.pop("n_timesteps"))
        horizon = zoo_budget if callable(options.get("learning_rate")) else referee.budget
        referee.budget = min(referee.budget, horizon)
        model = algorithm(env=env, seed=seed, device="cpu", **options)
        model.learn(horizon, callback=Refereed(referee))

    return train
