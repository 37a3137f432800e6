"""The fast path for pictures against autograd on the module itself."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from torch import nn

from pgagents.learning import Learner, Options
from pgagents.networks import convolutions, uploads

SHAPES = [(7, 7, 3), (4, 10, 10), (10, 13), (2, 20, 18, 3), (2, 48, 52), (50, 50, 3)]


def prepared(shape, monkeypatch):
    monkeypatch.setattr(convolutions, "CHUNK_NUMBERS", 2 * np.prod(shape))
    learner = Learner(
        "CnnPolicy",
        Box(0, 255, shape, np.uint8),
        Discrete(3),
        Options.read({"device": "cpu"}),
        critic_class=None,
    )
    generator = torch.Generator().manual_seed(0)
    for weight in learner.policy.parameters():
        weight.data.normal_(
            0, weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1, generator=generator
        )
    learner.policy.scaler.rescale.shift.fill_(100.5)
    learner.policy.scaler.rescale.scale.fill_(0.02)
    rng = np.random.default_rng(0)
    rows = rng.integers(256, size=(5, np.prod(shape)), dtype=np.uint8)
    return learner, rows, rng.normal(size=(5, 3)).astype(np.float32)


def results(backend, rows, by_outputs):
    tape = backend.record(rows)
    found = tape.backward(by_outputs, True)
    taps = sorted(found.taps, key=lambda tap: tap.weight.start)
    parts = [x for tap in taps for x in (tap.inputs, tap.output_gradients, tap.share)]
    return [backend.run(rows), backend.run(rows[0]), tape.outputs, found.gradient, *parts]


def assert_close(network, rows, by_outputs, tolerance):
    assert network.is_fast
    fast, plain = (results(x, rows, by_outputs) for x in (network, network.in_torch))
    for found, expected in zip(fast, plain, strict=True):
        assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_outputs_gradients_and_curvature_equal_torchs(shape, monkeypatch):
    learner, rows, by_outputs = prepared(shape, monkeypatch)
    assert_close(learner.actor.network, rows, by_outputs, 1e-5)
    assert_close(learner.actor.network, rows.astype(np.float32)[::-1].copy(), by_outputs, 1e-5)


@pytest.mark.parametrize("is_even", [True, False])
def test_blocks_change_nothing_and_rounding_little(is_even, monkeypatch):
    learner, rows, by_outputs = prepared((2, 48, 52), monkeypatch)
    learner.policy.scaler.rescale.shift[:1000] += 50 * (not is_even)
    monkeypatch.setattr(convolutions, "HAS_BFLOAT16", True)
    with convolutions.Rounding(True):
        assert_close(learner.actor.network, rows, by_outputs, 0.2)  # a few ReLUs flip
        monkeypatch.setattr(torch, "bfloat16", torch.float32)
        assert_close(learner.actor.network, rows, by_outputs, 1e-5)


@pytest.mark.parametrize("shape", [(10, 10), (20, 20)])
def test_an_edited_encoder_is_followed(shape, monkeypatch):
    learner, rows, _ = prepared(shape, monkeypatch)
    learner.policy.actor[1][0].parts[0].convolutions[1] = nn.Tanh()
    learner.actor.network.refresh()
    expected = learner.policy(torch.tensor(rows).float()).detach()
    np.testing.assert_allclose(learner.actor.network.run(rows), expected, atol=1e-6)


def test_large_convolutions_get_threads_and_a_gpu(monkeypatch):
    small, large = (prepared(shape, monkeypatch)[0] for shape in [(10, 10, 4), (4, 84, 84)])
    assert convolutions.products(small.policy.actor, 400) == 25 * 16 * 36
    assert (small.is_small, large.is_small) == (True, False)


def test_a_batch_is_uploaded_once_and_dropped_with_its_array():
    rows, cpu = np.arange(24, dtype=np.uint8).reshape(6, 4).copy(), torch.device("cpu")
    whole, part = uploads.of(rows[:], cpu), uploads.of(rows[1::2], cpu)
    assert part.tolist() == rows[1::2].tolist()
    assert part.data_ptr() == whole.data_ptr() + 4 != rows.ctypes.data + 4
    key = id(rows), cpu
    del rows
    assert key not in uploads._copies
