"""The agents' public interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, ClassVar, Generic, TypeVar, overload
from uuid import uuid4

import numpy as np
import torch
from typing_extensions import Self

from pgagents.agents import defaults, persistence
from pgagents.agents.acting import Sampler
from pgagents.agents.actor import Actor
from pgagents.agents.budget import Budget
from pgagents.agents.class_only import class_only
from pgagents.agents.critic import Critic
from pgagents.agents.history_table import HistoryTable
from pgagents.agents.loop import TrainingLoop
from pgagents.agents.normalization import Normalization
from pgagents.agents.options import Options
from pgagents.agents.prediction import LstmState, Predictor
from pgagents.arrays import Array
from pgagents.callbacks.base import CallbackList, CallbackSource
from pgagents.envs import Collector, EnvHandle, EnvSource, Observed, Rollout
from pgagents.envs.collector import Player
from pgagents.envs.normalizers import Normalizers
from pgagents.envs.recipe import Recipe, UnknownEnvError
from pgagents.envs.scores import reward_threshold
from pgagents.envs.single import SingleCollector
from pgagents.envs.training_env import TrainingEnv
from pgagents.envs.vector import VectorCollector
from pgagents.episode import Episode
from pgagents.files.archive import FileSource
from pgagents.logger import Logger
from pgagents.policies.base import Design
from pgagents.policies.edits import LayerEdits
from pgagents.policies.registry import PolicySource, create_policy
from pgagents.threads import one_thread

OptionsT = TypeVar("OptionsT", bound=Options)

LARGE_NETWORK = 200_000  # weights; below this, more threads or a GPU only slow it down


class BaseAgent(ABC, Generic[OptionsT]):
    """What all agents share. An algorithm says when a batch is full and how to learn from it.

    Args:
        policy: A name such as `"MlpPolicy"`, a `BasePolicy` subclass, or an `nn.Module`.
        env: An id, a `gymnasium.Env`, a function that makes one, a Gymnasium `VectorEnv`, or a
            Stable-Baselines3 `VecEnv`.
        **options: See `Options`, and each agent's own.
    """

    options_class: ClassVar[type[Options]]
    _plays_in_rounds: ClassVar[bool] = False
    _saved_design: Design | None = None
    """Set by `load`, so that changed options do not change the saved network."""
    options: OptionsT

    def __init__(self, policy: PolicySource, env: EnvSource, **options: Any) -> None:
        set_by_subclass = set(vars(self))
        self.options = self.options_class.read(options)  # type: ignore[assignment]
        self._policy_source = policy
        is_ready = isinstance(env, TrainingEnv)
        self._env = env if is_ready else TrainingEnv.of(EnvHandle(env, self.options.n_envs))
        self.observation_space = self._env.observation_space
        self.action_space = self._env.action_space
        self.history: list[Episode] = []
        self._history_table = HistoryTable()
        self.logger = Logger(
            type(self).__name__, self.options.verbose, self.options.tensorboard_log
        )
        self.run_id = uuid4().hex
        """Tells this run, and those resumed from it, from all others."""
        self._seconds = 0.0
        self._n_updates = 0
        self._loop: TrainingLoop | None = None

        self._root_seed = np.random.SeedSequence(self.options.seed).entropy
        weights, acting, predicting, self._rng = np.random.default_rng(self._root_seed).spawn(4)
        with torch.inference_mode(False):  # tensors made in that mode can never be trained
            self._build_policy(int(weights.integers(2**63)))
        self._actor = Actor(self.policy, self.options, self._rng, self.logger)
        self._sampler = Sampler(self.policy, self._actor.network, acting)
        self._predictor = Predictor(
            self.policy, self._actor.network, predicting, self.options.use_action_masks
        )
        self._normalization = Normalization(self.policy, self._actor.network)
        self._critic: Critic | None = None
        if self.options.has_critic:
            self._critic = Critic(self.policy, self.options, self._rng, self.logger)
        self._collector: Collector | None = None
        self._paused_collection: dict[str, Any] | None = None
        self._earlier_timesteps = 0
        self._memory: dict[str, Any] = {}
        """Whatever else the algorithm carries between updates; it is saved too."""
        self._base_attributes = {*vars(self), "_base_attributes"} - set_by_subclass

    def _build_policy(self, seed: int) -> None:
        options = self.options
        with torch.random.fork_rng(devices=[]), one_thread():
            torch.default_generator.manual_seed(seed)
            policy = create_policy(
                self._policy_source,
                self.observation_space,
                self.action_space,
                options.policy_kwargs,
            )
            policy.design = self._saved_design or options.design
            policy.assemble(options.normalize_observations, self._n_values() * options.has_critic)
        if options.use_action_masks and not len(policy.action_codec.mask_columns):
            raise ValueError(
                f"use_action_masks needs Discrete or MultiDiscrete actions: {self.action_space}."
            )
        if policy.state_size and options.single_step_option:
            raise ValueError(
                "A recurrent policy learns from sequences, "
                f"which {options.single_step_option} never has."
            )
        if options.ent_coef is None:
            options.ent_coef = defaults.ent_coef(policy) if options.normalize_advantage else 0.0
        self._is_small = sum(p.numel() for p in policy.actor.parameters()) < LARGE_NETWORK
        device: Any = options.device
        if device == "auto":
            wants_gpu = not self._is_small and torch.cuda.is_available()
            device = "cuda" if wants_gpu else next(policy.actor.parameters()).device
        self.policy = policy.to(device)
        self._edits = LayerEdits(self.policy, own=self._policy_source)

    # What an algorithm defines

    @abstractmethod
    def _ticks_wanted(self, collector: Collector) -> int:
        """How many more ticks (one step of every env) the batch needs at most; 0 once full."""

    @abstractmethod
    def _update(self, rollout: Rollout) -> None:
        """Learn from one batch."""

    def _n_values(self) -> int:
        """The critic's number of outputs."""
        return 1

    # Training

    def learn(
        self,
        total_episodes: int | None = None,
        *,
        total_timesteps: int | None = None,
        callback: CallbackSource = None,
        progress_bar: bool | None = None,
    ) -> Self:
        """Train for this many more episodes or steps, whichever ends first.

        With neither, train until the mean of this call's last 100 episodes reaches the env's
        `reward_threshold`, for 1,000,000 steps at most.

        Args:
            callback: A `BaseCallback`, a function of the finished episode, or a list of them.
            progress_bar: By default it shows on a terminal or in a notebook.
        """
        budget = Budget(total_episodes, total_timesteps, self.reward_threshold)
        callbacks = CallbackList(callback)
        loop = TrainingLoop(self, self._training_collector(), budget, callbacks, progress_bar)
        threads = one_thread(torch_too=self._is_small)
        try:
            try:
                if self._loop:
                    raise RuntimeError("learn() was called while this agent is already learning.")
                self._loop = loop
                with threads, torch.inference_mode(False):
                    loop.run()
            finally:
                self._end_call(loop, threads)
        finally:  # again, as Ctrl-C may strike inside a `finally` too
            self._end_call(loop, threads)
        self._env.statistics()  # while they can be had: the env may be closed before a save
        return self

    def _end_call(self, loop: TrainingLoop, threads: one_thread) -> None:
        threads.restore()
        if self._loop is loop:
            self._seconds, self._loop = loop.seconds, None

    def _learn_from(self, rollout: Rollout, remaining: float) -> None:
        is_taught = "actor" not in self._normalization.untrained()
        self._actor.prepare(remaining, self.num_timesteps, self._n_updates, is_taught)
        if self._critic is not None:
            self._critic.optimizer.set_progress(remaining)
        # An overflow ends in a DivergenceError instead of a warning.
        with np.errstate(all="ignore"), self._normalization.following(rollout.seen) as is_on_policy:
            if is_on_policy:
                self._actor.novelty.consider(rollout)
                self._update(rollout)
        self._actor.novelty.after_update()
        self._n_updates += 1
        self.logger.record("train/n_updates", self._n_updates)

    @property
    def gamma(self) -> float:
        """The discount now."""
        return self.options.discount(self.num_timesteps)

    def _follow_user_changes(self) -> None:
        for part in (self._actor, self._critic):
            if part is not None:
                part.optimizer.follow_network()

    # Envs

    def _create_collector(self, handle: EnvHandle, act: Any, rounds: bool, seed: Any) -> Collector:
        policy, options = self.policy, self.options
        player = Player(
            act,
            policy.observation_codec,
            policy.action_codec,
            policy.state_size,
            options.use_action_masks,
            options.max_episode_steps,
            rounds,
        )
        return (SingleCollector if handle.is_single else VectorCollector)(handle, player, seed)

    def _training_collector(self) -> Collector:
        if self._collector is None:
            # A resumed run gets a new seed, so that it does not replay its first episodes.
            sequence = np.random.SeedSequence(self._root_seed, spawn_key=(4, self.num_timesteps))
            collector = self._create_collector(
                self._env.handle(),
                self._sampler.sample,
                self._plays_in_rounds,
                int(sequence.generate_state(1)[0] >> 2),
            )
            collector.num_timesteps, collector.num_episodes = self.num_timesteps, self.num_episodes
            if self._paused_collection is not None:
                collector.restore(self._paused_collection)
            self._collector, self._paused_collection = collector, None
        return self._collector

    def trains_in(self, handle: EnvHandle) -> bool:
        """Whether using this env would disturb the training episodes."""
        return self._env.shares_state_with(handle)

    def prepare_to_play(self, handle: EnvHandle) -> Normalizers | None:
        """Refuse an env that does not fit, and give it the training env's statistics, if any."""
        handle.require_spaces(self.observation_space, self.action_space)
        if not (statistics := self._env.statistics()):
            return None
        normalizers = Normalizers(handle.env)
        normalizers.write(statistics)
        return normalizers

    @contextmanager
    def playing(
        self, handle: EnvHandle, deterministic: bool, seed: int | None
    ) -> Iterator[Collector]:
        """A collector for evaluation. If it borrows the training env, training starts afresh."""
        normalizers = self.prepare_to_play(handle)
        self._actor.network.refresh()
        sampler = self._predictor.sampler
        if seed is not None:  # a stream of its own, as the env draws from `seed` itself
            sampler = Sampler(self.policy, self._actor.network, np.random.default_rng([seed, 1]))
        lender = self._collector if self._loop and self.trains_in(handle) else None
        if lender is not None:
            lender.pause()
        try:
            frozen = normalizers.frozen() if normalizers else nullcontext()
            with one_thread(torch_too=self._is_small), frozen:
                act = sampler.mode if deterministic else sampler.sample
                yield self._create_collector(handle, act, True, seed)
        finally:
            if lender is not None:
                lender.resume()

    @property
    def env(self) -> Any:
        """The training env; None if the agent was loaded without one that can be made again."""
        try:
            return self._env.handle().env
        except UnknownEnvError:
            return None

    def env_recipe(self) -> Recipe:
        """How the training env was made. Raises `UnknownEnvError` if that is not known."""
        return self._env.require_recipe()

    @property
    def reward_threshold(self) -> float | None:
        """The mean return at which the env counts as solved, if it states one."""
        return reward_threshold(self._env.handle())

    @property
    def num_timesteps(self) -> int:
        """Env steps so far, over all envs and all calls."""
        return self._earlier_timesteps if self._collector is None else self._collector.num_timesteps

    @property
    def num_episodes(self) -> int:
        """Episodes finished so far."""
        return len(self.history)

    def close(self) -> None:
        """Close the env, if the agent made it."""
        self._env.close()

    # Using the policy

    def predict(
        self,
        observation: Any,
        deterministic: bool = False,
        *,
        state: LstmState | None = None,
        episode_start: Any = None,
        action_masks: Any = None,
    ) -> tuple[Any, LstmState | None]:
        """The action for one observation or a batch, ready for `env.step`, and the next state.

        Args:
            deterministic: Take the most likely action instead of drawing one.
            state: For a recurrent policy, what the previous call returned.
            episode_start: True where that state should be cleared.
            action_masks: True for each legal action, or just True if all are legal. An agent
                with `use_action_masks` needs it.
        """
        return self._predictor.predict(
            observation, deterministic, state, episode_start, action_masks
        )

    def action_probabilities(
        self, observation: Any, *, state: LstmState | None = None, action_masks: Any = None
    ) -> Array:
        """π(·|s) for `Discrete` actions: shape (n,), or (batch, n)."""
        seen = Observed(*self._predictor.read(observation, state, None, action_masks))
        return self._predictor.probabilities(seen)

    def value(
        self, observation: Any, *, state: LstmState | None = None, action_masks: Any = None
    ) -> Any:
        """V(s) in the env's reward units: a NumPy scalar, or shape (batch,)."""
        if self._critic is None:
            raise ValueError('This agent has no critic; Reinforce has one with baseline="value".')
        self._critic.network.refresh()
        if action_masks is None and self._n_values() == 1:  # V, unlike Q, involves no action
            action_masks = True
        seen = Observed(*self._predictor.read(observation, state, None, action_masks))
        values = self._critic.all_values(seen)
        if values.shape[-1] > 1:
            values = values * self._predictor.probabilities(seen)
        return values.sum(axis=-1)

    # Files

    @overload
    def save(self, path: str | Path) -> Path: ...
    @overload
    def save(self, path: IO[bytes]) -> None: ...
    def save(self, path: FileSource) -> Path | None:
        """Write the whole agent to one file, atomically. `.zip` is added to a name without it."""
        return persistence.save(self, path)

    @class_only
    def load(
        cls,
        path: FileSource,
        env: EnvSource = None,
        *,
        custom_objects: Mapping[str, Any] | None = None,
        trusted: bool = False,
        device: str | torch.device = "auto",
    ) -> Self:
        """The agent in a file, of the class that was saved. No code from the file is run.

        Args:
            env: To train on. If left out, a plain registered env is made again when needed.
            custom_objects: Replacements, by name, for the policy, options and `policy_kwargs`.
            trusted: Unpickle the user's own objects in the file. That can run any code.
        """
        with torch.inference_mode(False):
            return persistence.load(cls, path, env, custom_objects or {}, trusted, device)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy is what `save` and `load` would give. The env is never copied."""
        return persistence.reduce(self)

    def __getattr__(self, name: str) -> Any:
        """Options read as attributes, as in `agent.gamma`."""
        if name in self.options_class.__dataclass_fields__ and "options" in vars(self):
            return getattr(self.options, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.options_class.__dataclass_fields__:
            raise AttributeError(
                f"{name} is fixed when the agent is built. To change it, save the agent and "
                f'load it with custom_objects={{"{name}": ...}}.'
            )
        if name == "policy" and "policy" in vars(self):
            raise AttributeError(
                "An agent keeps the policy that it was built with. To take another's weights, "
                "call agent.policy.load_state_dict(other.state_dict())."
            )
        super().__setattr__(name, value)
