"""Each textbook agent ends at the weights that the lecture's pseudocode gives on the same steps."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from numpy.testing import assert_allclose
from torch import distributions, nn

from pgagents import PPO, ActorCritic, Reinforce
from tests.maths.access import assign, flat, randomize
from tests.maths.toy_envs import Bandit, Drift, Recorded, Script

ALPHA, CRITIC_ALPHA, GAMMA = 0.02, 0.03, 0.9


class Paper:
    """Float64 copies of an agent's networks, differentiated by autograd."""

    def __init__(self, agent) -> None:
        self.agent, self.is_gaussian = agent, isinstance(agent.action_space, spaces.Box)
        self.actor = copy.deepcopy(randomize(agent.policy.actor, scale=0.3)).double()
        self.critic = agent.policy.critic
        if self.critic is not None:
            self.critic = copy.deepcopy(randomize(self.critic, seed=1)).double()

    def pi(self, state):
        outputs = self.actor(torch.tensor(state).double())
        if not self.is_gaussian:
            return distributions.Categorical(logits=outputs)
        mean, log_std = outputs.chunk(2)
        return distributions.Independent(distributions.Normal(mean, log_std.exp()), 1)

    def score(self, step):
        return slope(self.pi(step.state).log_prob(torch.tensor(step.action)), self.actor)

    def value(self, state, action=0):
        return self.critic(torch.tensor(state).double())[action]

    def value_slope(self, state, action=0):
        return slope(self.value(state, action), self.critic)

    def value_after(self, step, action=0):
        if self.critic is None or step.terminated:
            return 0.0
        return self.value(step.next_state, action).item()

    def td_error(self, step, gamma=GAMMA):
        return step.reward + gamma * self.value_after(step) - self.value(step.state).item()

    def returns(self, episode):
        rewards = [step.reward for step in episode] + [self.value_after(episode[-1])]
        return [sum(GAMMA**k * r for k, r in enumerate(rewards[t:])) for t in range(len(episode))]

    def ascend(self, actor_gradient, critic_gradient=None) -> None:
        assign(self.actor, flat(self.actor) + ALPHA * actor_gradient)
        if self.critic is not None:
            assign(self.critic, flat(self.critic) + CRITIC_ALPHA * critic_gradient)

    def assert_equals_agent(self) -> None:
        assert_allclose(flat(self.agent.policy.actor), flat(self.actor), atol=2e-5)
        if self.critic is not None:
            assert_allclose(flat(self.agent.policy.critic), flat(self.critic), atol=2e-5)


def slope(value, module):
    parts = torch.autograd.grad(value, list(module.parameters()), materialize_grads=True)
    return torch.cat([part.ravel() for part in parts]).numpy()


def start(agent_class, env, **options):
    env = Recorded(env)
    if agent_class is ActorCritic or options.get("baseline") == "value":
        options["critic_learning_rate"] = CRITIC_ALPHA
    if options.get("objective") != "average":
        options["gamma"] = GAMMA
    agent = agent_class.textbook(
        "MlpPolicy", env, learning_rate=ALPHA, policy_kwargs={"net_arch": [5]}, seed=3, **options
    )
    return agent, env, Paper(agent)


def reinforce_terms(paper, episode, options, mean_return):
    """(actor's term, critic's term) for each step, each at the weights of the moment."""
    returns, baseline = paper.returns(episode), options.get("baseline")
    for t, step in enumerate(episode):
        expected, critic_term = (mean_return if baseline == "mean" else 0.0), 0.0
        if callable(baseline):
            expected = float(baseline(step.state))
        elif baseline == "value":
            expected = paper.value(step.state).item()
            critic_term = (returns[t] - expected) * paper.value_slope(step.state)
        weight = returns[0 if options.get("returns") == "trajectory" else t] - expected
        term = weight * paper.score(step)
        term += options.get("ent_coef", 0) * slope(paper.pi(step.state).entropy(), paper.actor)
        yield term * (GAMMA**t if options.get("objective") == "start_state" else 1), critic_term


ACTIONS = {"softmax": spaces.Discrete(3), "gaussian": spaces.Box(-np.inf, np.inf, (2,))}
each_distribution = pytest.mark.parametrize("actions", ACTIONS.values(), ids=ACTIONS)


def describe(options):
    return ",".join(f"{k}={'own' if callable(v) else v}" for k, v in options.items()) or "bare"


