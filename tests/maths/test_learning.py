"""Toy tasks with a known best policy, and the online agent's memory."""

import gc
import tracemalloc

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose

from pgagents import PPO, ActorCritic, BaseCallback, Reinforce
from tests.maths import tiny_mdp
from tests.maths.toy_envs import Bandit, Drift, Script

TABULAR = {
    "reinforce": (Reinforce, {"learning_rate": 0.05}),
    "each step": (Reinforce, {"learning_rate": 0.1, "update": "step", "baseline": "value"}),
    "trajectory": (Reinforce, {"learning_rate": 0.1, "returns": "trajectory", "baseline": "mean"}),
    "online V": (ActorCritic, {"learning_rate": 0.1}),
    "online Q": (ActorCritic, {"learning_rate": 0.1, "critic": "q"}),
    "traces": (ActorCritic, {"learning_rate": 0.1, "gae_lambda": 0.8}),
}


@pytest.mark.parametrize("name", TABULAR)
def test_textbook_agents_give_up_a_small_reward_for_a_later_large_one(name):
    agent_class, options = TABULAR[name]
    detour = tiny_mdp.TinyMdp(
        moves=[[[0, 0, 1], [0, 1, 0]], [[0, 0, 1], [0, 0, 1]]],
        rewards=[[1, 0], [4, 0]],
        logits=np.zeros((2, 2)),
    )
    agent = agent_class.textbook("LinearPolicy", detour, gamma=1, seed=0, **options).learn(300)
    probabilities = agent.action_probabilities([0, 1])
    assert probabilities[0, 1] > 0.9
    assert probabilities[1, 0] > 0.9


@pytest.mark.parametrize(
    ("agent_class", "options"),
    [
        (Reinforce, {"episodes_per_update": 32}),
        (ActorCritic, {"n_steps": 32}),
        (PPO, {"n_steps": 64, "batch_size": 32, "n_epochs": 2}),
    ],
)
@pytest.mark.parametrize("step", [{"step_kl": 0.02}, {"learning_rate": 0.01}], ids=str)
def test_a_gaussian_finds_the_best_action_and_narrows(agent_class, options, step):
    env = Bandit(spaces.Box(100, 200), pay=lambda action: -abs(action.item() - 170))
    kwargs = {"net_arch": [8], "log_std_init": 0}
    agent = agent_class("MlpPolicy", env, policy_kwargs=kwargs, seed=0, **options, **step)
    agent.learn(2500)
    assert agent.predict(0, deterministic=True)[0] == pytest.approx(170, abs=5)
    assert agent.predict(np.zeros(200, int))[0].std() < 35  # it starts at 50, before clipping


@pytest.mark.parametrize(
    "options",
    [
        {"n_steps": 1, "optimizer": "sgd", "learning_rate": 0.1, "critic_learning_rate": 0.05},
        {"n_steps": 32, "optimizer": "natural", "step_kl": 0.02},
    ],
    ids=["online", "batched"],
)
def test_the_average_objective_learns_the_best_reward_per_step(options):
    # Action 0 pays 1 and stays. Action 1 pays 0, then 5 on the way back: 2.5 a step.
    loop = tiny_mdp.TinyMdp(
        moves=[[[1, 0, 0], [0, 1, 0]], [[1, 0, 0], [1, 0, 0]]],
        rewards=[[1, 0], [5, 5]],
        logits=np.zeros((2, 2)),
    )
    agent = ActorCritic("LinearPolicy", loop, objective="average", seed=0, **options)
    agent.learn(total_timesteps=3000)
    assert agent.action_probabilities(0)[1] > 0.95
    assert agent.average_reward == pytest.approx(2.5, abs=0.15)
    if options["n_steps"] == 1:  # a batched critic also fits targets from the earlier policies
        assert agent.value(1) - agent.value(0) == pytest.approx(2.5, abs=0.3)


@pytest.mark.parametrize("options", [{}, {"gae_lambda": 0.8}, {"critic": "q"}], ids=str)
def test_the_online_critic_converges_to_the_values(options):
    rates = {"learning_rate": 0, "critic_learning_rate": 0.5}
    agent = ActorCritic.textbook(
        "LinearPolicy", Script([1, 2, 3]), gamma=0.5, seed=0, **rates, **options
    )
    assert_allclose(agent.learn(60).value([0, 1, 2]), [2.75, 3.5, 3], atol=1e-3)


class MemoryGauge(BaseCallback):
    def __init__(self) -> None:
        self.bytes_at = dict.fromkeys((200, 1000))

    def _on_step(self):
        if self.num_timesteps in self.bytes_at:
            gc.collect()
            self.bytes_at[self.num_timesteps] = tracemalloc.get_traced_memory()[0]


@pytest.mark.parametrize("build", [ActorCritic, ActorCritic.textbook], ids=["default", "textbook"])
def test_the_online_agent_needs_no_finished_episode_and_its_memory_is_constant(build):
    agent = build("MlpPolicy", Drift(ends=False), n_steps=1, seed=0)

    value, gauge = agent.value(np.ones(3)), MemoryGauge()
    tracemalloc.start()
    try:
        agent.learn(total_timesteps=1000, callback=gauge)
    finally:
        tracemalloc.stop()
    assert gauge.bytes_at[1000] - gauge.bytes_at[200] < 800 * 24  # less than one float a step
    assert agent.num_episodes == 0
    assert agent.value(np.ones(3)) != value
