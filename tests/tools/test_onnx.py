from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from torch import nn

from pgagents import PPO, SAC, ActorCritic, Reinforce, export_onnx
from tests.maths.access import randomize
from tests.test_own_algorithms import BetaActions
from tests.tools.envs import Noise

VECTOR = spaces.Box(50, 90, (3,))
EVERY_LEAF = spaces.Dict(
    scalar=spaces.Box(100, 200, (), np.float64),
    matrix=spaces.Box(-np.inf, 0.1, (2, 2)),
    whole=spaces.Box(-3, 9, (2,), np.int32),
    inner=spaces.Tuple(
        [
            spaces.Discrete(3, start=-1),
            spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 5]]),
            spaces.MultiBinary((3, 2)),
        ]
    ),
)


def named(name, value):
    if not isinstance(value, dict | tuple):
        return {name: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, part in parts for k, v in named(f"{name}.{key}", part).items()}


def trained(cls, policy, observations, actions, **options):
    """With observation statistics, and weights large enough to reach the action bounds."""
    batch = {"episodes_per_update": 2} if cls is Reinforce else {"n_steps": 10}
    agent = cls(policy, Noise(observations, actions), seed=0, **batch, **options).learn(4)
    generator = torch.Generator().manual_seed(0)
    for weights in agent.policy.actor.parameters():
        weights.data += torch.randn(weights.shape, generator=generator) / weights[0].numel() ** 0.5
    return agent


def runner(agent):
    session = onnxruntime.InferenceSession(export_onnx(agent, "policy"))
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def observations_of(agent, size, seed=0):
    space = batch_space(agent.observation_space, size)
    space.seed(seed)
    return space.sample()


def assert_same(outputs, expected):
    assert outputs.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(outputs[name], values, 1e-4, 1e-4, err_msg=name, strict=True)


def own_module():
    layers = nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 4), nn.Softmax(-1)
    return nn.Sequential(*layers).double()


CASES = {
    "every kind of leaf": lambda: trained(PPO, "MlpPolicy", EVERY_LEAF, EVERY_LEAF),
    "a table": lambda: trained(Reinforce, "LinearPolicy", spaces.Discrete(9), spaces.Discrete(4)),
    "pictures": lambda: trained(
        ActorCritic, "CnnPolicy", spaces.Box(0, 255, (12, 10, 3), np.uint8), VECTOR
    ),
    "SAC": lambda: trained(
        partial(SAC, learning_starts=0), "MlpPolicy", EVERY_LEAF, spaces.Box(1, 4, (2,))
    ),
    "an own module": lambda: trained(Reinforce, own_module(), VECTOR, spaces.Discrete(4)),
}


@pytest.mark.parametrize("case", CASES)
def test_it_equals_predict_at_any_batch_size(case):
    agent = CASES[case]()
    random_state, weights = torch.get_rng_state(), [w.clone() for w in agent.policy.parameters()]
    run = runner(agent)
    for size in (1, 2, 37):
        observations = observations_of(agent, size)
        actions, _ = agent.predict(observations, deterministic=True)
        assert_same(run(named("observation", observations)), named("action", actions))
    assert torch.equal(random_state, torch.get_rng_state())
    assert all(map(torch.equal, weights, agent.policy.parameters(), strict=True))
    assert [path.name for path in Path().iterdir()] == ["policy.onnx"]
    assert b"deployed_policy.py" not in Path("policy.onnx").read_bytes()


def test_memory_and_masks_over_several_steps():
    actions = spaces.Tuple([spaces.Discrete(3), VECTOR, spaces.MultiDiscrete([2, 2])])
    unmasked = trained(ActorCritic, "MlpLstmPolicy", VECTOR, actions)
    agent = ActorCritic.load(unmasked.save("agent"), custom_objects={"use_action_masks": True})
    run, rng = runner(agent), np.random.default_rng(0)
    state, h = None, np.zeros((5, agent.policy.state_size // 2), np.float32)
    c = h
    for step in range(6):
        observations, starts = observations_of(agent, 5, step), rng.random(5) < 0.3
        masks = rng.random((5, 7)) < 0.5
        masks[:, [2, 4, 6]] = True
        expected, state = agent.predict(
            observations, True, state=state, episode_start=starts, action_masks=masks
        )
        memory = {"h": h, "c": c, "episode_start": starts}
        outputs = run({"observation": observations, "action_masks": masks, **memory})
        assert_same(
            outputs, named("action", expected) | {"next_h": state[0][0], "next_c": state[1][0]}
        )
        h, c = outputs["next_h"], outputs["next_c"]


def test_a_python_feature_function_is_refused():
    kwargs = {"features": lambda observation, action: observation * action}
    with pytest.raises(ValueError, match="features=phi"):
        export_onnx(Reinforce("LinearPolicy", "CartPole-v1", policy_kwargs=kwargs), "policy")


def test_a_module_that_branches_on_its_input_is_refused_and_the_earlier_file_stays():
    class Branching(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs if inputs.sum() > 0 else -inputs)

    Path("policy.onnx").write_text("earlier")
    with pytest.raises(ValueError, match="not branch"):
        export_onnx(Reinforce(Branching(4, 2), "CartPole-v1"), "policy.onnx")
    assert Path("policy.onnx").read_text() == "earlier"


def test_an_own_distribution():
    class BetaMeans(BetaActions):
        def best(self, outputs):
            return self.in_torch(outputs).mean

    agent = PPO("MlpPolicy", "Pendulum-v1", policy_kwargs={"distribution": BetaMeans}, seed=0)
    randomize(agent.policy.actor, scale=0.2)
    session = onnxruntime.InferenceSession(export_onnx(agent, "beta"))
    observations = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    (actions,) = session.run(None, {"observation": observations})
    np.testing.assert_allclose(actions, agent.predict(observations, True)[0], atol=1e-5)
