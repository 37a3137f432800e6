"""Who competes. Each module here has a ``trainer`` that returns ``train(task, seed, referee)``."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple


class Contender(NamedTuple):
    label: str
    module: str
    algorithm: str | None = None  # "package.Class", which is passed to the module's trainer


OURS = {
    "actor-critic": Contender("`ActorCritic`", "ours", "pgagents.ActorCritic"),
    "reinforce": Contender("`Reinforce`", "ours", "pgagents.Reinforce"),
    "ppo": Contender("`PPO`", "ours", "pgagents.PPO"),
}
PEERS = {
    "sb3-a2c": Contender("SB3 A2C", "zoo", "stable_baselines3.A2C"),
    "sb3-ppo": Contender("SB3 PPO", "zoo", "stable_baselines3.PPO"),
    "sbx-ppo": Contender("SBX PPO", "zoo", "sbx.PPO"),
    "sbx-sac": Contender("SBX SAC", "zoo", "sbx.SAC"),
    "sb3-recurrent-ppo": Contender("RecurrentPPO", "zoo", "sb3_contrib.RecurrentPPO"),
    "sb3-maskable-ppo": Contender("MaskablePPO", "zoo", "sb3_contrib.MaskablePPO"),
    "rl-tools-ppo": Contender("rl-tools PPO", "rl_tools"),
    "tianshou-reinforce": Contender("Tianshou REINFORCE", "tianshou_reinforce"),
    "plain-reinforce": Contender("Plain REINFORCE loop", "plain_reinforce"),
}
SAC = {"sac": Contender("`SAC`", "ours", "pgagents.SAC")}  # it runs for few steps alone
ALL = OURS | SAC | PEERS


def label(name: str) -> str:
    return ALL[name].label


def algorithm(name: str) -> type:
    package, class_name = ALL[name].algorithm.split(".")
    return getattr(import_module(package), class_name)


def load(name: str) -> Callable:
    """Import all that the contender needs, and return its ``train``."""
    trainer = import_module(f"{__name__}.{ALL[name].module}").trainer
    return trainer(algorithm(name)) if ALL[name].algorithm else trainer()
