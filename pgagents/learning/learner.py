"""A policy and all that trains it, built from two spaces."""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from pgagents.envs import Batch, Observed
from pgagents.exploration.base import Stage
from pgagents.learning import defaults
from pgagents.learning.acting import Sampler
from pgagents.learning.actor import Actor
from pgagents.learning.critic import Critic
from pgagents.learning.imitation import Demonstrations, Imitation
from pgagents.learning.normalization import Normalization
from pgagents.learning.options import Options
from pgagents.learning.prediction import Predictor
from pgagents.logger import Logger
from pgagents.networks import convolutions
from pgagents.networks.weights import to_array
from pgagents.policies.base import Design
from pgagents.policies.edits import LayerEdits
from pgagents.policies.registry import PolicySource, create_policy
from pgagents.stateful import Stateful
from pgagents.threads import one_thread

# Below both, more threads or a GPU only slow a network down.
LARGE_NETWORK, LARGE_CONVOLUTIONS = 200_000, 1_000_000  # weights; products for each observation


class Learner(Stateful):
    """Holds the `policy`, its `actor` and `critic`, and a `predictor`. It never sees an env.

    Args:
        policy: As for an agent.
        options: From `Options.read({...})`; by default all the defaults.
        critic_class: None for no critic.
    """

    saved = ("normalization", "actor", "critic", "n_updates", "num_timesteps")

    def __init__(
        self,
        policy: PolicySource,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        options: Options | None = None,
        *,
        critic_class: type[Critic] | None = Critic,
        design: Design | None = None,
        name: str = "Learner",
    ) -> None:
        self.options = options = options or Options.read({})
        if options.critic_learning_rate is not None and not critic_class:
            raise ValueError("critic_learning_rate was given, but this agent has no critic.")
        self.source, self.n_updates, self.num_timesteps = policy, 0, 0
        self.remaining, self._rewound, self._is_relearning = 1.0, 0, False
        self.logger = Logger(name, options.verbose, options.tensorboard_log)
        weights, acting, predicting, self.rng = np.random.default_rng(options.seed).spawn(4)
        # Tensors made in inference mode can never be trained.
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]), one_thread():
            torch.default_generator.manual_seed(int(weights.integers(2**63)))
            built = create_policy(policy, observation_space, action_space, options.policy_kwargs)
            options.admit(built)
            built.design, built.is_soft = design or options.design, options.IS_SOFT
            n_values = critic_class.n_outputs(action_space) if critic_class else 0
            built.assemble(options.normalize_observations, n_values)
            options.fit_to(built)
            self.is_small = sum(p.numel() for p in built.actor.parameters()) < LARGE_NETWORK
            width = built.n_features + built.state_size
            self.is_small &= convolutions.products(built.actor, width) < LARGE_CONVOLUTIONS
            self.policy = built.to(self._device(built.actor))
        self.edits = LayerEdits(built, own=policy)
        self.actor = actor = Actor(built, options, self.rng, self.logger)
        parts = built, options, self.rng, self.logger, actor.additions
        self.critic = critic_class(*parts) if critic_class else None
        self.sampler = Sampler(built, actor.network, acting)
        self.predictor = Predictor(built, actor.network, predicting, options.use_action_masks)
        self.normalization = Normalization(built, actor.network)

    def _device(self, actor: torch.nn.Module) -> Any:
        if self.options.device != "auto":
            return self.options.device
        wants_gpu = not self.is_small and torch.cuda.is_available()
        return "cuda" if wants_gpu else next(actor.parameters()).device

    def batch_of(
        self, observations: Any, actions: Any, rewards: Any, terminated: bool = True
    ) -> Batch:
        """One episode that this policy has played: N + 1 observations, N actions and N rewards."""
        rows = self.policy.observation_codec.pack_any(observations)
        samples, rewards = self.policy.action_codec.encode(actions), np.array(rewards, np.float64)
        if not rows.ndim == 2 or not len(rows) - 1 == len(samples) == rewards.size:
            raise ValueError(
                f"{rewards.size} rewards need as many actions, not {len(samples)}, "
                f"and one observation more, not {len(rows) if rows.ndim == 2 else 1}."
            )
        states = np.zeros((len(rows), self.policy.state_size), np.float32)
        seen = Observed(rows, np.zeros((len(rows), 0), bool), states)
        for t in range(len(samples) if states.size else 0):
            states[t + 1] = self.sampler.outputs(*seen.select(t))[1]
        acted, ends = seen.select(slice(-1)), np.array([len(samples) - 1])
        log_probs = self.actor.distribution.log_prob(self.sampler.outputs(*acted)[0], samples)
        steps = acted, samples, log_probs, rewards.ravel(), np.arange(len(samples))
        return Batch.of(
            steps, (ends, seen.select([-1]), np.array([terminated]), ends < 0, 0 * ends)
        )

    def update(self, batch: Batch, train: Callable[[Batch], None], remaining: float = 1.0) -> None:
        """Call `train(batch)`, with the schedules and the observation statistics up to date.

        Args:
            remaining: What a `learning_rate` function is given.
        """
        self.num_timesteps, self.remaining = self.num_timesteps + batch.n_steps, remaining
        stage = self._stage()
        # An overflow ends in a DivergenceError instead of a warning.
        with (
            np.errstate(all="ignore"),
            self.normalization.following(batch.seen) as is_on_policy,
            self.rounding(),
        ):
            if is_on_policy or self.options.IS_SOFT:
                self.actor.prepare(batch, stage, remaining, self.n_updates)
                for optimizer in self.critic.optimizers if self.critic else ():
                    optimizer.set_progress(remaining)
                train(batch)
        for addition in self.actor.additions:
            addition.after_update()
        self.n_updates += 1
        self.logger.record("train/n_updates", self.n_updates)

    def rounding(self) -> convolutions.Rounding:
        """Surrounds training. Only the tuned defaults give up any precision for speed."""
        return convolutions.Rounding(self.options.design == "tuned")

    @property
    def age(self) -> int:
        """The steps that the schedules follow: all so far, unless they have been set back."""
        return self.num_timesteps - self._rewound

    @property
    def is_taught(self) -> bool:
        """Whether the actor started from the user's weights or demonstrations, which still hold."""
        return not self._is_relearning and "actor" not in self.normalization.untrained()

    @property
    def signature(self) -> int:
        """A checksum of the actor's last layer, which any training or loading changes."""
        weights = self.actor.network.weights.parameters[-2:]
        return zlib.crc32(b"".join(to_array(weight).tobytes() for weight in weights))

    def _stage(self) -> Stage:
        return defaults.stage(self.age, self.options.PACE, self.is_taught, self.policy.action_codec)

    def adapt(self, age: int) -> None:
        """The env has changed: forget its steps, and set the schedules and the noise back."""
        if age < self.age:
            self._rewound, self._is_relearning = self.num_timesteps - age, True
        self._forget_steps()
        for addition in self.actor.additions:
            addition.adapt(self._stage())

    def imitate(self, data: Demonstrations) -> None:
        """Fit the actor to these steps. The schedules then start afresh, for a taught actor."""
        self.follow_user_changes()
        if not self.actor.network.weights.size:
            raise ValueError("The actor has no weights to fit: all of them are frozen.")
        with np.errstate(all="ignore"):
            self.normalization.teach_on(data.seen.rows)
            self._rewound, self._is_relearning = self.num_timesteps, False
            self._forget_steps()
            Imitation(self.policy, self.actor.network, data, self.rng).fit()

    def _forget_steps(self) -> None:
        self.actor.forget_steps()
        if self.critic:
            self.critic.forget_steps()

    def follow_user_changes(self) -> None:
        """Take note of layers that were replaced, frozen or moved."""
        self.actor.optimizer.follow_network()
        if self.critic:
            self.critic.follow_network()

    def state_dict(self) -> dict[str, Any]:
        frozen = [name for name, x in self.policy.named_parameters() if not x.requires_grad]
        return super().state_dict() | {
            "weights": dict(self.policy.state_dict()),
            "frozen": frozen,
            "schedules": [self._rewound, self._is_relearning],
            "seed": self.options.seed,
            "generator": self.rng.bit_generator.state,
            "acting": self.sampler.state_dict(),
            "predicting": self.predictor.sampler.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.policy.load_state_dict(state["weights"])
        for name in state["frozen"]:
            self.policy.get_parameter(name).requires_grad_(False)
        self.follow_user_changes()
        super().load_state_dict(state)
        self._rewound, self._is_relearning = state.get("schedules", (0, False))
        if state["seed"] == self.options.seed:  # a new seed asks for new random numbers
            self.rng.bit_generator.state = state["generator"]
            self.sampler.load_state_dict(state["acting"])
            self.predictor.sampler.load_state_dict(state["predicting"])
