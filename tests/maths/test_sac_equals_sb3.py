"""On one batch, from the same weights and noise, SAC computes what Stable-Baselines3's does."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose
from torch import nn

from pgagents import SAC
from tests.maths.access import assign, flat, randomize
from tests.maths.toy_envs import Drift, Recorded

sb3 = pytest.importorskip("stable_baselines3")

STEPS = 40
ACTIONS = spaces.Box(np.float32([-1, 2]), np.float32([1, 8]))
SHARED = {"batch_size": STEPS, "gamma": 0.9, "tau": 0.3, "learning_starts": STEPS, "seed": 0}


def networks_of(model) -> tuple[nn.Module, nn.Module]:
    """SB3's actor and critics, with their weights in our order."""
    actor = model.actor
    heads = [actor.mu.weight, actor.log_std.weight, actor.mu.bias, actor.log_std.bias]
    return (
        nn.ModuleList([actor.latent_pi, nn.ParameterList(heads)]),
        nn.ModuleList([model.critic, model.critic_target]),
    )


def train_both(monkeypatch, optimizer, gradient_steps=1, **options):
    options, env = SHARED | options, Recorded(Drift(ACTIONS))
    ours = SAC(
        "MlpPolicy",
        env,
        optimizer=optimizer,
        gradient_steps=0,
        policy_kwargs={"net_arch": [8], "activation_fn": nn.Tanh},
        **options,
    )
    kwargs = {"net_arch": [8], "activation_fn": nn.Tanh, "optimizer_class": optimizer}
    theirs = sb3.SAC("MlpPolicy", Drift(ACTIONS), policy_kwargs=kwargs, **options)
    theirs.set_logger(sb3.common.logger.Logger(None, []))
    for own, other in zip(
        (ours.policy.actor, ours.policy.critic), networks_of(theirs), strict=True
    ):
        assign(other, flat(randomize(own, scale=0.3)))

    ours.learn(total_timesteps=STEPS)
    assert {step.terminated for step in env.steps if step.is_last} == {True, False}
    for step in env.steps:
        action = theirs.policy.scale_action(step.action)
        info = {"TimeLimit.truncated": step.truncated and not step.terminated}
        theirs.replay_buffer.add(
            step.state, step.next_state, action, step.reward, step.is_last, [info]
        )
    theirs.replay_buffer.sample = lambda *_, **__: theirs.replay_buffer._get_samples(
        np.arange(STEPS)
    )
    buffer, rng = ours.replay_buffer, np.random.default_rng(0)
    positions = np.unique(buffer.draw(rng, 5000))
    batch, discounts = buffer.transitions(positions, np.ones(STEPS, int), ours.gamma)

    # The noise is bounded, since far out 1 − tanh² is float32's rounding error.
    noise = rng.uniform(-1, 1, (gradient_steps, 2, STEPS, 2)).astype(np.float32)
    # SB3 draws for the actor first, and we for the critics.
    own, other = (iter(x.reshape(-1, STEPS, 2)) for x in (noise, noise[:, ::-1]))
    monkeypatch.setattr(ours.actor.distribution, "noise", lambda *_: next(own))
    monkeypatch.setattr(
        "torch.distributions.normal._standard_normal", lambda *_, **__: torch.tensor(next(other))
    )
    for _ in range(gradient_steps):
        ours.train_critic(batch, discounts)
        ours.train_actor(batch)
        theirs.train(1, STEPS)
    return ours, theirs


def assert_same_weights(ours, theirs):
    actor, critics = networks_of(theirs)
    assert_allclose(flat(ours.policy.actor), flat(actor), atol=3e-5)
    assert_allclose(flat(ours.policy.critic), flat(critics), atol=3e-5)


@pytest.mark.parametrize("ent_coef", ["auto", "auto_0.2", 0.4])
def test_the_losses_and_their_gradients(monkeypatch, ent_coef):
    ours, theirs = train_both(monkeypatch, torch.optim.SGD, learning_rate=0.3, ent_coef=ent_coef)
    for key in ("train/critic_loss", "train/actor_loss", "train/ent_coef"):
        expected = theirs.logger.name_to_value[key]
        assert ours.logger.name_to_value[key] == pytest.approx(expected, rel=1e-5)
    assert_same_weights(ours, theirs)


@pytest.mark.parametrize("target_entropy", ["auto", 3.0])
def test_ten_steps_of_adam(monkeypatch, target_entropy):
    options = {"learning_rate": 0.01, "target_entropy": target_entropy}
    ours, theirs = train_both(monkeypatch, torch.optim.Adam, 10, **options)
    assert_same_weights(ours, theirs)
    assert ours.temperature.value == pytest.approx(theirs.log_ent_coef.exp().item(), rel=1e-5)
    assert abs(ours.temperature.value - 1) > 0.05


def test_a_learning_rate_brings_sb3s_other_values():
    ours = SAC("MlpPolicy", "Pendulum-v1", learning_rate=3e-4)
    theirs = sb3.SAC("MlpPolicy", "Pendulum-v1", buffer_size=10)
    for name in ("batch_size", "learning_starts", "gradient_steps", "tau", "gamma", "n_steps"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.train_freq == theirs.train_freq.frequency
