"""The tuned defaults: one set for all tasks. docs/options.md gives the reasons.

Schedules follow the learner's `age`, not a call's budget, so that resuming is exact.
"""

from math import sqrt

from pgagents.envs import Batch, Collector
from pgagents.exploration.base import Stage
from pgagents.learning.natural import NaturalSettings
from pgagents.networks import Network
from pgagents.networks.weights import has_kernels
from pgagents.policies import BasePolicy
from pgagents.spaces import ActionCodec

# The objective
FIRST_HORIZON, HORIZON_GROWTH, LONGEST_HORIZON = 100, 1 / 2000, 1000  # 1 / (1 − γ)
GAMMA, TEXTBOOK_GAMMA = 0.99, 0.995
GAE_LAMBDA, TRACE_DECAY, BASELINE_LAMBDA = 0.88, 0.8, 0.9
AVERAGE_REWARD_RATE = 0.01

# Exploration
TABLE_ENT_COEF = 0.04
TAUGHT_STEPS = 1_500_000  # an actor that has been taught needs no more noise than one this old

# Batches
FIRST_BATCH = 512  # it sets the units of the observations, so it should span some episodes
SMALLEST_BATCH, BATCH_GROWTH, LARGEST_BATCH = 128, 1 / 60, 2048
MOST_FEATURES = 2**24  # in a batch: 64 MiB, which only pictures reach
FEWEST_VECTOR_STEPS = 8
REUSED_BATCHES = 3
MEMORY_SPAN = 32  # how many steps back a recurrent policy's gradient reaches

# The actor's steps. Momentum is for an actor that reuses no batch.
ACTOR_NATURAL = NaturalSettings(damping=0.2, longest_step=1.0)
MOMENTUM = 0.6
FIRST_KL, KL_HALF_LIFE, LAST_KL = 0.035, 70_000, 0.005
FEWEST_TO_CENTER = 32  # advantages; the mean of fewer would be mostly their own signal
PROBE_SIZE, COSTLY_PROBE_SIZE = (
    512,
    128,
)  # steps, to measure curvature and KL divergence on
PPO_KL_SHARE = 0.25  # two aligned steps of a quarter of the KL go as far as one whole step
PPO_BATCH_SIZE = 512
# Whole returns are noisier, so `Reinforce` takes shorter steps, on larger batches, for longer.
MONTE_CARLO_KL_SHARE, MONTE_CARLO_BATCH_GROWTH, MONTE_CARLO_PACE = 0.6, 1 / 30, 0.3

# The critic
CRITIC_NATURAL = NaturalSettings(damping=0.03, longest_step=0.5, decay=0.8, refresh_every=16)
CRITIC_SAMPLES = 256
FEWEST_CRITIC_STEPS, MOST_CRITIC_STEPS, NEW_STEPS_PER_CRITIC_STEP = 4, 64, 32
REPLAY_SHARE, REPLAY_STEPS = 0.25, 16_384  # it learns from this much of the run so far
REPLAY_BYTES = 2**25
COSTLY_NETWORK = 50_000  # weights, if they have convolutions or torch has to run them

# Step sizes
LEARNING_RATE = 1e-3
CRITIC_RATES = {"natural": 0.006, "bounded": 3e-3, "sgd": 1e-2}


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


def stage(num_timesteps: int, pace: float, is_taught: bool, actions: ActionCodec) -> Stage:
    maturity = pace * num_timesteps + is_taught * TAUGHT_STEPS
    return Stage(num_timesteps, is_taught, maturity, boldness(maturity, actions))


def batch_steps(collector: Collector, age: int, growth: float | None = None) -> int:
    """Small batches give quick first gains; large ones cut the noise that limits the last."""
    largest = min(LARGEST_BATCH, max(1, MOST_FEATURES // collector.player.observations.n_features))
    growth = (growth or BATCH_GROWTH) * blur(collector.player.actions)
    size = SMALLEST_BATCH + growth * age if age else FIRST_BATCH
    return int(min(largest, size))


def vector_steps(collector: Collector, age: int) -> int:
    return max(FEWEST_VECTOR_STEPS, batch_steps(collector, age) // collector.handle.num_envs)


def replay_steps(critic: Network, batch: Batch, n_ever: int) -> int:
    """How many steps the critic learns from. Each is valued anew for each batch, at a cost."""
    affordable = 0 if is_costly(critic) else max(1024, 8 * batch.n_steps)
    fitting = REPLAY_BYTES // batch.seen.rows[0].nbytes
    return min(REPLAY_STEPS, int(REPLAY_SHARE * n_ever), affordable, fitting)


def critic_steps(critic: Network, batch_size: int) -> int:
    """A cheap critic sees eight targets for each new step, and a costly one about one."""
    if is_costly(critic):
        return min(FEWEST_CRITIC_STEPS, max(1, batch_size // CRITIC_SAMPLES))
    steps = batch_size // NEW_STEPS_PER_CRITIC_STEP
    return min(MOST_CRITIC_STEPS, max(FEWEST_CRITIC_STEPS, steps))


def is_costly(network: Network) -> bool:
    is_slow = not network.is_in_numpy or has_kernels(network.weights.parameters)
    return is_slow and network.weights.size >= COSTLY_NETWORK


def probe_size(network: Network) -> int:
    return COSTLY_PROBE_SIZE if is_costly(network) else PROBE_SIZE


def seeks_novelty(policy: BasePolicy) -> bool:
    """Unusual pixels are no sign of progress, and chance finds a reward sooner."""
    return not has_kernels(policy.actor.parameters())


def ent_coef(policy: BasePolicy) -> float:
    """States that share no features settle one by one, and on too little evidence if let."""
    is_table = all(leaf.is_categorical for leaf in policy.observation_codec.leaves)
    return TABLE_ENT_COEF if is_table and not policy.action_codec.is_mean.any() else 0.0
