"""The defaults beyond the formulas: novelty, batch sizes and the entropy bonus."""

import io

import gymnasium as gym
import numpy as np
import pytest
import torch

from pgagents import PPO, ActorCritic, BaseCallback, Reinforce, evaluate_policy
from pgagents.moments import Moments
from tests.maths.access import randomize
from tests.maths.toy_envs import Bandit, Drift
from tests.toy_envs import Countdown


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
        agent_class("MlpPolicy", env, seed=0, seek_novelty=flag).learn(total_timesteps=700)
        for flag in (True, False)
    )
    assert same_weights(on, off) != is_flat


def test_a_search_that_finds_nothing_gives_chance_its_turn():
    agent = ActorCritic("MlpPolicy", Countdown(20, truncates=True), seed=0)
    chances = [agent.learn(total_timesteps=n).action_probabilities([3]) for n in (3000, 5000)]
    assert chances[0].tolist() != [0.5, 0.5] == chances[1].tolist()


def test_novelty_is_not_sought_with_weights_from_another_run():
    trained = ActorCritic("MlpPolicy", "MountainCar-v0", seed=0).learn(3).policy.state_dict()
    on, off = (
        ActorCritic("MlpPolicy", "MountainCar-v0", seed=0, seek_novelty=x) for x in (True, False)
    )
    for agent in (on, off):
        agent.policy.load_state_dict(trained)
    assert same_weights(on.learn(3), off.learn(3))


def test_novelty_is_not_sought_by_a_module_that_has_made_up_its_mind():
    def trained(flag):
        module = torch.nn.Linear(2, 3)
        module.weight.data, module.bias.data = torch.zeros(3, 2), torch.tensor([3.0, 0, -3])
        return ActorCritic(module, "MountainCar-v0", seed=0, seek_novelty=flag).learn(4)

    assert same_weights(trained(True), trained(False))


def test_a_run_that_seeks_novelty_resumes_exactly():
    file = io.BytesIO()
    ActorCritic("MlpPolicy", "MountainCar-v0", seed=0).learn(4).save(file)
    resumed = ActorCritic.load(file).learn(2)
    straight = ActorCritic("MlpPolicy", "MountainCar-v0", seed=0).learn(6)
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
    for _ in range(10):
        agent.learn(total_timesteps=100, callback=ends)
    assert ends.steps == [512, 648, 786, 927]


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


@pytest.mark.parametrize(("size", "sigma"), [(1, 1.0), (8, 0.5)])
def test_bounded_actions_are_squashed_and_the_actor_gives_the_action(size, sigma):
    env = Drift(gym.spaces.Box(100, 200, (size,)))
    agent = ActorCritic("MlpPolicy", env, normalize_observations=False, seed=0)
    drawn = agent.predict(np.zeros((20_000, 3)))[0]
    inner = np.quantile(drawn, [0.1587, 0.8413])  # one σ to each side
    np.testing.assert_allclose(inner, 150 + 51.5 * np.tanh([-sigma, sigma]), atol=1)

    states = np.float32(np.random.default_rng(0).normal(size=(50, 3)))
    randomize(agent.policy.actor[1], scale=0.2)
    means = agent.policy.actor(torch.tensor(states))[:, :size].detach().clip(100, 200)
    np.testing.assert_allclose(agent.predict(states, True)[0], means, atol=1e-3)


def test_sigma_stops_at_its_floor():
    env = Bandit(gym.spaces.Box(-1, 1), pay=lambda action: -abs(action.item()))
    agent = ActorCritic("MlpPolicy", env, seed=0, n_steps=500).learn(20_000)
    assert agent.logger.name_to_value["train/std"] == pytest.approx(np.exp(-1.2) / 1.078, rel=1e-3)
