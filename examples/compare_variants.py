"""What each idea of the lectures adds: the variants over several seeds, as a table and a plot."""

import argparse
from collections.abc import Sequence
from typing import Any

from pgagents import ActorCritic, Reinforce, compare

# One optimiser and rate for all of REINFORCE's variants, so that only the estimator differs.
REINFORCE: dict[str, Any] = {
    "agent": Reinforce.textbook,
    "optimizer": "adam",
    "learning_rate": 2e-3,
}
VARIANTS: dict[str, dict[str, Any]] = {
    "whole-trajectory weight": REINFORCE | {"returns": "trajectory"},
    "return to go": REINFORCE,
    "mean baseline": REINFORCE | {"baseline": "mean"},
    "learned baseline": REINFORCE | {"baseline": "value"},
    "online actor-critic": {"agent": ActorCritic, "n_steps": 1},
    "natural actor-critic": {"agent": ActorCritic, "optimizer": "natural"},
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="CartPole-v1")
    parser.add_argument("--steps", type=int, default=50_000, help="for each run")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--workers", type=int, help="by default one for each core")
    parser.add_argument("--plot", default="variants.png")
    args = parser.parse_args(argv)

    comparison = compare(
        args.env, VARIANTS, seeds=args.seeds, total_timesteps=args.steps, workers=args.workers
    )
    print(comparison)
    comparison.plot(args.plot, window=20)
    print(f"The learning curves are in {args.plot}")


if __name__ == "__main__":
    main()
