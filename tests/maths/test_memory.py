"""Recurrent policies: where the state goes, the gradient through it, and what it can learn."""

import copy

import numpy as np
import pytest
import torch
from gymnasium.wrappers import TimeLimit
from numpy.testing import assert_allclose, assert_array_equal

from pgagents import PPO, ActorCritic, Reinforce, evaluate_policy
from pgagents.policies import MlpLstmPolicy
from tests.maths.access import flat, randomize
from tests.maths.toy_envs import Cue, Drift, Recorded

SIZE = 4
SMALL = {"policy_kwargs": {"lstm_hidden_size": SIZE, "net_arch": [5]}, "seed": 0}
PLAIN = {"optimizer": "sgd", "normalize_advantage": False, "normalize_observations": False}
STATES = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)


def logits_along(actor, observations):
    """One episode through the torch module, from a blank state."""
    state, logits = torch.zeros(2 * SIZE), []
    for observation in observations:
        outputs = actor(torch.cat([torch.tensor(observation), state]))
        logits.append(outputs[: -2 * SIZE])
        state = outputs[-2 * SIZE :]
    return torch.stack(logits)


def random_agent():
    agent = ActorCritic("MlpLstmPolicy", Drift(), **SMALL)
    randomize(agent.policy.actor, scale=1)
    return agent


def test_predict_carries_the_state_as_the_module_does():
    agent, state = random_agent(), None
    expected = logits_along(agent.policy.actor, STATES).softmax(dim=1).detach()
    for observation, probabilities in zip(STATES, expected, strict=True):
        found = agent.action_probabilities(observation, state=state)
        assert_allclose(found, probabilities, atol=1e-5)
        action, state = agent.predict(observation, deterministic=True, state=state)
        assert action == probabilities.argmax()
    assert [part.shape for part in state] == [(1, 1, SIZE)] * 2
    assert np.abs(agent.action_probabilities(STATES[-1]) - expected[-1].numpy()).max() > 0.01


def test_episode_start_clears_only_its_own_envs_state():
    agent = random_agent()
    _, earlier = agent.predict(STATES[:2])
    untouched = copy.deepcopy(earlier)
    fresh, carried, mixed = (
        np.array(agent.predict(STATES[2:4], state=state, episode_start=starts)[1])
        for state, starts in [(None, None), (earlier, None), (earlier, np.array([True, False]))]
    )
    assert (fresh != carried).all()
    assert_array_equal(mixed[:, :, 0], fresh[:, :, 0])
    assert_array_equal(mixed[:, :, 1], carried[:, :, 1])
    assert_array_equal(earlier, untouched)


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize(
    ("agent_class", "options"),
    [(Reinforce, {"episodes_per_update": 3}), (ActorCritic, {"n_steps": 3}), (PPO, {"n_steps": 3})],
)
def test_in_training_the_state_spans_rollouts_and_ends_with_the_episode(
    agent_class, options, n_envs
):
    envs = []

    def make_env():
        # Its step counter lets an episode go on from one call of `learn` to the next.
        envs.append(Recorded(TimeLimit(Drift(), Drift.TIME_LIMIT)))
        return envs[-1]

    frozen = PLAIN | {"learning_rate": 0}
    agent = agent_class("MlpLstmPolicy", make_env, n_envs=n_envs, **frozen, **SMALL, **options)
    actor = randomize(agent.policy.actor, scale=1)
    for head in list(actor.parameters())[-2:]:
        head.data *= 1e5  # so sharp that each action drawn is the most likely one
    for _ in range(5):
        agent.learn(total_timesteps=20)

    episodes = [episode for env in envs for episode in env.episodes]
    assert len(episodes) > 20
    for episode in episodes:
        logits = logits_along(actor, [step.state for step in episode])
        assert [step.action for step in episode] == logits.argmax(dim=1).tolist()


@pytest.mark.parametrize(
    ("agent_class", "options"),
    [
        (Reinforce, {"episodes_per_update": 4, "baseline": None, "learning_rate": 4}),
        (ActorCritic, {"n_steps": 20, "gae_lambda": 1, "learning_rate": 20}),
        (PPO, {"n_steps": 20, "gae_lambda": 1, "learning_rate": 20, "n_epochs": 1}),
    ],
)
def test_the_gradient_flows_back_through_each_whole_episode(agent_class, options):
    """At these rates, and with the fresh critic at 0, each update is Σ G_t ∇log π."""
    env = Recorded(Cue(delay=4))
    agent = agent_class("MlpLstmPolicy", env, gamma=1, ent_coef=0, **PLAIN, **SMALL, **options)
    actor = copy.deepcopy(randomize(agent.policy.actor))
    agent.learn(4)

    assert any(episode[-1].reward for episode in env.episodes)
    for episode in env.episodes:
        log_probs = logits_along(actor, [step.state for step in episode]).log_softmax(dim=1)
        taken = log_probs[range(len(episode)), [step.action for step in episode]]
        (episode[-1].reward * taken.sum()).backward()
    gradient = torch.cat([parameter.grad.ravel() for parameter in actor.parameters()])
    assert_allclose(flat(agent.policy.actor) - flat(actor), gradient, atol=1e-5)


def test_ppos_shuffled_minibatches_see_the_states_that_were_played():
    options = {"n_steps": 100, "batch_size": 7, "n_epochs": 1, "learning_rate": 0}
    agent = PPO("MlpLstmPolicy", Cue(delay=40), target_kl=1e-6, **PLAIN, **SMALL, **options)
    randomize(agent.policy.actor, scale=1)
    metrics = agent.learn(total_timesteps=200).logger.name_to_value
    assert metrics["train/approx_kl"] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("agent_class", [Reinforce, ActorCritic, PPO])
def test_only_memory_learns_a_cue_that_comes_eight_steps_before_the_choice(agent_class):
    def score(agent):
        return evaluate_policy(agent, Cue(), 200, deterministic=False, seed=1)[0]

    recurrent = agent_class("MlpLstmPolicy", Cue(), seed=0)
    for _ in range(15):
        recurrent.learn(total_timesteps=4000)
        if np.mean([episode.reward for episode in recurrent.history[-100:]]) > 0.95:
            break
    assert score(recurrent) > 0.9
    forgetful = agent_class("MlpPolicy", Cue(), seed=0)
    assert 0.38 < score(forgetful.learn(total_timesteps=recurrent.num_timesteps)) < 0.62


@pytest.mark.parametrize("wait", [28, 60])
def test_no_fixed_cut_hides_a_cue_from_the_gradient(wait):
    """Sequences that always began at the same times would never link this cue to its choice."""
    rate = {"learning_rate": 1, "baseline": None, "episodes_per_update": 1}
    agent = Reinforce("MlpLstmPolicy", Cue(wait=wait), gamma=0, **rate, **PLAIN, **SMALL)
    # At γ = 0 only the choice has a weight, and only through time can it reach the cue's column.
    gates = next(randomize(agent.policy.actor).parameters())
    before = gates[:, 0].clone()
    agent.learn(16)
    assert (gates[:, 0] != before).any()


def test_a_subclass_can_give_the_recurrent_policy_its_own_perceptron():
    class Policy(MlpLstmPolicy):
        def build_actor(self):
            head = torch.nn.Linear(self.n_features + self.lstm_hidden_size, self.n_outputs)
            head.weight.data.zero_()
            head.bias.data = torch.tensor([1.0, 3.0]).log()
            return head

    agent = ActorCritic(Policy, Cue(), seed=0)
    np.testing.assert_allclose(agent.action_probabilities([1, 0]), [0.25, 0.75], rtol=1e-5)
