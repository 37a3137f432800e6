"""A run that cannot learn says so once, and a healthy one is silent."""

import random
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from pgagents import ActorCritic, Reinforce, TrainingWarning, evaluate_policy
from pgagents.training import diagnosis
from tests.test_stopping import Alternate, Dial, scripted
from tests.toy_envs import AnySpaces, Bandit, Countdown


@pytest.fixture(autouse=True)
def sooner(monkeypatch):
    for name in ("ALIKE_STEPS", "STILL_STEPS", "ENDLESS_STEPS", "ENDLESS_CALL", "BOUND_STEPS"):
        monkeypatch.setattr(diagnosis, name, 1000)


def heard(run):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run()
    caught = [x for x in caught if x.category is TrainingWarning]
    assert all(x.filename == __file__ for x in caught)
    return [str(x.message) for x in caught]


def in_two_calls(agent):
    return heard(lambda: agent.learn(total_timesteps=1500).learn(total_timesteps=1500))


class Blind(Bandit):
    def observe(self):
        return np.zeros(1, np.float32)


def test_rewards_that_never_differ(make_agent):
    (message,) = in_two_calls(make_agent(Countdown()))
    assert message.startswith("Every step has paid 1 for 1,0")


def test_observations_that_never_change():
    (message,) = in_two_calls(ActorCritic("MlpPolicy", Blind()))
    assert message.startswith("The observation has not changed")


@pytest.mark.parametrize("cls", [ActorCritic, Reinforce])
def test_episodes_that_never_end(cls):
    (message,) = in_two_calls(cls("MlpPolicy", Bandit(length=10**9)))
    assert message.startswith("No episode has ended in 1,0")


def test_actions_at_a_bound():
    (message,) = in_two_calls(scripted(lambda _: -102, Dial(luck=1)))
    assert "1 of the action's 1 numbers" in message
    assert "number 0, at -100" in message


def test_a_most_likely_action_that_scores_far_below_drawn_ones():
    agent = ActorCritic("MlpPolicy", Alternate(), max_episode_steps=50, seed=0).learn(40)
    assert heard(lambda: evaluate_policy(agent, Alternate(), deterministic=False)) == []
    assert heard(lambda: evaluate_policy(agent, gym.Wrapper(Alternate()))) == []
    (message,) = heard(lambda: [evaluate_policy(agent, Alternate()) for _ in range(2)])
    assert message.startswith("The most likely action scores -50, and drawn actions -")


def test_other_weights_are_not_compared_with_the_history():
    agent = ActorCritic("MlpPolicy", Alternate(), max_episode_steps=50, seed=0).learn(40)
    agent.imitate([[0]], [1])
    assert heard(lambda: evaluate_policy(agent, Alternate())) == []


class FromNumpy(Bandit):
    def reward(self, action):
        return np.random.random()


class FromPython(Bandit):
    def reward(self, action):
        return random.random()


class FromItsOwn(Bandit):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng()

    def reward(self, action):
        return self.rng.random()


class DropsTheSeed(Bandit):
    def reset(self, *, seed=None, options=None):
        self.time = self.np_random.integers(2)
        return self.observe(), {}


class HasAnAlias(FromItsOwn):
    def reset(self, *, seed=None, options=None):
        start = super().reset(seed=seed)
        self.rng = self.np_random
        return start


class SeedsByHand(FromItsOwn):
    def reset(self, *, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        return super().reset(seed=seed)


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (FromNumpy, "NumPy's global"),
        (FromPython, "Python's global"),
        (FromItsOwn, "its own generator rng"),
        (DropsTheSeed, "does not pass the seed on"),
    ],
)
@pytest.mark.parametrize("n_envs", [1, 2])
def test_an_env_that_ignores_the_seed(env, cause, n_envs):
    (message,) = heard(lambda: ActorCritic("MlpPolicy", env, seed=0, n_envs=n_envs).learn(4))
    assert cause in message
    assert heard(lambda: ActorCritic("MlpPolicy", env).learn(4)) == []


def test_episodes_that_look_like_steps():
    def said(*episodes, **budget):
        agent = ActorCritic("MlpPolicy", Bandit(length=50))
        return heard(lambda: agent.learn(*episodes, **budget, callback=lambda x: x.timesteps < 300))

    (message,) = said(1_000_000)
    assert "50,000,000 steps. For steps, write learn(total_timesteps=1_000_000)" in message
    assert said(total_episodes=1_000_000) == said(5000) == []
    assert said(1_000_000, total_timesteps=10**6) == []


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("CartPole-v1", {}),  # all its steps pay the same
        ("Pendulum-v1", {}),
        (SeedsByHand, {}),
        (HasAnAlias, {}),
        (lambda: Bandit(length=10**9), {"max_episode_steps": 5000}),
        (lambda: Blind(length=1), {}),
        (lambda: AnySpaces(spaces.Discrete(1)), {}),
        (lambda: AnySpaces(action_space=spaces.Box(0, np.inf, (2,))), {}),
        (lambda: Bandit(length=10**9), {"objective": "average"}),
    ],
)
def test_a_healthy_run_is_silent(env, options):
    assert in_two_calls(ActorCritic("MlpPolicy", env, seed=0, **options)) == []
