"""The tuned defaults: one set for all tasks. docs/options.md gives the reasons.

Schedules follow the agent's own step count, not a call's budget, so that resuming is exact.
"""

from pgagents.arrays import Array
from pgagents.envs import Collector
from pgagents.networks import Network
from pgagents.optim.natural import NaturalSettings
from pgagents.policies import BasePolicy

GAMMA = 0.995
GAE_LAMBDA = 0.97
TABLE_ENT_COEF = 0.04
NOVELTY_DISCOUNT = 0.8
MEMORY_SPAN = 32  # how many steps back a recurrent policy's gradient reaches
SPREAD_MEMORY = 1000  # advantages that their scale averages over
FEWEST_TO_CENTER = 32  # advantages; the mean of fewer would be mostly their own signal
PROBE_SIZE = 512  # steps that are enough to measure curvature and KL divergence

ACTOR_NATURAL = NaturalSettings(damping=0.1, longest_step=1.0)
CRITIC_NATURAL = NaturalSettings(damping=0.1, longest_step=0.5)
CRITIC_STEP_KL = 0.03
CRITIC_STEPS, MOST_CRITIC_STEPS = 4, 8
CRITIC_SAMPLES = 256
SCALE_MEMORY = 10_000  # targets that the value scale averages over
SCALE_SLACK = 0.05  # how far it may lag, in spreads
COSTLY_CRITIC = 50_000  # weights, when torch has to run them
REPLAY_SHARE, REPLAY_STEPS = 0.25, 8192  # the critic learns from this much of the run so far
MONTE_CARLO_REPLAY_STEPS = 32_768  # returns are noisier, and do not go stale with the critic

LONG_EPISODE, EPISODES_JUDGED = 300, 10  # steps, as the mean of this many of the latest episodes
HOLD_CHANCE, HOLD_STEPS = 0.01, 64  # how often a draw of noise is held, and for how long on average
PAYING_SHARE = 0.9
FEWEST_TO_EVEN = 1024  # advantages; fewer do not show how their spread depends on the state

ONLINE_GAMMA = 0.99
TRACE_DECAY = 0.8
LEARNING_RATE = 1e-3
ACTOR_RATES = {"bounded": 1e-3}
CRITIC_RATES = {"bounded": 3e-3, "sgd": 1e-2}
AVERAGE_REWARD_RATE = 0.01

FIRST_BATCH, BATCH_GROWTH, LARGEST_BATCH = 128, 1 / 30, 4096
MOST_FEATURES = 2**24  # in a batch: 64 MiB, which only pictures reach
FEWEST_TICKS = 8
PPO_KL_SHARE = 0.25  # two aligned steps of a quarter of the KL go as far as one whole step
FIRST_KL, KL_HALF_LIFE, LAST_KL = 0.02, 100_000, 0.005


def batch_steps(collector: Collector) -> int:
    """Small batches give quick first gains; large ones cut the noise that limits the last."""
    earlier_steps = collector.num_timesteps - collector.n_steps
    largest = min(LARGEST_BATCH, max(1, MOST_FEATURES // collector.player.observations.n_features))
    return int(min(largest, FIRST_BATCH + BATCH_GROWTH * earlier_steps))


def ticks_wanted(n_steps: int | None, collector: Collector) -> int:
    """How many more steps of each env fill a batch of `n_steps`, or of the default size."""
    n_steps = n_steps or max(FEWEST_TICKS, batch_steps(collector) // collector.handle.num_envs)
    return max(0, n_steps - collector.n_ticks)


def updates_statistics(batch_size: int, n_updates: int) -> bool:
    """Statistics cost as much for one step as for many, so soon a sample of tiny batches does."""
    return batch_size >= FEWEST_TICKS or n_updates <= 256 or n_updates % 13 == 0


def critic_steps(network: Network, batch_size: int) -> int:
    """About as many samples as are new. A cheap critic gets more, and a costly one no more."""
    fewest, most = (1, CRITIC_STEPS) if is_costly(network) else (CRITIC_STEPS, MOST_CRITIC_STEPS)
    return min(most, max(fewest, batch_size // CRITIC_SAMPLES))


def is_costly(critic: Network) -> bool:
    return not critic.is_fast and critic.weights.size >= COSTLY_CRITIC


def are_long(episode_lengths: list[int]) -> bool:
    latest = episode_lengths[-EPISODES_JUDGED:]
    return sum(latest) >= LONG_EPISODE * max(1, len(latest))


def is_fine_balancing(policy: BasePolicy, rewards: Array) -> bool:
    """Whether going on pays and actions are continuous. Held noise then costs precision."""
    return bool(policy.action_codec.is_mean.any() and (rewards > 0).mean() >= PAYING_SHARE)


def ent_coef(policy: BasePolicy) -> float:
    """States that share no features settle one by one, and on too little evidence if let."""
    return TABLE_ENT_COEF if is_table(policy) and not policy.action_codec.is_mean.any() else 0.0


def is_table(policy: BasePolicy) -> bool:
    return all(leaf.is_categorical for leaf in policy.observation_codec.leaves)


def step_kl(num_timesteps: int) -> float:
    return max(LAST_KL, FIRST_KL / (1 + (num_timesteps / KL_HALF_LIFE) ** 2))
