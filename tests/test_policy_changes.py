"""Whatever a user does to a built policy counts on both paths, and is in the file."""

import io
import pickle
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.modules import module as torch_module
from torch.nn.utils import parametrizations, prune

from pgagents import BaseAgent
from pgagents.errors import CheckpointError
from tests.agents import ALGORITHMS, actor_weights, assert_same_run

OBSERVATIONS = np.random.default_rng(0).normal(size=(5, 4))


def build(**options):
    kwargs = {"net_arch": [8], "activation_fn": nn.LeakyReLU}
    return ALGORITHMS["Reinforce"]("CartPole-v1", policy_kwargs=kwargs, **options)


def first(policy):
    return next(layer for layer in policy.actor.modules() if isinstance(layer, nn.Linear))


def activation(policy):
    return next(layer for layer in policy.actor.modules() if isinstance(layer, nn.LeakyReLU))


def reloaded(agent, **options):
    agent.save(file := io.BytesIO())
    return BaseAgent.load(file, **options)


def patch_forward(policy):
    layer = first(policy)
    layer.forward = lambda x: -nn.Linear.forward(layer, x)


def negate(layer, inputs, outputs):
    return -outputs


PLAIN = {
    "pruned": lambda policy: prune.l1_unstructured(first(policy), "weight", 0.5),
    "pruned twice": lambda policy: [
        prune.l1_unstructured(first(policy), "weight", 3) for _ in "12"
    ],
    "attribute": lambda policy: setattr(activation(policy), "negative_slope", 0.7),
    "no bias": lambda policy: setattr(first(policy), "bias", None),
    "new buffer": lambda policy: first(policy).register_buffer("extra", torch.ones(2)),
    "new weight on the policy": lambda policy: setattr(
        policy, "extra", nn.Parameter(torch.ones(2))
    ),
}
WITH_CODE = {
    "hook": lambda policy: first(policy).register_forward_hook(negate),
    "hook on the actor": lambda policy: policy.actor.register_forward_hook(negate),
    "hook on the scaling": lambda policy: policy.scaler.rescale.register_forward_hook(negate),
    "pre-hook": lambda policy: activation(policy).register_forward_pre_hook(lambda _, x: -x[0]),
    "gradient hook": lambda policy: first(policy).weight.register_hook(lambda slope: 0 * slope),
    "patched forward": patch_forward,
    "weight norm": lambda policy: parametrizations.weight_norm(first(policy)),
    "spectral norm": lambda policy: parametrizations.spectral_norm(first(policy)),
}


@pytest.mark.parametrize("name", PLAIN | WITH_CODE)
@pytest.mark.filterwarnings("error")
def test_what_save_writes_loads_and_acts_and_learns_the_same(name):
    agent = build().learn(3)
    (PLAIN | WITH_CODE)[name](agent.policy)
    agent.learn(3)
    trusted = name in WITH_CODE
    if trusted:
        with pytest.raises(CheckpointError, match="trusted=True"):
            reloaded(agent)
    others = [reloaded(reloaded(agent, trusted=trusted), trusted=trusted), deepcopy(agent)]
    chances = agent.action_probabilities(OBSERVATIONS)
    agent.learn(6)
    for other in others:
        np.testing.assert_array_equal(other.action_probabilities(OBSERVATIONS), chances)
        assert_same_run(other.learn(6), agent)


def test_a_hook_that_was_removed_leaves_no_trace():
    agent = build()
    first(agent.policy).register_forward_hook(negate).remove()
    assert_same_run(reloaded(agent), agent)


def test_a_hook_that_refers_to_the_agent_does_not_lose_the_run():
    agent = build().learn(3)
    first(agent.policy).register_forward_hook(lambda *_: agent.logger.record("seen", 1))
    path = next(name for name, x in agent.policy.named_modules() if x is first(agent.policy))
    with pytest.warns(UserWarning, match="refers to the agent itself"):
        loaded = reloaded(agent, custom_objects={path: nn.Linear(4, 8)})
    assert_same_run(loaded, agent)


def no_slope(layer, *slopes):
    return tuple(None if slope is None else 0 * slope for slope in slopes[0])