@each_distribution
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"update": "step"},
        {"episodes_per_update": 3},
        {"returns": "trajectory"},
        {"returns": "trajectory", "baseline": "value"},
        {"objective": "start_state"},
        {"objective": "start_state", "update": "step", "baseline": "value"},
        {"baseline": "value"},
        {"baseline": "value", "episodes_per_update": 3},
        {"baseline": "mean"},
        {"baseline": "mean", "episodes_per_update": 2},
        {"baseline": lambda state: 2 * state[0]},
        {"ent_coef": 0.3},
    ],
    ids=describe,
)
def test_reinforce(options, actions):
    agent, env, paper = start(Reinforce, Drift(actions), **options)
    agent.learn(6)
    assert {episode[-1].terminated for episode in env.episodes} == {True, False}

    size, earlier_means = options.get("episodes_per_update", 1), []
    for first in range(0, 6, size):
        batch, mean_return = env.episodes[first : first + size], np.mean(earlier_means or [0])
        terms = (x for e in batch for x in reinforce_terms(paper, e, options, mean_return))
        if options.get("update") == "step":
            for term in terms:
                paper.ascend(*term)
        else:
            paper.ascend(*(sum(column) / size for column in zip(*terms, strict=True)))
        earlier_means += [np.mean(paper.returns(episode)) for episode in batch]
    paper.assert_equals_agent()


@each_distribution
@pytest.mark.parametrize("gae_lambda", [0.0, 0.7])
@pytest.mark.parametrize("ent_coef", [0.0, 0.3])
@pytest.mark.parametrize("objective", ["discounted", "start_state", "average"])
def test_online_actor_critic(objective, ent_coef, gae_lambda, actions):
    is_average = objective == "average"
    options = {"objective": objective, "gae_lambda": gae_lambda, "ent_coef": ent_coef}
    agent, env, paper = start(ActorCritic, Drift(actions, ends=not is_average), **options)
    agent.learn(total_timesteps=16)

    gamma, average = 1 if is_average else GAMMA, 0.0
    trace, critic_trace, time_weight = 0, 0, 1
    for step in env.steps:
        delta = paper.td_error(step, gamma) - average
        trace = gamma * gae_lambda * trace + time_weight * paper.score(step)
        critic_trace = gamma * gae_lambda * critic_trace + paper.value_slope(step.state)
        bonus = ent_coef * time_weight * slope(paper.pi(step.state).entropy(), paper.actor)
        paper.ascend(delta * trace + bonus, delta * critic_trace)
        average += CRITIC_ALPHA * delta * is_average
        time_weight *= gamma if objective == "start_state" else 1
        if step.is_last:
            trace, critic_trace, time_weight = 0, 0, 1
    paper.assert_equals_agent()
    assert agent.average_reward == pytest.approx(average, abs=1e-6)


def test_each_env_has_its_own_traces_and_their_steps_are_averaged():
    envs = [Recorded(Drift()), Recorded(Drift())]
    vector = SyncVectorEnv([lambda env=env: env for env in envs], autoreset_mode="SameStep")
    rates = {"learning_rate": ALPHA, "critic_learning_rate": CRITIC_ALPHA}
    agent = ActorCritic.textbook(
        "LinearPolicy", vector, gamma=GAMMA, gae_lambda=0.7, seed=0, **rates
    )
    paper = Paper(agent)
    agent.learn(total_timesteps=30)

    traces, critic_traces = np.zeros((2, 9)), np.zeros((2, 3))
    for pair in zip(envs[0].steps, envs[1].steps, strict=True):
        deltas = np.array([paper.td_error(step) for step in pair])
        traces += [paper.score(step) for step in pair]
        critic_traces += [paper.value_slope(step.state) for step in pair]
        paper.ascend(deltas @ traces / 2, deltas @ critic_traces / 2)
        decays = [[GAMMA * 0.7 * (not step.is_last)] for step in pair]
        traces, critic_traces = traces * decays, critic_traces * decays
    paper.assert_equals_agent()


@pytest.mark.parametrize("gae_lambda", [0.0, 0.7])
def test_the_q_critic_bootstraps_from_the_action_taken_next(gae_lambda):
    env = Drift()
    env.TIME_LIMIT = 1000  # a′ after a time limit is drawn but never taken, so it is not recorded
    agent, env, paper = start(ActorCritic, env, critic="q", gae_lambda=gae_lambda)
    agent.learn(5)

    for episode in env.episodes:
        trace = 0
        for step, following in zip(episode, [*episode[1:], episode[0]], strict=True):
            q = paper.value(step.state, slice(None)).detach()
            delta = step.reward + GAMMA * paper.value_after(step, following.action) - q[step.action]
            advantage = q[step.action] - paper.pi(step.state).probs @ q
            trace = GAMMA * gae_lambda * trace + paper.value_slope(step.state, step.action)
            paper.ascend(advantage.item() * paper.score(step), delta.item() * trace)
    paper.assert_equals_agent()
    state = env.steps[0].state
    expected = paper.pi(state).probs @ paper.value(state, slice(None))
    assert agent.value(state) == pytest.approx(expected.item(), abs=1e-4)


@each_distribution
def test_actor_critic_over_n_steps(actions):
    agent, env, paper = start(ActorCritic, Drift(actions), n_steps=5, gae_lambda=0.7)
    agent.learn(total_timesteps=15)

    for first in (0, 5, 10):
        advantage, actor_sum, critic_sum = 0, 0, 0
        for step in reversed(env.steps[first : first + 5]):
            advantage = paper.td_error(step) + GAMMA * 0.7 * advantage * (not step.is_last)
            actor_sum += advantage * paper.score(step)
            critic_sum += advantage * paper.value_slope(step.state)
        paper.ascend(actor_sum / 5, critic_sum / 5)
    paper.assert_equals_agent()


