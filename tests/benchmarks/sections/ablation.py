"""What `ActorCritic` loses without each part of its defaults, in short runs."""

from collections.abc import Iterator
from importlib import import_module
from operator import attrgetter
from typing import NamedTuple

from ..isolation import in_own_process
from ..selection import Entry, Selection
from ..suite import SUITE, WideTask
from .wide import train_and_score

SEEDS = 3
CLASSICS = [WideTask("Pendulum-v1", 0, None), WideTask("LunarLander-v3", 0, None, episodes=20)]
TASKS = {
    "HalfCheetah-v5": 100_000,
    "InvertedDoublePendulum-v5": 150_000,
    "MountainCarContinuous-v0": 30_000,
    "Inventory": 100_000,
    "Patrol": 150_000,
    "Pendulum-v1": 12_000,
    "LunarLander-v3": 50_000,
}


class Part(NamedTuple):
    """How to leave it out: by options, or by new values for "module:name" in the package."""

    label: str
    changes: dict
    tasks: tuple[str, ...] = tuple(name for name in TASKS if "Double" not in name)


def _default(**values) -> dict:
    return {f"learning.defaults:{name}": value for name, value in values.items()}


DISCRETE = ("Patrol", "LunarLander-v3")
CONTINUOUS = tuple(name for name in TASKS if name not in DISCRETE)
PARTS = {
    "whole": Part("All parts", {}, tuple(TASKS)),
    "no-reuse": Part("Without reused batches", {"n_batches": 1}),
    "no-squash": Part(
        "Clipping for tanh", {"policies.mlp:MlpPolicy.may_squash": False}, CONTINUOUS
    ),
    "one-sigma": Part(
        "σ = 1 for any number of actions", {"policies.base:NOISE_EXPONENT": 0}, ("HalfCheetah-v5",)
    ),
    "no-floor": Part(
        "Without the floor under σ", {"exploration.chances:FIRST_LOG_STD_FLOOR": -20}, CONTINUOUS
    ),
    "no-barrier": Part("Without the barrier", {"exploration.chances:FIRST_BARRIER": 0}, DISCRETE),
    "no-novelty": Part("Without novelty", {"seek_novelty": False}, ("MountainCarContinuous-v0",)),
    "no-statistics": Part("Without observation statistics", {"normalize_observations": False}),
    "no-norm": Part("Without RMS normalisation", {"policies.base:NORMALIZES_FIRST_LAYER": False}),
    "small-first": Part("A first batch of 128", _default(FIRST_BATCH=128)),
    "lazy-critic": Part(
        "One critic step for each batch", _default(FEWEST_CRITIC_STEPS=1, MOST_CRITIC_STEPS=1)
    ),
    "no-centring": Part(
        "Without centred values", {"exploration.scales:CenteredValues.value_shift": lambda *_: 0}
    ),
    "no-schedules": Part(
        "Batch, step size and γ fixed",
        _default(BATCH_GROWTH=0, KL_HALF_LIFE=float("inf"), HORIZON_GROWTH=0),
        tuple(TASKS),
    ),
}


def entries(selection: Selection) -> Iterator[Entry]:
    for name, part in {} if selection.short else PARTS.items():
        for task in part.tasks:
            yield from (Entry(name, task, seed) for seed in selection.seeds_or(SEEDS))


def measure(entry: Entry, rows: list[dict], short: bool) -> dict:
    return in_own_process(score_without, entry)


def score_without(entry: Entry) -> dict:
    from pgagents import ActorCritic

    options = {}
    for key, value in PARTS[entry.contender].changes.items():
        if ":" not in key:
            options[key] = value
            continue
        module, path = key.split(":")
        owner, _, name = path.rpartition(".")
        holder = import_module(f"pgagents.{module}")
        holder = attrgetter(owner)(holder) if owner else holder
        getattr(holder, name)  # a name that has moved would silently change nothing
        setattr(holder, name, value)
    task = (SUITE | {task.name: task for task in CLASSICS})[entry.task]
    return train_and_score(ActorCritic, task, TASKS[task.name], task.episodes, entry.seed, options)
