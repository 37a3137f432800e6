"""The pure functions, on exact values and against their definitions as plain loops."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from pgagents import estimators

THREE_STEPS = np.array([2])


def test_returns_to_go():
    returns = estimators.returns_to_go(np.array([1, 2, 3]), 0.5, THREE_STEPS, np.zeros(1))
    assert_array_equal(returns, [2.75, 3.5, 3])


def test_returns_bootstrap_from_the_final_value_of_their_own_segment():
    returns = estimators.returns_to_go(np.ones(3), 0.5, np.array([1, 2]), np.array([8.0, 100.0]))
    assert_array_equal(returns, [3.5, 5, 51])


@pytest.mark.parametrize("discount", [0.0, 1e-200, 0.5, 0.999, 1.0])
@pytest.mark.parametrize("lengths", [[1], [1, 1, 1], [2], [64], [65], [3, 1, 200, 17, 1]])
def test_discounted_sums_equal_the_backward_loop(discount, lengths):
    terms = np.random.default_rng(0).normal(size=sum(lengths))
    last, untouched = np.cumsum(lengths) - 1, terms.copy()
    expected, total = [], 0.0
    for t in reversed(range(len(terms))):
        total = terms[t] + (0 if t in last else discount * total)
        expected.insert(0, total)
    assert_allclose(estimators.discounted_sums(terms, discount, last), expected, atol=1e-12)
    assert_array_equal(terms, untouched)


def test_trajectory_returns_repeat_each_segments_first():
    returns = estimators.trajectory_returns(np.arange(6.0) + 1, np.array([2, 3, 5]))
    assert_array_equal(returns, [1, 1, 1, 4, 5, 5])


def test_td_errors_look_ahead_only_inside_a_segment():
    errors = estimators.td_errors(
        np.array([1.0, 2, 3]), np.array([10.0, 20, 30]), 0.5, np.array([1, 2]), np.array([4.0, 0])
    )
    assert_array_equal(errors, [1 + 10 - 10, 2 + 2 - 20, 3 + 0 - 30])


@pytest.mark.parametrize("gae_lambda", [0.0, 0.3, 1.0])
def test_generalized_advantages_blend_the_n_step_returns(gae_lambda):
    gamma, length, last = 0.9, 5, np.array([4])
    rng = np.random.default_rng(0)
    rewards, values = rng.normal(size=length), rng.normal(size=length + 1)

    def n_step_return(t, n):
        return sum(gamma**k * rewards[t + k] for k in range(n)) + gamma**n * values[t + n]

    def lambda_return(t):
        rest = length - t
        shorter = sum(gae_lambda ** (n - 1) * n_step_return(t, n) for n in range(1, rest))
        return (1 - gae_lambda) * shorter + gae_lambda ** (rest - 1) * n_step_return(t, rest)

    errors = estimators.td_errors(rewards, values[:-1], gamma, last, values[-1:])
    advantages = estimators.generalized_advantages(errors, gamma, gae_lambda, last)
    assert_allclose(advantages + values[:-1], [lambda_return(t) for t in range(length)])


def test_action_advantages():
    values, probabilities = np.array([[1.0, 5], [2, 0]]), np.array([[0.25, 0.75], [0.5, 0.5]])
    advantages = estimators.action_advantages(values, probabilities, np.array([0, 0]))
    assert_array_equal(advantages, [-3, 1])


def test_the_clipped_surrogate_is_flat_only_where_the_step_has_gone_far_enough():
    ratios, advantages = np.array([0.5, 1, 1.5] * 2), np.repeat([2.0, -2.0], 3)
    surrogate, slopes = estimators.clipped_surrogate(ratios, advantages, 0.25)
    assert_array_equal(surrogate, [1, 2, 2.5, -1.5, -2, -3])

    log_ratios, weights = torch.tensor(np.log(ratios), requires_grad=True), torch.tensor(advantages)
    clipped = log_ratios.exp().clamp(0.75, 1.25)
    torch.min(log_ratios.exp() * weights, clipped * weights).sum().backward()
    assert_allclose(slopes, log_ratios.grad)


def test_explained_variance():
    targets = np.array([0.0, 2, 4])
    assert estimators.explained_variance(targets + 7, targets) == 1
    assert estimators.explained_variance(targets / 2, targets) == pytest.approx(0.75)
    assert np.isnan(estimators.explained_variance(targets, np.ones(3)))