GRADIENT_HOOKS = {  # each stops the gradient before it reaches the first layer's weight
    "on a weight": lambda policy: first(policy).weight.register_hook(torch.zeros_like),
    "backward": lambda policy: activation(policy).register_full_backward_hook(no_slope),
    "before backward": lambda policy: activation(policy).register_full_backward_pre_hook(no_slope),
    "global": lambda policy: torch_module.register_module_full_backward_hook(
        lambda layer, *slopes: no_slope(layer, *slopes) if layer is activation(policy) else None
    ),
}


@pytest.mark.parametrize("register", GRADIENT_HOOKS.values(), ids=GRADIENT_HOOKS)
@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
def test_a_hook_on_gradients_is_called(register, monkeypatch):
    monkeypatch.setattr(torch_module, "_global_is_full_backward_hook", None)
    agent = build(optimizer="sgd").learn(3)
    weight, everything = first(agent.policy).weight.clone(), actor_weights(agent)
    with register(agent.policy):
        agent.learn(6)
    assert torch.equal(first(agent.policy).weight, weight)
    assert (actor_weights(agent) != everything).any()
    agent.learn(3)
    assert not torch.equal(first(agent.policy).weight, weight)
    assert agent.actor.network.is_fast


@pytest.mark.parametrize("change", ["instance", "class", "global hook"])
def test_a_changed_forward_is_called(change, monkeypatch, request):
    agent = build().learn(3)
    before = agent.action_probabilities(OBSERVATIONS)
    if change == "instance":
        patch_forward(agent.policy)
    elif change == "class":
        monkeypatch.setattr(nn.LeakyReLU, "forward", lambda _, x: x.sin())
    else:
        hook = torch_module.register_module_forward_hook(
            lambda layer, _, outputs: -outputs if isinstance(layer, nn.LeakyReLU) else None
        )
        request.addfinalizer(hook.remove)
    expected = agent.policy(torch.tensor(OBSERVATIONS).float()).softmax(-1).detach()
    assert np.abs(before - expected.numpy()).max() > 1e-3
    np.testing.assert_allclose(agent.action_probabilities(OBSERVATIONS), expected, atol=1e-6)


class ReadsInTurn(nn.Module):
    def __init__(self, reader):
        super().__init__()
        self.embed, self.reader, self.head = nn.Linear(1, 8), reader, nn.Linear(8, 2)

    def forward(self, observations):
        tokens = self.embed(observations[..., None])
        n_copies = 3 if isinstance(self.reader, nn.MultiheadAttention) else 1
        return self.head(self.reader(*[tokens] * n_copies)[0][:, -1])


@pytest.mark.parametrize(
    "make_reader",
    [
        lambda: nn.LSTM(8, 8, batch_first=True),
        lambda: nn.MultiheadAttention(8, 2, batch_first=True),
    ],
    ids=["lstm", "attention"],
)
def test_a_module_with_an_lstm_or_attention_trains_and_is_pickled(make_agent, make_reader):
    agent = make_agent("CartPole-v1", ReadsInTurn(make_reader())).learn(3)
    passed_in = reloaded(agent, custom_objects={"policy": ReadsInTurn(make_reader())})
    others = [passed_in, pickle.loads(pickle.dumps(agent))]
    agent.learn(3)
    for other in others:
        assert_same_run(other.learn(3), agent)


def test_torchs_attention_needs_no_trust(make_agent):
    attention = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    stack = nn.Unflatten(1, (4, 1)), nn.Linear(1, 8), attention, nn.Flatten(), nn.Linear(32, 2)
    agent = make_agent("CartPole-v1", nn.Sequential(*stack)).learn(3)
    assert_same_run(reloaded(agent).learn(3), agent.learn(3))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_nor_do_its_recurrent_layers(kind):
    agent = build()
    agent.policy.encoder = kind(4, 3, num_layers=2)
    loaded, sequence = reloaded(agent).policy.encoder, torch.ones(5, 4)
    assert torch.equal(loaded(sequence)[0], agent.policy.encoder(sequence)[0])
