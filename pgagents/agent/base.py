"""The agents' public interface."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any, ClassVar, Self, cast, overload

import numpy as np
import torch

from pgagents import checks, sb3_names
from pgagents.agent.class_only import class_only
from pgagents.arrays import Array
from pgagents.callbacks.base import CallbackSource, Dispatcher
from pgagents.envs import Batch, Collector, EnvHandle, EnvSource, Observed
from pgagents.envs.collector import Player
from pgagents.envs.normalizers import Normalizers
from pgagents.envs.recipe import UnknownEnvError
from pgagents.envs.scores import reward_threshold
from pgagents.envs.source import AS_GIVEN, is_made_from
from pgagents.envs.training_env import TrainingEnv
from pgagents.learning import Episodes, Learner, Options, Steps
from pgagents.learning.acting import Sampler
from pgagents.learning.critic import Critic
from pgagents.learning.imitation import Demonstrations
from pgagents.learning.passes import TorchPass
from pgagents.learning.prediction import LstmState
from pgagents.policies.base import Design
from pgagents.policies.registry import PolicySource
from pgagents.saving import agents
from pgagents.saving.archive import FileSource
from pgagents.stateful import Stateful
from pgagents.threads import one_thread
from pgagents.training.budget import Budget
from pgagents.training.experience import Experience, create_collector
from pgagents.training.loop import TrainingLoop
from pgagents.training.progress import Display


class BaseAgent[OptionsT: Options = Options](Stateful, ABC):
    """What all agents share. An algorithm defines `train`, and may redefine the other hooks.

    Args:
        policy: A name such as `"MlpPolicy"`, a `BasePolicy` subclass, or an `nn.Module`.
        env: An id, a `gymnasium.Env`, a function that makes one, a Gymnasium `VectorEnv`, or a
            Stable-Baselines3 `VecEnv`.
        **options: See `Options`, and each agent's own.
    """

    options_class: ClassVar[type[Options]] = Options
    saved_design: Design | None = None
    """Set by `load`, so that changed options do not change the saved network."""
    options: OptionsT

    def __init__(self, policy: PolicySource, env: EnvSource, **options: Any) -> None:
        set_by_subclass = vars(self).keys() - {"saved_design"}
        self.options = self.options_class.read(options)  # type: ignore[assignment]
        if not isinstance(env, TrainingEnv):
            env = TrainingEnv.of(EnvHandle(env, self.options.copies))
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.experience = Experience(env, self.options.seed)
        self.learner = learner = Learner(
            policy,
            self.observation_space,
            self.action_space,
            self.options,
            critic_class=self.critic_class(),
            design=self.saved_design,
            name=type(self).__name__,
        )
        self.policy, self.logger, self.actor = learner.policy, learner.logger, learner.actor
        self.history, self.additions = self.experience.history, learner.actor.additions
        if type(self).extra_loss is not BaseAgent.extra_loss:
            self.actor.extra_loss = self.extra_loss
        self.base_attributes = {*vars(self), "base_attributes", "saved_design"} - set_by_subclass
        self.setup()

    # The hooks

    @abstractmethod
    def train(self, batch: Batch) -> None:
        """Learn from one batch, with `self.actor` and `self.critic`."""

    def setup(self) -> None:
        """Make what the algorithm carries between updates. Its attributes are saved."""

    def batch_plan(self) -> Steps | Episodes:
        """What the next batch holds."""
        return Steps()

    def critic_class(self) -> type[Critic] | None:
        """None for an algorithm without a critic."""
        return Critic

    def extra_loss(self, pi: TorchPass) -> torch.Tensor:
        """A term to add to the loss of each of the actor's steps."""
        return 0 * pi.outputs.sum()

    def forget_steps(self) -> None:
        """Drop any steps that the algorithm keeps, as they are of an env that has changed."""

    # Training

    def learn(
        self,
        episodes: int | None = None,
        /,
        *,
        total_episodes: int | None = None,
        total_timesteps: int | None = None,
        callback: CallbackSource = None,
        progress_bar: bool | None = None,
        log_interval: int | None = None,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool | None = None,
    ) -> Self:
        """Train for this many more episodes or steps, whichever ends first.

        With neither, train until the mean of this call's last 100 episodes reaches the env's
        `reward_threshold`, or the return has stopped improving, for 1,000,000 steps at most. Short
        of the threshold, the agent is left with the best policy that it had.

        Args:
            episodes: `total_episodes`, without its name.
            callback: A `BaseCallback`, a function of the finished episode, or a list of them.
            progress_bar: By default it shows on a terminal or in a notebook.
            log_interval: Updates (for `SAC`, episodes) between two reports of the metrics.
            tb_log_name: Names TensorBoard's folder, in place of the agent's class.
            reset_num_timesteps: True counts `num_timesteps` from 0 again, in a new TensorBoard
                folder. False goes on in the latest folder of that name.
        """
        if reset_num_timesteps is not None:
            reset_num_timesteps = checks.flag("reset_num_timesteps", reset_num_timesteps)
        tb_log_name = None if tb_log_name is None else checks.path("tb_log_name", tb_log_name)
        if tb_log_name and self.options.tensorboard_log is None:
            warnings.warn(
                "tb_log_name has no effect without tensorboard_log=. A file does not keep that "
                "option, so give it to load too.",
                stacklevel=2,
            )
        if is_named := episodes is None:
            episodes = total_episodes
        elif total_episodes is not None:
            raise TypeError("learn() got total_episodes twice, with and without its name.")
        budget = Budget(episodes, total_timesteps, self.reward_threshold, is_named)
        experience, critic = self.experience, self.learner.critic
        in_rounds = isinstance(self.batch_plan(), Episodes)
        player = self._player(self.learner.sampler.sample)._replace(
            in_rounds=in_rounds, plans_ahead=bool(critic and critic.plans_ahead)
        )
        collector = experience.collector_for(player)
        display = Display(progress_bar, log_interval, self.options.IS_SOFT)
        loop = TrainingLoop(self, collector, budget, Dispatcher(callback), display)
        threads = one_thread(torch_too=self.learner.is_small)
        try:
            try:
                experience.begin(loop)
                self.logger.choose_folder(tb_log_name, reset_num_timesteps)
                if reset_num_timesteps:
                    experience.restart_count()
                with threads, torch.inference_mode(False):
                    loop.run()
            finally:
                threads.restore()
                experience.end(loop)
        finally:  # again, as Ctrl-C may strike inside a `finally` too
            threads.restore()
            experience.end(loop)
        experience.env.statistics()  # while they can be had: the env may be closed before a save
        return self

    def imitate(
        self,
        observations: Any,
        actions: Any,
        *,
        episode_starts: Any = None,
        action_masks: Any = None,
    ) -> Self:
        """Fit the policy to demonstrations, by maximum likelihood. `learn` goes on from there.

        Args:
            observations: A batch, as `predict` takes it.
            actions: The action for each, as `env.step` takes it.
            episode_starts: For a recurrent policy, True at each episode's first step.
            action_masks: For each step, True for each legal action.
        """
        if self.experience.call:
            raise RuntimeError("imitate() was called while this agent is learning.")
        if action_masks is None and self.options.use_action_masks:
            raise ValueError(
                "This agent has use_action_masks=True. Pass action_masks=, with a mask for each "
                "step, or action_masks=True if all actions were legal."
            )
        data = Demonstrations.read(self.policy, observations, actions, episode_starts, action_masks)
        with one_thread(torch_too=self.learner.is_small), torch.inference_mode(False):
            self.experience.drop_batch()
            self.learner.imitate(data)
        return self

    @property
    def stop_reason(self) -> str | None:
        """Why the latest `learn` call ended, in words."""
        return self.experience.stop_reason

    @property
    def critic(self) -> Critic:
        """The value function."""
        if self.learner.critic is None:
            raise ValueError('This agent has no critic; Reinforce has one with baseline="value".')
        return self.learner.critic

    @property
    def gamma(self) -> float:
        """The discount now."""
        return self.options.discount(self.learner.age)

    @property
    def num_timesteps(self) -> int:
        """Env steps so far, over all envs and all calls since any `reset_num_timesteps=True`."""
        return self.experience.counted_timesteps

    @property
    def num_episodes(self) -> int:
        """Episodes finished so far."""
        return len(self.history)

    @property
    def run_id(self) -> str:
        """Tells this run, and those resumed from it, from all others."""
        return self.experience.run_id

    # Envs

    def _player(self, act: Any) -> Player:
        policy, options = self.policy, self.options
        codecs = policy.observation_codec, policy.action_codec
        rules = options.use_action_masks, options.max_episode_steps
        return Player(act, *codecs, policy.state_size, *rules)

    def prepare_to_play(self, handle: EnvHandle) -> Normalizers | None:
        """Refuse an env that does not fit, and give it the training env's statistics, if any."""
        handle.require_spaces(self.observation_space, self.action_space)
        if not (statistics := self.experience.env.statistics()):
            return None
        normalizers = Normalizers(handle.env)
        normalizers.write(statistics)
        return normalizers

    @contextmanager
    def playing(
        self, handle: EnvHandle, deterministic: bool, seed: int | None, limit: int | None = None
    ) -> Iterator[Collector]:
        """A collector for evaluation. If it borrows the training env, training starts afresh.

        Args:
            limit: Ends episodes at this length, unless the agent has `max_episode_steps`.
        """
        normalizers, experience = self.prepare_to_play(handle), self.experience
        self.actor.network.refresh()
        sampler = self.learner.predictor.sampler
        if seed is not None:  # a stream of its own, as the env draws from `seed` itself
            sampler = Sampler(self.policy, self.actor.network, np.random.default_rng([seed, 1]))
        borrows = experience.call and experience.env.shares_state_with(handle)
        if lender := experience.collector if borrows else None:
            lender.pause()
        try:
            frozen = normalizers.frozen() if normalizers else nullcontext()
            with one_thread(torch_too=self.learner.is_small), frozen:
                player = self._player(sampler.mode if deterministic else sampler.sample)
                player = player._replace(max_episode_steps=player.max_episode_steps or limit)
                yield create_collector(handle, player, seed)
        finally:
            if lender:
                lender.resume()

    @property
    def env(self) -> Any:
        """The training env; None if the agent was loaded without one that can be made again."""
        try:
            return self.experience.env.handle().env
        except UnknownEnvError:
            return None

    def get_env(self) -> Any:
        """`env`, under Stable-Baselines3's name."""
        return self.env

    def set_env(self, env: EnvSource, **sb3_arguments: Any) -> None:
        """Go on in another env, with the same spaces. An env that the agent made is closed.

        If its first episodes pay otherwise than the earlier ones, training adapts to it.
        """
        sb3_names.accept("argument", sb3_arguments, ["env"])
        handle = EnvHandle(env, self.options.copies if is_made_from(env) else AS_GIVEN)
        with ExitStack() as refused:
            refused.callback(handle.close)
            self.experience.move_to(handle)
            refused.pop_all()

    @property
    def reward_threshold(self) -> float | None:
        """The mean return at which the env counts as solved, if it states one."""
        return reward_threshold(self.experience.env.handle())

    def close(self) -> None:
        """Close the env, if the agent made it."""
        self.experience.env.close()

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
        return self.learner.predictor.predict(
            observation, deterministic, state, episode_start, action_masks
        )

    def action_probabilities(
        self, observation: Any, *, state: LstmState | None = None, action_masks: Any = None
    ) -> Array:
        """π(·|s) for `Discrete` actions: shape (n,), or (batch, n)."""
        seen = Observed(*self.learner.predictor.read(observation, state, None, action_masks))
        return self.learner.predictor.probabilities(seen)

    def value(
        self, observation: Any, *, state: LstmState | None = None, action_masks: Any = None
    ) -> Any:
        """V(s) in the env's reward units: a NumPy scalar, or shape (batch,)."""
        for optimizer in self.critic.optimizers:
            optimizer.network.refresh()
        if action_masks is None and not self.critic.is_by_action:
            action_masks = True
        seen = Observed(*self.learner.predictor.read(observation, state, None, action_masks))
        return self.critic.state_values(seen, lambda: self.learner.sampler.outputs(*seen)[0])

    # Files

    @overload
    def save(self, path: str | Path, *, resumable: bool = ...) -> Path: ...
    @overload
    def save(self, path: IO[bytes], *, resumable: bool = ...) -> None: ...
    def save(
        self, path: FileSource, *, resumable: bool = True, **sb3_arguments: Any
    ) -> Path | None:
        """Write the agent to one file, atomically. `.zip` is added to a name without it.

        Args:
            resumable: False gives a small file to share, with no observation from training.
        """
        sb3_names.accept("argument", sb3_arguments, ["resumable"])
        return agents.save(self, path, resumable)

    @class_only
    def load(
        cls,
        path: FileSource,
        env: EnvSource = None,
        *,
        custom_objects: Mapping[str, Any] | None = None,
        trusted: bool = False,
        device: str | torch.device = "auto",
        **options: Any,
    ) -> Self:
        """The agent in a file, of the class that was saved. No code from the file is run.

        Args:
            env: To train on. If left out, a plain registered env is made again when needed.
            custom_objects: Replacements, by name, for the policy, options and `policy_kwargs`.
            trusted: Unpickle the user's own objects in the file. That can run any code.
            **options: Replacements for options, as in `custom_objects`.
        """
        known = [*cls.options_class.__dataclass_fields__, "env", "custom_objects", "trusted"]
        changes = {**(custom_objects or {}), **sb3_names.accept("argument", options, known)}
        with torch.inference_mode(False):
            return cast(Self, agents.load(cls, path, env, changes, trusted, device))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy is what `save` and `load` would give. The env is never copied."""
        return agents.reduce(self)

    def __getattr__(self, name: str) -> Any:
        """Options read as attributes, as in `agent.gamma`."""
        if name in self.options_class.__dataclass_fields__ and "options" in vars(self):
            return getattr(self.options, name)
        if name in sb3_names.INSTEAD:
            raise AttributeError(sb3_names.explanation(name))
        return object.__getattribute__(self, name)  # for a property's own error, if it is one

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
        if name in ("actor", "additions", "experience", "learner") and name in vars(self):
            raise AttributeError(f"{name} is a part of every agent. Give yours another name.")
        if name == "history" and name in vars(self):
            self.history[:], value = value, self.history  # the list that training appends to
        super().__setattr__(name, value)
