"""A saved run goes on as if it had never stopped."""

import subprocess
import sys
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from pgagents import BaseAgent
from pgagents.errors import CheckpointError
from tests.agents import ALGORITHMS, VARIANTS, assert_same_run, lengths, record_batches, weights
from tests.toy_envs import Countdown

RESUME_EACH = """
import sys
from pgagents import BaseAgent
for path in sys.argv[1:]:
    BaseAgent.load(path).learn(10).save(path)
"""


def test_resuming_in_a_new_process_is_exact(tmp_path):
    def build(variant, name):
        make = VARIANTS[variant]
        if variant not in ("Reinforce", "online"):
            make = make.with_batches_of(50)
        return make(gym.make(name, max_episode_steps=30 if variant == "online" else 90))

    runs = {
        (variant, name): build(variant, name).learn(10).save(tmp_path / f"{variant} {name}")
        for variant in VARIANTS
        for name in ("CartPole-v1", "LunarLander-v3")
    }
    subprocess.run([sys.executable, "-c", RESUME_EACH, *runs.values()], check=True)
    for run, path in runs.items():
        assert_same_run(BaseAgent.load(path), build(*run).learn(20))


def assert_resumes_exactly(build, folder):
    first = build().learn(4)
    resumed = BaseAgent.load(first.save(folder / "first"))
    resumed = BaseAgent.load(resumed.learn(0).save(folder / "again")).learn(4)
    assert_same_run(resumed, build().learn(8))
    assert resumed.history[:4] == first.history
    assert resumed.history[4].seconds > first.history[-1].seconds


@pytest.mark.parametrize("name", ["Pendulum-v1", "Blackjack-v1", "FrozenLake-v1"])
def test_each_kind_of_env(make_variant, name, tmp_path):
    assert_resumes_exactly(lambda: make_variant(name, max_episode_steps=7), tmp_path)


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop", "sgd"])
def test_each_optimizer(make_variant, optimizer, tmp_path):
    assert_resumes_exactly(lambda: make_variant("CartPole-v1", optimizer=optimizer), tmp_path)


@pytest.mark.parametrize(
    ("variant", "options"),
    [
        ("Reinforce", {"baseline": "mean"}),
        ("Reinforce", {"update": "step", "episodes_per_update": 1}),
        ("Reinforce", {"policy": "MlpLstmPolicy"}),
        ("PPO", {"policy": "MlpLstmPolicy"}),
        ("ActorCritic", {"critic": "q"}),
        ("online", {"critic": "q"}),
    ],
)
def test_each_kind_of_memory(variant, options, tmp_path):
    assert_resumes_exactly(lambda: VARIANTS[variant]("CartPole-v1", **options), tmp_path)


@pytest.mark.parametrize("n_episodes", [0, 2])
def test_an_agent_without_a_seed_resumes_exactly(make_agent, n_episodes, tmp_path):
    agent = make_agent("CartPole-v1", seed=None).learn(n_episodes)
    loaded = BaseAgent.load(agent.save(tmp_path / "agent"), gym.make("CartPole-v1"))
    assert_same_run(loaded.learn(4), agent.learn(4))


@pytest.mark.parametrize(("saved_envs", "resumed_envs"), [(1, 1), (2, 2), (2, 1), (1, 3)])
def test_only_the_rest_of_an_unfinished_episode_is_lost(
    make_variant, saved_envs, resumed_envs, tmp_path
):
    agent = make_variant(lambda: Countdown(5), n_envs=saved_envs)
    earlier = record_batches(agent)
    path = agent.learn(total_timesteps=7 * saved_envs).save(tmp_path / "agent")
    loaded = BaseAgent.load(path, lambda: Countdown(5), custom_objects={"n_envs": resumed_envs})
    np.testing.assert_array_equal(weights(loaded), weights(agent))
    later = record_batches(loaded)
    assert set(lengths(loaded.learn(12))) == {5}
    waiting = loaded.experience.collector.n_steps
    assert sum(batch.n_steps for batch in earlier + later) + waiting == loaded.num_timesteps
    for batch in later:
        np.testing.assert_array_equal(batch.terminated, batch.final.rows[:, 0] == 5)


def test_episodes_that_ended_past_the_budget_are_kept(make_agent, tmp_path):
    path = make_agent(Countdown, n_envs=4).learn(1).save(tmp_path / "agent")
    loaded = BaseAgent.load(path, Countdown()).learn(3)
    assert (loaded.num_episodes, loaded.num_timesteps) == (4, 12)


def test_a_resumed_vector_env_does_not_replay_its_first_episodes(tmp_path):
    def make_env():
        return gym.make_vec("CartPole-v1", 3, vectorization_mode="vector_entry_point")

    agent = ALGORITHMS["Reinforce"](make_env())
    first = record_batches(agent)
    loaded = BaseAgent.load(agent.learn(3).save(tmp_path / "agent"), make_env())
    second = record_batches(loaded)
    loaded.learn(3)
    assert (first[0].seen.rows[0] != second[0].seen.rows[0]).all()


def test_a_deep_copy_trains_on_alike_and_apart(make_variant):
    agent = make_variant("CartPole-v1").learn(4)
    twin, before = deepcopy(agent), weights(agent)
    twin.learn(6)
    assert twin.env is not agent.env
    assert agent.num_episodes == 4
    np.testing.assert_array_equal(weights(agent), before)
    assert_same_run(agent.learn(6), twin)


