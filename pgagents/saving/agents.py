"""An agent to and from the contents of a file.

- `version`: the release that wrote it.
- `class`: the agent's class name, then those of its bases.
- `observation_space`, `action_space`.
- `env`: the arguments for `gymnasium.make`, digests of the env's settings, and any reason why it
  cannot be made again; or null.
- `env_statistics`: the mean, variance and count of each normalising wrapper.
- `arguments`, `policy_kwargs`: the policy and the options. `{"pickle": ...}` marks a pickled one.
- `design`: which default layers the network has.
- `edited_layers`, `edited_attributes`, `scaler_paths`: what was changed after the policy was built,
  by path (null for a removed layer), and where its scaling layer stands. `custom_objects` names a
  layer by that path, and a weight's gradient hooks by its name and `.hooks`.
- `algorithm`: what the built-in algorithm carries between updates, such as traces.
- `subclass`: the attributes that a subclass of the agent added.
- `state`: `weights` (the policy's `state_dict`), `history`, the run's id, the frozen weights'
  names, the counters, the generators, the optimisers, the latest steps and the unfinished batch.
"""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import asdict, fields
from pathlib import Path
from pickle import PicklingError
from typing import Any, get_args

from pgagents import checks
from pgagents.envs import EnvHandle, EnvSource
from pgagents.envs.recipe import Recipe
from pgagents.envs.source import Copies
from pgagents.envs.training_env import TrainingEnv
from pgagents.errors import CheckpointError
from pgagents.policies.base import Design
from pgagents.policies.registry import BUILT_IN
from pgagents.saving import archive, objects, subclasses
from pgagents.saving.spaces import build_space, describe_space
from pgagents.stateful import KEEPS_EXPERIENCE
from pgagents.version import VERSION

Agent = Any  # a `BaseAgent`, which imports this file

# These belong to a machine, not to the agent; a file must not choose where `learn` writes.
UNSAVED_OPTIONS = ("device", "tensorboard_log", *Copies._fields)
_BEING_SAVED: ContextVar[tuple[int, ...]] = ContextVar("being_saved", default=())


def save(agent: Agent, target: archive.FileSource, resumable: bool = True) -> Path | None:
    keeps = KEEPS_EXPERIENCE.set(checks.flag("resumable", resumable))
    token = _BEING_SAVED.set((*_BEING_SAVED.get(), id(agent)))
    try:
        return archive.write(target, _contents(agent))
    finally:
        _BEING_SAVED.reset(token)
        KEEPS_EXPERIENCE.reset(keeps)


def _contents(agent: Agent) -> dict[str, Any]:
    options = {
        option.name: getattr(agent.options, option.name)
        for option in fields(agent.options)
        if option.name not in UNSAVED_OPTIONS
    }
    policy_kwargs = options.pop("policy_kwargs")
    source = agent.learner.source
    policy = next((name for name, cls in BUILT_IN.items() if cls is source), source)
    recipe = agent.experience.env.recipe()
    return {
        "version": VERSION,
        "class": [_class_name(cls) for cls in type(agent).__mro__ if hasattr(cls, "batch_plan")][
            :-1
        ],
        "observation_space": describe_space(agent.observation_space),
        "action_space": describe_space(agent.action_space),
        "env": recipe and asdict(recipe),
        "env_statistics": agent.experience.env.statistics(),
        "arguments": objects.describe_all({"policy": policy, **options}),
        "policy_kwargs": objects.describe_all(policy_kwargs),
        "design": agent.policy.design,
        "edited_layers": objects.describe_all(agent.learner.edits.find()),
        "edited_attributes": agent.learner.edits.find_attributes(),
        "scaler_paths": agent.learner.edits.scaler_paths(),
        "state": agent.learner.state_dict() | agent.experience.state_dict(),
        "algorithm": agent.state_dict(),
        "subclass": subclasses.describe(agent, agent.base_attributes),
    }


