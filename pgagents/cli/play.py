"""`pgagents play`."""

import os
import sys
from argparse import Namespace
from contextlib import closing
from typing import Any

from pgagents import BaseAgent, evaluate_policy, record_video
from pgagents.cli.saved import chosen_env, load_agent
from pgagents.tools.video import rendering_env

SCREEN_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")


def run(args: Namespace) -> None:
    with closing(load_agent(args.run, args.trusted)) as agent:
        (_show if args.out is None else _film)(args, agent)


def _show(args: Namespace, agent: BaseAgent[Any]) -> None:
    if args.width is not None:
        raise ValueError("--width scales a video, so it goes with --out.")
    # SDL would draw off screen without a word.
    if sys.platform == "linux" and not any(map(os.environ.get, SCREEN_VARIABLES)):
        raise ValueError("There is no screen for a window. Add --out FILE.gif or --out FILE.mp4.")
    with rendering_env(agent, chosen_env(args, agent, render_mode="human"), "human") as env:
        for number in range(1, args.episodes + 1):
            seed = args.seed if number == 1 else None
            reward, _ = evaluate_policy(agent, env, 1, not args.stochastic, seed=seed)
            print(f"Episode {number}: return {reward:.5g}")


def _film(args: Namespace, agent: BaseAgent[Any]) -> None:
    for device in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):  # or SDL complains of missing ones
        os.environ.setdefault(device, "dummy")
    path = record_video(
        agent,
        args.out,
        chosen_env(args, agent, render_mode="rgb_array"),
        n_episodes=args.episodes,
        deterministic=not args.stochastic,
        seed=args.seed,
        width=args.width,
    )
    print(f"Wrote {path}")
