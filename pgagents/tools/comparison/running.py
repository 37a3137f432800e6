"""From settings and seeds to finished runs."""

import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import cloudpickle
from tqdm.auto import tqdm

from pgagents import checks
from pgagents.tools.agent_names import DEFAULT_AGENT, DEFAULT_POLICY, find_agent
from pgagents.tools.comparison.local_workers import run_locally
from pgagents.tools.comparison.ray_workers import run_on_ray
from pgagents.tools.comparison.results import Comparison
from pgagents.tools.comparison.store import Slot
from pgagents.tools.comparison.trial import Run, Trial
from pgagents.tools.portable_env import EnvMaker, portable_env


def compare(
    env: str | EnvMaker,
    settings: Mapping[str, Any],
    *,
    seeds: int | Iterable[int] = 5,
    total_episodes: int | None = None,
    total_timesteps: int | None = None,
    n_eval_episodes: int = 20,
    reward_threshold: float | None = None,
    folder: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    ray: bool | str = False,
    progress_bar: bool | None = None,
) -> Comparison:
    """Train every setting on every seed, in other processes, and score the trained policies.

    A run that fails gives a warning and an entry in `failures`; the others go on.

    Args:
        env: An id, or a function that makes an env.
        settings: From a label to a dict of options, where `"agent"` (default `ActorCritic`) and
            `"policy"` (default `"MlpPolicy"`) may be set too. An agent alone stands for its
            defaults. An agent is a class, its name, or a function like `Reinforce.textbook`.
        seeds: The seeds, or how many, counting from 0.
        total_episodes: Each run's budget, as in `learn`.
        total_timesteps: Likewise. With neither, each run goes on until it is solved.
        n_eval_episodes: The episodes that score a trained policy.
        reward_threshold: What the table and the plot count as solved; by default the env's own.
        folder: Keeps each finished run and its agent. A later call skips the runs found there.
        workers: Runs at a time. By default one for each core, here or in the cluster.
        ray: True runs on Ray; a string is a cluster's address.
        progress_bar: By default it shows on a terminal or in a notebook.
    """
    if not isinstance(settings, Mapping) or not settings:
        raise TypeError(
            f'settings must be a dict like {{"ppo": {{"agent": PPO}}}}, not {settings!r}.'
        )
    if len(set(map(str, settings))) < len(settings):
        raise ValueError(f"Two labels in settings read the same: {list(settings)}.")
    seeds = _read_seeds(seeds)
    workers = _whole_if_given("workers", workers)
    ray = ray if isinstance(ray, str) else checks.flag("ray", ray)
    root = None if folder is None else Path(checks.path("folder", folder)).expanduser()
    if reward_threshold is not None:
        reward_threshold = checks.number("reward_threshold", reward_threshold)
    shared = {
        "env": portable_env(env),
        "seed": seeds[0],
        "total_episodes": _whole_if_given("total_episodes", total_episodes),
        "total_timesteps": _whole_if_given("total_timesteps", total_timesteps),
        "n_eval_episodes": checks.whole("n_eval_episodes", n_eval_episodes),
    }

    slots = []
    for label, setting in settings.items():
        trial, own_threshold = _rehearse(str(label), setting, shared)
        slots += [Slot(root, str(label), replace(trial, seed=seed)) for seed in seeds]
    if root is not None:
        root.mkdir(parents=True, exist_ok=True)  # fail before the training, not after it
    runs = _fill(slots, workers, ray, progress_bar)
    return Comparison(runs, own_threshold if reward_threshold is None else reward_threshold)


def _whole_if_given(name: str, value: Any) -> int | None:
    return None if value is None else checks.whole(name, value)


def _read_seeds(seeds: Any) -> list[int]:
    if isinstance(seeds, Real) or not isinstance(seeds, Iterable):
        return list(range(checks.whole("seeds", seeds)))
    chosen = [checks.whole("Each of the seeds", seed, 0) for seed in seeds]
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"seeds must hold at least one seed, and none twice, not {chosen}.")
    return chosen


def _rehearse(label: str, setting: Any, shared: dict[str, Any]) -> tuple[Trial, float | None]:
    """Build the agent once here, so that a typo shows before any training. Also gives the env's
    threshold.
    """
    options = dict(setting) if isinstance(setting, Mapping) else {"agent": setting}
    try:
        if "seed" in options:
            raise ValueError("seed is set by seeds=, for all settings alike.")
        maker = find_agent(options.pop("agent", DEFAULT_AGENT))
        policy = options.pop("policy", DEFAULT_POLICY)
        # On a copy, like the workers, which leaves the user's own modules untouched.
        trial = Trial(agent=maker, policy=policy, options=options, **shared)
        copy: Trial = cloudpickle.loads(cloudpickle.dumps(trial))
        agent = copy.agent(copy.policy, copy.env, seed=copy.seed, **copy.options)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In the setting {label!r}: {error}") from error
    with closing(agent):
        if isinstance(policy, str):  # the workers do not know the names registered here
            trial = replace(trial, policy=type(agent.policy))
        return trial, agent.reward_threshold


def _fill(
    slots: list[Slot], workers: int | None, ray: bool | str, progress_bar: bool | None
) -> list[Run]:
    runs = {slot: run for slot in slots if (run := slot.recall())}
    if missing := [slot for slot in slots if slot not in runs]:
        trials = [cloudpickle.dumps(slot.trial) for slot in missing]
        address = ray if isinstance(ray, str) else None
        outcomes = run_on_ray(trials, workers, address) if ray else run_locally(trials, workers)
        is_hidden = None if progress_bar is None else not progress_bar
        bar = tqdm(total=len(slots), initial=len(runs), unit=" runs", disable=is_hidden)
        with bar, closing(outcomes):
            for index, outcome in outcomes:
                runs[missing[index]] = missing[index].keep(outcome)
                bar.update()
    for run in runs.values():
        if run.error is not None:
            cause = run.error.splitlines()[0]
            warnings.warn(f"{run.setting!r} failed on seed {run.seed}: {cause}", stacklevel=3)
    return [runs[slot] for slot in slots]
