"""`SAC`'s options, and its tuned defaults. docs/sac.md gives the reasons."""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
from gymnasium import spaces

from pgagents import checks
from pgagents.arrays import Array
from pgagents.envs import Batch
from pgagents.learning.defaults import blur
from pgagents.learning.natural import NaturalSettings
from pgagents.learning.options import Options, Schedule
from pgagents.learning.plans import Steps
from pgagents.learning.replay import MAX_BYTES, ReplayBuffer
from pgagents.policies import BasePolicy
from pgagents.spaces import ActionCodec

WITH_NATURAL_STEPS = {"learning_starts": 1000, "train_freq": 6, "tau": 0.1, "policy_delay": 2}
AS_IN_SB3 = {"learning_starts": 100, "train_freq": 1, "tau": 0.005, "policy_delay": 1}
AS_IN_SB3 |= {"gradient_steps": 1, "n_steps": 1, "normalize_observations": False}
SB3_LEARNING_RATE = 3e-4

USUAL_CAPACITY, MAX_BATCH, MAX_N_STEPS = 1_000_000, 2**20, 1000
LONGEST_WARM_UP_BATCH = 1000  # a batch is held whole, and for a moment as floats
STEPS_PER_UPDATE, RAMP_STEPS = 6, 2000  # the first rises from 1, by 1 in so many steps
LATEST_PART, LATEST_SHARE = 0.1, 0.4  # this part of the run fills this share of a minibatch
# The noise of an action's numbers adds up. With few, it can last, and long targets can bear it.
FEW_NUMBERS, NOISE_CORRELATION = 4, 0.5
LONG_N_STEPS, SHORT_N_STEPS = (8, 3), (3, 2)  # for the latest steps, and for the older ones
# A policy can put its noise on the numbers that matter least, so each number more can bear more.
FIRST_ENTROPY, ENTROPY_FOR_EACH_NUMBER, ENTROPY_HALF_LIFE = -1.5, 0.7, 60_000
LAST_ENTROPY = -0.5  # times the root of their count
# With many, the critics' errors drive the means to the bounds before the data can correct them.
MANY_NUMBERS, PULL, PULL_HALF_LIFE = 7, 1.0, 60_000
SOFT_KL, SOFT_KL_HALF_LIFE, LEAST_KL, TWIN_KL = 0.005, 30_000, 0.001, 0.01
SOFT_NATURAL = NaturalSettings(damping=0.01, longest_step=1.0, decay=0.8, refresh_every=32)
TWIN_NATURAL = SOFT_NATURAL._replace(longest_step=0.3)


