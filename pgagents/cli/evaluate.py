"""`pgagents evaluate`."""

from argparse import Namespace
from contextlib import closing

from pgagents import evaluate_policy
from pgagents.cli.saved import chosen_env, load_agent


def run(args: Namespace) -> None:
    with closing(load_agent(args.run, args.trusted)) as agent:
        env = chosen_env(args, agent) or agent.env
        mean, spread = evaluate_policy(
            agent, env, args.episodes, not args.stochastic, seed=args.seed
        )
    print(f"Mean return over {args.episodes} episodes: {mean:.5g} +/- {spread:.3g}")
