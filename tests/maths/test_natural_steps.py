"""Natural steps: their direction, their length in KL divergence, and their guards."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from pgagents import ActorCritic, DivergenceError, Reinforce
from pgagents.learning.natural import NaturalRule, NaturalSettings
from pgagents.learning.rules import Probe
from pgagents.networks import Network
from tests.maths.access import assign, flat, randomize
from tests.maths.toy_envs import Bandit, Drift, Recorded

DAMPING, KL, COUNT = 0.03, 0.01, 200


class Batch:
    """Inputs, and noise that stands for a unit Gaussian's score at the outputs."""

    def __init__(self, module: nn.Module, n_inputs: int = 3, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.module, self.network = module, Network(nn.ModuleDict({"net": module}), "net")
        self.inputs = rng.normal(1, 2, (COUNT, n_inputs)).astype(np.float32)
        self.tape = self.network.record(self.inputs)
        self.noise = rng.normal(size=self.tape.outputs.shape).astype(np.float32)
        self.gradient = rng.normal(size=self.network.weights.size).astype(np.float32)

    def divergence(self) -> float:
        gaps = self.network.run(self.inputs) - self.tape.outputs
        return float((gaps**2).sum(axis=1).mean() / 2)

    def step(self, rule: NaturalRule, kl: float = KL, is_measured: bool = False) -> np.ndarray:
        before, divergence = flat(self.module), self.divergence if is_measured else None
        probe = Probe(COUNT, lambda: self.tape.backward(self.noise, True), divergence)
        rule.step(self.network.weights, self.gradient, kl, probe)
        return flat(self.module) - before

    def factors(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """A and G of each linear layer, by autograd."""
        values, passes = torch.tensor(self.inputs), []
        for layer in self.module:
            seen, values = values, layer(values)
            if isinstance(layer, nn.Linear):
                values.retain_grad()
                passes.append((nn.functional.pad(seen, (0, 1), value=1).detach().double(), values))
        values.backward(torch.tensor(self.noise))
        return [((a.T @ a).numpy() / COUNT, (y.grad.T @ y.grad).numpy() / COUNT) for a, y in passes]


def two_layers():
    return randomize(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)))


def rule_with(**settings):
    plain = {"damping": DAMPING, "longest_step": 1e6}
    return NaturalRule(NaturalSettings(**plain | settings))


def kronecker_direction(factors, gradient):
    """F⁻¹g, with each layer's damped F written out in full."""
    direction, first = np.zeros(len(gradient)), 0
    for a, g in factors:
        balance = np.sqrt((a.trace() / len(a)) / (g.trace() / len(g)))
        damped_a = a + DAMPING**0.5 * balance * np.eye(len(a))
        damped_g = g + DAMPING**0.5 / balance * np.eye(len(g))
        places = first + np.arange(len(a) * len(g))
        weights, biases = places[: -len(g)].reshape(len(g), -1), places[-len(g) :]
        order = np.column_stack([weights, biases]).ravel()
        direction[order] = np.linalg.solve(np.kron(damped_g, damped_a), gradient[order])
        first += len(places)
    return direction


def sized(direction, gradient):
    return direction * np.sqrt(2 * KL / (direction @ gradient))


def test_the_step_equals_the_explicit_kronecker_solution():
    batch = Batch(two_layers())
    expected = sized(kronecker_direction(batch.factors(), batch.gradient), batch.gradient)
    assert_allclose(batch.step(rule_with()), expected, atol=1e-6)


def test_the_factors_are_a_running_average_over_batches():
    module, rule, average = two_layers(), rule_with(decay=0.6, refresh_every=1), None
    for seed, rate in enumerate([1, 1 / 2, 0.4, 0.4]):  # a plain mean, until the decay takes over
        batch = Batch(module, seed=seed)
        new = [factor for pair in batch.factors() for factor in pair]
        average = [old + rate * (x - old) for old, x in zip(average or new, new, strict=True)]
        pairs = zip(average[::2], average[1::2], strict=True)
        expected = sized(kronecker_direction(pairs, batch.gradient), batch.gradient)
        assert_allclose(batch.step(rule), expected, atol=1e-6)


def test_the_cap_lets_steps_shrink_with_the_gradient():
    batch = Batch(two_layers())
    batch.gradient *= 1e-3
    expected = 0.5 * kronecker_direction(batch.factors(), batch.gradient)
    assert_allclose(batch.step(rule_with(longest_step=0.5)), expected, atol=1e-6)