def test_one_update_of_a_table_in_numbers():
    env = Recorded(Script([1, 2, 3]))
    agent = Reinforce.textbook("LinearPolicy", env, gamma=0.5, learning_rate=0.1, seed=0).learn(1)
    table = flat(agent.policy.actor).reshape(2, 4)
    taken = np.array([step.action for step in env.steps])
    # α · G_t · (1 − ½) for the action taken, and the opposite for the other.
    assert_allclose(table[taken, [0, 1, 2]], [0.1375, 0.175, 0.15], rtol=1e-6)
    assert_allclose(table[1 - taken, [0, 1, 2]], [-0.1375, -0.175, -0.15], rtol=1e-6)
    assert not table[:, 3].any()


def test_a_mask_takes_its_action_out_of_the_softmax():
    env = Recorded(Bandit(spaces.Discrete(3), pay=lambda action: 4.0))
    env.action_masks = lambda: [True, False, True]
    agent = Reinforce.textbook("LinearPolicy", env, learning_rate=1, use_action_masks=True, seed=0)
    agent.learn(1)
    expected = 4 * (np.eye(3)[env.steps[0].action] - [0.5, 0, 0.5])
    assert_allclose(flat(agent.policy.actor), expected, atol=1e-6)


def test_each_epoch_of_ppo_uses_each_step_once():
    """Each visit moves a table's value half of the way to its target."""
    rewards = np.arange(1.0, 13)
    batches = {"n_steps": 12, "batch_size": 4, "n_epochs": 3}
    step = {"optimizer": "sgd", "learning_rate": 2, "vf_coef": 0.5}
    agent = PPO("LinearPolicy", Script(rewards), gamma=0, seed=0, **batches, **step).learn(1)
    assert_allclose(agent.value(np.arange(12)), rewards * 7 / 8, rtol=1e-6)


def test_a_linear_softmax_over_the_users_features():
    def phi(state, action):
        return np.array([action * state[0], action**2, state[1] * (action == 1), 1.0])

    env = Recorded(Drift(spaces.Discrete(3, start=-1)))
    options = {"learning_rate": ALPHA, "gamma": 1, "policy_kwargs": {"features": phi}, "seed": 0}
    agent = Reinforce.textbook("LinearPolicy", env, update="step", **options).learn(5)

    def features_and_policy(state):
        features = np.array([phi(state, action) for action in (-1, 0, 1)])
        return features, np.exp(features @ theta) / np.exp(features @ theta).sum()

    theta = np.zeros(4)
    for episode in env.episodes:
        for t, step in enumerate(episode):
            features, policy = features_and_policy(step.state)
            to_go = sum(later.reward for later in episode[t:])
            theta += ALPHA * to_go * (phi(step.state, step.action) - policy @ features)
    assert_allclose(flat(agent.policy.actor), theta, atol=1e-6)
    state = env.steps[0].state
    assert_allclose(agent.action_probabilities(state), features_and_policy(state)[1], atol=1e-6)


def test_a_saturated_softmax_in_the_users_module_is_read_as_its_logits():
    """The log of its output would be −∞ for the second action, with no gradient."""
    module = nn.Sequential(nn.Linear(1, 2, bias=False), nn.Softmax(dim=-1))
    assign(module, [200, 0])
    agent = Reinforce.textbook(module, Bandit(spaces.Discrete(2)))
    assert_allclose(agent.policy(torch.ones(1, 1)).detach(), [[200, 0]])


def test_the_course_exercise_takes_adams_steps():
    module = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 3), nn.Softmax(dim=-1))
    student = copy.deepcopy(randomize(module))
    env = Recorded(Drift())
    options = {"optimizer": "adam", "learning_rate": 0.01, "gamma": GAMMA, "update": "step"}
    Reinforce.textbook(module, env, seed=0, **options).learn(5)

    adam = torch.optim.Adam(student.parameters(), lr=0.01)
    for episode in env.episodes:
        for t, step in enumerate(episode):
            to_go = sum(GAMMA**k * later.reward for k, later in enumerate(episode[t:]))
            adam.zero_grad()
            (-to_go * student(torch.tensor(step.state))[step.action].log()).backward()
            adam.step()
    assert_allclose(flat(module), flat(student), atol=1e-5)


def test_max_grad_norm_shortens_the_gradient_and_keeps_its_direction():
    def update(**options):
        agent = Reinforce.textbook("LinearPolicy", Drift(), learning_rate=1, seed=0, **options)
        return flat(agent.learn(1).policy.actor)

    whole = update()
    assert_allclose(update(max_grad_norm=0.01), 0.01 * whole / np.linalg.norm(whole), rtol=1e-5)
    assert_allclose(update(max_grad_norm=1e3), whole)
