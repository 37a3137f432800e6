"""Every space that flattens works as an observation and as an action, also after `load`."""

import io
import pickle
from collections import OrderedDict

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    Graph,
    MultiBinary,
    MultiDiscrete,
    Sequence,
    Text,
    Tuple,
)
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import batch_space
from hypothesis import given, settings
from hypothesis import strategies as st

from pgagents import SAC, ActorCritic, BaseAgent, evaluate_policy
from pgagents.errors import EnvDataError
from pgagents.spaces import ObservationCodec
from tests.agents import ALGORITHMS, VARIANTS, actor_weights, assert_same_run
from tests.toy_envs import AnySpaces, Guess, Spoil

SPACES = {
    "negative start": Discrete(3, start=-1),
    "one choice": Discrete(1, start=2),
    "several starts": MultiDiscrete([2, 3], start=[-1, 5]),
    "matrix of choices": MultiDiscrete([[2, 3], [4, 5]]),
    "small choices": MultiDiscrete([200, 200], dtype=np.uint8),
    "matrix of bits": MultiBinary((3, 2)),
    "scalar": Box(-1, 1, ()),
    "matrix": Box(-1, 1, (2, 3)),
    "float64": Box(0.1, 0.3, (2,), np.float64),
    "float16": Box(0.1, 0.3, (2,), np.float16),
    "integers": Box(-3, 3, (2,), np.int32),
    "bytes": Box(0, 255, (2, 2), np.uint8),
    "far from 0": Box(100, 200, (1,)),
    "no width": Box(2, 2, (1,)),
    "unbounded": Box(-np.inf, np.inf, (2,)),
    "half bounded": Box(np.float32([5, -np.inf]), np.float32([np.inf, -5])),
    "tuple": Tuple([Discrete(32), Discrete(11), Discrete(2)]),
    "tuple of one": Tuple([Box(-1, 1, (2,))]),
    "mixed": Tuple([Discrete(3, start=1), Box(2, 4, (2,)), MultiBinary(2)]),
    "nested": Dict(
        z=Dict(b=Box(0, 1, ()), a=MultiDiscrete([2, 3])),
        y=Tuple([Discrete(2), Box(0, 9, (3, 3), np.uint8)]),
    ),
}
each_space = pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)


def assert_trains_and_survives_a_file(make, observation_space, action_space, n_envs):
    is_bounded_box = isinstance(action_space, Box) and action_space.is_bounded()
    if make.cls is SAC and not (is_bounded_box or isinstance(action_space, Discrete)):
        with pytest.raises(ValueError, match=r"^SAC (needs Box or Discrete|squashes) actions"):
            make(AnySpaces(observation_space, action_space))
        action_space = Box(-1, 1, (2,))

    def make_env():
        return AnySpaces(observation_space, action_space)

    agent = make(make_env, n_envs=n_envs)
    before = actor_weights(agent)
    agent.learn(total_timesteps=12 * n_envs)
    assert np.isfinite(actor_weights(agent)).all()
    assert (actor_weights(agent) != before).any() or has_one_member(action_space)

    file = io.BytesIO()
    agent.save(file)
    loaded = BaseAgent.load(file, make_env)
    assert (loaded.observation_space, loaded.action_space) == (observation_space, action_space)
    observation, batch = observation_space.sample(), batch_space(observation_space, 3).sample()
    for deterministic in (True, False):
        action, _ = loaded.predict(observation, deterministic)
        assert action in action_space
        assert data_equivalence(action, agent.predict(observation, deterministic)[0], exact=True)
    assert loaded.predict(batch)[0] in batch_space(action_space, 3)
    assert loaded.learn(2).num_episodes == agent.num_episodes + 2


def has_one_member(space):
    if isinstance(space, Dict | Tuple):
        return all(map(has_one_member, space.values() if isinstance(space, Dict) else space))
    counts = space.n if isinstance(space, Discrete) else getattr(space, "nvec", 2)
    return np.all(counts == 1)


@each_space
@pytest.mark.parametrize("n_envs", [1, 2])
def test_space_as_observation_and_action(make_agent, space, n_envs):
    assert_trains_and_survives_a_file(make_agent, space, space, n_envs)


@st.composite
def boxes(draw):
    shape = draw(st.sampled_from([(), (1,), (3,), (2, 2), (2, 1, 3)]))
    dtype = np.dtype(draw(st.sampled_from(["f4", "f8", "i1", "i8", "u1"])))
    low, width = draw(st.integers(0 if dtype.kind == "u" else -50, 50)), draw(st.integers(1, 70))
    high = low + width
    if dtype.kind == "f":
        low, high = draw(st.sampled_from([low, -np.inf])), draw(st.sampled_from([high, np.inf]))
    return Box(low, high, shape, dtype)


@st.composite
def several_choices(draw):
    pairs = draw(st.lists(st.tuples(st.integers(1, 4), st.integers(-3, 3)), min_size=1, max_size=3))
    counts, starts = np.array(pairs).T
    return MultiDiscrete(counts, start=starts)


any_space = st.recursive(
    boxes()
    | several_choices()
    | st.builds(Discrete, st.integers(1, 5), start=st.integers(-3, 3))
    | st.builds(MultiBinary, st.sampled_from([1, 3, (2, 2)])),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(st.sampled_from(["b", "a", "$c", "é"]), inner, min_size=1).map(
            lambda children: Dict(list(children.items()))
        )
    ),
    max_leaves=4,
)
seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@seeded
@given(st.sampled_from(list(VARIANTS)), any_space, any_space, st.sampled_from([1, 2]))
def test_generated_spaces(variant, observation_space, action_space, n_envs):
    assert_trains_and_survives_a_file(VARIANTS[variant], observation_space, action_space, n_envs)


