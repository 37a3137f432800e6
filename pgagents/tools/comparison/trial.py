"""One setting on one seed: the order that a worker gets, and what comes back."""

import io
import traceback
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cloudpickle

from pgagents.episode import Episode
from pgagents.threads import one_thread
from pgagents.tools.agent_names import AgentMaker
from pgagents.tools.portable_env import EnvMaker
from pgagents.training.evaluation import evaluate_policy

EVALUATION_SEED = 2**31 - 1  # every run is scored on the same episodes


@dataclass(frozen=True)
class Trial:
    """All that decides a run's outcome."""

    agent: AgentMaker
    policy: Any
    env: EnvMaker
    options: dict[str, Any]
    seed: int
    total_episodes: int | None
    total_timesteps: int | None
    n_eval_episodes: int


class Outcome(NamedTuple):
    """A score, a history and a saved agent, or else an error."""

    score: float | None = None
    history: tuple[Episode, ...] = ()
    model: bytes = b""
    error: str | None = None


@dataclass(frozen=True)
class Run:
    """The result of one setting on one seed."""

    setting: str
    """The setting's label."""
    seed: int
    """The agent's seed."""
    score: float | None
    """The trained, deterministic policy's mean return. None if the run failed."""
    history: list[Episode] = field(repr=False)
    """The training episodes."""
    model_path: str | None = None
    """The saved agent, if `compare` was given a folder."""
    error: str | None = None
    """Why the run failed: the cause on the first line, then any traceback."""


def run_trial(pickled_trial: bytes) -> Outcome:
    """Takes bytes, so that a trial which cannot be unpickled here fails like any other."""
    try:
        return _train_and_score(cloudpickle.loads(pickled_trial))
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        return Outcome(error=f"{cause}\n{traceback.format_exc()}")


def _train_and_score(trial: Trial) -> Outcome:
    with one_thread():  # the same bits on any machine's core count
        agent = trial.agent(trial.policy, trial.env, seed=trial.seed, **trial.options)
        try:
            agent.learn(
                total_episodes=trial.total_episodes,
                total_timesteps=trial.total_timesteps,
                progress_bar=False,
            )
            model = io.BytesIO()
            agent.save(model)
            # The agent's own env, since a wrapper on it may have learned statistics.
            score, _ = evaluate_policy(
                agent, agent.env, trial.n_eval_episodes, seed=EVALUATION_SEED
            )
        finally:
            agent.close()
    return Outcome(score, tuple(agent.history), model.getvalue())
