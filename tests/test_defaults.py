"""The defaults beyond the formulas: novelty, long episodes, batch sizes and the entropy bonus."""

import io
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch

from pgagents import PPO, ActorCritic, BaseCallback, Reinforce, evaluate_policy
from pgagents.agents.noise import ActionNoise
from pgagents.estimators import evened_advantages
from pgagents.moments import Moments
from pgagents.spaces import ActionCodec
from tests.agents import record_batches


def same_weights(one, other):
    pairs = zip(one.policy.parameters(), other.policy.parameters(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


@pytest.mark.parametrize("seed", range(3))
def test_novelty_reaches_a_goal_that_random_actions_never_do(seed):
    agent = ActorCritic("MlpPolicy", "MountainCar-v0", seed=seed)
    agent.learn(total_timesteps=20_000, callback=lambda episode: episode.length == 200)
    assert agent.history[-1].length < 200


@pytest.mark.parametrize("agent_class", [Reinforce, ActorCritic, PPO])
@pytest.mark.parametrize(
    ("env", "is_flat"), [("CartPole-v1", False), ("Pendulum-v1", False), ("MountainCar-v0", True)]
)
def test_novelty_acts_only_while_rewards_say_nothing(agent_class, env, is_flat):
    on, off = (
        agent_class("MlpPolicy", env, seed=0, seek_novelty=flag).learn(total_timesteps=400)
        for flag in (True, False)
    )
    assert same_weights(on, off) != is_flat


def test_novelty_is_not_sought_where_going_on_pays():
    def make():
        return gym.wrappers.TransformReward(gym.make("MountainCar-v0"), abs)

    on, off = (ActorCritic("MlpPolicy", make, seed=0, seek_novelty=x) for x in (True, False))
    assert same_weights(on.learn(2), off.learn(2))


def test_novelty_is_not_sought_with_weights_from_another_run():
    trained = ActorCritic("MlpPolicy", "MountainCar-v0", seed=0).learn(1).policy.state_dict()
    on, off = (
        ActorCritic("MlpPolicy", "MountainCar-v0", seed=0, seek_novelty=x) for x in (True, False)
    )
    for agent in (on, off):
        agent.policy.load_state_dict(trained)
    assert same_weights(on.learn(2), off.learn(2))


def test_a_run_that_seeks_novelty_resumes_exactly():
    file = io.BytesIO()
    ActorCritic("MlpPolicy", "MountainCar-v0", seed=0).learn(2).save(file)
    resumed = ActorCritic.load(file).learn(2)
    straight = ActorCritic("MlpPolicy", "MountainCar-v0", seed=0).learn(4)
    assert same_weights(resumed, straight)


def test_novelty_is_refused_for_single_steps():
    with pytest.raises(ValueError, match="seek_novelty needs batches"):
        ActorCritic("MlpPolicy", "CartPole-v1", n_steps=1, seek_novelty=True)


def test_batches_grow_with_the_run_and_not_with_the_call():
    class Ends(BaseCallback):
        def __init__(self):
            self.steps = []

        def _on_rollout_end(self):
            self.steps.append(self.num_timesteps)

    ends, agent = Ends(), ActorCritic("MlpPolicy", "CartPole-v1", seed=0)
    for _ in range(6):
        agent.learn(total_timesteps=100, callback=ends)
    assert ends.steps == [128, 260, 396, 537]


def test_only_tables_get_an_entropy_bonus():
    assert ActorCritic("MlpPolicy", "Blackjack-v1").ent_coef == 0.04
    assert ActorCritic("MlpPolicy", "CartPole-v1").ent_coef == 0
    assert ActorCritic.textbook("LinearPolicy", "Blackjack-v1").ent_coef == 0


@pytest.mark.parametrize("agent_class", [Reinforce, ActorCritic])
def test_the_defaults_solve_cartpole_in_other_units(agent_class):
    def make():
        env = gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: reward / 1024)
        space = gym.spaces.Box(-np.inf, np.inf, (4,))
        return gym.wrappers.TransformObservation(env, lambda obs: obs * 1000 + 500, space)

    agent = agent_class("MlpPolicy", make, seed=0).learn(total_timesteps=50_000)
    assert evaluate_policy(agent, make, 10, seed=0)[0] * 1024 >= 475


def test_moments_of_batches_equal_those_of_all_rows():
    rows, moments = np.random.default_rng(0).normal(1e4, 3, (50, 2)), Moments()
    for batch in np.split(rows, [1, 20, 21]):
        moments.update(batch)
    np.testing.assert_allclose(moments.mean, rows.mean(axis=0))
    np.testing.assert_allclose(moments.variance, rows.var(axis=0))


def repeats(env, **options):
    """The longest run of one action under a policy that stays uniform, after the first episode."""
    agent = ActorCritic("MlpPolicy", env, seed=0, n_steps=500, step_kl=1e-12, **options)
    agent.learn(total_timesteps=2000)
    batches = record_batches(agent)
    agent.learn(total_timesteps=4000)
    actions = np.concatenate([batch.actions for batch in batches])
    return np.diff(np.flatnonzero(np.diff(actions))).max()


@pytest.mark.parametrize("n_envs", [1, 2])
def test_noise_is_held_only_in_long_episodes(n_envs):
    def lasting(steps):
        return lambda: gym.make("MountainCar-v0", max_episode_steps=steps)

    assert repeats(lasting(300), n_envs=n_envs) > 50
    assert repeats(lasting(299), n_envs=n_envs) < 15
    assert repeats(lasting(300), n_envs=n_envs, aid_long_episodes=False) < 15


@pytest.mark.parametrize(
    ("name", "reward", "holds"),
    [("Pendulum-v1", 1.0, False), ("Pendulum-v1", -1.0, True), ("MountainCar-v0", 1.0, True)],
)
def test_noise_is_not_held_where_going_on_pays_and_actions_are_continuous(name, reward, holds):
    env = gym.wrappers.TransformReward(gym.make(name, max_episode_steps=300), lambda _: reward)
    assert ActorCritic("MlpPolicy", env, seed=0).learn(2)._sampler.noise.holds == holds


def test_held_noise_leaves_each_actions_chance_as_it_is():
    distribution = ActionCodec(gym.spaces.Discrete(3)).distribution
    noise = ActionNoise(distribution, np.random.default_rng(0))
    noise.holds = True
    logits = np.log(np.float32([0.6, 0.3, 0.1]))
    actions = distribution.sample(logits, np.array([noise.for_one() for _ in range(400_000)]))
    np.testing.assert_allclose(np.bincount(actions) / len(actions), np.exp(logits), atol=0.02)


@pytest.mark.parametrize("agent_class", [Reinforce, ActorCritic])
def test_a_run_in_long_episodes_resumes_exactly(agent_class):
    def make():
        return agent_class("MlpPolicy", gym.make("Pendulum-v1", max_episode_steps=1100), seed=0)

    assert same_weights(deepcopy(make().learn(2)).learn(2), make().learn(4))


def test_evening_gives_calm_and_wild_states_about_one_spread():
    is_wild = np.repeat([0.0, 1.0], 500)
    advantages = np.tile([1.0, -1.0], 500) * (1 + 9 * is_wild)
    evened = evened_advantages(advantages, is_wild[:, None])
    # The ridge shrinks the slope by 1.05, and each σ gains a tenth of their mean.
    spread = 50.5**0.5
    wild = ((10 / spread + 0.05) / (1 / spread + 0.05)) ** (1 / 1.05)
    floor = 0.1 * (1 + wild) / 2
    assert evened[-2] / evened[0] == pytest.approx(10 * (1 + floor) / (wild + floor))
    assert (evened.mean(), evened.std()) == pytest.approx((0, spread))
    np.testing.assert_array_equal(evened_advantages(advantages, np.ones((1000, 2))), advantages)


@pytest.mark.parametrize(("steps", "is_evened"), [(1024, True), (1023, False)])
def test_only_a_large_batch_is_evened(steps, is_evened):
    def second_step(aid):
        env = gym.make("Pendulum-v1", max_episode_steps=steps)
        agent = Reinforce("MlpPolicy", env, seed=0, aid_long_episodes=aid).learn(1)
        agent._sampler.noise.holds = False
        return agent.learn(1)

    assert same_weights(second_step(True), second_step(False)) != is_evened


def test_a_tables_gradient_is_left_unbiased():
    assert not ActorCritic("MlpPolicy", "FrozenLake-v1").aid_long_episodes
    assert not ActorCritic.textbook("MlpPolicy", "CartPole-v1", n_steps=8).aid_long_episodes
    assert ActorCritic("MlpPolicy", "CartPole-v1").aid_long_episodes