@seeded
@given(any_space)
def test_quick_packing_equals_the_checked_one_and_loses_nothing(space):
    space.seed(0)
    codec, observation = ObservationCodec(space), space.sample()
    row = codec.pack(observation)
    np.testing.assert_array_equal(row, codec.pack_batch(observation, ()), strict=True)
    np.testing.assert_array_equal(codec.features(row), codec.features(row[None])[0], strict=True)
    np.testing.assert_allclose(
        gym.spaces.flatten(space, codec.observation(codec.features(row))),
        gym.spaces.flatten(space, observation),
        rtol=1e-6,
    )


def test_a_policy_can_be_pickled():
    agent = ALGORITHMS["PPO"](AnySpaces(SPACES["nested"], SPACES["mixed"]))
    copy = pickle.loads(pickle.dumps(agent.policy))
    assert copy.action_codec.decode(np.zeros(5, np.float32)) in SPACES["mixed"]


@pytest.mark.parametrize(
    ("space", "outside"),
    [
        (Discrete(3, start=-1), 2),
        (Discrete(3, start=-1), -2),
        (Discrete(1, start=2), 0),
        (Discrete(3), 0.5),
        (MultiDiscrete([2, 3], start=[-1, 5]), np.array([0, 4])),
        (MultiDiscrete([2, 3], start=[-1, 5]), np.array([1, 5])),
        (MultiBinary(2), np.array([0, 2])),
        (Tuple([Discrete(2), Discrete(2)]), (2, 0)),
        (Box(0, 255, (2, 2), np.uint8), np.full((2, 2), 0.5)),
    ],
)
def test_an_observation_outside_the_space_is_an_error(make_agent, space, outside):
    agent = make_agent(Spoil(AnySpaces(space), 2, lambda _, *rest: (outside, *rest)))
    with pytest.raises(EnvDataError, match="outside its space"):
        agent.predict(outside)
    with pytest.raises(EnvDataError, match=r"outside its space.*step 2 of episode 1"):
        agent.learn(1)


def test_a_missing_key_is_named():
    agent = ALGORITHMS["PPO"](AnySpaces(Dict(a=Discrete(2), b=Discrete(2))))
    with pytest.raises(EnvDataError, match=r"no observation\['b'\]"):
        agent.predict({"a": 0})


@pytest.mark.parametrize(
    ("space", "below", "above"),
    [
        (Box(100, 200, (1,)), 110, 190),
        (Box(2e9, 3e9, (1,)), 2.1e9, 2.9e9),
        (Box(-1e38, 1e38, (1,)), -1, 1),
        (Box(-1e-3, 1e-3, (1,)), -8e-4, 8e-4),
        (Box(0, 10, (1,), np.int64), 1, 9),
        (Box(-np.inf, np.inf, (1,)), -1, 1),
        (Box(50, np.inf, (1,)), 50.2, 52),
        (Box(-np.inf, -50, (1,)), -52, -50.2),
    ],
)
def test_exploration_covers_the_range(make_on_policy, space, below, above):
    actions = make_on_policy(AnySpaces(action_space=space)).predict(np.zeros((500, 2)))[0]
    for share in (actions < below, (below <= actions) & (actions <= above), actions > above):
        assert share.mean() > 0.05


@pytest.mark.parametrize("high", [1, 255])
def test_a_board_of_bytes_is_not_dimmed_like_a_picture(make_agent, high):
    def board(answer, rng):
        return np.eye(3, dtype=np.uint8) if answer else np.eye(3, dtype=np.uint8)[::-1]

    env = Guess(Box(0, high, (3, 3), np.uint8), board)
    agent = make_agent.with_batches_of(32)(env).learn(320)
    assert evaluate_policy(agent, env, 20, seed=0)[0] == 1
    assert agent.policy.scaler.rescale.scale.min() >= 1


def test_blackjack_trains(make_variant):
    agent = make_variant("Blackjack-v1")
    before = actor_weights(agent)
    assert (actor_weights(agent.learn(30)) != before).any()


def test_key_order_changes_nothing(make_on_policy):
    class Keyed(AnySpaces):
        def __init__(self, keys):
            parts = {"a": Box(-1, 1, (2,)), "b": Discrete(3)}
            space = Dict(OrderedDict((key, parts[key]) for key in keys))
            super().__init__(space, space)
            self.keys = keys

        def observe(self):
            parts = {"a": np.float32([self.time / 4, 0.5]), "b": self.time % 3}
            return {key: parts[key] for key in self.keys}

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.observe(), {}

        def step(self, action):
            _, _, *rest = super().step(action)
            return self.observe(), action["b"] + action["a"][0], *rest

    assert_same_run(make_on_policy(Keyed("ab")).learn(8), make_on_policy(Keyed("ba")).learn(8))


@pytest.mark.parametrize("role", ["observation", "action"])
@pytest.mark.parametrize(
    "space",
    [Text(5), Sequence(Discrete(2)), Graph(Box(0, 1, (1,)), None)],
    ids=lambda x: type(x).__name__,
)
def test_a_space_that_does_not_flatten_is_refused(make_agent, role, space):
    for whole, place in ((space, role), (Dict(inner=space), rf"{role}\['inner'\]")):
        with pytest.raises(ValueError, match=rf"{place} is a .*{type(space).__name__}.*Wrap"):
            make_agent(AnySpaces(**{f"{role}_space": whole}))


@pytest.mark.parametrize("space", [Dict(), Discrete(2**30)], ids=["empty", "huge"])
def test_a_space_of_absurd_size_is_refused(space):
    with pytest.raises(ValueError, match="flattens to"):
        ActorCritic("MlpPolicy", AnySpaces(space))
