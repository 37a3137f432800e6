"""Train an agent, save it, load it and score it."""

import argparse
from collections.abc import Sequence

from pgagents import Reinforce, evaluate_policy


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="CartPole-v1")
    parser.add_argument(
        "--episodes", type=int, help="by default, until solved or no longer improving"
    )
    parser.add_argument("--out", default="quickstart.zip", help="where to save the agent")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)

    agent = Reinforce("MlpPolicy", args.env, seed=args.seed)
    agent.learn(args.episodes)
    path = agent.save(args.out)
    print(f"Trained for {agent.num_episodes} episodes ({agent.num_timesteps:,} steps): {path}")

    mean, spread = evaluate_policy(Reinforce.load(path), args.env, seed=args.seed)
    print(f"The loaded agent scores {mean:.1f} ± {spread:.1f}")


if __name__ == "__main__":
    main()
