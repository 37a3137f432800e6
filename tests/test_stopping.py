"""`learn()` with no budget: when it stops, and which policy it leaves."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation

from pgagents import BaseAgent, BaseCallback, TrainingWarning
from pgagents.learning import Steps
from pgagents.training import budget, plateau, selection
from pgagents.training.plateau import Check, has_stopped_improving
from tests.agents import episodes, weights
from tests.toy_envs import Bandit, Countdown
from tests.vector_envs import VECTOR_KINDS, vectorized

STEPS = np.geomspace(500, 1_000_000, 43).astype(int)


def stop_of(curve, came_trained=False, is_patient=False):
    """The steps at which a run with this learning curve is stopped."""
    checks = []
    for steps in STEPS:
        checks.append(Check(steps, np.full(8, float(curve(steps)))))
        if has_stopped_improving(checks, came_trained, is_patient):
            return steps
    return None


@pytest.mark.parametrize(("unit", "level"), [(1, 0), (1e-4, 0), (1e4, 0), (1, -200), (1, 1e6)])
def test_a_level_curve_is_stopped_whatever_its_units(unit, level):
    steps = stop_of(lambda t: level + unit * min(100, t / 200))
    assert 20_000 < steps <= 60_000


@pytest.mark.parametrize("is_patient", [False, True])
def test_a_slow_start_is_not_a_plateau(is_patient):
    assert stop_of(lambda t: -200, is_patient=is_patient) is None
    assert stop_of(lambda t: t**0.5, is_patient=is_patient) is None


def test_a_trained_agent_needs_no_gain_to_be_done():
    assert stop_of(lambda t: -200, came_trained=True) < 130_000


def test_an_env_with_a_threshold_gets_more_time():
    assert stop_of(lambda t: min(100, t / 200), is_patient=True) >= plateau.PATIENCE


class Dial(Countdown):
    """Pays the action, and luck."""

    action_space = spaces.Box(-100, 100, (1,))

    def __init__(self, luck=0.0):
        super().__init__(length=20)
        self.luck = luck

    def reward(self, action):
        return float(action[0]) + self.luck * self.np_random.normal()


class Scripted(BaseAgent):
    """Its action, whatever it sees, is `script(steps)`."""

    def batch_plan(self):
        return Steps(20)

    def train(self, batch):
        last = [x for x in self.policy.actor[1].modules() if isinstance(x, torch.nn.Linear)][-1]
        last.weight.data.zero_()
        last.bias.data.fill_(np.arctanh(type(self).script(self.num_timesteps) / 103))


def scripted(script, env, **options):
    cls = type("Own", (Scripted,), {"script": script})
    return cls("MlpPolicy", env, seed=0, policy_kwargs={"log_std_init": -10}, **options)


def action(agent):
    return agent.predict(np.zeros(1), True)[0][0]


@pytest.fixture
def short_limit(monkeypatch):
    monkeypatch.setattr(budget, "DEFAULT_TIMESTEPS", 16_000)


def rises_and_falls(steps):
    return 50 if 1000 < steps < 6000 else steps / 1000


def test_it_stops_on_a_plateau_and_says_so(capsys):
    agent = scripted(lambda steps: min(50, steps / 20), Dial()).learn(progress_bar=True)
    assert agent.stop_reason == "the return stopped improving"
    assert agent.stop_reason in capsys.readouterr().err
    assert agent.num_timesteps < 30_000
    assert sum(episode.length for episode in agent.history) == agent.num_timesteps


@pytest.mark.parametrize("n_envs", [1, 3])
def test_it_leaves_the_best_policy_before_callbacks_hear_of_the_end(short_limit, n_envs):
    class AtTheEnd(BaseCallback):
        def _on_training_end(self):
            self.action = action(self.model)

    callback = AtTheEnd()
    agent = scripted(rises_and_falls, Dial, n_envs=n_envs).learn(callback=callback)
    assert action(agent) == callback.action == pytest.approx(50, abs=0.01)
    assert "; kept the policy from step " in agent.stop_reason


@pytest.mark.parametrize("kind", VECTOR_KINDS)
def test_checks_work_in_every_kind_of_vector_env(make_agent, kind, monkeypatch):
    monkeypatch.setattr(budget, "DEFAULT_TIMESTEPS", 60)
    monkeypatch.setattr(selection, "FEWEST_STEPS", 5)
    with vectorized(kind, [partial(Bandit, length) for length in (2, 3, 5)]) as env:
        agent = make_agent(env).learn()
    assert agent.logger.name_to_value["time/checking_steps"] >= 3 * 15
    assert {episode.length for episode in agent.history} == {2, 3, 5}


def test_the_best_policy_gets_back_its_envs_statistics(short_limit):
    env = NormalizeObservation(Dial())
    scripted(rises_and_falls, env).learn()
    assert 1000 < env.obs_rms.count < 6500


def test_a_lucky_check_does_not_count_as_the_best(short_limit):
    class LuckyOnce(Dial):
        def reward(self, action):
            is_lucky = len(agent.experience.call._selection.checks) == 1
            return super().reward(action) + 1000 * is_lucky

    agent = scripted(lambda steps: steps / 200, LuckyOnce())
    agent.learn()
    assert action(agent) == pytest.approx(agent.num_timesteps / 200, abs=0.5)


def test_a_budget_or_a_callback_leaves_the_latest_policy():
    agent = scripted(rises_and_falls, Dial()).learn(total_timesteps=7000)
    assert (action(agent), agent.stop_reason) == (pytest.approx(7, abs=0.01), "done")
    agent = scripted(rises_and_falls, Dial()).learn(callback=lambda x: x.timesteps < 7000)
    assert (action(agent), agent.stop_reason) == (pytest.approx(7, abs=0.03), "stopped")


def test_checks_leave_training_as_it_would_have_been(make_agent):
    class Noisy(Bandit):
        def reward(self, action):
            return action + self.np_random.normal()

    def stops(episode):
        return episode.timesteps < 600

    checked = make_agent(Noisy()).learn(callback=stops)
    plain = make_agent(Noisy()).learn(total_timesteps=10_000, callback=stops)
    assert checked.logger.name_to_value["time/checking_steps"] > 0
    assert episodes(checked) == episodes(plain)
    np.testing.assert_array_equal(weights(checked), weights(plain))


def test_an_env_with_its_own_generator_does_not_repeat_itself_after_checks(short_limit):
    class OwnGenerator(Dial):
        def reset(self, *, seed=None, options=None):
            if seed is not None:
                self.rng = np.random.default_rng(seed)
            return super().reset(seed=seed)

        def reward(self, action):
            return self.rng.normal()

    rewards = [episode.reward for episode in scripted(lambda _: 0, OwnGenerator()).learn().history]
    assert len(set(rewards)) == len(rewards)


class Alternate(Countdown):
    """Ends only once both actions have been taken, which no fixed action does."""

    def reset(self, *, seed=None, options=None):
        self.taken = set()
        return super().reset(seed=seed)

    def step(self, action):
        self.taken.add(action)
        return self.observe(), -1.0, len(self.taken) == 2, False, {}


@pytest.mark.filterwarnings("ignore:The observation has not changed")
def test_a_policy_that_needs_chance_is_judged_by_its_draws(make_on_policy, monkeypatch):
    monkeypatch.setattr(budget, "DEFAULT_TIMESTEPS", 500)
    with pytest.warns(TrainingWarning, match="deterministic=False"):
        agent = make_on_policy(Alternate()).learn()
    assert agent.stop_reason.startswith("step limit reached")
