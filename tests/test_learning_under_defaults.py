"""Tasks on which a default that is wrong gives a bad agent, and no error."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward

from pgagents import PPO, SAC, ActorCritic, Reinforce, evaluate_policy
from tests.agents import actor_weights, record_batches
from tests.benchmarks.applied import Inventory

AGENTS = [ActorCritic, PPO, Reinforce]


def score(agent, env, episodes=10):
    return evaluate_policy(agent, env, episodes, seed=0)[0]


def until_solved(agent, env):
    while score(agent, env) < 500:
        agent.learn(total_timesteps=5000)
        assert agent.num_timesteps < 100_000
    return agent


def with_features(env, extra):
    """The env with `extra()`'s numbers after its own."""
    space = spaces.Box(-np.inf, np.inf, (env.observation_space.shape[0] + len(extra()),))
    return TransformObservation(env, lambda obs: np.float32([*obs, *extra()]), space)


@pytest.mark.parametrize("agent_class", [*AGENTS, SAC])
def test_one_wild_observation_leaves_a_trained_agent_whole(agent_class):
    glitches = []
    env = TransformObservation(
        gym.make("CartPole-v1"), lambda obs: obs * 0 + glitches.pop() if glitches else obs, None
    )
    agent = agent_class("MlpPolicy", env, seed=0)
    agent.learn(total_timesteps=10_000 if agent_class is SAC else 30_000)
    scales = until_solved(agent, "CartPole-v1").policy.scaler.rescale.scale.clone()
    glitches.append(-9999.0)
    agent.learn(total_timesteps=6000)
    assert not glitches
    assert score(agent, "CartPole-v1") >= 475
    assert (agent.policy.scaler.rescale.scale > scales / 2).all()


def test_far_out_early_states_are_forgotten():
    agent = ActorCritic("MlpPolicy", Inventory, seed=0).learn(total_timesteps=300_000)
    assert score(agent, Inventory, 200) >= 1.05 * -4540


@pytest.mark.parametrize(
    ("agent_class", "usual", "round_off"),
    [
        *((ActorCritic, *case) for case in [(0.0, 0.0), (3.0, 0.0), (0.0, 1e-9), (1.0, 1e-7)]),
        (SAC, 1.0, 1e-7),
    ],
)
def test_a_feature_that_was_idle_may_move(agent_class, usual, round_off):
    rng = np.random.default_rng(0)
    env = with_features(gym.make("CartPole-v1"), lambda: [usual + round_off * rng.normal()])
    agent = until_solved(agent_class("MlpPolicy", env, seed=0), env)
    moved = with_features(gym.make("CartPole-v1"), lambda: [usual + 0.1 * rng.normal()])
    assert score(agent, moved) == 500