def load(
    cls: Any,
    source: archive.FileSource,
    env: EnvSource,
    custom_objects: Mapping[str, Any],
    trusted: bool,
    device: Any,
) -> Agent:
    trusted = checks.flag("trusted", trusted)
    contents = archive.read(source)
    with archive.blaming(source):
        cls = _choose_class(cls, contents["class"])
        spaces = build_space(contents["observation_space"]), build_space(contents["action_space"])
        arguments, policy_kwargs = dict(contents["arguments"]), dict(contents["policy_kwargs"])
        if not arguments.keys().isdisjoint(UNSAVED_OPTIONS):
            raise ValueError(f"it sets one of {UNSAVED_OPTIONS}")
        recipe = contents["env"] and Recipe(**contents["env"])
        statistics = dict(contents["env_statistics"])
        own = subclasses.Saved(cls, contents["subclass"])
        layers, scaler_paths = dict(contents["edited_layers"]), contents["scaler_paths"]
        saved_log_std = policy_kwargs.get("log_std_init")
        design = checks.choice("design", contents["design"], get_args(Design))

    known = ["policy", *cls.options_class.__dataclass_fields__, *policy_kwargs, *layers]
    checks.known_names("custom_objects key", custom_objects, [*known, *own.descriptions])
    given = {"device": device, **custom_objects}
    given_kwargs = {name: given.pop(name) for name in policy_kwargs if name in given}
    given_kwargs |= given.pop("policy_kwargs", None) or {}
    given_layers = {path: given.pop(path) for path in layers if path in given}
    own.given = {name: given.pop(name) for name in own.descriptions if name in given}
    if given_kwargs.get("log_std_init", saved_log_std) != saved_log_std:
        raise ValueError("log_std_init cannot change on load, as the saved log σ takes its place.")
    arguments, layers = _without(arguments, given), _without(layers, given_layers)
    policy_kwargs = _without(policy_kwargs, given_kwargs)
    _require_buildable(trusted, arguments, policy_kwargs, layers)
    with archive.blaming(source):
        options = objects.build_all(arguments) | given
        options["policy_kwargs"] = objects.build_all(policy_kwargs) | given_kwargs

    copies = Copies.read(options)
    training_env = TrainingEnv(*spaces, recipe, statistics, copies)
    if env is not None:
        training_env.attach(EnvHandle(env, copies))
    elif "observations" in statistics:
        warnings.warn(
            "This agent acts on observations that a wrapper has normalised, not on raw ones. The "
            "file has the statistics: load(path, env) puts them into that env's VecNormalize or "
            "NormalizeObservation.",
            stacklevel=3,
        )
    _require_buildable(trusted, own.needed_to_construct())
    with archive.blaming(source):
        options = own.constructor_arguments() | options
    agent = _build(cls, design, training_env, **options)
    _require_buildable(trusted, own.needed_by(agent))
    with archive.blaming(source):
        agent.learner.edits.apply_attributes(contents["edited_attributes"])
        agent.learner.edits.apply(objects.build_all(layers) | given_layers, scaler_paths)
    _require_same_weights(agent, contents, source)
    with archive.blaming(source):
        agent.learner.load_state_dict(contents["state"])
        agent.experience.load_state_dict(contents["state"])
        agent.load_state_dict(contents["algorithm"])
        own.restore(agent, agent.base_attributes)
    return agent


def reduce(agent: Agent) -> tuple[Any, ...]:
    if id(agent) in _BEING_SAVED.get():
        raise PicklingError("it refers to the agent itself")
    file = io.BytesIO()
    save(agent, file)
    unsaved = {name: getattr(agent.options, name) for name in UNSAVED_OPTIONS}
    return _from_bytes, (type(agent), file.getvalue(), unsaved)


def _from_bytes(cls: Any, data: bytes, options: dict[str, Any]) -> Agent:
    return cls.load(io.BytesIO(data), custom_objects=options, trusted=True)


def _without(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in saved.items() if name not in given}


def _build(cls: Any, design: Design, env: EnvSource, policy: Any, **options: Any) -> Agent:
    """Call the constructor, but for the network that the weights were trained in."""
    agent = cls.__new__(cls)
    agent.saved_design = design
    cls.__init__(agent, policy, env, **options)
    return agent


def _require_buildable(trusted: bool, *groups: Mapping[str, Any]) -> None:
    def example(names: list[str]) -> str:
        return f"custom_objects={{{', '.join(f'{name!r}: ...' for name in names)}}}"

    if left_out := [name for group in groups for name in objects.find_left_out(group)]:
        raise CheckpointError(
            f"This agent was saved without {', '.join(left_out)}, which could not be pickled. "
            f"Pass your own, as {example(left_out)}."
        )
    pickled = [name for group in groups for name in objects.find_pickled(group)]
    if pickled and not trusted:
        raise CheckpointError(
            f"This agent was saved with objects of its author's own: {', '.join(pickled)}. "
            f"Unpickling them can run any code. Either pass your own, as {example(pickled)}, "
            "or pass trusted=True."
        )


def _require_same_weights(agent: Any, contents: Any, source: archive.FileSource) -> None:
    """Checked before any are copied, as the module may be one that the user passed in."""
    with archive.blaming(source):
        saved = {name: tuple(x.shape) for name, x in contents["state"]["weights"].items()}
    built = {name: tuple(x.shape) for name, x in agent.policy.state_dict().items()}
    for name in sorted(saved.keys() | built.keys()):
        if saved.get(name) != built.get(name):
            raise CheckpointError(
                f"The saved weights do not fit the policy: {name} is {saved.get(name, 'absent')} "
                f"in the file and {built.get(name, 'absent')} in the policy."
            )


def _class_name(cls: type) -> str:
    is_ours = cls.__module__.startswith("pgagents.")
    return cls.__name__ if is_ours else f"{cls.__module__}.{cls.__qualname__}"


def _choose_class(asked: Any, lineage: list[str]) -> Any:
    """The saved class if it is defined in this process, which imports nothing of the file's."""
    candidates = {_class_name(cls): cls for cls in _family(asked)}
    if lineage[0] in candidates:
        return candidates[lineage[0]]
    if lineage[-1].rpartition(".")[2] in [cls.__name__ for cls in asked.__mro__]:
        return asked
    raise CheckpointError(
        f"The file holds a {lineage[0]} agent, which {asked.__name__}.load cannot open. "
        f"Use {lineage[0]}.load."
    )


def _family(cls: Any) -> Iterator[Any]:
    yield cls
    for subclass in cls.__subclasses__():
        yield from _family(subclass)
