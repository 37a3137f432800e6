"""Our `evaluate_policy`, and Stable-Baselines3's on our agents."""

import gymnasium as gym
import numpy as np
import pytest

from pgagents import evaluate_policy
from tests.agents import ALGORITHMS, episodes, weights
from tests.toy_envs import Bandit, Countdown

make_ppo = ALGORITHMS["PPO"]


def test_the_mean_and_spread_are_those_of_the_episodes(make_variant):
    agent = make_variant("CartPole-v1")
    rewards, lengths = evaluate_policy(agent, "CartPole-v1", return_episode_rewards=True, seed=1)
    assert len(rewards) == 10 and rewards == lengths
    assert evaluate_policy(agent, "CartPole-v1", seed=1) == (np.mean(rewards), np.std(rewards))


def test_it_plays_as_predict_does(make_variant):
    agent, env = make_variant("CartPole-v1").learn(3), gym.make("CartPole-v1")
    (observation, _), state, total, is_over = env.reset(seed=4), None, 0, False
    while not is_over:
        action, state = agent.predict(observation, True, state=state)
        observation, reward, terminated, truncated, _ = env.step(action)
        total, is_over = total + reward, terminated or truncated
    assert evaluate_policy(agent, env, 1, seed=4) == (total, 0)


def test_actions_are_drawn_only_if_asked():
    agent = make_ppo(Bandit(1), "LinearPolicy")
    assert evaluate_policy(agent, Bandit(1), 200) == (0, 0)
    assert evaluate_policy(agent, Bandit(1), 200, False)[0] == pytest.approx(0.5, abs=0.15)


def test_it_leaves_the_agent_unchanged(make_variant):
    agent = make_variant("CartPole-v1").learn(3)
    before = weights(agent).tolist(), episodes(agent), agent.num_timesteps
    evaluate_policy(agent, agent.env, 2)
    assert (weights(agent).tolist(), episodes(agent), agent.num_timesteps) == before


def test_it_closes_an_env_that_it_made():
    env = Countdown()
    evaluate_policy(make_ppo(Countdown()), lambda: env, 1)
    assert env.n_closes == 1


def test_mistakes_are_named():
    agent = make_ppo(Countdown())
    with pytest.raises(ValueError, match="n_eval_episodes"):
        evaluate_policy(agent, Countdown(), 0)
    with pytest.raises(ValueError, match="observation space is"):
        evaluate_policy(agent, "CartPole-v1")


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1"])
def test_sb3s_evaluate_policy_accepts_the_agent(make_variant, name):
    theirs = pytest.importorskip("stable_baselines3.common.evaluation").evaluate_policy
    from stable_baselines3.common.vec_env import DummyVecEnv

    agent = make_variant(name)
    env = DummyVecEnv([lambda: gym.make(name, max_episode_steps=20)] * 2)
    env.seed(0)
    scores = theirs(agent, env, 2, warn=False)
    assert scores == pytest.approx(evaluate_policy(agent, env, 2, seed=0))


def test_a_seed_also_fixes_the_drawn_actions(make_agent):
    agent = make_agent("CartPole-v1")
    first, again, other = (
        evaluate_policy(agent, "CartPole-v1", 5, False, return_episode_rewards=True, seed=seed)
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_sb3s_arguments_are_accepted_or_explained(make_agent):
    agent = make_agent(Countdown())
    assert evaluate_policy(agent, Countdown(), 1, warn=False, callback=None) == (3, 0)
    with pytest.raises(TypeError, match="no reward_threshold, unlike"):
        evaluate_policy(agent, Countdown(), reward_threshold=3)
