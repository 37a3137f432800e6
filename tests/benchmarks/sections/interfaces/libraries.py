"""pgagents and SB3 behind the same few calls, so that each case is written once."""

from collections.abc import Callable
from importlib import import_module

import gymnasium as gym
from torch import nn

from ... import contenders

Env = str | Callable[[], gym.Env]


def make(env: Env) -> gym.Env:
    return gym.make(env) if isinstance(env, str) else env()


class Library:
    callbacks_module: str
    evaluation_module: str

    def __init__(self, contender: str) -> None:
        self.algorithm = contenders.algorithm(contender)
        self.evaluate_policy = import_module(self.evaluation_module).evaluate_policy

    def reward_counter(self):
        """A callback that reads the rewards at every step."""

        class RewardCounter(import_module(self.callbacks_module).BaseCallback):
            total = 0.0

            def _on_step(self) -> bool:
                self.total += self.locals["rewards"][0]
                return True

        return RewardCounter()


class Pgagents(Library):
    callbacks_module = "pgagents.callbacks"
    evaluation_module = "pgagents"

    def build(self, env: Env, *, policy="MlpPolicy", n_envs=1, width=None, masks=False, **options):
        """``width`` asks for a user's own module with two hidden layers that wide."""
        made = make(env) if n_envs == 1 else gym.make_vec(env, n_envs)
        if width:
            inputs, actions = made.observation_space.shape[0], int(made.action_space.n)
            hidden = [nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()]
            policy = nn.Sequential(*hidden, nn.Linear(width, actions))
        if masks:
            options["use_action_masks"] = True
        return self.algorithm(policy, made, seed=0, device="cpu", **options)

    def learn(self, agent, steps: int, callback=None) -> None:
        agent.learn(total_timesteps=steps, callback=callback, progress_bar=False)


class Sb3(Library):
    callbacks_module = "stable_baselines3.common.callbacks"
    evaluation_module = "stable_baselines3.common.evaluation"

    def build(self, env: Env, *, policy="MlpPolicy", n_envs=1, width=None, masks=False, **options):
        """SB3 takes no bare module, so ``width`` sizes its own actor. Masks need no option."""
        from stable_baselines3.common.env_util import make_vec_env

        if width:
            options["policy_kwargs"] = {"net_arch": {"pi": [width, width], "vf": [64, 64]}}
        made = make_vec_env(lambda: make(env), n_envs=n_envs)
        return self.algorithm(policy, made, seed=0, device="cpu", **options)

    def learn(self, agent, steps: int, callback=None) -> None:
        agent.learn(steps, callback=callback, reset_num_timesteps=False)


def library_of(contender: str) -> Library:
    return Pgagents(contender) if contender in contenders.OURS else Sb3(contender)
