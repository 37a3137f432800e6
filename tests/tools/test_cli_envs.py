"""Wrappers, functions and config files on the command line."""

import json
import re
import sys
from pathlib import Path

import gymnasium as gym
import pytest

from pgagents import BaseAgent

MODULE = """
import gymnasium as gym
from tests.toy_envs import Countdown

def make(config):
    env = Countdown(config["length"]["steps"])
    env.reward = lambda action: config["pay"]
    return env

class Bonus(gym.RewardWrapper):
    def __init__(self, env, times=1, plus=0):
        super().__init__(env)
        self.reward = lambda reward: times * reward + plus

gym.register("Mine-v0", make, kwargs={"config": {"length": {"steps": 3}, "pay": 2}})
"""
MANUAL = Path(__file__).parents[2] / "docs/cli.md"


@pytest.fixture(autouse=True)
def own_module(in_a_scratch_folder, monkeypatch):
    Path("mine.py").write_text(MODULE)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    forget()


def forget():
    sys.modules.pop("mine", None)
    gym.registry.pop("Mine-v0", None)


def rewards():
    return [episode.reward for episode in BaseAgent.load("r/model").history]


def test_wrappers_apply_in_order_and_come_back_only_with_trust(pgagents):
    wrappers = "--wrapper 'mine:Bonus plus=1' --wrapper 'mine:Bonus times=10'"
    pgagents(f"train mine:Mine-v0 {wrappers} --episodes 1 --out r")
    forget()
    for command in (
        "evaluate r",
        "evaluate r --env mine:Mine-v0",
        "train mine:Mine-v0 --resume -o r",
    ):
        assert "add --trusted" in pgagents(command, code=1)
        assert "mine" not in sys.modules
    for way in ("--trusted", "--env mine:Mine-v0 --trusted", f"--env mine:Mine-v0 {wrappers}"):
        assert ": 90 +/-" in pgagents(f"evaluate r --episodes 1 {way}")
    assert ": 6 +/-" in pgagents("evaluate r --episodes 1 --env mine:Mine-v0 --fresh-env")
    pgagents("train mine:Mine-v0 --resume --trusted --episodes 1 --out r")
    assert rewards() == [90, 90]


def test_a_function_makes_the_env(pgagents):
    pgagents(
        "train mine:make --env-set config.length.steps=4 --env-set config.pay=5 --episodes 1 -o r"
    )
    forget()
    assert "add --trusted, to import mine:make" in pgagents("evaluate r", code=1)
    assert "mine" not in sys.modules
    assert ": 20 +/-" in pgagents("evaluate r --episodes 1 --trusted")
    assert ": 4 +/-" in pgagents("evaluate r --episodes 1 --env mine:make --env-set config.pay=1")


def test_a_dotted_key_keeps_the_other_registered_entries(pgagents):
    pgagents("train mine:Mine-v0 --env-set config.length.steps=5 --episodes 1 --out r")
    assert rewards() == [10]
    assert gym.spec("Mine-v0").kwargs == {"config": {"length": {"steps": 3}, "pay": 2}}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_the_manuals_config_file_under_the_command_line(pgagents, encoding, newline):
    text = re.search(r"```toml\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1]
    Path("run.toml").write_text(text, encoding, newline=newline)
    pgagents("train --config run.toml --timesteps 5 --set gamma=0.5 --out r")
    agent = BaseAgent.load("r/model")
    assert (type(agent).__name__, agent.num_timesteps, agent.gamma) == ("PPO", 5, 0.5)
    assert (agent.observation_space.shape, agent.action_space.shape) == ((2, 8), (2,))
    assert agent.policy_kwargs == {"net_arch": [32, 32]}
    assert json.loads(Path("r/settings.json").read_text())["env"] == "LunarLander-v3"


@pytest.mark.parametrize(
    ("arguments", "config", "code", "cause"),
    [
        ("Mine-v0", "", 1, "write MODULE:Mine-v0"),
        ("mine:Mine-v0 --wrapper Bonus", "", 1, "Expected a wrapper such as"),
        ("mine:Mine-v0 --wrapper mine:Bonsu", "", 1, "Did you mean 'Bonus'"),
        ("mine:Mine-v0 --env-set config.pay.x=1", "", 1, "pay is 2 and not a dict"),
        ("--config run.toml", "", 2, "required: ENV"),
        ("--config run.toml", "env = CartPole", 2, "run.toml is not TOML"),
        ("--config run.toml", 'env = "CartPole-v1"\ngamma = 1', 2, "unknown arguments: --gamma"),
        ("--config none.toml", "", 2, "none.toml"),
    ],
)
def test_mistakes(pgagents, arguments, config, code, cause):
    Path("run.toml").write_text(config)
    assert cause in pgagents(f"train {arguments}", code=code)


def test_damaged_settings_do_not_keep_an_agent_from_its_own_env(pgagents):
    pgagents("train CartPole-v1 --episodes 1 --out run")
    Path("run/settings.json").write_text("{")
    pgagents("evaluate run --episodes 1")
    assert "Cannot read" in pgagents("evaluate run --env CartPole-v1", code=1)


def test_a_run_without_a_budget_says_why_it_stopped(pgagents, monkeypatch):
    monkeypatch.setattr("pgagents.training.budget.DEFAULT_TIMESTEPS", 50)
    assert "Stopped: step limit reached, not solved." in pgagents("train CartPole-v1")
