"""A loaded agent gets the env that it was trained on, or an error."""

from copy import deepcopy
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

from pgagents import BaseAgent, evaluate_policy
from tests.agents import ALGORITHMS, lengths
from tests.toy_envs import Countdown

make_ppo = ALGORITHMS["PPO"]


@dataclass
class Costs:
    rent: float = 1.0


class Shop(Countdown):
    tax = 0

    def __init__(self, demand=100, stock=None):
        super().__init__(length=4)
        self.demand, self.stock = demand, stock
        self.prices, self.costs = np.ones(3), Costs()
        self.log, self.n_sales, self.profit = [], 0, lambda x: x

    def set_demand(self, demand):
        self.demand = demand

    def reward(self, action):
        self.log.append(action)
        self.n_sales += 1
        return float(self.demand)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Shop-v0", Shop, max_episode_steps=9)
    monkeypatch.setitem(gym.registry, spec.id, spec)


class Halves(TimeLimit):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward / 2, *rest


CHANGES = {
    "demand": lambda env: setattr(env, "demand", 200),
    "demand, by a method": lambda env: env.set_demand(200),
    "tax": lambda env: setattr(env, "tax", 1),
    "prices": lambda env: setattr(env, "prices", np.zeros(3)),
    "profit": lambda env: setattr(env, "profit", abs),
    "step": lambda env: setattr(env, "step", lambda action: Shop.step(env, 0)),
}
CHANGES_IN_PLACE = {
    "prices, in place": lambda env: env.prices.fill(2),
    "costs": lambda env: setattr(env.costs, "rent", 2),
}


def assert_refused(agent, reason, folder):
    for other in (BaseAgent.load(agent.save(folder / "agent")), deepcopy(agent)):
        assert other.env is None
        with pytest.raises(ValueError, match=rf"{reason}.*load\(path, env\)"):
            other.learn(1)


@pytest.mark.parametrize("name", CHANGES | CHANGES_IN_PLACE)
def test_an_attribute_changed_after_make(name, tmp_path):
    env = gym.make("Shop-v0")
    (CHANGES | CHANGES_IN_PLACE)[name](env.unwrapped)
    assert_refused(make_ppo(env).learn(2), f"another {name.split(',')[0]}", tmp_path)


@pytest.mark.parametrize("name", CHANGES)
def test_an_attribute_changed_during_training(name, tmp_path):
    agent = make_ppo("Shop-v0")
    agent.learn(2, callback=lambda _: CHANGES[name](agent.env.unwrapped))
    assert_refused(agent, f"another {name.split(',')[0]}", tmp_path)


def test_an_attribute_changed_in_one_of_several_envs(tmp_path):
    agent = make_ppo("Shop-v0", n_envs=2)
    agent.env.envs[1].unwrapped.demand = 5
    assert_refused(agent, "copies differed", tmp_path)


def test_a_subclass_of_time_limit(tmp_path):
    assert_refused(make_ppo(Halves(gym.make("Shop-v0"), 9)), "wrapped in Halves", tmp_path)


def test_an_id_that_now_stands_for_another_env(tmp_path):
    path = make_ppo("Shop-v0").save(tmp_path / "agent")
    gym.registry["Shop-v0"].kwargs["demand"] = 1
    assert BaseAgent.load(path).env is None


def test_a_time_limit_changed_after_make_is_kept():
    agent = make_ppo(gym.make("MountainCar-v0"))
    agent.env._max_episode_steps = 7
    assert lengths(deepcopy(agent).learn(1)) == [7]


def test_what_play_changes_is_no_setting():
    env = gym.make("Shop-v0", demand=200, stock={1: (2, 3)})
    env.reset()
    env.step(0)
    twin = deepcopy(make_ppo(env).learn(total_timesteps=6))
    assert evaluate_policy(twin, twin.env, 1)[0] == 800
    assert twin.env.unwrapped.stock == {1: (2, 3)}


def is_bundled(spec):
    families = ("classic_control", "toy_text", "box2d")
    return any(str(spec.entry_point).startswith(f"gymnasium.envs.{x}") for x in families)


@pytest.mark.parametrize("name", [name for name, x in gym.registry.items() if is_bundled(x)])
def test_each_of_gymnasiums_envs_is_made_again(name):
    if "box2d" in gym.registry[name].entry_point:
        pytest.importorskip("Box2D")
    env = gym.make(name, max_episode_steps=5)
    agent = ALGORITHMS["Reinforce"](env, "LinearPolicy").learn(total_timesteps=7)
    assert deepcopy(agent).env.spec == env.spec


def test_edited_physics(tmp_path):
    pytest.importorskip("mujoco")
    env = gym.make("InvertedPendulum-v5")
    assert deepcopy(make_ppo(env).learn(2)).env is not None
    env.unwrapped.model.body_mass[1] *= 2
    assert_refused(make_ppo(env).learn(2), "another model", tmp_path)
