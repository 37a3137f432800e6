"""The rules that need only a gradient."""

import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from pgagents import DivergenceError
from pgagents.learning.rules import BoundedRule, SgdRule, TorchRule
from pgagents.networks import Weights
from tests.maths.access import flat, randomize

GRADIENTS = np.random.default_rng(0).normal(size=(6, 8)).astype(np.float32)


def layer(dtype=torch.float32):
    return randomize(nn.Linear(3, 2)).to(dtype)


def moves(rule, module, gradients, size):
    weights, trail = Weights(module), [flat(module)]
    for gradient in gradients:
        rule.step(weights, gradient.copy(), size, None)
        trail.append(flat(module))
    return np.diff(trail, axis=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_sgd_adds_the_gradient_times_the_rate(dtype):
    assert_allclose(moves(SgdRule(), layer(dtype), GRADIENTS, 0.1), 0.1 * GRADIENTS, atol=1e-6)


def test_the_bounded_rule_divides_by_each_weights_fading_peak():
    expected, peaks = [], 0
    for gradient in GRADIENTS:
        peaks = np.maximum(BoundedRule.DECAY * peaks, np.abs(gradient))
        expected.append(0.1 * gradient / peaks)
    assert_allclose(moves(BoundedRule(), layer(), GRADIENTS, 0.1), expected, atol=1e-6)


def test_bounded_steps_ignore_the_gradients_units_and_never_pass_the_rate():
    small, large = (moves(BoundedRule(), layer(), GRADIENTS * unit, 0.1) for unit in (1, 1e20))
    assert_allclose(small, large, atol=1e-6)
    assert np.abs(large).max() == pytest.approx(0.1, abs=1e-6)
    assert not moves(BoundedRule(), layer(), 0 * GRADIENTS, 0.1).any()


@pytest.mark.parametrize("optimizer", [torch.optim.Adam, torch.optim.RMSprop, torch.optim.AdamW])
def test_a_torch_rule_ascends_as_torch_descends_also_after_a_restart(optimizer):
    ours, theirs = layer(), layer()
    first, second = TorchRule(optimizer), TorchRule(optimizer)
    moves(first, ours, GRADIENTS[:3], 0.1)
    second.state = copy.deepcopy(first.state)
    moves(second, ours, GRADIENTS[3:], 0.02)

    reference = optimizer(theirs.parameters())
    for index, gradient in enumerate(torch.tensor(GRADIENTS)):
        reference.param_groups[0]["lr"] = 0.1 if index < 3 else 0.02
        theirs.weight.grad, theirs.bias.grad = -gradient[:6].view(2, 3), -gradient[6:]
        reference.step()
    assert_allclose(flat(ours), flat(theirs), atol=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("make_rule", [SgdRule, BoundedRule, lambda: TorchRule(torch.optim.Adam)])
@pytest.mark.parametrize(("entry", "size"), [(np.nan, 0.1), (np.inf, 0.1), (1.0, 1e30)])
def test_a_step_that_blows_up_is_not_applied_and_training_can_go_on(make_rule, entry, size):
    module, rule, bad = layer(), make_rule(), GRADIENTS[:1].copy()
    bad[0, -1] = entry
    with pytest.raises(DivergenceError, match="learning_rate"):
        moves(rule, module, bad, size)
    assert_array_equal(flat(module), flat(layer()))
    assert_array_equal(np.sign(moves(rule, module, GRADIENTS[:1], 0.1)), np.sign(GRADIENTS[:1]))
