"""The NumPy path equals torch, and gives way to it wherever it could not."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

from pgagents.networks import Network, layers
from pgagents.networks.torch_backend import TorchBackend
from pgagents.networks.unroll import unroll
from tests.maths.access import randomize

WIDTH = 6
TOLERANCE = {"rtol": 1e-4, "atol": 1e-5}


def between(*middle, width=WIDTH):
    """With weights on both sides, so that the gradient must pass through the middle."""
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), *middle, nn.Linear(width, 3))


def frozen(module, *names):
    for name in names:
        module.get_parameter(name).requires_grad_(False)
    return module


def hooked(module):
    module[0].register_forward_hook(lambda layer, inputs, outputs: 2 * outputs)
    return module


def tied():
    layer = nn.Linear(WIDTH, WIDTH)
    return between(layer, nn.Tanh(), layer)


class Doubled(nn.Linear):
    def forward(self, inputs):
        return 2 * super().forward(inputs)


KNOWN = {
    "linear": between,
    "no bias": lambda: between(nn.Linear(WIDTH, WIDTH, bias=False)),
    "tanh": lambda: between(nn.Tanh()),
    "relu": lambda: between(nn.ReLU()),
    "relu in place": lambda: between(nn.ReLU(inplace=True)),
    "sigmoid": lambda: between(nn.Sigmoid()),
    "leaky relu": lambda: between(nn.LeakyReLU(0.3)),
    "elu": lambda: between(nn.ELU(0.7)),
    "silu": lambda: between(nn.SiLU()),
    "no-ops": lambda: between(nn.Identity(), nn.Dropout(0.5)),
    "nested": lambda: between(nn.Sequential(nn.Tanh(), nn.Sequential(nn.Linear(WIDTH, WIDTH)))),
    "rescale": lambda: between(layers.Rescale(np.arange(WIDTH), np.linspace(-1, 2, WIDTH))),
    "rms": lambda: between(layers.RmsNorm(), nn.ReLU()),
    "reshape": lambda: between(layers.Reshape((2, 3)), nn.Tanh(), nn.Flatten()),
    "log std": lambda: nn.Sequential(between(), layers.AppendLogStd(np.zeros(3))),
    "softmax": lambda: layers.Logits(nn.Sequential(between(nn.ReLU()), nn.Softmax(dim=-1))),
    "keep state": lambda: between(layers.KeepState(nn.Sequential(nn.Linear(4, 4), nn.Tanh()), 2)),
    "lstm": lambda: between(layers.LstmStep(2, 2), width=8),
    "frozen first": lambda: frozen(between(nn.Tanh()), "0.weight", "0.bias"),
    "frozen last": lambda: frozen(between(nn.Tanh()), "2.weight", "2.bias"),
    "frozen halves": lambda: frozen(between(nn.Tanh()), "0.weight", "2.bias"),
}
UNKNOWN = {
    "gelu": lambda: between(nn.GELU()),
    "subclass": lambda: between(Doubled(WIDTH, WIDTH)),
    "hook": lambda: hooked(between()),
    "tied": tied,
    "float64": lambda: between(nn.Tanh()).double(),
    "batch norm": lambda: between(nn.BatchNorm1d(WIDTH), nn.Dropout(0.5), nn.ReLU(inplace=True)),
    "rows": lambda: between(layers.Reshape((2, 3)), nn.Linear(3, 3), nn.Flatten()),
    "convolution": lambda: between(
        layers.Reshape((1, 2, 3)), nn.Conv2d(1, 2, 2, padding=1), nn.Flatten(), width=24
    ),
}


def network_of(module, input_gradients=False):
    return Network(nn.ModuleDict({"net": randomize(module)}), "net", input_gradients)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def assert_equals_autograd(network, module):
    """Outputs for a batch and for one row, and the gradient of a random sum of the outputs."""
    inputs = normal(7, WIDTH)
    tape = network.record(inputs)
    expected = module.eval()(torch.tensor(inputs).to(next(module.parameters())))
    for found in (tape.outputs, network.run(inputs), [network.run(row) for row in inputs]):
        assert_allclose(found, expected.detach(), **TOLERANCE)
    mix = normal(*expected.shape, seed=1)
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    slopes = torch.autograd.grad((expected * torch.tensor(mix)).sum(), trained)
    for _ in range(2):  # a tape can be run backward again
        gradient = tape.backward(mix, False).gradient
        assert_allclose(gradient, torch.cat([slope.ravel() for slope in slopes]), **TOLERANCE)
    assert_array_equal(inputs, normal(7, WIDTH))


@pytest.mark.parametrize("name", KNOWN | UNKNOWN)
def test_outputs_and_gradients_equal_autograds(name):
    module = (KNOWN | UNKNOWN)[name]()
    network = network_of(module)
    assert network.is_fast == (name in KNOWN)
    assert_equals_autograd(network, module)


@pytest.mark.parametrize("name", KNOWN)
def test_both_backends_give_the_same_taps_and_input_gradients(name):
    module, inputs = KNOWN[name](), normal(7, WIDTH)
    network = network_of(module, input_gradients=True)
    tapes = network.record(inputs), TorchBackend(module, network.weights, True).record(inputs)
    fast, general = (tape.backward(normal(*tape.outputs.shape, seed=1), True) for tape in tapes)
    assert_allclose(fast.input_gradient, general.input_gradient, **TOLERANCE)
    in_order = (sorted(found.taps, key=lambda tap: tap.weight.start) for found in (fast, general))
    assert fast.taps
    for ours, torchs in zip(*in_order, strict=True):
        assert (ours.weight, ours.bias, ours.share) == (torchs.weight, torchs.bias, torchs.share)
        assert_allclose(ours.inputs, torchs.inputs, **TOLERANCE)
        assert_allclose(ours.output_gradients, torchs.output_gradients, **TOLERANCE)


@pytest.mark.parametrize("name", ["tanh", "log std", "lstm", "tied", "rows", "convolution"])
def test_the_taps_multiply_out_to_the_gradient(name):
    tape = network_of((KNOWN | UNKNOWN)[name]()).record(normal(7, WIDTH))
    found = tape.backward(normal(*tape.outputs.shape, seed=1), True)
    rebuilt = np.zeros_like(found.gradient)
    for tap in found.taps:
        rebuilt[tap.weight] += (tap.output_gradients.T @ tap.inputs).ravel()
        if tap.bias:
            rebuilt[tap.bias] += tap.output_gradients.sum(axis=0)
    assert_allclose(rebuilt, found.gradient, **TOLERANCE)


def test_a_fixed_function_may_change_the_number_of_rows():
    thirds = layers.FixedFunction(lambda batch: np.sin(batch).reshape(-1, 2))
    module = nn.Sequential(thirds, nn.Linear(2, 1), layers.Reshape((3,)))
    network = network_of(module)
    assert network.is_fast
    assert_equals_autograd(network, module)


CHANGES = {
    "in place": lambda net: net[0].weight.data.mul_(2),
    "new data": lambda net: setattr(net[0].weight, "data", 2 * net[0].weight.data),
    "new parameter": lambda net: setattr(net[0], "bias", nn.Parameter(torch.ones(WIDTH))),
    "no bias": lambda net: setattr(net[0], "bias", None),
    "state dict": lambda net: net.load_state_dict(between(nn.LeakyReLU()).state_dict()),
    "assigned": lambda net: net.load_state_dict(between(nn.Tanh()).state_dict(), assign=True),
    "new layer": lambda net: net.__setitem__(1, nn.GELU()),
    "added layer": lambda net: net.append(nn.Tanh()),
    "attribute": lambda net: setattr(net[1], "negative_slope", 0.5),
    "hook": hooked,
    "float64": lambda net: net.double(),
    "frozen": lambda net: frozen(net, "0.weight"),
    "weight norm": lambda net: nn.utils.parametrizations.weight_norm(net[0]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_users_changes_are_followed(change):
    module = between(nn.LeakyReLU())
    network = network_of(module)
    CHANGES[change](module)
    network.refresh_for_training()
    assert_equals_autograd(network, module)


def as_torch_cell(step: layers.LstmStep, n_inputs: int) -> tuple[nn.LSTMCell, list[int]]:
    """The same weights in torch's cell, whose last two gates are the other way round."""
    cell = nn.LSTMCell(n_inputs, step.size)
    rows = np.arange(4 * step.size).reshape(4, -1)[[0, 1, 3, 2]].ravel().tolist()
    weight, bias = step.gates.weight.data[rows], step.gates.bias.data[rows]
    cell.weight_ih.data, cell.weight_hh.data = weight[:, :n_inputs], weight[:, n_inputs:]
    cell.bias_ih.data, cell.bias_hh.data = bias, torch.zeros_like(bias)
    return cell, rows


