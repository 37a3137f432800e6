"""An agent to and from the contents of a file."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import asdict, fields
from importlib import import_module
from pathlib import Path
from pickle import PicklingError
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import pgagents
from pgagents import checks
from pgagents.agents import state, subclass_state
from pgagents.envs import EnvHandle, EnvSource
from pgagents.envs.recipe import Recipe
from pgagents.envs.training_env import TrainingEnv
from pgagents.errors import CheckpointError
from pgagents.files import archive, objects
from pgagents.files.spaces import build_space, describe_space
from pgagents.policies.base import Design
from pgagents.policies.registry import BUILT_IN

if TYPE_CHECKING:
    from pgagents.agents.base import BaseAgent

AgentT = TypeVar("AgentT", bound="BaseAgent[Any]")

CLASS_NAMES = ("Reinforce", "ActorCritic", "PPO")
# These belong to a machine, not to the agent; a file must not choose where `learn` writes.
UNSAVED_OPTIONS = ("device", "n_envs", "tensorboard_log")
_BEING_SAVED: ContextVar[tuple[int, ...]] = ContextVar("being_saved", default=())


def save(agent: "BaseAgent[Any]", target: archive.FileSource) -> Path | None:
    token = _BEING_SAVED.set((*_BEING_SAVED.get(), id(agent)))
    try:
        return archive.write(target, _contents(agent))
    finally:
        _BEING_SAVED.reset(token)


def _contents(agent: "BaseAgent[Any]") -> dict[str, Any]:
    options = {
        option.name: getattr(agent.options, option.name)
        for option in fields(agent.options)
        if option.name not in UNSAVED_OPTIONS
    }
    policy_kwargs = options.pop("policy_kwargs")
    source = agent._policy_source
    policy = next((name for name, cls in BUILT_IN.items() if cls is source), source)
    recipe = agent._env.recipe()
    return {
        "version": pgagents.__version__,
        "class": [_class_name(cls) for cls in type(agent).__mro__ if hasattr(cls, "_update")][:-1],
        "observation_space": describe_space(agent.observation_space),
        "action_space": describe_space(agent.action_space),
        "env": recipe and asdict(recipe),
        "env_statistics": agent._env.statistics(),
        "arguments": objects.describe_all({"policy": policy, **options}),
        "policy_kwargs": objects.describe_all(policy_kwargs),
        "design": agent.policy.design,
        "edited_layers": objects.describe_all(agent._edits.find()),
        "edited_attributes": agent._edits.find_attributes(),
        "scaler_paths": agent._edits.scaler_paths(),
        "state": state.capture(agent),
        "subclass": subclass_state.describe(agent, agent._base_attributes),
    }


def load(
    cls: type[AgentT],
    source: archive.FileSource,
    env: EnvSource,
    custom_objects: Mapping[str, Any],
    trusted: bool,
    device: Any,
) -> AgentT:
    trusted = checks.flag("trusted", trusted)
    contents = archive.read(source)
    with archive.blaming(source):
        cls = _choose_class(cls, contents["class"])
        spaces = build_space(contents["observation_space"]), build_space(contents["action_space"])
        arguments, policy_kwargs = dict(contents["arguments"]), dict(contents["policy_kwargs"])
        if not arguments.keys().isdisjoint(UNSAVED_OPTIONS):
            raise ValueError(f"it sets one of {UNSAVED_OPTIONS}")
        recipe = contents["env"] and Recipe(**contents["env"])
        statistics = dict(contents.get("env_statistics", {}))
        own = subclass_state.Saved(cls, contents.get("subclass", {}))
        layers, scaler_paths = dict(contents["edited_layers"]), contents["scaler_paths"]
        saved_seed, saved_log_std = arguments["seed"], policy_kwargs.get("log_std_init")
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

    training_env = TrainingEnv(*spaces, recipe, statistics, options.get("n_envs"))
    if env is not None:
        training_env.attach(EnvHandle(env, options.get("n_envs")))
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
        agent._edits.apply_attributes(contents.get("edited_attributes", {}))
        agent._edits.apply(objects.build_all(layers) | given_layers, scaler_paths)
    _require_same_weights(agent, contents, source)
    with archive.blaming(source):
        state.restore(agent, contents["state"], is_reseeded=agent.options.seed != saved_seed)
        own.restore(agent, agent._base_attributes)
    return agent


def reduce(agent: "BaseAgent[Any]") -> tuple[Any, ...]:
    if id(agent) in _BEING_SAVED.get():
        raise PicklingError("it refers to the agent itself")
    file = io.BytesIO()
    save(agent, file)
    unsaved = {name: getattr(agent.options, name) for name in UNSAVED_OPTIONS}
    return _from_bytes, (type(agent), file.getvalue(), unsaved)


def _from_bytes(cls: type[AgentT], data: bytes, options: dict[str, Any]) -> AgentT:
    return cls.load(io.BytesIO(data), custom_objects=options, trusted=True)


def _without(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in saved.items() if name not in given}


def _build(
    cls: type[AgentT], design: Design, env: EnvSource, policy: Any, **options: Any
) -> AgentT:
    """Call the constructor, but for the network that the weights were trained in."""
    agent = cls.__new__(cls)
    agent._saved_design = design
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


def _choose_class(asked: type[AgentT], lineage: list[str]) -> type[AgentT]:
    """The saved class if it is defined in this process, which imports nothing of the file's."""
    for name in CLASS_NAMES:
        getattr(import_module("pgagents"), name)
    candidates = {_class_name(cls): cls for cls in _family(asked)}
    if lineage[0] in candidates:
        return candidates[lineage[0]]
    if lineage[-1] in map(_class_name, asked.__mro__):
        return asked
    raise CheckpointError(
        f"The file holds a {lineage[0]} agent, which {asked.__name__}.load cannot open. "
        f"Use {lineage[0]}.load."
    )


def _family(cls: type[AgentT]) -> Iterator[type[AgentT]]:
    yield cls
    for subclass in cls.__subclasses__():
        yield from _family(subclass)
