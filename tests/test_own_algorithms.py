"""Algorithms, losses, distributions and step rules that users write on the public hooks."""

import ast
import io
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from torch.distributions import AffineTransform, Beta, Categorical, TransformedDistribution

from examples import own_algorithm
from examples.own_algorithm import LeaveOneOut, VTrace
from pgagents import PPO, ActorCritic, BaseAgent, Reinforce, evaluate_policy
from pgagents.learning import ActionDistribution, Learner, Options, StepRule, Steps
from pgagents.networks import weights as weights_module
from tests.agents import actor_weights, assert_same_run, record_batches
from tests.maths.access import assign, flat, randomize
from tests.maths.toy_envs import Bandit, Drift, Recorded


def reloaded(agent, **arguments):
    agent.save(file := io.BytesIO())
    return type(agent).load(file, **arguments)


@pytest.mark.parametrize("algorithm", [LeaveOneOut, VTrace])
def test_the_examples_learn_cartpole(algorithm):
    agents = (algorithm("MlpPolicy", "CartPole-v1", seed=seed) for seed in range(3))
    trained = (agent.learn(total_timesteps=15_000) for agent in agents)
    assert np.median([evaluate_policy(x, "CartPole-v1", 3, seed=0)[0] for x in trained]) > 300


@pytest.mark.parametrize("algorithm", [LeaveOneOut, VTrace])
def test_the_examples_resume_exactly_without_trust(algorithm):
    agent = algorithm("MlpPolicy", "CartPole-v1", seed=0).learn(45)
    assert_same_run(reloaded(agent).learn(20), agent.learn(20))


def test_the_example_runs_on_documented_names_alone(tmp_path, monkeypatch, capsys):
    reference = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")
    for node in ast.walk(ast.parse(Path(own_algorithm.__file__).read_bytes())):
        assert not getattr(node, "attr", "").startswith("_") or node.attr == "__name__"
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pgagents"):
            assert all(f"::: {node.module}.{name.name}\n" in reference for name in node.names)
    monkeypatch.chdir(tmp_path)
    own_algorithm.main(["--steps", "100"])
    assert capsys.readouterr().out.count("after 200 steps") == 2


def test_leave_one_out_takes_exactly_its_formulas_step():
    env = Recorded(Bandit(spaces.Discrete(2), pay=lambda action: 1.0 + 3 * action))
    agent = LeaveOneOut("LinearPolicy", env, optimizer="sgd", learning_rate=1.0, seed=0).learn(8)
    actions = np.array([step.action for step in env.steps])
    returns = 1.0 + 3 * actions
    expected = (returns - (returns.sum() - returns) / 7) @ (np.eye(2)[actions] - 0.5) / 8
    assert expected.any()
    assert_allclose(flat(agent.policy.actor), expected, atol=1e-6)


@pytest.mark.parametrize("make", [Reinforce.textbook, ActorCritic.textbook, LeaveOneOut, VTrace])
def test_nothing_is_added_to_the_equations_of(make):
    assert make("MlpPolicy", "Pendulum-v1").additions == []


def test_the_defaults_list_their_additions():
    names = [type(part).__name__ for part in ActorCritic("MlpPolicy", "CartPole-v1").additions]
    assert names == ["Novelty", "AdvantageNormalization", "CenteredValues", "Caution", "Barrier"]


def test_an_option_that_a_new_algorithm_would_ignore_is_refused():
    with pytest.raises(TypeError, match="seek_novelty"):
        VTrace("MlpPolicy", "CartPole-v1", seek_novelty=True)


class ByWeights(BaseAgent):
    def batch_plan(self):
        return Steps(40)

    def train(self, batch):
        pi = self.actor.evaluate(batch)
        self.actor.ascend(pi.grad_log_prob(batch.rewards + np.sin(batch.times)) / batch.n_steps)


class ByLoss(ByWeights):
    def train(self, batch):
        pi = self.actor.forward(batch)
        weights = pi.tensor(batch.rewards + np.sin(batch.times))
        self.actor.descend(pi, -(weights * pi.log_prob).mean())


class Momentum(StepRule):
    def step(self, weights, gradient, size, probe):
        self.state["velocity"] = 0.5 * self.state.get("velocity", 0) + gradient
        weights.add(size * self.state["velocity"])


RULES = ["natural", "sgd", "bounded", "rmsprop", Momentum]
MIXED = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 4, (2,)), spaces.MultiBinary(2)])


def trained(algorithm, policy, env, **options):
    agent = algorithm(policy, env, normalize_observations=False, seed=0, **options)
    start = flat(randomize(agent.policy.actor, scale=0.1))
    return flat(agent.learn(total_timesteps=80).policy.actor) - start


def assert_same_steps(first, second):
    assert np.abs(first).max() > 0
    assert np.linalg.norm(first - second) < 2e-3 * np.linalg.norm(first)


