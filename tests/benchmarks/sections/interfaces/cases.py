"""The timed cases."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from . import noise_env, timers

A2C = ("actor-critic", "sb3-a2c")
PPO = ("ppo", "sb3-ppo")
MASKABLE = ("ppo", "sb3-maskable-ppo")
RECURRENT = ("ppo", "sb3-recurrent-ppo")


@dataclass(frozen=True)
class Case:
    """``rate(library, seconds)`` counts ``unit``; ``target`` is ours over the peer's, if set."""

    label: str
    unit: str
    rate: Callable[..., float]
    contenders: tuple[str, str] = A2C
    target: float | None = None


def train(label: str, env="CartPole-v1", contenders=A2C, target=None, **options) -> Case:
    return Case(label, "steps", partial(timers.training, env=env, **options), contenders, target)


def call(label: str, timer: Callable[..., float], target=None, **options) -> Case:
    return Case(label, "calls", partial(timer, **options), target=target)


def dict_case(keys: int, size: int) -> Case:
    env = partial(noise_env.with_dict, keys, size)
    return train(f"`Dict` of {keys} vectors of {size}", env, policy="MultiInputPolicy")


def picture_case(side: int) -> Case:
    env = partial(noise_env.with_pictures, side)
    return train(f"Pictures, {side}x{side}x3", env, policy="CnnPolicy")


def mask_case(actions: int) -> Case:
    env = partial(noise_env.with_actions, actions)
    return train(f"`PPO` with masks, {actions:,} actions", env, MASKABLE, masks=True)


def predict_case(label: str, shape: tuple[int, ...], deterministic: bool, target=None) -> Case:
    label = f"`predict`, {label}, {'deterministic' if deterministic else 'sampled'}"
    return call(label, timers.predicting, target, shape=shape, deterministic=deterministic)


CASES = {
    "one-env": train("CartPole, one env"),
    "8-envs": train("CartPole, 8 envs", n_envs=8),
    "256-envs": train("CartPole, 256 envs", n_envs=256),
    "online": train("CartPole, `n_steps=1`", n_steps=1, target=5),
    "lander": train("LunarLander, one env", "LunarLander-v3"),
    "box-actions": train("Pendulum, one env", "Pendulum-v1"),
    "cheetah": train("HalfCheetah, one env", "HalfCheetah-v5", ("actor-critic", "sb3-ppo"), 5),
    "discrete-small": train("`Discrete(16)` observations", partial(noise_env.with_states, 16)),
    "discrete-large": train("`Discrete(2000)` observations", partial(noise_env.with_states, 2000)),
    "dict-small": dict_case(2, 4),
    "dict-large": dict_case(16, 64),
    "picture-small": picture_case(36),
    "picture-large": picture_case(84),
    "module-small": train("A user's module, 64 wide", width=64),
    "module-large": train("A user's module, 512 wide", width=512),
    "callback-small": train("A callback at every step, one env", callback=True),
    "callback-large": train("A callback at every step, 256 envs", callback=True, n_envs=256),
    "ppo": train("`PPO`, CartPole", contenders=PPO),
    "masks-small": mask_case(8),
    "masks-large": mask_case(1000),
    "lstm": train("`PPO` with an LSTM", contenders=RECURRENT, policy="MlpLstmPolicy"),
    "predict-one": predict_case("one observation", (4,), True, target=10),
    "sample-one": predict_case("one observation", (4,), False, target=10),
    "predict-many": predict_case("10,000 observations", (10_000, 4), True),
    "sample-many": predict_case("10,000 observations", (10_000, 4), False),
    "evaluate-small": call("`evaluate_policy`, 1 episode", timers.evaluating, episodes=1),
    "evaluate-large": call("`evaluate_policy`, 30 episodes", timers.evaluating, episodes=30),
    "save-small": call("`save`, 64 wide", timers.storing, load=False, net_arch=[64, 64]),
    "save-large": call("`save`, 1,024 wide", timers.storing, load=False, net_arch=[1024, 1024]),
    "load-small": call("`load`, 64 wide", timers.storing, load=True, net_arch=[64, 64]),
    "load-large": call("`load`, 1,024 wide", timers.storing, load=True, net_arch=[1024, 1024]),
}
