"""The tuned defaults: one set for all tasks. docs/options.md gives the reasons.

Schedules follow the agent's own step count, not a call's budget, so that resuming is exact.
"""

from math import log1p, sqrt

from pgagents.envs import Collector
from pgagents.networks import Network
from pgagents.optim.natural import NaturalSettings
from pgagents.policies import BasePolicy
from pgagents.spaces import ActionCodec

# The objective
FIRST_HORIZON, HORIZON_GROWTH, LONGEST_HORIZON = 100, 1 / 2000, 1000  # 1 / (1 − γ)
TEXTBOOK_GAMMA, ONLINE_GAMMA = 0.995, 0.99
GAE_LAMBDA, TRACE_DECAY, BASELINE_LAMBDA = 0.88, 0.8, 0.9
AVERAGE_REWARD_RATE = 0.01

# Exploration
TABLE_ENT_COEF = 0.04
FIRST_BARRIER = 0.05
FIRST_LOG_STD_FLOOR, NOISE_HALF_LIFE = -1.2, 250_000
TAUGHT_STEPS = 1_500_000  # an actor that has been taught needs no more noise than one this old

# Batches
FIRST_BATCH = 512  # it sets the units of the observations, so it should span some episodes
SMALLEST_BATCH, BATCH_GROWTH, LARGEST_BATCH = 128, 1 / 60, 2048
MOST_FEATURES = 2**24  # in a batch: 64 MiB, which only pictures reach
FEWEST_TICKS = 8
REUSED_BATCHES = 3
MEMORY_SPAN = 32  # how many steps back a recurrent policy's gradient reaches

# The actor's steps. Momentum is for an actor that reuses no batch.
ACTOR_NATURAL = NaturalSettings(damping=0.2, longest_step=1.0, momentum=0.6)
FIRST_KL, KL_HALF_LIFE, LAST_KL = 0.035, 70_000, 0.005
CAUTIOUS_STEPS = 20_000
SPREAD_MEMORY = 1000  # advantages that their scale averages over
FEWEST_TO_CENTER = 32  # advantages; the mean of fewer would be mostly their own signal
PROBE_SIZE = 512  # steps that are enough to measure curvature and KL divergence
PPO_KL_SHARE = 0.25  # two aligned steps of a quarter of the KL go as far as one whole step
PPO_BATCH_SIZE = 512
# Whole returns are noisier, so `Reinforce` takes shorter steps, on larger batches, for longer.
MONTE_CARLO_KL_SHARE, MONTE_CARLO_BATCH_GROWTH, MONTE_CARLO_PACE = 0.6, 1 / 30, 0.3

# The critic
CRITIC_NATURAL = NaturalSettings(damping=0.03, longest_step=0.5, decay=0.8, refresh_every=16)
CRITIC_STEP_KL = 0.006
CRITIC_SAMPLES = 256
FEWEST_CRITIC_STEPS, MOST_CRITIC_STEPS, NEW_STEPS_PER_CRITIC_STEP = 4, 64, 32
REPLAY_SHARE, REPLAY_STEPS = 0.25, 16_384  # it learns from this much of the run so far
CENTERS_VALUES = True
SCALE_MEMORY = 10_000  # targets that the value scale averages over, or 10 batches if that is more
SCALE_SLACK = 0.05  # how far it may lag, in spreads
COSTLY_NETWORK = 50_000  # weights, when torch has to run them

# Other step rules
LEARNING_RATE = 1e-3
ACTOR_RATES = {"bounded": 1e-3}
CRITIC_RATES = {"bounded": 3e-3, "sgd": 1e-2}


def gamma(num_timesteps: float) -> float:
    """A short horizon gives clear first gradients; a longer one is nearer the true return."""
    return 1 - 1 / min(LONGEST_HORIZON, FIRST_HORIZON + HORIZON_GROWTH * num_timesteps)


def blur(actions: ActionCodec) -> float:
    """The noise of each number in an action blurs the gradient of the others, which takes time."""
    return sqrt(actions.distribution.action_size)


def boldness(num_timesteps: float, actions: ActionCodec) -> float:
    """From 1 towards 0: long steps find a good policy soon, and short ones settle on it."""
    return 1 / (1 + (num_timesteps / (KL_HALF_LIFE * blur(actions))) ** 2)


def step_kl(num_timesteps: float, actions: ActionCodec) -> float:
    return max(LAST_KL, FIRST_KL * boldness(num_timesteps, actions))


def caution(num_timesteps: float) -> float:
    """The share of its usual KL for an actor that has been taught, while its critic catches up."""
    return min(1.0, num_timesteps / CAUTIOUS_STEPS) ** 4


def least_log_std(first: float, num_timesteps: float) -> float:
    """The floor under log σ. Less noise pays at once, but then nothing new is tried."""
    return min(first, FIRST_LOG_STD_FLOOR) - log1p(num_timesteps / NOISE_HALF_LIFE)


def batch_steps(collector: Collector, growth: float | None = None) -> int:
    """Small batches give quick first gains; large ones cut the noise that limits the last."""
    earlier_steps = collector.num_timesteps - collector.n_steps
    largest = min(LARGEST_BATCH, max(1, MOST_FEATURES // collector.player.observations.n_features))
    growth = (growth or BATCH_GROWTH) * blur(collector.player.actions)
    size = SMALLEST_BATCH + growth * earlier_steps if earlier_steps else FIRST_BATCH
    return int(min(largest, size))


def ticks_wanted(n_steps: int | None, collector: Collector) -> int:
    """How many more steps of each env fill a batch of `n_steps`, or of the default size."""
    n_steps = n_steps or max(FEWEST_TICKS, batch_steps(collector) // collector.handle.num_envs)
    return max(0, n_steps - collector.n_ticks)


def replay_steps(critic: Network, batch_size: int, n_ever: int) -> int:
    """How many steps the critic learns from. Each is valued anew for each batch, at a cost."""
    affordable = 0 if is_costly(critic) else max(1024, 8 * batch_size)
    return max(batch_size, min(REPLAY_STEPS, int(REPLAY_SHARE * n_ever), affordable))


def critic_steps(critic: Network, batch_size: int) -> int:
    """A cheap critic sees eight targets for each new step, and a costly one about one."""
    if is_costly(critic):
        return min(FEWEST_CRITIC_STEPS, max(1, batch_size // CRITIC_SAMPLES))
    steps = batch_size // NEW_STEPS_PER_CRITIC_STEP
    return min(MOST_CRITIC_STEPS, max(FEWEST_CRITIC_STEPS, steps))


def is_costly(network: Network) -> bool:
    return not network.is_fast and network.weights.size >= COSTLY_NETWORK


def ent_coef(policy: BasePolicy) -> float:
    """States that share no features settle one by one, and on too little evidence if let."""
    is_table = all(leaf.is_categorical for leaf in policy.observation_codec.leaves)
    return TABLE_ENT_COEF if is_table and not policy.action_codec.is_mean.any() else 0.0


def barrier(num_timesteps: float, actions: ActionCodec) -> float:
    """The weight of the mean log π of all actions, so that none dies out before its use is seen.

    Unlike the entropy's, its gradient does not vanish with an action's probability.
    """
    return FIRST_BARRIER * boldness(num_timesteps, actions)
