"""The fast path for pictures against autograd on the module itself."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from numpy.random import default_rng
from torch import nn

from pgagents.learning import Learner, Options
from pgagents.networks import convolutions, uploads
from pgagents.networks.pictures import PictureEncoder

SHAPES = [(7, 7, 3), (4, 10, 10), (10, 13), (2, 20, 18, 3), (2, 48, 52), (50, 49, 3)]
SHAPES += [(2, 49, 50)]


def prepared(shape, monkeypatch, **options):
    monkeypatch.setattr(convolutions, "CHUNK_NUMBERS", 2 * np.prod(shape))
    learner = Learner(
        "CnnPolicy",
        Box(0, 255, shape, np.uint8),
        Discrete(3),
        Options.read({"device": "cpu", **options}),
        critic_class=None,
    )
    generator = torch.Generator().manual_seed(0)
    for weight in learner.policy.parameters():
        weight.data.normal_(
            0, weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1, generator=generator
        )
    learner.policy.scaler.rescale.shift.uniform_(50, 150, generator=generator)
    learner.policy.scaler.rescale.scale.uniform_(0.01, 0.03, generator=generator)
    rng = np.random.default_rng(0)
    rows = rng.integers(256, size=(5, np.prod(shape)), dtype=np.uint8)
    return learner, rows, rng.normal(size=(5, 3)).astype(np.float32)


def results(backend, rows, by_outputs):
    tape = backend.record(rows)
    found = tape.backward(by_outputs, True)
    taps = sorted(found.taps, key=lambda tap: tap.weight.start)
    parts = [x for tap in taps for x in (tap.inputs, tap.output_gradients, tap.share)]
    runs = [backend.run(some) for some in (rows, rows[:2], rows[0])]
    return [*runs, tape.outputs, found.gradient, *parts]


def assert_close(network, rows, by_outputs, tolerance):
    assert network.is_fast
    fast, plain = (results(x, rows, by_outputs) for x in (network, network.in_torch))
    for found, expected in zip(fast, plain, strict=True):
        assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("optimizer", ["natural", "adam"])
@pytest.mark.parametrize("shape", SHAPES)
def test_outputs_gradients_and_curvature_equal_torchs(shape, optimizer, monkeypatch):
    learner, rows, by_outputs = prepared(shape, monkeypatch, optimizer=optimizer)
    assert_close(learner.actor.network, rows, by_outputs, 1e-5)
    assert_close(learner.actor.network, rows.astype(np.float32)[::-1].copy(), by_outputs, 1e-5)


def test_rounding_changes_little(monkeypatch):
    learner, rows, by_outputs = prepared((2, 48, 52), monkeypatch)
    monkeypatch.setattr(convolutions, "HAS_BFLOAT16", True)
    with convolutions.Rounding(True):
        assert_close(learner.actor.network, rows, by_outputs, 0.2)  # a few ReLUs flip


@pytest.mark.parametrize("side", [48, 49, 50, 51])
def test_tiles_cover_each_pixel_once(side):
    first = PictureEncoder((side, 48), in_tiles=True).convolutions[0]
    nn.init.ones_(first.weight)
    picture = torch.zeros(1, 1, side, 48, requires_grad=True)
    first(picture).sum().backward()
    assert (picture.grad == 16).all()


def test_other_step_rules_keep_the_layers_of_the_first_release(monkeypatch):
    learner = prepared((4, 84, 84), monkeypatch, optimizer="adam")[0]
    shapes = [tuple(x.shape) for x in learner.policy.actor.parameters() if x.ndim > 1]
    assert shapes == [(16, 4, 7, 7), (32, 16, 3, 3), (32, 32, 3, 3), (128, 1152), (3, 128)]


@pytest.mark.parametrize("edit", ["activation", "geometry"])
@pytest.mark.parametrize("shape", [(10, 10), (20, 20)])
def test_an_edited_encoder_is_followed(shape, edit, monkeypatch):
    learner, rows, _ = prepared(shape, monkeypatch)
    stack, rows = learner.policy.actor[1][0].parts[0].convolutions, rows[:2]
    if edit == "activation":
        stack[1] = nn.Tanh()
    else:
        stack[0].dilation = stack[0].padding = (2, 2)
    learner.actor.network.refresh()
    expected = learner.policy(torch.tensor(rows).float()).detach()
    np.testing.assert_allclose(learner.actor.network.run(rows), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "is_costly"), [((4, 48, 48), True), ((7, 7, 3), True), ((4, 4), False)]
)
def test_only_a_costly_critic_reuses_its_values_from_before_the_fit(shape, is_costly):
    learner, rng = Learner("CnnPolicy", Box(0, 255, shape, np.uint8), Discrete(3)), default_rng(0)
    pictures, critic = rng.integers(256, size=(41, *shape), dtype=np.uint8), learner.critic
    batch = learner.batch_of(pictures, [0] * 40, rng.normal(3, 1, 40), terminated=False)
    critic.study(*critic.review(batch, 0.9, 0.5))
    lesson = critic.review(batch, 0.9, 0.5)
    before = np.r_[critic.values(batch), critic.final_values(batch)]
    critic.study(*lesson)
    after = np.r_[critic.values(batch), critic.final_values(batch)]
    assert abs(after - before).max() > 1e-2
    for expected in (before if is_costly else after, after):
        np.testing.assert_allclose(np.r_[critic.appraise(batch)], expected, atol=1e-4)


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
