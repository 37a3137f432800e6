"""`pgagents compare`."""

import warnings
from argparse import Namespace
from typing import Any

from pgagents import compare
from pgagents.cli.env_text import env_maker
from pgagents.cli.run_folder import default_folder
from pgagents.cli.values import agent_options, read_pairs


def run(args: Namespace) -> None:
    folder = args.out or default_folder(args.env, "compare-")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* failed on seed ")  # the table lists them
        comparison = compare(
            env_maker(args.env, read_pairs(args.env_set), args.wrapper),
            {text: _read_setting(text, args.set) for text in args.settings},
            seeds=args.seeds,
            total_episodes=args.episodes,
            total_timesteps=args.timesteps,
            reward_threshold=args.threshold,
            folder=folder,
            workers=args.workers,
            ray=args.ray,
        )
    print(comparison)
    comparison.to_csv(folder / "table.csv")
    print(f"Wrote {folder / 'table.csv'}")
    if any(run.history for run in comparison.runs):
        try:
            comparison.plot(folder / "curves.png", title=args.env)
            print(f"Wrote {folder / 'curves.png'}")
        except ImportError as error:
            warnings.warn(f"No plot was drawn. {error}", stacklevel=1)
    if failed := len(comparison.failures):
        raise ChildProcessError(f"{failed} runs failed. The same command tries only those again.")


def _read_setting(text: str, shared_pairs: list[str]) -> dict[str, Any]:
    agent, *pairs = text.split() or [""]
    return {"agent": agent, **agent_options(read_pairs([*shared_pairs, *pairs]))}