@pytest.mark.parametrize("optimizer", RULES)
@pytest.mark.parametrize("policy", ["MlpPolicy", "MlpLstmPolicy"])
def test_a_loss_gives_the_same_steps_as_its_weights(policy, optimizer):
    options = {"optimizer": optimizer, "ent_coef": 0.1}
    assert_same_steps(*(trained(x, policy, "Pendulum-v1", **options) for x in (ByWeights, ByLoss)))


@pytest.mark.parametrize(
    ("env", "masked"), [("Taxi", True), (lambda: Bandit(MIXED, pay=lambda x: x[0]), False)]
)
def test_also_with_masks_and_mixed_actions(env, masked):
    options = {"optimizer": "sgd", "learning_rate": 0.1, "ent_coef": 1, "use_action_masks": masked}
    assert_same_steps(*(trained(x, "MlpPolicy", env, **options) for x in (ByWeights, ByLoss)))


@pytest.mark.parametrize("optimizer", RULES)
@pytest.mark.parametrize("device", ["cpu"] + ["cuda"] * torch.cuda.is_available())
def test_gradients_and_steps_can_stay_tensors(optimizer, device, monkeypatch):
    expected = trained(ByLoss, "MlpPolicy", "Pendulum-v1", optimizer=optimizer)
    monkeypatch.setattr(weights_module, "accelerator", lambda _: torch.device(device))
    monkeypatch.setattr("pgagents.networks.numpy_backend.is_viewable", lambda _: False)
    add, kinds = weights_module.Weights.add, set()
    monkeypatch.setattr(
        weights_module.Weights, "add", lambda self, step: (kinds.add(type(step)), add(self, step))
    )
    found = trained(ByLoss, "MlpPolicy", "Pendulum-v1", optimizer=optimizer, device=device)
    assert_same_steps(expected, found)
    assert kinds <= {torch.Tensor}


def test_an_own_step_rule_is_applied_and_saved():
    def agent(optimizer):
        env, options = Bandit(spaces.Discrete(2)), {"episodes_per_update": 5, "seed": 0}
        return Reinforce.textbook("LinearPolicy", env, optimizer=optimizer, **options).learn(5)

    plain, own = agent("sgd"), agent(Momentum)
    first = actor_weights(plain)
    twin = reloaded(own, env=Bandit(spaces.Discrete(2)), custom_objects={"optimizer": Momentum})
    assert_allclose(actor_weights(twin.learn(5)), actor_weights(plain.learn(5)) + first / 2)


@pytest.mark.parametrize(
    ("base", "options"),
    [
        (Reinforce, {"episodes_per_update": 1}),
        (ActorCritic, {"n_steps": 1, "gae_lambda": 0.5}),
        (PPO, {"n_steps": 1, "n_epochs": 1}),
        (ByLoss, {}),
    ],
)
def test_an_extra_loss_adds_its_gradient(base, options):
    class Pulled(base):
        def extra_loss(self, pi):
            return (pi.outputs[:, 0] - 3).square().mean()

    def step(algorithm):
        rule = {"optimizer": "sgd", "learning_rate": 0.1, "seed": 0}
        agent = algorithm("LinearPolicy", Bandit(spaces.Discrete(2)), **rule | options)
        return flat(agent.learn(40 if base is ByLoss else 1).policy.actor)

    assert_allclose(step(Pulled) - step(base), [0.1 * 2 * 3, 0], atol=1e-6)


def test_weights_and_losses_of_the_wrong_shape_are_refused():
    agent = ByWeights("MlpPolicy", "CartPole-v1")
    batches = record_batches(agent)
    agent.learn(total_timesteps=40)
    with pytest.raises(ValueError, match=r"each of 40 steps, not shape \(40, 1\)"):
        agent.actor.evaluate(batches[0]).grad_log_prob(np.ones((40, 1)))
    pi = agent.actor.forward(batches[0])
    with pytest.raises(TypeError, match="tensor of one number"):
        agent.actor.descend(pi, pi.log_prob)


@pytest.mark.parametrize("n_envs", [1, 2])
def test_a_batch_has_the_log_probabilities_of_whichever_policy_acted(n_envs):
    agent = ByWeights("LinearPolicy", lambda: Bandit(spaces.Discrete(2)), n_envs=n_envs, seed=0)
    batches = record_batches(agent)
    assign(agent.learn(total_timesteps=10 * n_envs).policy.actor, np.log([0.2, 0.8]))
    agent.learn(total_timesteps=30 * n_envs)
    is_early, later = np.arange(40 * n_envs) % 40 < 10, np.array([0.2, 0.8])[batches[0].actions]
    assert_allclose(np.exp(batches[0].log_probs), np.where(is_early, 0.5, later), rtol=1e-5)


class BetaActions(ActionDistribution):
    def n_outputs(self):
        return 2 * self.action_size

    def in_torch(self, outputs):
        return Beta(*(1 + outputs.exp()).chunk(2, dim=1))

    def to_action(self, draws):
        low, high = torch.tensor(self.space.low), torch.tensor(self.space.high)
        return low + (high - low) * draws


class StretchedBeta(BetaActions):
    """torch knows neither its mode nor its entropy."""

    def in_torch(self, outputs):
        return TransformedDistribution(super().in_torch(outputs), [AffineTransform(10, 10)])

    def to_action(self, draws):
        return draws

    def best(self, outputs):
        return 10 + 10 * super().in_torch(outputs).mean


