"""The command line's arguments. This imports nothing slow, so that --help answers at once."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from pgagents import __version__
from pgagents.cli.config import read_config

ENV_HELP = "a Gymnasium id, MODULE:ID to import the module that registers it, or MODULE:FUNCTION"


class _Parser(ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"pgagents: error: {message} (see {self.prog} --help)\n")


def parse(argv: Sequence[str] | None) -> Namespace:
    parser = _Parser(prog="pgagents", description="Policy-gradient agents for Gymnasium.")
    parser.add_argument("--version", action="version", version=f"pgagents {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_arguments in (
        ("train", "train an agent, and keep it in a run folder", _train),
        ("evaluate", "print an agent's mean return", _evaluate),
        ("play", "watch an agent in a window, or film it", _play),
        ("plot", "draw learning curves", _plot),
        ("compare", "train several settings on several seeds", _compare),
        ("export", "write an agent's policy as ONNX", _export),
    ):
        command = commands.add_parser(name, help=summary, description=f"{summary}.".capitalize())
        add_arguments(command)
        command.add_argument("--traceback", action="store_true", help="show errors in full")
    argv = list(sys.argv[1:] if argv is None else argv)
    args, unknown = parser.parse_known_args(argv)
    if getattr(args, "config", None):
        try:
            env, arguments = read_config(args.config)
        except (OSError, ValueError) as error:
            parser.error(str(error))
        given = args.wrapper
        args, unknown = parser.parse_known_args([argv[0], *arguments, *argv[1:]])
        args.env, args.wrapper = args.env or env, given or args.wrapper
    if args.command == "train" and args.env is None and not unknown:
        commands.choices["train"].error("the following arguments are required: ENV")
    if unknown:
        hint = "; an agent's options go in --set NAME=VALUE" if "set" in args else ""
        commands.choices[args.command].error(f"unknown arguments: {' '.join(unknown)}{hint}")
    return args


def count(text: str) -> int:
    """A whole number above zero; 1e5 and 100_000 count."""
    if not (float(text).is_integer() and float(text) > 0):
        raise ArgumentTypeError(f"must be a whole number above 0, not {text}")
    return int(float(text))


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _add_pairs(parser: ArgumentParser, flag: str, summary: str) -> None:
    parser.add_argument(
        flag, action="append", default=[], metavar="NAME=VALUE", help=f"{summary}; repeatable"
    )


def _add_out(parser: ArgumentParser, summary: str, metavar: str = "FILE") -> None:
    parser.add_argument("-o", "--out", type=_path, metavar=metavar, help=summary)


def _add_wrappers(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--wrapper",
        action="append",
        default=[],
        metavar="MODULE:NAME",
        help="wraps the env; any NAME=VALUE arguments follow inside the quotes; repeatable",
    )


def _add_training(parser: ArgumentParser, needs_env: bool = True) -> None:
    parser.add_argument("env", nargs=None if needs_env else "?", metavar="ENV", help=ENV_HELP)
    _add_wrappers(parser)
    _add_pairs(parser, "--env-set", "an argument of the env, such as continuous=true")
    _add_pairs(parser, "--set", "an option, such as gamma=0.98 or policy_kwargs.net_arch=[32,32]")
    parser.add_argument("--episodes", type=count, metavar="N", help="train for N episodes")
    parser.add_argument(
        "--timesteps",
        type=count,
        metavar="N",
        help="train for N env steps (with no budget: until solved or no longer improving)",
    )


def _add_saved_agent(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=_path, metavar="RUN", help="a run folder or a saved agent")
    _add_trusted(parser)


def _add_trusted(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trusted",
        action="store_true",
        help="unpickle the run's objects and import its modules; this can run any code",
    )


def _add_playing(parser: ArgumentParser, episodes: int) -> None:
    _add_saved_agent(parser)
    parser.add_argument("--env", help=f"{ENV_HELP} (default: the agent's own)")
    _add_pairs(parser, "--env-set", "an argument of the env given with --env")
    _add_wrappers(parser)
    parser.add_argument(
        "--fresh-env",
        action="store_true",
        help="make --env as it is registered, without the arguments that it had in training",
    )
    parser.add_argument(
        "--episodes", type=count, default=episodes, metavar="N", help=f"default: {episodes}"
    )
    parser.add_argument("--stochastic", action="store_true", help="draw the actions at random")
    parser.add_argument("--seed", type=int, help="seeds the env")


def _train(parser: ArgumentParser) -> None:
    _add_training(parser, needs_env=False)
    _add_trusted(parser)
    parser.add_argument(
        "--config", type=_path, metavar="FILE", help="a TOML file of these arguments, ENV too"
    )
    parser.add_argument(
        "--agent",
        help="actor-critic (default), reinforce, ppo, sac, or either of the first two + .textbook",
    )
    parser.add_argument(
        "--policy", help="MlpPolicy (default), MlpLstmPolicy, CnnPolicy or LinearPolicy"
    )
    parser.add_argument("--seed", type=int, help="fixes the whole run")
    parser.add_argument(
        "--until-solved",
        nargs="?",
        type=float,
        const=True,
        metavar="RETURN",
        help="stop early once 100 episodes average RETURN (default: the env's threshold)",
    )
    _add_out(parser, "the run folder (default: runs/ENV)", "FOLDER")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="go on with the run in the folder")
    existing.add_argument("--overwrite", action="store_true", help="replace the run in the folder")


def _evaluate(parser: ArgumentParser) -> None:
    _add_playing(parser, episodes=100)


def _play(parser: ArgumentParser) -> None:
    _add_playing(parser, episodes=1)
    _add_out(parser, "a .gif or .mp4 to write instead of opening a window")
    parser.add_argument("--width", type=count, metavar="PIXELS", help="scales the video")


def _plot(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="[LABEL=]RUN",
        help="a run folder, an episode CSV or a saved agent; runs with one label make a band",
    )
    _add_out(parser, "a .png, .svg or .pdf (default: curve.png, in the run folder if there is one)")
    parser.add_argument("--x", choices=("timesteps", "episodes", "seconds"), help="the axis")
    parser.add_argument(
        "--window", type=count, default=100, metavar="N", help="episodes to average (default: 100)"
    )
    parser.add_argument("--threshold", type=float, metavar="RETURN", help="default: the env's")
    parser.add_argument("--title", help="default: the env's id")
    _add_trusted(parser)


def _compare(parser: ArgumentParser) -> None:
    _add_training(parser)
    parser.add_argument(
        "settings",
        nargs="+",
        metavar="SETTING",
        help="an agent and its options, such as reinforce or 'ppo n_epochs=4'",
    )
    parser.add_argument("--seeds", type=count, default=5, metavar="N", help="default: 5")
    parser.add_argument("--threshold", type=float, metavar="RETURN", help="default: the env's")
    parser.add_argument("--workers", type=count, metavar="N", help="default: one for each core")
    parser.add_argument(
        "--ray", nargs="?", const=True, default=False, metavar="ADDRESS", help="run on Ray"
    )
    _add_out(parser, "keeps the runs, the table and the plot (default: runs/compare-ENV)", "FOLDER")


def _export(parser: ArgumentParser) -> None:
    _add_saved_agent(parser)
    _add_out(parser, "default: the agent's file, with .onnx for .zip")
