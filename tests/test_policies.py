"""Policies by name, `BasePolicy` subclasses, and users' own modules."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from torch import nn

from pgagents import BaseAgent, BasePolicy, evaluate_policy, register_policy
from pgagents.policies import registry
from tests.agents import ALGORITHMS, actor_weights, assert_same_run
from tests.toy_envs import AnySpaces, Guess

make_ppo = ALGORITHMS["PPO"]
SIGNS = Guess(
    Box(-1, 1, (2,)), lambda answer, rng: np.float32([2 * answer - 1, rng.uniform(-1, 1)])
)


@pytest.fixture(autouse=True)
def seeded_torch():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def linear_layers(module):
    return [layer for layer in module.modules() if isinstance(layer, nn.Linear)]


def test_multi_input_policy_is_another_name(make_agent):
    def train(name):
        return make_agent(AnySpaces(Dict(a=Discrete(2), b=Box(0, 1, (2,)))), name).learn(4)

    assert_same_run(train("MultiInputPolicy"), train("MlpPolicy"))


def test_policy_kwargs_shape_the_networks(make_on_policy):
    kwargs = {"net_arch": {"pi": [5], "vf": [6, 7]}, "activation_fn": nn.SELU, "log_std_init": -2}
    agent = make_on_policy(AnySpaces(action_space=Box(-1, 1, (1,))), policy_kwargs=kwargs)
    assert linear_layers(agent.policy.actor)[0].out_features == 5
    assert [layer.out_features for layer in linear_layers(agent.policy.critic)] == [6, 7, 1]
    assert nn.SELU in map(type, agent.policy.actor.modules())
    assert agent.predict(np.zeros((1000, 2)))[0].std() == pytest.approx(np.exp(-2), rel=0.1)


def test_the_linear_policy_is_a_table_of_zeros(make_agent):
    agent = make_agent("FrozenLake-v1", "LinearPolicy")
    (table,) = agent.policy.actor.parameters()
    assert table.shape == (4, 16) and not table.any()
    assert not agent.value(range(16)).any()


def test_the_linear_policy_takes_features_of_legal_values(make_agent):
    def phi(observation, action):
        assert observation in (3, 4) and action in (-1, 0)
        return [observation * action, 1]

    env = AnySpaces(Discrete(2, start=3), Discrete(2, start=-1))
    agent = make_agent(env, "LinearPolicy", policy_kwargs={"features": phi}).learn(6)
    theta = actor_weights(agent)
    odds = np.exp([theta @ phi(4, action) for action in (-1, 0)])
    assert theta[0] != 0
    np.testing.assert_allclose(agent.action_probabilities(4), odds / odds.sum(), rtol=1e-5)


@pytest.mark.parametrize(
    ("phi", "complaint"),
    [(3, "a function"), (lambda s, a: [0] * (a + 1), "one length"), (lambda s, a: [np.nan], "NaN")],
)
def test_bad_features_are_refused(phi, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        make_ppo(AnySpaces(), "LinearPolicy", policy_kwargs={"features": phi})


class Narrow(BasePolicy):
    def __init__(self, observation_space, action_space, width=4, **kwargs):
        super().__init__(observation_space, action_space, **kwargs)
        self.width = width

    def build_actor(self):
        return nn.Sequential(
            nn.Linear(self.n_features, self.width), nn.GELU(), nn.Linear(self.width, self.n_outputs)
        )


def test_a_subclass_learns(make_agent):
    make = make_agent.with_batches_of(32)
    agent = make(SIGNS, Narrow, policy_kwargs={"width": 6, "net_arch": [8]}).learn(400)
    assert agent.policy.width == 6
    assert evaluate_policy(agent, SIGNS, 20, seed=0)[0] > 0.9
    with pytest.raises(TypeError, match="Did you mean 'width'"):
        make(SIGNS, Narrow, policy_kwargs={"widht": 6})


def test_a_registered_policy_loads_by_name(make_agent, monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "_registered", dict(registry.BUILT_IN))
    register_policy("Narrow", Narrow)
    path = make_agent(SIGNS, "Narrow").save(tmp_path / "agent")
    assert type(BaseAgent.load(path).policy) is Narrow
    del registry._registered["Narrow"]
    with pytest.raises(ValueError, match="register_policy"):
        BaseAgent.load(path)


def test_register_policy_refuses_mistakes():
    with pytest.raises(ValueError, match="built-in"):
        register_policy("MlpPolicy", Narrow)
    with pytest.raises(TypeError, match="subclass of BasePolicy"):
        register_policy("Linear", nn.Linear)


class Apply(nn.Module):
    """A module whose `forward` is a function of a layer and the observations."""

    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, nn.Linear(2, 2) if layer is None else layer

    def forward(self, observations):
        return self.function(self.layer, observations)


def around(*middle):
    return nn.Sequential(nn.Linear(2, 8), *middle, nn.Linear(8, 2))


def with_frozen_first_layer():
    module = around(nn.Tanh())
    module[0].requires_grad_(False)
    return module


LOGIT_MODULES = {
    "plain": lambda: around(nn.Tanh()),
    "dropout": lambda: around(nn.Dropout(0.5), nn.ReLU(inplace=True)),
    "batch norm": lambda: around(nn.BatchNorm1d(8), nn.Tanh()),
    "layer norm": lambda: around(nn.LayerNorm(8)),
    "float64": lambda: around(nn.Tanh()).double(),
    "frozen": with_frozen_first_layer,
    "lazy": lambda: nn.Sequential(nn.LazyLinear(8), nn.Tanh(), nn.LazyLinear(2)),
    "log softmax": lambda: Apply(lambda layer, x: layer(x).log_softmax(-1)),
    "bare weights": lambda: Apply(lambda p, x: x @ p[0], nn.ParameterList([torch.zeros(2, 2)])),
}
PROBABILITY_MODULES = {
    "softmax layer": lambda: nn.Sequential(nn.Linear(2, 2), nn.Softmax(dim=-1)),
    "softmax call": lambda: Apply(lambda layer, x: nn.functional.softmax(layer(x), dim=1)),
    "own softmax": lambda: Apply(lambda f, x: f(x).exp() / f(x).exp().sum(1, keepdim=True)),
}


@pytest.mark.parametrize("name", LOGIT_MODULES | PROBABILITY_MODULES)
def test_a_module_learns_in_place_and_is_the_policy(make_agent, name):
    module = (LOGIT_MODULES | PROBABILITY_MODULES)[name]()
    agent = make_agent.with_batches_of(32)(SIGNS, module)
    frozen = [(p, p.clone()) for p in module.parameters() if not p.requires_grad]
    observations = torch.tensor([[-1.0, 0.5], [1.0, 0.5]])
    before = agent.action_probabilities(observations).trace()
    agent.learn(160)

    chances = agent.action_probabilities(observations)
    assert chances.trace() > before + 0.05
    np.testing.assert_array_equal(agent.action_probabilities(observations), chances)
    outputs = module(observations.to(next(module.parameters()))).detach()
    direct = outputs if name in PROBABILITY_MODULES else outputs.softmax(-1)
    np.testing.assert_allclose(chances, direct, atol=1e-5)
    assert all(torch.equal(*pair) for pair in frozen)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_module_gives_means_in_the_envs_units(make_on_policy, dtype):
    module = nn.Linear(2, 1).to(dtype)
    nn.init.constant_(module.bias, 150)
    agent = make_on_policy(AnySpaces(action_space=Box(100, 200, (1,))), module).learn(6)
    mean = module(torch.ones(2, dtype=dtype)).item()
    assert mean != 150
    np.testing.assert_allclose(agent.predict([1, 1], True)[0], [mean], rtol=1e-6)


def test_a_module_trains_where_gradients_are_switched_off():
    with torch.no_grad():
        agent = make_ppo(SIGNS, PROBABILITY_MODULES["softmax call"]())
        before = actor_weights(agent)
        assert (actor_weights(agent.learn(8)) != before).any()


def test_train_mode_set_by_the_user_does_not_reach_the_actions():
    module = LOGIT_MODULES["batch norm"]()
    agent = make_ppo(SIGNS, module)
    before = agent.action_probabilities([1, 0])
    module.train()
    np.testing.assert_array_equal(agent.action_probabilities([1, 0]), before)


@pytest.mark.parametrize(
    ("space", "build", "as_input"),
    [
        (Discrete(5), lambda: nn.Embedding(5, 2), lambda x: torch.tensor([x])),
        (Discrete(5), lambda: nn.Linear(5, 2), lambda x: torch.eye(5)[[x]]),
        (
            Box(0, 255, (1, 20, 20), np.uint8),
            lambda: nn.Sequential(nn.Conv2d(1, 2, 20), nn.Flatten()),
            lambda x: torch.tensor(x[None]).float(),
        ),
        (
            Dict(a=Discrete(3, start=1), b=Box(-1, 1, (2,))),
            lambda: Apply(lambda layer, x: layer(x["b"]) * x["a"][:, None]),
            lambda x: {key: torch.tensor(value)[None] for key, value in x.items()},
        ),
    ],
    ids=["embedding", "one-hot", "picture", "dict"],
)
def test_a_module_gets_the_form_of_observation_that_it_takes(make_agent, space, build, as_input):
    module = build()
    agent = make_agent(AnySpaces(space), module).learn(4)
    observation = space.sample()
    direct = module(as_input(observation)).softmax(-1).detach()[0]
    np.testing.assert_allclose(agent.action_probabilities(observation), direct, atol=1e-4)


def test_a_softmax_for_each_of_several_choices_is_not_repeated():
    module = Apply(lambda layer, x: layer(x).view(-1, 2, 3).softmax(-1).flatten(1), nn.Linear(2, 6))
    agent = make_ppo(AnySpaces(action_space=MultiDiscrete([3, 3])), module)
    with torch.no_grad():
        module.layer.bias.copy_(torch.tensor([0, 0, 30, 0, 30, 0]))
    assert agent.predict(np.zeros((50, 2)))[0].tolist() == [[2, 1]] * 50


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: nn.Linear(2, 5), r"shape \(3, 2\).*output was \(3, 5\)"),
        (lambda: nn.Linear(7, 2), "it raised"),
        (lambda: Apply(lambda layer, x: (layer(x), x)), "output was tuple"),
        (lambda: nn.Linear(2, 2).requires_grad_(False), "no trainable"),
        (lambda: Apply(lambda layer, x: layer(x).squeeze()), "squeeze"),
        (lambda: Apply(lambda layer, x: layer(x).softmax(dim=0)), "dim=0"),
        (lambda: Apply(lambda layer, x: nn.functional.dropout(layer(x))), "dropout"),
        (lambda: Apply, "instance of nn.Module"),
        (lambda: make_ppo(SIGNS).policy, "belongs to one agent"),
    ],
)
def test_a_module_that_cannot_work_is_refused_at_construction(make_agent, build, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        make_agent(SIGNS, build())


def test_a_module_never_gets_normalised_observations():
    with pytest.raises(ValueError, match="normalize_observations"):
        make_ppo(gym.make("CartPole-v1"), nn.Linear(4, 2), normalize_observations=True)


@pytest.mark.parametrize(
    ("baseline", "kwargs"),
    [
        ("value", {"net_arch": {"pi": [8]}}),
        (None, {"net_arch": [8]}),
        (None, {"activation_fn": nn.ELU}),
    ],
)
def test_layers_that_a_module_leaves_no_place_for_are_refused(baseline, kwargs):
    with pytest.raises(ValueError, match=next(iter(kwargs))):
        ALGORITHMS["Reinforce"](SIGNS, nn.Linear(2, 2), baseline=baseline, policy_kwargs=kwargs)


def test_the_policy_cannot_be_swapped_behind_the_agent():
    agent = make_ppo(SIGNS)
    with pytest.raises(AttributeError, match="load_state_dict"):
        agent.policy = make_ppo(SIGNS).policy