def test_without_damping_one_layer_moves_by_the_asked_divergence():
    batch = Batch(randomize(nn.Sequential(nn.Linear(3, 2))))
    batch.noise = np.tile(np.float32([[1, 1], [1, -1]]), (COUNT // 2, 1))  # covariance exactly I
    batch.step(rule_with(damping=1e-12))
    assert batch.divergence() == pytest.approx(KL, rel=0.01)


def test_a_step_that_overshoots_is_shortened_along_its_direction():
    steps = []
    for is_measured in (False, True):
        batch = Batch(two_layers())
        batch.noise *= 0.01  # hides the curvature
        steps.append((batch.step(rule_with(), is_measured=is_measured), batch.divergence()))
    (long, long_kl), (short, short_kl) = steps
    assert long_kl > 10 * KL
    assert KL / 2 < short_kl < 2 * KL
    assert_allclose(short / np.linalg.norm(short), long / np.linalg.norm(long), atol=1e-4)


def test_a_step_that_damping_keeps_short_is_lengthened_as_far_as_the_cap():
    def step(is_measured, **settings):
        batch = Batch(randomize(nn.Sequential(nn.Linear(3, 2))))
        taken = batch.step(rule_with(damping=1e4, **settings), is_measured=is_measured)
        return taken, batch.divergence()

    assert step(False)[1] < KL / 100
    assert step(True)[1] == pytest.approx(KL, rel=0.01)
    assert_array_equal(step(True, longest_step=1e-2)[0], step(False, longest_step=1e-2)[0])


def test_a_layer_too_wide_to_invert_still_climbs():
    batch = Batch(randomize(nn.Sequential(nn.Linear(2000, 2))), n_inputs=2000)
    assert batch.step(rule_with(), is_measured=True) @ batch.gradient > 0
    assert KL / 4 < batch.divergence() < 2 * KL


@pytest.mark.parametrize("had_a_diagonal", [False, True])
def test_a_wide_layer_behind_a_convolution_gets_its_whole_factor(had_a_diagonal, monkeypatch):
    front = nn.Unflatten(1, (1, 20, 20)), nn.Conv2d(1, 1, 1), nn.Flatten()
    module, rule = nn.Sequential(*front, nn.Linear(400, 2)), rule_with(refresh_every=1)
    if had_a_diagonal:
        with monkeypatch.context() as patch:
            patch.setattr("pgagents.learning.natural.WIDEST_WITH_CONVOLUTIONS", 300)
            Batch(randomize(module), 400).step(rule)
    batch = Batch(randomize(module), 400)
    expected = kronecker_direction(batch.factors(), batch.gradient[2:])
    found = batch.step(rule)[2:]
    assert_allclose(found / np.linalg.norm(found), expected / np.linalg.norm(expected), atol=2e-4)


@pytest.mark.parametrize("zeroed", [["gradient"], ["noise"], ["inputs"], ["gradient", "noise"]])
def test_zeros_never_make_a_division_fail(zeroed):
    batch = Batch(two_layers())
    for name in zeroed:
        getattr(batch, name)[:] = 0
    step = batch.step(rule_with(longest_step=1.0))
    assert np.isfinite(step).all()
    assert step @ batch.gradient > 0 if batch.gradient.any() else not step.any()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("spoiled", ["gradient", "noise"])
def test_nan_reaches_neither_the_weights_nor_the_later_steps(spoiled):
    module, rule = two_layers(), rule_with()
    batch = Batch(module)
    getattr(batch, spoiled)[0] = np.nan
    with pytest.raises(DivergenceError):
        batch.step(rule)
    assert_array_equal(flat(module), flat(two_layers()))
    assert_array_equal(Batch(module).step(rule), Batch(two_layers()).step(rule_with()))


def one_update(env, policy="MlpPolicy", **options):
    """The mean KL divergence of an agent's first step, measured by torch."""
    env = Recorded(env)
    agent = Reinforce(
        policy, env, optimizer="natural", normalize_observations=False, seed=0, **options
    )
    start = flat(agent.policy.actor)
    agent.learn(options["episodes_per_update"])
    states = torch.tensor(np.array([step.state for step in env.steps]))

    def distribution():
        outputs = agent.policy(states).detach()
        if isinstance(env.action_space, spaces.Discrete):
            return torch.distributions.Categorical(logits=outputs)
        return torch.distributions.Normal(outputs[:, :1], outputs[:, 1:].exp())

    new = distribution()
    assign(agent.policy.actor, start)
    return torch.distributions.kl_divergence(distribution(), new).mean().item()


@pytest.mark.parametrize("actions", [spaces.Discrete(3), spaces.Box(-1, 1), spaces.Box(100, 900)])
@pytest.mark.parametrize("step_kl", [1e-4, 1e-3])
def test_an_agents_step_has_about_the_asked_divergence(step_kl, actions):
    measured = one_update(Drift(actions), step_kl=step_kl, episodes_per_update=40)
    assert step_kl / 4 < measured < 2 * step_kl


class NoLinearLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.norm = nn.Embedding(1, 4), nn.LayerNorm(4)
        self.convolution, self.offsets = nn.Conv1d(1, 1, 2), nn.Parameter(torch.zeros(3))

    def forward(self, features):
        embedded = self.norm(features @ self.embedding.weight)
        return self.convolution(embedded[:, None])[:, 0] + self.offsets


def test_parameters_outside_linear_layers_learn_too():
    module = randomize(NoLinearLayer())
    before = [parameter.detach().clone() for parameter in module.parameters()]
    options = {"optimizer": "natural", "step_kl": 0.02, "n_steps": 32, "seed": 0}
    agent = ActorCritic(module, Bandit(spaces.Discrete(3)), **options).learn(800)
    assert agent.action_probabilities(0)[2] > 0.9
    moved = dict(zip(dict(module.named_parameters()), before, strict=True))
    del moved["convolution.bias"]  # it shifts all logits alike
    for name, old in moved.items():
        assert (module.get_parameter(name) - old).abs().max() > 1e-3, name


def test_a_saturated_policy_stays_finite():
    module = nn.Linear(1, 2)
    assign(module, [500, -500, 0, 0])
    options = {"optimizer": "natural", "n_steps": 16, "seed": 0}
    ActorCritic(module, Bandit(spaces.Discrete(2)), **options).learn(100)
    assert_allclose(flat(module), [500, -500, 0, 0])
