"""Training on each device that this machine has. The CPU runs the same code, with tensors."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch import nn

from pgagents import ActorCritic, BaseAgent
from pgagents.networks import weights as weights_module
from tests.agents import VARIANTS
from tests.toy_envs import AnySpaces

DEVICES = (
    ["cpu"] + ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available()
)


@pytest.fixture(params=DEVICES)
def device(request):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param


def trained(make, device, monkeypatch):
    """Both in torch: on the device with gradients and steps as tensors, and on the CPU without."""
    monkeypatch.setattr("pgagents.networks.numpy_backend.is_viewable", lambda _: False)
    usual = make("cpu").learn(total_timesteps=40)
    monkeypatch.setattr(weights_module, "accelerator", lambda _: torch.device(device))
    agent = make(device).learn(total_timesteps=40)
    assert {weight.device.type for weight in agent.policy.parameters()} == {device}
    assert not agent.actor.network.is_fast
    return agent, usual


def assert_alike(first, second):
    features = torch.rand(5, first.policy.n_features + first.policy.state_size)
    outputs = [x.policy(features.to(next(x.policy.parameters()))).cpu() for x in (first, second)]
    torch.testing.assert_close(*outputs, atol=5e-3, rtol=0.02)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_agent_learns_the_same_and_moves_back(variant, device, monkeypatch, tmp_path):
    def make(device):
        return VARIANTS[variant]("Pendulum-v1", device=device, max_episode_steps=5)

    agent, usual = trained(make, device, monkeypatch)
    assert_alike(agent, usual)
    path = agent.save(tmp_path / "agent")
    assert BaseAgent.load(path, device=device).learn(total_timesteps=16).num_timesteps == 56
    monkeypatch.undo()
    assert_alike(agent, BaseAgent.load(path, device="cpu"))


def test_pictures_learn_the_same(device, monkeypatch):
    def make(device):
        env = AnySpaces(Box(0, 255, (2, 20, 20), np.uint8))
        return VARIANTS["ActorCritic"](env, "CnnPolicy", device=device, optimizer="sgd")

    assert_alike(*trained(make, device, monkeypatch))


def test_natural_steps_on_pictures_stay_on_the_device(device, monkeypatch):
    def make(device):
        env = AnySpaces(Box(0, 255, (2, 20, 20), np.uint8))
        return VARIANTS["ActorCritic"](env, "CnnPolicy", device=device)

    agent, _ = trained(make, device, monkeypatch)
    layers = agent.actor.optimizer.state_dict()["rule"]["layers"]
    assert [layer["inputs_inverse"].device.type for layer in layers] == [device] * 4


def test_a_users_lstm_trains_without_its_dropout(device):
    class OverFeatures(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(1, 4, num_layers=2, dropout=0.5, batch_first=True)
            self.head = nn.Linear(4, 2)

        def forward(self, inputs):
            return self.head(self.lstm(inputs[..., None])[0][:, -1])

    module = OverFeatures()
    before = module.lstm.weight_ih_l0.clone()
    agent = ActorCritic(module, AnySpaces(), n_steps=8, device=device, seed=0).learn(6)
    lstm, network = (
        next(x for x in agent.policy.modules() if type(x) is nn.LSTM),
        agent.actor.network,
    )
    assert not torch.equal(lstm.weight_ih_l0.cpu(), before)
    assert (lstm.dropout, lstm.training) == (0.5, False)
    inputs = np.ones((3, 2), np.float32)
    np.testing.assert_allclose(network.record(inputs).outputs, network.run(inputs), atol=1e-6)


def test_imitation_and_stopping(device, monkeypatch):
    monkeypatch.setattr("pgagents.training.budget.DEFAULT_TIMESTEPS", 100)
    agent = ActorCritic("MlpPolicy", AnySpaces(), device=device, seed=0)
    agent.imitate([[-1, 0], [1, 0]], [0, 1]).learn()
    assert agent.predict([[-1, 0], [1, 0]], True)[0].tolist() == [0, 1]


def test_no_float64_moves_with_the_policy():
    policy = ActorCritic("MlpPolicy", AnySpaces()).policy.to("meta")
    kinds = {(x.device.type, x.dtype) for x in [*policy.parameters(), *policy.buffers()]}
    assert kinds == {("meta", torch.float32), ("cpu", torch.float64)}