class Signal(gym.Env):
    """The best action equals the first feature. `clutter` draws the others."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, clutter):
        self.clutter = clutter

    def observe(self):
        self.signal = self.np_random.uniform(-0.8, 0.8)
        return np.float32([self.signal, self.clutter(self.np_random)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        reward, self.time = -float((action[0] - self.signal) ** 2), self.time + 1
        return self.observe(), reward, False, self.time == 20, {}


CLUTTER = {
    "tidy": lambda rng: rng.normal(),
    "balance": lambda rng: 1e6 + 1e4 * rng.normal(),
    "volume": lambda rng: 1e3 * rng.lognormal(0, 2.5),
}


@pytest.mark.parametrize("agent_class", [*AGENTS, SAC])
@pytest.mark.parametrize("clutter", CLUTTER)
def test_raw_features_of_any_size_are_learned_from(agent_class, clutter):
    agent = agent_class("MlpPolicy", Signal(CLUTTER[clutter]), seed=0)
    agent.learn(total_timesteps=3000 if agent_class is SAC else 20_000)
    assert score(agent, Signal(CLUTTER[clutter]), 100) > -0.4  # doing nothing scores -4.3


@pytest.mark.parametrize("agent_class", AGENTS)
@pytest.mark.parametrize("policy", ["MlpPolicy", "MlpLstmPolicy"])
def test_the_gradient_is_taken_at_the_policy_that_acted(agent_class, policy):
    agent, gaps = agent_class(policy, "LunarLander-v3", seed=0), []
    train = agent.train

    def compare_then_train(batch):
        gaps.append(np.abs(agent.actor.evaluate(batch).log_prob - batch.log_probs).max())
        train(batch)

    agent.train = compare_then_train
    agent.learn(total_timesteps=3500)
    assert len(gaps) >= 10
    assert max(gaps) < 1e-4


def test_an_actor_trained_by_its_user_gets_no_worse_and_then_better():
    agent, rng = ActorCritic("MlpPolicy", Inventory, seed=0), np.random.default_rng(0)
    states = np.float32(rng.normal([50, 50, 50], [60, 30, 30], (2000, 3)))
    orders = np.float32(np.maximum(0, 215 - states.sum(axis=1)))  # 30 above the best level
    optimizer = torch.optim.Adam(agent.policy.actor.parameters(), 1e-3)
    for _ in range(4000):
        loss = (agent.policy.actor(torch.tensor(states))[:, 0] - torch.tensor(orders)).square()
        optimizer.zero_grad()
        loss.mean().backward()
        optimizer.step()
    np.testing.assert_allclose(agent.predict(states[:50], True)[0][:, 0], orders[:50], atol=15)

    start = score(agent, Inventory, 50)
    later = [
        score(agent.learn(total_timesteps=n), Inventory, 50)
        for n in (200, 2000, 3000, 5000, 10_000, 10_000, 50_000)
    ]
    assert start > -7000
    assert min(later) > 1.1 * start
    assert later[-1] > 0.9 * start


@pytest.mark.parametrize("agent_class", AGENTS)
def test_a_constant_added_to_the_rewards_changes_no_step(agent_class):
    def trained(constant):
        env = TransformReward(gym.make("Pendulum-v1"), lambda reward: reward + constant)
        return agent_class("MlpPolicy", env, seed=0).learn(total_timesteps=1000)

    states = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    expected = trained(0).predict(states, True)[0]
    assert expected.std() > 0.05
    for constant in (100, -1000):
        np.testing.assert_allclose(trained(constant).predict(states, True)[0], expected, atol=0.02)


def test_pendulum_is_solved_with_100_added_to_each_reward():
    env = TransformReward(gym.make("Pendulum-v1"), lambda reward: reward + 100)
    agent = ActorCritic("MlpPolicy", env, seed=0).learn(total_timesteps=30_000)
    assert score(agent, "Pendulum-v1", 50) > -200


@pytest.mark.parametrize(("factor", "constant"), [(1, 100), (1e-4, 0), (1e6, 0)])
def test_sac_solves_pendulum_in_any_reward_units(factor, constant):
    env = TransformReward(gym.make("Pendulum-v1"), lambda reward: factor * reward + constant)

    def solves(seed):
        """Within 5,000 steps. About one run in ten does not, and which differs between CPUs."""
        agent = SAC("MlpPolicy", env, seed=seed)
        scores = (score(agent.learn(total_timesteps=n), "Pendulum-v1", 50) for n in (3000, 2000))
        return any(mean > -200 for mean in scores)

    first_two = solves(0) + solves(1)
    assert first_two == 2 or (first_two == 1 and solves(2))


def test_sac_learns_bit_for_bit_the_same_in_other_reward_units():
    def weights(factor):
        """Powers of two, which change no rounding."""
        env = TransformReward(gym.make("Pendulum-v1"), lambda reward: factor * reward)
        return actor_weights(SAC("MlpPolicy", env, seed=0).learn(total_timesteps=1300)).tolist()

    assert weights(2**-13) == weights(1) == weights(2**20)


class NoRepeats(gym.Env):
    """Pays 1 for an action unlike the last, which is hidden. A fair coin is best."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.last, self.time = 0, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward, self.last, self.time = float(action != self.last), action, self.time + 1
        return np.zeros(1, np.float32), reward, False, self.time == 500, {}


@pytest.mark.parametrize("agent_class", AGENTS)
def test_a_random_optimum_is_found_and_the_history_is_that_policys(agent_class):
    agent = agent_class("MlpPolicy", NoRepeats, seed=0).learn(total_timesteps=100_000)
    p = agent.action_probabilities([0.0])[0]
    assert p == pytest.approx(0.5, abs=0.07)
    recent = np.mean([episode.reward for episode in agent.history[-20:]]) / 500
    assert recent == pytest.approx(2 * p * (1 - p), abs=0.03)


class StayNear(gym.Env):
    """Each step costs 1, until the walker has been within 2 cells of the start for 25 in a row."""

    observation_space, action_space = spaces.Box(-100, 100, (1,)), spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.stay = self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.cell, self.time = self.cell + action, self.time + 1
        self.stay = self.stay + 1 if abs(self.cell) <= 2 else 0
        return np.float32([self.cell]), -1.0, self.stay == 25, self.time == 100, {}


@pytest.mark.parametrize("agent_class", AGENTS)
def test_a_goal_near_the_start_is_found_too(agent_class):
    agents = [agent_class("MlpPolicy", StayNear, seed=seed) for seed in range(3)]
    scores = [score(agent.learn(total_timesteps=30_000), StayNear) for agent in agents]
    assert np.median(scores) >= -27


@pytest.mark.parametrize("policy", ["MlpPolicy", "MlpLstmPolicy"])
def test_statistics_that_move_far_change_neither_actions_nor_values(policy):
    trained = ActorCritic(policy, "Pendulum-v1", seed=0)
    batches = record_batches(trained)
    trained.learn(total_timesteps=2000)
    del trained.train
    agent, states = deepcopy(trained), np.float32([[1, 2, 3], [-50, 0, 400]])
    seen = batches[0].seen
    for _ in range(30):
        with agent.learner.normalization.following(seen._replace(rows=30 * seen.rows + 100)):
            pass
    assert (agent.policy.scaler.rescale.scale < trained.policy.scaler.rescale.scale / 10).all()
    for read in (lambda x: x.predict(states, True)[0], lambda x: x.value(states)):
        np.testing.assert_allclose(read(agent), read(trained), rtol=2e-3, atol=2e-3)
