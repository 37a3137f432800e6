"""On one batch, from the same weights, PPO computes what Stable-Baselines3's does."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose
from torch import nn

from pgagents import PPO
from tests.maths.access import assign, flat, randomize
from tests.maths.toy_envs import Drift, Recorded

sb3 = pytest.importorskip("stable_baselines3")

STEPS = 48
SHARED = {
    "n_steps": STEPS,
    "batch_size": STEPS,  # the two libraries shuffle differently
    "n_epochs": 1,
    "gamma": 0.9,
    "gae_lambda": 0.8,
    "clip_range": 0.1,
    "ent_coef": 0.05,
    "vf_coef": 0.7,
    "learning_rate": 0.1,
    "normalize_advantage": True,
    "seed": 0,
}
ACTIONS = [
    spaces.Discrete(3),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiBinary(2),
    spaces.Box(-np.inf, np.inf, (2,)),
]
each_space = pytest.mark.parametrize("actions", ACTIONS, ids=lambda space: type(space).__name__)


def networks_of(model) -> tuple[nn.Module, nn.Module]:
    """SB3's actor and critic, with their weights in our order."""
    policy = model.policy
    actor = nn.ModuleList([policy.mlp_extractor.policy_net, policy.action_net])
    if hasattr(policy, "log_std"):
        actor.append(nn.ParameterList([policy.log_std]))
    return actor, nn.ModuleList([policy.mlp_extractor.value_net, policy.value_net])


@torch.no_grad()
def fill_buffer(model, steps) -> None:
    """Our steps, stored with SB3's own values, log-probabilities and advantages."""
    starts = True
    for step in steps:
        state, action = torch.tensor(step.state[None]), torch.tensor(np.array([step.action]))
        value, log_prob, _ = model.policy.evaluate_actions(state, action.float())
        next_value = model.policy.predict_values(torch.tensor(step.next_state[None]))
        is_cut_short = step.truncated and not step.terminated
        reward = step.reward + is_cut_short * model.gamma * next_value.item()
        model.rollout_buffer.add(state.numpy(), action.numpy(), reward, starts, value, log_prob)
        starts = step.is_last
    model.rollout_buffer.compute_returns_and_advantage(next_value, np.array([starts]))


def train_both(actions, optimizer=torch.optim.SGD, **options):
    options, env = SHARED | options, Recorded(Drift(actions))
    layers = {"net_arch": [8], "activation_fn": nn.Tanh}
    ours = PPO(
        "MlpPolicy",
        env,
        optimizer=optimizer,
        normalize_observations=False,
        max_grad_norm=None,
        policy_kwargs=layers,
        **options,
    )
    # SB3 insists on bounds; these are never reached.
    bounded = spaces.Box(-1e6, 1e6, (2,)) if isinstance(actions, spaces.Box) else actions
    kwargs = layers | {"optimizer_class": optimizer, "optimizer_kwargs": {}}
    theirs = sb3.PPO(
        "MlpPolicy", Drift(bounded), max_grad_norm=1e9, policy_kwargs=kwargs, **options
    )
    theirs.set_logger(sb3.common.logger.Logger(None, []))
    for own, other in zip(
        (ours.policy.actor, ours.policy.critic), networks_of(theirs), strict=True
    ):
        assign(other, flat(randomize(own)))
    ours.learn(total_timesteps=STEPS)
    fill_buffer(theirs, env.steps)
    theirs.train()
    return ours, theirs


def assert_same_weights(ours, theirs):
    actor, critic = networks_of(theirs)
    assert_allclose(flat(ours.policy.actor), flat(actor), atol=1e-5)
    assert_allclose(flat(ours.policy.critic), flat(critic), atol=1e-5)


@each_space
@pytest.mark.parametrize("normalize_advantage", [True, False])
def test_the_gradient(actions, normalize_advantage):
    """One step of plain SGD at a rate of 1 is the gradient of the whole loss."""
    assert_same_weights(
        *train_both(actions, learning_rate=1.0, normalize_advantage=normalize_advantage)
    )


@each_space
def test_epochs_in_which_the_clipping_bites(actions):
    ours, theirs = train_both(actions, n_epochs=12)
    assert theirs.logger.name_to_value["train/clip_fraction"] > 0.05
    assert_same_weights(ours, theirs)


@each_space
@pytest.mark.parametrize(
    "key",
    ["loss", "policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction"],
)
def test_the_loss_and_its_parts(actions, key):
    ours, theirs = (x.logger.name_to_value for x in train_both(actions, n_epochs=4))
    assert ours[f"train/{key}"] == pytest.approx(theirs[f"train/{key}"], rel=1e-3, abs=1e-6)


def test_adam_moves_the_actor_alike():
    """Only the actor: with any rule but plain SGD, our critic learns in rescaled units."""
    ours, theirs = train_both(ACTIONS[0], torch.optim.Adam, n_epochs=8, learning_rate=0.01)
    assert_allclose(flat(ours.policy.actor), flat(networks_of(theirs)[0]), atol=1e-5)


@pytest.mark.parametrize("target_kl", [1e-6, 5e-4, 1.5e-3])
def test_target_kl_stops_at_the_same_minibatch(target_kl):
    ours, theirs = train_both(ACTIONS[0], n_epochs=30, target_kl=target_kl)
    assert 1 < theirs.logger.name_to_value["train/n_updates"] < 30
    assert_same_weights(ours, theirs)