def test_a_deep_copy_has_its_own_module():
    agent = ALGORITHMS["PPO"]("CartPole-v1", nn.Linear(4, 2), learning_rate=0.01).learn(2)
    twin, before = deepcopy(agent).learn(3), weights(agent)
    assert twin.policy.module is not agent.policy.module
    assert not np.array_equal(weights(twin), before)
    assert_same_run(agent.learn(3), twin)


@pytest.mark.parametrize(("saved_steps", "loaded_steps"), [(1, 8), (8, 1)])
def test_changing_n_steps_keeps_the_saved_network(saved_steps, loaded_steps, tmp_path):
    agent = ALGORITHMS["ActorCritic"]("CartPole-v1", n_steps=saved_steps, learning_rate=0.01)
    path = agent.learn(3).save(tmp_path / "agent")
    changed = BaseAgent.load(path, custom_objects={"n_steps": loaded_steps})
    for other in (changed, deepcopy(changed), BaseAgent.load(changed.save(path))):
        assert other.n_steps == loaded_steps
        np.testing.assert_array_equal(
            other.action_probabilities(np.ones(4)), agent.action_probabilities(np.ones(4))
        )


@pytest.mark.parametrize("activation", [nn.ReLU, nn.GELU], ids=["numpy", "torch"])
def test_torchs_inference_mode_changes_nothing(activation, tmp_path):
    def build():
        kwargs = {"net_arch": [8], "activation_fn": activation}
        return ALGORITHMS["PPO"]("CartPole-v1", policy_kwargs=kwargs, learning_rate=0.01)

    path = build().learn(2).save(tmp_path / "agent")
    with torch.inference_mode():
        built, loaded, trained = build(), BaseAgent.load(path), build().learn(4)
    expected = build().learn(4)
    for agent in (built.learn(4), loaded.learn(2), trained):
        assert_same_run(agent, expected)


def swap_activation(policy):
    policy.actor[1][1] = nn.Tanh()


def deepen_head(policy):
    policy.actor[1][2] = nn.Sequential(nn.Linear(8, 3), nn.Linear(3, 2))


def drop_activation(policy):
    del policy.actor[1][1]


def wrap_actor(policy):
    policy.actor = nn.Sequential(policy.actor, nn.Linear(2, 2))


def freeze_first_layer(policy):
    policy.actor[1][0].requires_grad_(False)


@pytest.mark.parametrize(
    "edit", [swap_activation, deepen_head, drop_activation, wrap_actor, freeze_first_layer]
)
def test_changes_to_a_built_policy_are_saved_and_copied(edit, tmp_path):
    agent = ALGORITHMS["Reinforce"]("CartPole-v1").learn(3)
    edit(agent.policy)
    path = agent.learn(3).save(tmp_path / "agent")
    for _ in range(2):  # a loaded agent must hand the changes on
        loaded = BaseAgent.load(path, trusted=edit is wrap_actor)
        loaded.save(path)
    twin = deepcopy(agent)
    agent.learn(6)
    assert_same_run(loaded.learn(6), agent)
    assert_same_run(twin.learn(6), agent)


def test_a_layer_of_the_users_own_can_be_passed_instead_of_trusted(tmp_path):
    class Double(nn.Module):
        def forward(self, x):
            return 2 * x

    agent = ALGORITHMS["Reinforce"]("CartPole-v1")
    agent.policy.actor[1][1] = Double()
    path = agent.save(tmp_path / "agent")
    with pytest.raises(CheckpointError, match=r"actor\.1\.1"):
        BaseAgent.load(path)
    loaded = BaseAgent.load(path, custom_objects={"actor.1.1": Double()})
    assert_same_run(loaded.learn(3), agent.learn(3))


def test_weights_are_refused_by_a_policy_with_the_other_default_activation():
    batched, online = (VARIANTS[name]("CartPole-v1") for name in ("ActorCritic", "online"))
    before = weights(online)
    with pytest.raises(ValueError, match="same activation_fn"):
        online.policy.load_state_dict(batched.learn(3).policy.state_dict())
    np.testing.assert_array_equal(weights(online), before)


def test_a_new_seed_on_load_gives_a_run_of_its_own(tmp_path):
    agent = ALGORITHMS["Reinforce"]("CartPole-v1").learn(3)
    path = agent.save(tmp_path / "agent")
    runs = [BaseAgent.load(path, custom_objects={"seed": s}).learn(6) for s in (0, 1, 1, 2)]
    assert_same_run(runs[0], agent.learn(6))
    assert_same_run(runs[1], runs[2])
    assert len({tuple(lengths(run)) for run in runs}) == 3


def test_a_new_log_std_init_on_load_is_refused(tmp_path):
    path = ALGORITHMS["PPO"]("Pendulum-v1").save(tmp_path / "agent")
    with pytest.raises(ValueError, match="log_std_init cannot change"):
        BaseAgent.load(path, custom_objects={"policy_kwargs": {"log_std_init": -3}})


@pytest.mark.parametrize("outer", [50, 1000])
def test_the_env_is_made_again_with_its_tightest_time_limit(outer):
    env = gym.wrappers.TimeLimit(gym.make("MountainCar-v0"), outer)
    agent = ALGORITHMS["PPO"](env, seek_novelty=False)  # or it might reach the goal
    assert lengths(deepcopy(agent).learn(1)) == [min(outer, 200)]
