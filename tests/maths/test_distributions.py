"""The closed forms, against torch.distributions and autograd."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from torch import distributions as td

from pgagents import DivergenceError
from pgagents.spaces import ActionCodec
from pgagents.spaces.distributions import Categorical, Gaussian


def categorical(logits):
    return td.Categorical(logits=logits)


def bits(logits):
    return td.Independent(td.Bernoulli(logits=logits), 1)


def normal(means, log_stds):
    return td.Independent(td.Normal(means, log_stds.exp()), 1)


# A space, its number of outputs, and torch's version of each of its independent parts.
CASES = {
    "discrete": (spaces.Discrete(4), 4, lambda x: [categorical(x)]),
    "one choice": (spaces.Discrete(1), 1, lambda x: [categorical(x)]),
    "bits": (spaces.MultiBinary(3), 3, lambda x: [bits(x)]),
    "box": (spaces.Box(-1, 1, (2,)), 4, lambda x: [normal(x[:, :2], x[:, 2:])]),
    "choices": (
        spaces.MultiDiscrete([2, 3]),
        5,
        lambda x: [categorical(x[:, :2]), categorical(x[:, 2:])],
    ),
    "mixed": (
        spaces.Tuple(
            [spaces.Box(-1, 1, (2,)), spaces.Discrete(3), spaces.MultiBinary(2), spaces.Box(0, 1)]
        ),
        11,
        lambda x: [
            normal(x[:, :2], x[:, 8:10]),
            categorical(x[:, 2:5]),
            bits(x[:, 5:7]),
            normal(x[:, 7:8], x[:, 10:]),
        ],
    ),
}
TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}


class Pair:
    """Ours and torch's, at the same random outputs."""

    def __init__(self, name: str, count: int = 20, seed: int = 0) -> None:
        space, width, build = CASES[name]
        self.rng = np.random.default_rng(seed)
        self.ours = ActionCodec(space).distribution
        self.outputs = self.rng.normal(size=(count, width)).astype(np.float32)
        self.tensor = torch.tensor(self.outputs, dtype=torch.float64, requires_grad=True)
        self.parts = build(self.tensor)

    def draw(self, outputs):
        return self.ours.sample(outputs, self.ours.noise(self.rng, len(outputs)))

    def torch_log_prob(self, actions):
        whole = torch.tensor(actions, dtype=torch.float64).reshape(len(actions), -1)
        pieces = whole.split([part.event_shape.numel() for part in self.parts], dim=1)
        return sum(
            part.log_prob(piece if part.event_shape else piece[:, 0])
            for part, piece in zip(self.parts, pieces, strict=True)
        )

    def slope(self, values):
        return torch.autograd.grad(values.sum(), self.tensor)[0]


each_case = pytest.mark.parametrize("name", CASES)


@each_case
def test_log_prob_and_score(name):
    pair = Pair(name)
    actions = pair.draw(pair.outputs)
    expected = pair.torch_log_prob(actions)
    assert_allclose(pair.ours.log_prob(pair.outputs, actions), expected.detach(), **TOLERANCE)
    assert_allclose(pair.ours.score(pair.outputs, actions), pair.slope(expected), **TOLERANCE)


@each_case
def test_entropy_and_its_gradient(name):
    pair = Pair(name)
    expected = sum(part.entropy() for part in pair.parts)
    assert_allclose(pair.ours.entropy(pair.outputs), expected.detach(), **TOLERANCE)
    assert_allclose(pair.ours.entropy_gradient(pair.outputs), pair.slope(expected), **TOLERANCE)


@each_case
def test_kl(name):
    old, new = Pair(name), Pair(name, seed=1)
    expected = sum(map(td.kl_divergence, old.parts, new.parts, strict=True))
    assert_allclose(old.ours.kl(old.outputs, new.outputs), expected.detach(), **TOLERANCE)
    assert_allclose(old.ours.kl(old.outputs, old.outputs), 0, atol=1e-6)


@each_case
def test_the_mode_and_a_single_row(name):
    pair = Pair(name)
    modes = torch.cat([part.mode.detach().reshape(20, -1) for part in pair.parts], dim=1)
    assert_allclose(pair.ours.mode(pair.outputs).reshape(20, -1), modes)
    noise = pair.ours.noise(pair.rng, 20)
    batch = pair.ours.sample(pair.outputs, noise)
    assert_array_equal(pair.ours.sample(pair.outputs[3], noise[3]), batch[3])
    assert_array_equal(pair.ours.mode(pair.outputs[3]), pair.ours.mode(pair.outputs)[3])


