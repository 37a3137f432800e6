"""The saved agent that a command names, and the env to play it in."""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

from pgagents import BaseAgent
from pgagents.cli.run_folder import RunFolder
from pgagents.cli.values import env_maker, read_pairs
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
        return env_maker(args.env, read_pairs(args.env_set) | kwargs)
    if args.env_set:
        raise ValueError("--env-set goes with --env.")
    if agent.env is None:
        raise ValueError(
            f"The env of {args.run} is wrapped or not registered here, so name it: "
            "--env ID, or --env MODULE:ID."
        )
    return None
