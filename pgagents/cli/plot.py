"""`pgagents plot`."""

from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any

from pgagents import plot_learning_curve
from pgagents.cli.run_folder import RunFolder


def run(args: Namespace) -> None:
    groups: dict[str, list[Any]] = defaultdict(list)
    folders = []
    for text in args.runs:
        label, path = _label_and_path(text, is_alone=len(args.runs) == 1)
        groups[label].append(_source(path, args.trusted))
        folders += [RunFolder(path)] if path.is_dir() else []
    settings = [folder.read_settings() for folder in folders if folder.settings.exists()]
    envs = {(run.env, run.reward_threshold) for run in settings}
    threshold: Any
    env, threshold = envs.pop() if len(envs) == 1 else (None, "auto")
    is_one_folder = len(args.runs) == len(folders) == 1
    target = args.out or (folders[0].path if is_one_folder else Path()) / "curve.png"
    plot_learning_curve(
        groups,
        target,
        x=args.x,
        window=args.window,
        threshold=threshold if args.threshold is None else args.threshold,
        title=env if args.title is None else args.title,
    )
    print(f"Wrote {target}")


def _label_and_path(text: str, is_alone: bool) -> tuple[str, Path]:
    label, equals, name = text.rpartition("=")
    if not equals or Path(text).exists():
        label, name = "" if is_alone else text, text
    return label, Path(name).expanduser()


def _source(path: Path, trusted: bool) -> Any:
    if path.suffix.lower() == ".zip" or (not path.exists() and Path(f"{path}.zip").exists()):
        from pgagents.cli.saved import load_agent  # only this form of a run needs torch

        return load_agent(path, trusted)
    return RunFolder(path).episodes if path.is_dir() else path
