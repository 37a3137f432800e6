"""Two algorithms on the public hooks: one gives weights for ∇log π, and one a torch loss."""

import argparse
from dataclasses import dataclass

import numpy as np

from pgagents import BaseAgent, evaluate_policy
from pgagents.estimators import discounted_sums, td_errors
from pgagents.learning import Episodes, Options, RecentBatches, Steps


@dataclass(kw_only=True)
class LeaveOneOutOptions(Options):
    n_episodes: int = 8

    def check(self):
        super().check()
        if self.n_episodes < 2:
            raise ValueError(f"n_episodes must be at least 2, not {self.n_episodes}.")


class LeaveOneOut(BaseAgent):
    """REINFORCE, with the other episodes' mean return as each one's baseline (Kool et al.)."""

    options_class = LeaveOneOutOptions

    def batch_plan(self):
        return Episodes(self.options.n_episodes)

    def critic_class(self):
        return None

    def train(self, batch):
        lengths, k = np.diff(batch.last, prepend=-1), batch.n_segments
        returns = discounted_sums(batch.rewards, self.gamma, batch.last)[batch.last - lengths + 1]
        baselines = (returns.sum() - returns) / (k - 1)
        pi = self.actor.evaluate(batch)
        self.actor.ascend(pi.grad_log_prob(np.repeat(returns - baselines, lengths)) / k)


class VTrace(BaseAgent):
    """An actor-critic that learns from the latest four batches (Espeholt et al., 2018)."""

    def setup(self):
        self.recent = RecentBatches(4)

    def batch_plan(self):
        return Steps(256)

    def train(self, batch):
        batch, gamma = self.recent.add(batch), self.gamma
        pi = self.actor.forward(batch)
        log_ratios = pi.log_prob.detach().cpu().numpy() - batch.log_probs
        ratios = np.exp(np.minimum(0, log_ratios))  # ρ = c = min(1, π / μ)

        values, finals = self.critic.values(batch), self.critic.final_values(batch)
        errors = td_errors(batch.rewards, values, gamma, batch.last, finals)
        targets = values + discounted_sums(ratios * errors, gamma * ratios, batch.last)
        self.critic.fit(batch, targets)

        # r + γ v(s′) − V(s), with v the targets
        advantages = td_errors(batch.rewards, targets, gamma, batch.last, finals) + targets - values
        self.actor.descend(pi, -(pi.tensor(ratios * advantages) * pi.log_prob).mean())


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000, help="before the save, and after")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    for algorithm in (LeaveOneOut, VTrace):
        agent = algorithm("MlpPolicy", "CartPole-v1", seed=args.seed)
        path = agent.learn(total_timesteps=args.steps).save(f"runs/{algorithm.__name__}")
        agent = algorithm.load(path).learn(total_timesteps=args.steps)
        mean, _ = evaluate_policy(agent, "CartPole-v1", seed=0)
        print(f"{algorithm.__name__} scores {mean:.1f} after {agent.num_timesteps:,} steps")


if __name__ == "__main__":
    main()