@dataclass(kw_only=True)
class SACOptions(Options):
    """`SAC`'s own keyword arguments. With `learning_rate`, those left out are SB3's."""

    IS_SOFT = True

    buffer_size: int | None = None
    """The observations kept for replay: 1,000,000, or as many as fit in 4 GiB."""
    batch_size: int = 256
    """Transitions in each gradient step."""
    learning_starts: int = None  # type: ignore[assignment]
    """Env steps before the first gradient step."""
    train_freq: int = None  # type: ignore[assignment]
    """Steps of each env between two rounds of gradient steps."""
    gradient_steps: int | None = None
    """In each round; -1 is one for each env step. By default it falls from that to a sixth."""
    policy_delay: int = None  # type: ignore[assignment]
    """The critics' steps for each one of the actor."""
    n_steps: int | None = None
    """Rewards in each target. By default 2 to 8: more for later steps and for smaller actions."""
    tau: float = None  # type: ignore[assignment]
    """How far the target networks move towards the critics after each step."""
    ent_coef: Any = "auto"
    """α, in the env's reward units. `"auto"` learns it, and `"auto_0.1"` does so from 0.1."""
    target_entropy: Any = "auto"
    """What a learned α steers the entropy to, with `Box` actions scaled to lie from −1 to 1."""

    @property
    def is_tuned(self) -> bool:
        return self.design == "tuned"

    @property
    def learns_temperature(self) -> bool:
        return isinstance(self.ent_coef, str)

    @property
    def first_temperature(self) -> float | None:
        if not self.learns_temperature:
            return checks.number("ent_coef", self.ent_coef, 0)
        if self.ent_coef == "auto":
            return None
        try:
            if self.ent_coef.startswith("auto_"):
                return checks.positive("ent_coef", float(self.ent_coef.removeprefix("auto_")))
        except ValueError:
            pass
        raise ValueError(
            f'ent_coef must be a number, "auto" or like "auto_0.1", not {self.ent_coef!r}.'
        )

    def check(self) -> None:
        first, given, self.ent_coef = self.first_temperature, self.ent_coef, None
        super().check()
        self.ent_coef = given if isinstance(given, str) else first
        if isinstance(self.train_freq, tuple) and self.train_freq[1:] == ("step",):
            self.train_freq = self.train_freq[0]
        for name, value in (WITH_NATURAL_STEPS if self.is_tuned else AS_IN_SB3).items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        self.check_if_given(checks.whole, "train_freq", "policy_delay")
        self.check_if_given(lambda name, n: checks.whole(name, n, 2), "buffer_size")
        self.check_if_given(lambda name, n: checks.whole(name, n, 1, MAX_N_STEPS), "n_steps")
        self.check_if_given(lambda name, n: checks.whole(name, n, -1), "gradient_steps")
        self.batch_size = checks.whole("batch_size", self.batch_size, 1, MAX_BATCH)
        self.learning_starts = checks.whole("learning_starts", self.learning_starts, 0)
        self.tau = checks.number("tau", self.tau, 0, 1)
        if self.target_entropy != "auto":
            self.target_entropy = checks.number("target_entropy", self.target_entropy)
            if not self.learns_temperature:
                raise ValueError('target_entropy steers α, so it needs ent_coef="auto".')

    def admit(self, policy: BasePolicy) -> None:
        space, codec, other = policy.action_space, policy.action_codec, "Use ActorCritic or PPO"
        if policy.state_size:
            raise ValueError(
                f"SAC replays single steps, so it cannot train a recurrent policy. {other}, or "
                "stack the latest observations with FrameStackObservation."
            )
        if codec.own:
            raise ValueError(f"SAC cannot use distribution=, only its built-in ones. {other}.")
        if not isinstance(space, spaces.Box | spaces.Discrete):
            raise ValueError(f"SAC needs Box or Discrete actions, not {space}. {other}.")
        if (codec.is_mean != codec.is_bounded).any():
            raise ValueError(
                f"SAC squashes actions into their bounds, and {space} lacks some. Give it bounds."
            )
        if isinstance(space, spaces.Discrete) and self.target_entropy != "auto":
            checks.number("target_entropy", self.target_entropy, 0, float(np.log(space.n)))

    def capacity(self, policy: BasePolicy) -> int:
        most = ReplayBuffer.most_observations(policy, self.use_action_masks)
        if (self.buffer_size or 0) > most:
            raise ValueError(
                f"buffer_size={self.buffer_size:,} would pass the replay buffer's limit of "
                f"{MAX_BYTES >> 30} GiB, which holds {most:,} of these observations."
            )
        return self.buffer_size or min(most, USUAL_CAPACITY)

    def plan(self, num_timesteps: int) -> Steps:
        warm_up = min(self.learning_starts - num_timesteps, LONGEST_WARM_UP_BATCH)
        return Steps(self.train_freq, warm_up)

    def acts_uniformly(self, num_timesteps: int) -> bool:
        return not self.is_tuned and num_timesteps < self.learning_starts

    def noise_correlation(self, actions: ActionCodec) -> float:
        return (
            NOISE_CORRELATION if self.is_tuned and 0 < actions.is_mean.sum() <= FEW_NUMBERS else 0.0
        )

    def gradient_steps_for(self, batch: Batch, num_timesteps: int) -> float:
        """After this batch, which ends at `num_timesteps`."""
        if num_timesteps < self.learning_starts:
            return 0
        n_new = max(1, min(batch.n_steps, num_timesteps - self.learning_starts))
        if self.gradient_steps is None:
            return n_new / min(STEPS_PER_UPDATE, 1 + num_timesteps / RAMP_STEPS)
        return n_new if self.gradient_steps == -1 else self.gradient_steps

    def draw(
        self, buffer: ReplayBuffer, rng: np.random.Generator, actions: ActionCodec
    ) -> tuple[Array, Array]:
        """A minibatch's positions in the buffer, and the number of rewards in each target."""
        n_latest = int(LATEST_SHARE * self.batch_size) if self.is_tuned else 0
        window = max(1, int(LATEST_PART * buffer.total))
        latest, others = (
            buffer.draw(rng, n_latest, window),
            buffer.draw(rng, self.batch_size - n_latest),
        )
        positions = np.concatenate([latest, others])
        usual = LONG_N_STEPS if actions.is_mean.sum() <= FEW_NUMBERS else SHORT_N_STEPS
        lengths = np.where(positions >= buffer.total - window, *usual)
        return positions, np.full_like(lengths, self.n_steps) if self.n_steps else lengths

    def box_entropy(self, num_timesteps: int, n_numbers: int) -> float:
        """The usual target for actions of so many numbers."""
        if not self.is_tuned:
            return -n_numbers
        first = FIRST_ENTROPY + ENTROPY_FOR_EACH_NUMBER * n_numbers
        last = LAST_ENTROPY * sqrt(n_numbers)
        share = (n_numbers <= FEW_NUMBERS) / (1 + (num_timesteps / ENTROPY_HALF_LIFE) ** 2)
        return last + share * (first - last)

    def pull(self, num_timesteps: int, actions: ActionCodec) -> float:
        is_pulled = self.is_tuned and actions.is_mean.sum() >= MANY_NUMBERS
        return PULL / (1 + (num_timesteps / PULL_HALF_LIFE) ** 2) if is_pulled else 0.0

    def usual_kl(self, num_timesteps: int, actions: ActionCodec) -> float:
        share = blur(actions) / (1 + (num_timesteps / SOFT_KL_HALF_LIFE) ** 2)
        return max(LEAST_KL, SOFT_KL * share)

    def actor_steps(self, n_batches: int) -> tuple[Schedule, NaturalSettings]:
        rate = SB3_LEARNING_RATE if self.learning_rate is None else self.learning_rate
        return rate, SOFT_NATURAL

    def critic_steps(self) -> tuple[Schedule, NaturalSettings]:
        usual = TWIN_KL if self.is_tuned else self.actor_steps(1)[0]
        own = self.critic_learning_rate
        return usual if own is None else own, TWIN_NATURAL
