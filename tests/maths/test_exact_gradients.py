"""Each estimator's mean is the true gradient.

A real agent plays with its weights put back after every update, until it has met every possible
trajectory. Weighting each one's update by its probability gives the mean with no sampling error.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgagents import PPO, ActorCritic, BaseCallback, Reinforce
from tests.maths import tiny_mdp
from tests.maths.access import assign, flat
from tests.maths.toy_envs import Recorded

GAMMA = 0.6
START_STATE = {"objective": "start_state", "gamma": GAMMA}


class Freeze(BaseCallback):
    """Notes each update as a table [s, a], then undoes it."""

    def __init__(self, logits: np.ndarray) -> None:
        self.logits, self.updates = logits, []

    def _on_rollout_end(self):
        self._has_update = True

    def _on_training_start(self):
        self._has_update = False

    def _on_rollout_start(self):
        actor = self.model.policy.actor
        if self._has_update:
            self.updates.append(flat(actor).reshape(2, -1).T - self.logits)
        self._has_update = False
        assign(actor, self.logits.T)

    _on_training_end = _on_rollout_start


def play(agent_class, mdp, options, values=None, **budget):
    """The recorded env, and the updates of a textbook agent at a learning rate of 1."""
    env, freeze = Recorded(mdp), Freeze(mdp.logits)
    has_critic = agent_class is not Reinforce or options.get("baseline") == "value"
    options = options | {"critic_learning_rate": 0} if has_critic else options
    build = getattr(agent_class, "textbook", agent_class)
    agent = build("LinearPolicy", env, learning_rate=1, seed=0, **options)
    if has_critic:
        values = mdp.values(options["gamma"]) if values is None else values
        has_q = options.get("critic") == "q"
        table = mdp.action_values(values, options["gamma"]).T if has_q else values
        assign(agent.policy.critic, table)
    agent.learn(**budget, callback=freeze)
    return env, np.array(freeze.updates)


def moments(outcomes, updates, chance):
    """The exact mean and total variance of an update that depends only on the outcome."""
    by_outcome = {}
    for outcome, update in zip(map(tuple, outcomes), updates, strict=True):
        assert np.abs(by_outcome.setdefault(outcome, update) - update).max() < 1e-5
    chances = np.array([chance(outcome) for outcome in by_outcome])
    assert chances.sum() == pytest.approx(1), "some outcome never came up"
    table = np.array(list(by_outcome.values()))
    mean = np.tensordot(chances, table, 1)
    return mean, chances @ ((table - mean) ** 2).sum(axis=(1, 2))


def episode_moments(agent_class, options, values=None):
    mdp = tiny_mdp.episodic()
    env, updates = play(agent_class, mdp, options, values, total_episodes=250)
    if agent_class is not Reinforce:  # an update for each step
        starts = np.cumsum([0, *map(len, env.episodes)])[:-1]
        updates = np.add.reduceat(updates, starts)
    return moments(env.episodes, updates, mdp.chance)


ONE_STEP_PPO = {"n_steps": 1, "batch_size": 1, "n_epochs": 1, "optimizer": "sgd", "ent_coef": 0}
UNBIASED = {
    "return to go": (Reinforce, {}),
    "a step for each time step": (Reinforce, {"update": "step"}),
    "learned baseline": (Reinforce, {"baseline": "value"}),
    "learned baseline, each step": (Reinforce, {"baseline": "value", "update": "step"}),
    "own baseline": (Reinforce, {"baseline": lambda state: 7.0 - 5 * state}),
    "online V": (ActorCritic, {}),
    "online Q": (ActorCritic, {"critic": "q"}),
    "traces": (ActorCritic, {"gae_lambda": 0.7}),
    "traces, Q": (ActorCritic, {"gae_lambda": 0.7, "critic": "q"}),
    "PPO's first step": (PPO, ONE_STEP_PPO | {"normalize_advantage": False}),
}


@pytest.mark.parametrize("objective", [{"gamma": 1.0}, START_STATE], ids=["sum", "start_state"])
@pytest.mark.parametrize("name", UNBIASED)
def test_the_mean_update_is_the_gradient_of_the_start_value(name, objective):
    agent_class, options = UNBIASED[name]
    mean, _ = episode_moments(agent_class, options | objective)
    assert_allclose(mean, tiny_mdp.episodic().start_value_gradient(objective["gamma"]), atol=1e-5)


@pytest.mark.parametrize("gamma", [1.0, GAMMA])
@pytest.mark.parametrize("baseline", [None, "value"])
def test_the_trajectory_weight_needs_no_start_state_objective(gamma, baseline):
    options = {"returns": "trajectory", "gamma": gamma, "baseline": baseline}
    mean, _ = episode_moments(Reinforce, options)
    assert_allclose(mean, tiny_mdp.episodic().start_value_gradient(gamma), atol=1e-5)


def test_the_discounted_objective_leaves_gamma_to_the_t_out():
    mdp = tiny_mdp.episodic()
    moves = np.einsum("sa,sat->st", mdp.policy, mdp.moves[..., :-1])
    visits = np.linalg.inv(np.eye(mdp.size) - moves)[0]
    advantages = mdp.action_values(mdp.values(GAMMA), GAMMA) - mdp.values(GAMMA)[:, None]
    mean, _ = episode_moments(Reinforce, {"gamma": GAMMA})
    assert_allclose(mean, visits[:, None] * mdp.policy * advantages, atol=1e-5)
    assert np.abs(mean - mdp.start_value_gradient(GAMMA)).max() > 0.1


def test_a_wrong_critic_biases_one_step_errors_but_not_full_traces():
    gradient, wrong = tiny_mdp.episodic().start_value_gradient(GAMMA), np.array([1.0, -4, 9])
    one_step, _ = episode_moments(ActorCritic, START_STATE, wrong)
    full, _ = episode_moments(ActorCritic, START_STATE | {"gae_lambda": 1.0}, wrong)
    assert np.abs(one_step - gradient).max() > 0.1
    assert_allclose(full, gradient, atol=1e-5)


def test_each_refinement_cuts_the_variance():
    trajectory, to_go, baseline, v_critic, q_critic = (
        episode_moments(agent_class, options | {"gamma": 1.0})[1]
        for agent_class, options in [
            (Reinforce, {"returns": "trajectory"}),
            (Reinforce, {}),
            (Reinforce, {"baseline": "value"}),
            (ActorCritic, {}),
            (ActorCritic, {"critic": "q"}),
        ]
    )
    assert trajectory > to_go > 5 * baseline
    assert baseline > v_critic > q_critic


@pytest.mark.parametrize(
    "options", [{"baseline": "mean"}, {"episodes_per_update": 3}], ids=["mean", "three episodes"]
)
def test_estimators_that_span_episodes_are_unbiased_and_less_noisy(options):
    """These have too many outcomes to list, so they are sampled."""
    mdp = tiny_mdp.episodic()
    _, updates = play(Reinforce, mdp, options | {"gamma": 1.0}, total_episodes=3000)
    errors = np.abs(updates.mean(axis=0) - mdp.start_value_gradient(1.0))
    assert (errors < 4 * updates.std(axis=0) / len(updates) ** 0.5).all()
    assert updates.var(axis=0).sum() < episode_moments(Reinforce, {"gamma": 1.0})[1] / 2


@pytest.mark.parametrize("critic", ["v", "q"])
def test_the_average_objective_follows_the_gradient_of_the_reward_per_step(critic):
    mdp = tiny_mdp.continuing()
    options = {"objective": "average", "gamma": 1.0, "critic": critic}
    env, updates = play(ActorCritic, mdp, options, mdp.differential_values(), total_timesteps=300)
    shares = mdp.stationary()
    mean, _ = moments(
        zip(env.steps), updates, lambda steps: shares[steps[0].state] * mdp.chance(steps)
    )
    assert_allclose(mean, mdp.average_reward_gradient(), atol=1e-5)