@pytest.mark.parametrize("is_fast", [True, False])
@pytest.mark.parametrize("lengths", [[1], [6], [2, 5, 1, 5, 3]])
def test_back_propagation_through_time_equals_torchs_lstm_cell(lengths, is_fast):
    n_inputs, size = 2, 3
    step = layers.LstmStep(n_inputs, size)
    network = network_of(step if is_fast else step.double(), input_gradients=True)
    assert network.is_fast == is_fast
    inputs = normal(sum(lengths), n_inputs + 2 * size)
    continues = np.concatenate([np.arange(length) > 0 for length in lengths])
    tape = unroll(network, inputs, 2 * size, continues)
    mix = normal(*tape.outputs.shape, seed=1)

    cell, rows = as_torch_cell(step, n_inputs)
    outputs, state = [], None
    for row, goes_on in zip(torch.tensor(inputs).to(cell.bias_ih), continues, strict=True):
        state = cell(row[:n_inputs], state if goes_on else row[n_inputs:].chunk(2))
        outputs.append(torch.cat([row[:n_inputs], state[0]]))
    (torch.stack(outputs) * torch.tensor(mix)).sum().backward()
    by_weight = torch.cat([cell.weight_ih.grad, cell.weight_hh.grad], dim=1)[rows]
    expected = torch.cat([by_weight.ravel(), cell.bias_ih.grad[rows]])

    assert_allclose(tape.outputs, torch.stack(outputs).detach(), **TOLERANCE)
    assert_allclose(tape.backward(mix, False).gradient, expected, **TOLERANCE)