class Softmax(ActionDistribution):
    def n_outputs(self):
        return self.space.n

    def in_torch(self, outputs):
        return Categorical(logits=outputs)


@pytest.mark.parametrize(
    ("algorithm", "distribution", "n_envs"),
    [(ActorCritic, BetaActions, 1), (PPO, StretchedBeta, 4)],
)
def test_an_own_distribution_learns_and_leaves_torchs_generator(algorithm, distribution, n_envs):
    def env():
        return Bandit(spaces.Box(10, 20, (1,)), pay=lambda action: -abs(action[0] - 18))

    before, kwargs = torch.get_rng_state(), {"distribution": distribution}
    options = {"n_envs": n_envs, "n_steps": 32 // n_envs, "ent_coef": 1e-3, "seed": 0}
    agent = algorithm("MlpPolicy", env, policy_kwargs=kwargs, **options).learn(1000)
    assert agent.predict(0, deterministic=True)[0] == pytest.approx([18], abs=0.5)
    assert agent.predict([0, 0])[0].shape == (2, 1)
    assert agent.logger.name_to_value["train/entropy_loss"] < np.inf
    assert torch.equal(before, torch.get_rng_state())


def test_an_own_distributions_gradient_is_autograds():
    env = Recorded(Bandit(spaces.Discrete(3, start=5), pay=float))
    options = {"learning_rate": 1.0, "episodes_per_update": 9, "seed": 0}
    module = torch.nn.Linear(1, 3, bias=False)
    assign(module, np.zeros(3))
    agent = Reinforce.textbook(module, env, policy_kwargs={"distribution": Softmax}, **options)
    assert_allclose(agent.action_probabilities(0), [1 / 3] * 3)
    agent.learn(9)
    actions = np.array([step.action for step in env.steps])
    assert_allclose(flat(module), actions @ (np.eye(3)[actions - 5] - 1 / 3) / 9, atol=1e-5)


def test_an_agent_with_an_own_distribution_resumes_exactly():
    kwargs = {"distribution": BetaActions}
    options = {"policy_kwargs": kwargs, "n_steps": 8, "max_episode_steps": 10, "seed": 0}
    agent = ActorCritic("MlpPolicy", "Pendulum-v1", **options).learn(3)
    assert_same_run(reloaded(agent, custom_objects=kwargs).learn(3), agent.learn(3))


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        ("Pendulum-v1", {"policy_kwargs": {"distribution": Beta}}, "subclass ActionDistribution"),
        (Bandit(MIXED), {}, "not nested"),
        ("CartPole-v1", {"use_action_masks": True}, "built-in distribution"),
        ("CartPole-v1", {"critic": "q"}, "does not go with distribution"),
    ],
)
def test_what_an_own_distribution_cannot_do_is_refused(env, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        ActorCritic("MlpPolicy", env, **{"policy_kwargs": {"distribution": Softmax}} | options)


@pytest.mark.parametrize("policy", ["MlpPolicy", "MlpLstmPolicy"])
@pytest.mark.parametrize("actions", [spaces.Discrete(3, start=-1), spaces.Box(2, 8, (2,))])
def test_a_learner_makes_the_batch_that_a_collector_would(policy, actions):
    env = Recorded(Drift(actions))
    agent = LeaveOneOut(policy, env, n_episodes=2, policy_kwargs={"log_std_init": -2}, seed=0)
    agent.train = (batches := []).append
    agent.learn(2)
    n = batches[0].last[0] + 1
    observations = [*(step.state for step in env.steps[:n]), batches[0].final.rows[0]]
    taken = [step.action for step in env.steps[:n]]
    made = agent.learner.batch_of(observations, taken, batches[0].rewards[:n])
    assert_array_equal(made.seen.rows, batches[0].seen.rows[:n])
    assert_allclose(made.actions, batches[0].actions[:n], atol=1e-5)
    assert_allclose(made.log_probs, batches[0].log_probs[:n], atol=1e-3)
    with pytest.raises(ValueError, match="one observation more"):
        agent.learner.batch_of(observations[1:], taken, made.rewards)


def test_a_learner_needs_no_env():
    learner = Learner("MlpPolicy", spaces.Discrete(1), MIXED, Options.read({"seed": 0}))

    def train(batch):
        pi = learner.actor.evaluate(batch)
        learner.actor.ascend(pi.grad_log_prob(batch.rewards - batch.rewards.mean()))

    for _ in range(20):
        actions = learner.predictor.predict(np.zeros(64, int))[0]
        learner.update(learner.batch_of(np.zeros(65, int), actions, actions[0] == 2), train)
    assert (learner.predictor.predict(np.zeros(100, int))[0][0] == 2).mean() > 0.9


def test_a_subclass_cannot_take_the_name_of_a_part():
    with pytest.raises(AttributeError, match="actor is a part of every agent"):
        VTrace("MlpPolicy", gym.make("CartPole-v1")).actor = None
