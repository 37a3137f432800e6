"""The saved agent that a command names, and the env to play it in."""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import parse_env_id

from pgagents import BaseAgent
from pgagents.cli.env_text import env_maker
from pgagents.cli.run_folder import RunFolder, Settings
from pgagents.cli.values import read_pairs
from pgagents.envs.recipe import UnknownEnvError
from pgagents.errors import CheckpointError
from pgagents.tools.portable_env import EnvMaker


def model_path(run: Path) -> Path:
    return RunFolder(run).model if run.is_dir() else run


def load_agent(run: Path, trusted: bool = False) -> BaseAgent[Any]:
    try:
        return BaseAgent.load(model_path(run), trusted=trusted)
    except CheckpointError as error:  # its advice is worded for Python
        advice = re.sub(r"Either pass .* trusted=True", "To allow it, add --trusted", str(error))
        raise CheckpointError(advice) from error


def chosen_env(args: Namespace, agent: BaseAgent[Any], **kwargs: Any) -> EnvMaker | None:
    """The env given with --env, or None for the agent's own.

    A run's settings may name modules, but only the command line can have them imported.
    """
    if args.env is not None:
        return _named_env(args, agent, kwargs)
    if args.env_set or args.fresh_env or args.wrapper:
        raise ValueError("--env-set, --wrapper and --fresh-env go with --env.")
    try:
        settings = _settings(args, agent)
    except ValueError:
        if agent.env is None:
            raise
        return None  # the agent's file says all that the damaged settings would
    if settings and (settings.wrappers or (args.trusted and ":" in settings.env)):
        wrappers = settings.wrappers_for([], args.trusted)
        return env_maker(settings.env, settings.env_kwargs | kwargs, wrappers)
    _require_own_env(agent, settings)
    return None


def _named_env(args: Namespace, agent: BaseAgent[Any], kwargs: dict[str, Any]) -> EnvMaker:
    settings = None if args.fresh_env else _settings(args, agent)
    if settings and _is_same_id(args.env, settings.env):
        arguments, wrappers = settings.env_kwargs, settings.wrappers_for(args.wrapper, args.trusted)
    else:
        env_maker(args.env, {})  # for its module, which may register the trained env
        arguments, wrappers = _trained_arguments(args, agent), args.wrapper
    return env_maker(args.env, arguments | read_pairs(args.env_set) | kwargs, wrappers)


def _require_own_env(agent: BaseAgent[Any], settings: Settings | None) -> None:
    try:
        if agent.env is None:
            agent.experience.env.require_recipe().make()  # for the reason
    except UnknownEnvError as error:
        advice = "Name it: --env ID, or --env MODULE:ID."
        if settings and ":" in settings.env:
            advice += f" Or add --trusted, to import {settings.env}."
        raise ValueError(f"{error.fact} {advice}") from None


def _settings(args: Namespace, agent: BaseAgent[Any]) -> Settings | None:
    folder = RunFolder(model_path(args.run).parent)
    if model_path(args.run) != folder.model or not folder.settings.exists():
        return None
    settings = folder.read_settings()
    return settings if settings.belong_to(agent.run_id) else None


def _trained_arguments(args: Namespace, agent: BaseAgent[Any]) -> dict[str, Any]:
    """Those that the env had in training, if --env names that env and --fresh-env is not given."""
    if args.fresh_env:
        return {}
    env_id = args.env.rpartition(":")[2]
    try:
        recipe = agent.experience.env.require_recipe()
    except UnknownEnvError:
        return {}
    if not _is_same_id(env_id, recipe.id):
        return {}
    try:
        recipe.make().close()
    except UnknownEnvError as error:
        raise ValueError(
            f"{error.fact} To play in {env_id} as it is registered, add --fresh-env."
        ) from None
    return recipe.arguments


def _is_same_id(first: str, second: str) -> bool:
    """With or without a module in front. An id without a version stands for any."""
    one, other = (parse_env_id(text.rpartition(":")[2]) for text in (first, second))
    return one[:2] == other[:2] and (one[2] == other[2] or None in (one[2], other[2]))
