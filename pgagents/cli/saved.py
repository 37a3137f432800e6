"""The saved agent that a command names, and the env to play it in."""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import parse_env_id

from pgagents import BaseAgent
from pgagents.cli.run_folder import RunFolder
from pgagents.cli.values import env_maker, import_env_id, read_pairs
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

    A run's settings may name a module, but only the command line can have it imported.
    """
    if args.env is not None:
        env_id, given = import_env_id(args.env), read_pairs(args.env_set) | kwargs
        return env_maker(args.env, _trained_arguments(args, agent, env_id) | given)
    if args.env_set or args.fresh_env:
        raise ValueError("--env-set and --fresh-env go with --env.")
    try:
        if agent.env is None:
            agent.experience.env.require_recipe().make()  # for the reason
    except UnknownEnvError as error:
        raise ValueError(f"{error.fact} Name it: --env ID, or --env MODULE:ID.") from None
    return None


def _trained_arguments(args: Namespace, agent: BaseAgent[Any], env_id: str) -> dict[str, Any]:
    """Those that the env had in training, if --env names that env and --fresh-env is not given."""
    if args.fresh_env:
        return {}
    folder = RunFolder(model_path(args.run).parent)
    if model_path(args.run) == folder.model and folder.settings.exists():
        settings = folder.read_settings()
        if settings.belong_to(agent.run_id) and _is_same_id(env_id, settings.env):
            return settings.env_kwargs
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
