"""What the defaults do beyond the formulas: novelty, batch sizes and the entropy bonus."""

import io

import gymnasium as gym
import numpy as np
import pytest
import torch

from pgagents import PPO, ActorCritic, BaseCallback, Reinforce, evaluate_policy
from pgagents.moments import Moments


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