@each_case
def test_samples_have_a_score_of_mean_zero_whose_covariance_is_the_fisher_matrix(name):
    """The first holds only if samples follow π; natural steps rely on the second."""
    pair, count = Pair(name, count=1), 40_000
    outputs = pair.outputs.repeat(count, axis=0)
    scores = pair.ours.score(outputs, pair.draw(outputs)).astype(np.float64)

    def divergence(new):
        return sum(map(td.kl_divergence, pair.parts, CASES[name][2](new), strict=True)).sum()

    width = outputs.shape[1]
    fisher = torch.autograd.functional.hessian(divergence, pair.tensor).reshape(width, width)
    products = scores[:, :, None] * scores[:, None, :]
    for samples, expected in ((scores, 0), (products, fisher.numpy())):
        error = np.abs(samples.mean(axis=0) - expected)
        assert (error <= 4.5 * samples.std(axis=0) / count**0.5 + 1e-9).all()


def test_a_six_dimensional_unit_gaussian_has_one_log_probability():
    log_prob = Gaussian(6).log_prob(np.zeros((1, 12)), np.zeros((1, 6)))
    assert_allclose(log_prob, [-5.5136], atol=1e-4)


def test_a_gaussian_refuses_to_draw_nan():
    with pytest.raises(DivergenceError, match="NaN"):
        Gaussian(1).sample(np.array([np.nan, 0], np.float32), np.ones(1, np.float32))


@pytest.mark.parametrize("name", ["discrete", "bits", "choices"])
def test_saturated_logits_keep_a_gradient_and_stay_finite(name):
    pair = Pair(name)
    ours, outputs = pair.ours, pair.outputs * 1e4
    unlikely = ours.mode(-outputs)
    assert_allclose(np.abs(ours.score(outputs, unlikely)).max(axis=1), 1)
    results = ours.log_prob(outputs, unlikely), ours.kl(outputs, -outputs), ours.entropy(outputs)
    assert all(np.isfinite(result).all() for result in (*results, ours.entropy_gradient(outputs)))


def by_mask(logits, legal):
    return ActionCodec(spaces.Discrete(len(legal))).apply_masks(logits, legal)


def by_minus_infinity(logits, legal):
    """As a user's own module would rule actions out."""
    return np.where(legal, logits, np.float32(-np.inf))


@pytest.mark.parametrize("rule_out", [by_mask, by_minus_infinity])
@pytest.mark.parametrize(("count", "kept"), [(5, [0, 2, 3]), (1400, [700])])
def test_ruling_actions_out_leaves_the_distribution_over_the_rest(rule_out, count, kept):
    rng, legal = np.random.default_rng(0), np.isin(np.arange(count), kept)
    old, new = rng.normal(size=(2, 200, count)).astype(np.float32)
    whole, rest, masked = Categorical(count), Categorical(len(kept)), rule_out(old, legal)
    actions = whole.sample(masked, whole.noise(rng, 200))
    assert set(actions.tolist()) == set(kept)
    ranks, small = np.searchsorted(kept, actions), old[:, kept]

    assert_allclose(whole.log_prob(masked, actions), rest.log_prob(small, ranks), **TOLERANCE)
    assert_allclose(whole.entropy(masked), rest.entropy(small), **TOLERANCE)
    divergence = whole.kl(masked, rule_out(new, legal))
    assert_allclose(divergence, rest.kl(small, new[:, kept]), **TOLERANCE)
    for found, expected in (
        (whole.probabilities(masked), rest.probabilities(small)),
        (whole.score(masked, actions), rest.score(small, ranks)),
        (whole.entropy_gradient(masked), rest.entropy_gradient(small)),
    ):
        assert_allclose(found[:, kept], expected, **TOLERANCE)
        assert not found[:, ~legal].any()


def test_a_mask_touches_only_the_choices_of_a_mixed_space():
    pair = Pair("mixed", count=200)
    masks = np.tile([False, True, False], (200, 1))
    masked = ActionCodec(CASES["mixed"][0]).apply_masks(pair.outputs, masks)
    assert (pair.draw(masked)[:, 2] == 1).all()
    expected = sum(part.entropy() for part in pair.parts) - pair.parts[1].entropy()
    assert_allclose(pair.ours.entropy(masked), expected.detach(), **TOLERANCE)


@each_case
def test_the_barrier_is_the_gradient_of_the_mean_log_probability_of_the_choices(name):
    pair = Pair(name)
    total = 0 * pair.tensor.sum()
    for part in pair.parts:
        if isinstance(part, td.Categorical):
            total = total + part.logits.mean(dim=1).sum()
        elif isinstance(bit := part.base_dist, td.Bernoulli):
            total = total + (bit.probs * (1 - bit.probs)).log().sum() / 2
    assert_allclose(pair.ours.barrier_gradient(pair.outputs), pair.slope(total), **TOLERANCE)


def test_the_barrier_leaves_illegal_actions_alone():
    codec = ActionCodec(spaces.Discrete(3))
    outputs = codec.apply_masks(np.log(np.float32([[1, 5, 3]])), np.array([[True, False, True]]))
    assert_allclose(codec.distribution.barrier_gradient(outputs), [[0.25, 0, -0.25]], atol=1e-6)
