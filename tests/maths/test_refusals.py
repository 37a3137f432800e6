"""Combinations that make no sense are refused, with the reason."""

import pytest
from gymnasium import spaces

from pgagents import PPO, ActorCritic, Reinforce
from tests.maths.toy_envs import Drift

REFUSED = [
    (Reinforce, {"returns": "trajectory", "objective": "start_state"}, "already estimates"),
    (Reinforce, {"update": "step", "episodes_per_update": 4}, "averages nothing"),
    (Reinforce, {"update": "step", "optimizer": "natural"}, "on a batch"),
    (Reinforce, {"objective": "average"}, "use ActorCritic"),
    (Reinforce, {"baseline": None, "critic_learning_rate": 0.1}, "no critic"),
    (ActorCritic, {"objective": "average", "gamma": 0.9}, "no discount"),
    (ActorCritic, {"n_steps": 1, "optimizer": "natural"}, "on a batch"),
    (ActorCritic, {"optimizer": "natural", "learning_rate": 0.1}, "step size is step_kl"),
    (ActorCritic, {"optimizer": "adam", "step_kl": 0.1}, "step size is learning_rate"),
    (PPO, {"objective": "average"}, "use ActorCritic"),
]


@pytest.mark.parametrize(("agent_class", "options", "reason"), REFUSED)
def test_options_that_contradict_each_other(agent_class, options, reason):
    with pytest.raises(ValueError, match=reason):
        agent_class("MlpPolicy", Drift(), **options)


@pytest.mark.parametrize(
    "options", [{"critic": "q"}, {"policy_kwargs": {"features": lambda state, action: [1.0]}}]
)
def test_a_sum_over_actions_needs_discrete_ones(options):
    with pytest.raises(ValueError, match="needs Discrete actions"):
        ActorCritic("LinearPolicy", Drift(spaces.Box(-1, 1)), **options)


@pytest.mark.parametrize(
    ("agent_class", "options"), [(Reinforce, {"update": "step"}), (ActorCritic, {"n_steps": 1})]
)
def test_memory_cannot_learn_from_single_steps(agent_class, options):
    with pytest.raises(ValueError, match="learns from sequences"):
        agent_class("MlpLstmPolicy", Drift(), **options)


def test_the_average_objective_needs_a_task_that_never_ends():
    agent = ActorCritic.textbook("LinearPolicy", Drift(), objective="average", seed=0)
    with pytest.raises(ValueError, match="never end"):
        agent.learn(total_timesteps=100)


@pytest.mark.parametrize("answer", [float("nan"), [1.0, 2.0], None])
def test_a_baseline_must_give_one_finite_number(answer):
    agent = Reinforce.textbook("LinearPolicy", Drift(), baseline=lambda state: answer, seed=0)
    with pytest.raises(ValueError, match="one finite number"):
        agent.learn(1)
