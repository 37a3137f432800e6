"""The options that all agents share: each one's default, check and meaning."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import torch

from pgagents import checks, sb3_names
from pgagents.envs import Batch
from pgagents.envs.source import Copies
from pgagents.learning import defaults
from pgagents.learning.natural import NaturalSettings
from pgagents.learning.rules import StepRule
from pgagents.policies.base import BasePolicy, Design
from pgagents.spaces import ActionCodec

Schedule = float | Callable[[float], float]
OptimizerChoice = str | type[torch.optim.Optimizer] | type[StepRule]

OPTIMIZER_NAMES = ("natural", "bounded", "adam", "rmsprop", "sgd")
TEXTBOOK: dict[str, Any] = {
    "optimizer": "sgd",
    "normalize_advantage": False,
    "normalize_observations": False,
    "ent_coef": 0.0,
    "seek_novelty": False,
}


@dataclass(kw_only=True)
class Options:
    """The keyword arguments of every agent. None stands for "choose for me".

    An algorithm's own are the fields of a subclass, which it names as its `options_class`.
    """

    OBJECTIVES: ClassVar[tuple[str, ...]] = ("discounted",)
    IS_SOFT: ClassVar[bool] = False
    """Whether the policy is built for SAC, which also learns from steps of any other policy."""
    PACE: ClassVar[float] = 1.0
    """How quickly the schedules follow the step count."""

    gamma: float | None = None
    """The discount: by default 0.99, or with `TunedOptions` one that grows."""
    objective: str = "discounted"
    """`"start_state"` weights each term by γ^t; `"average"` maximises reward per step."""
    optimizer: OptimizerChoice = None  # type: ignore[assignment]
    """A name, or a class of `torch.optim` or `StepRule`. Adam if `learning_rate` is given."""
    learning_rate: Schedule | None = None
    """A number, or a function of the share of this call's budget that remains."""
    critic_learning_rate: Schedule | None = None
    """The critic's own; `learning_rate` if left out."""
    step_kl: float | None = None
    """The KL divergence of each natural step. If left out, it shrinks as training goes on."""
    ent_coef: float = None  # type: ignore[assignment]
    """The weight of the entropy bonus. If left out, it depends on the spaces."""
    max_grad_norm: float | None = None
    """Clips the actor's gradient, and the critic's, to this length."""
    normalize_observations: bool | None = None
    """Scales `Box` observations by running moments. Off for linear policies and own modules."""
    max_episode_steps: int | None = None
    """Truncates episodes here. If left out, only the env ends them."""
    use_action_masks: bool = False
    """Reads legal actions from `info["action_mask"]` or `env.action_masks()`."""
    n_envs: int | None = None
    """How many envs to make from an id or a function."""
    n_workers: int | None = None
    """Steps those envs in this many processes. Without `n_envs`, each gets one."""
    worker_timeout: float | None = None
    """The seconds after which a silent worker counts as hung: 600 if left out."""
    policy_kwargs: Mapping[str, Any] = field(default_factory=dict)
    """Arguments for the policy."""
    tensorboard_log: str | None = None
    """A folder for TensorBoard's files."""
    verbose: int = 0
    """1 prints the metrics."""
    seed: int | None = None
    """Fixes the whole run, the env included."""
    device: str = "auto"
    """Where the networks live. `"auto"` keeps all but large ones on the CPU."""

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Self:
        """Checked options, with the defaults filled in."""
        options = cls(**sb3_names.accept("option", given, [option.name for option in fields(cls)]))
        options.check()
        return options

    @property
    def copies(self) -> Copies:
        return Copies.read(vars(self))

    @property
    def single_step_option(self) -> str | None:
        """The option, if any, that asks for an update from each single step."""
        return None

    def batches_per_step(self, is_costly: bool) -> int:
        """How many of the latest batches the actor learns from."""
        return 1

    def check(self) -> None:
        """Refuse what makes no sense, and fill in what depends on other options."""
        if self.objective == "average" and "average" not in self.OBJECTIVES:
            raise ValueError(
                'objective="average" is for tasks that never end, and learns the reward per '
                "step from TD errors; use ActorCritic."
            )
        self.objective = checks.choice("objective", self.objective, self.OBJECTIVES)
        self.check_if_given(lambda name, x: checks.number(name, x, 0, 1), "gamma")
        self.check_if_given(lambda name, x: checks.number(name, x, 0), "ent_coef")
        self.use_action_masks = checks.flag("use_action_masks", self.use_action_masks)
        verbose = int(self.verbose) if isinstance(self.verbose, bool) else self.verbose
        self.verbose = checks.whole("verbose", verbose, 0, 2)
        self.check_if_given(checks.flag, "normalize_observations")
        self.check_if_given(checks.positive, "step_kl", "max_grad_norm")
        self.check_if_given(checks.whole, "max_episode_steps")
        self.n_envs, self.n_workers, self.worker_timeout = self.copies
        self.check_if_given(lambda name, n: checks.whole(name, n, 0), "seed")
        self.check_if_given(checks.path, "tensorboard_log")
        self.check_if_given(_schedule, "learning_rate", "critic_learning_rate")
        if not isinstance(self.policy_kwargs, Mapping | None):
            raise TypeError(f"policy_kwargs must be a dict, not {self.policy_kwargs!r}.")
        self.policy_kwargs = dict(self.policy_kwargs or {})
        self.device = _device(self.device)
        self._check_optimizer()
        if self.gamma is None:
            self.gamma = self._fixed_gamma()

    def admit(self, policy: BasePolicy) -> None:
        """Refuse a policy that the algorithm cannot train, before its networks are built."""

    def fit_to(self, policy: BasePolicy) -> None:
        """Likewise, for what depends on the policy."""
        if self.use_action_masks and not len(policy.action_codec.mask_columns):
            raise ValueError(
                "use_action_masks needs Discrete or MultiDiscrete actions, with their built-in "
                f"distribution: {policy.action_space}."
            )
        if policy.state_size and (option := self.single_step_option):
            raise ValueError(f"A recurrent policy learns from sequences, which {option} never has.")
        self.ent_coef = self.ent_coef or 0.0

    def _fixed_gamma(self) -> float | None:
        return defaults.GAMMA

    def discount(self, num_timesteps: int) -> float:
        """γ at this point of the run."""
        return defaults.gamma(num_timesteps) if self.gamma is None else self.gamma

    @property
    def design(self) -> Design:
        """Which network suits these options."""
        if self.single_step_option:
            return "single-step"
        return "tuned" if self.optimizer == "natural" else "plain"

    def kl_share(self, actions: ActionCodec) -> float:
        """The KL divergence of this algorithm's steps, as a share of `ActorCritic`'s."""
        return 1.0

    def usual_kl(self, num_timesteps: int, actions: ActionCodec) -> float:
        return defaults.step_kl(self.PACE * num_timesteps, actions) * self.kl_share(actions)

    def actor_steps(self, n_batches: int) -> tuple[Schedule, NaturalSettings]:
        """The learning rate, and the settings for natural steps."""
        usual = defaults.LEARNING_RATE if self.learning_rate is None else self.learning_rate
        return usual, defaults.ACTOR_NATURAL

    def critic_steps(self) -> tuple[Schedule, NaturalSettings]:
        usual = defaults.CRITIC_RATES.get(str(self.optimizer), defaults.LEARNING_RATE)
        sizes = self.critic_learning_rate, self.learning_rate, usual
        return next(size for size in sizes if size is not None), defaults.CRITIC_NATURAL

    def check_if_given(self, check: Callable[[str, Any], Any], *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                setattr(self, name, check(name, getattr(self, name)))

    def _check_optimizer(self) -> None:
        rates = [n for n in ("learning_rate", "critic_learning_rate") if vars(self)[n] is not None]
        if self.optimizer is None:
            self.optimizer = "natural" if self.single_step_option is None else "bounded"
            if "learning_rate" in rates or (rates and self.optimizer == "natural"):
                self.optimizer = "adam"
        elif self.optimizer is torch.optim.SGD:
            self.optimizer = "sgd"
        elif not isinstance(self.optimizer, type):
            self.optimizer = checks.choice("optimizer", self.optimizer, OPTIMIZER_NAMES)
        elif not issubclass(self.optimizer, torch.optim.Optimizer | StepRule):
            raise TypeError(
                f"optimizer must be a name, a torch.optim class or a StepRule: {self.optimizer}."
            )
        elif _needs_more_than_a_gradient(self.optimizer):
            raise ValueError(
                f"optimizer={self.optimizer.__name__} cannot step on one dense gradient."
            )

        if self.optimizer != "natural" and self.step_kl is not None:
            raise ValueError(
                f'step_kl is the step size of optimizer="natural", but the optimizer here is '
                f"{self.optimizer!r}, whose step size is learning_rate."
            )
        if self.optimizer == "natural" and rates:
            raise ValueError(
                f'{rates[0]} does not go with optimizer="natural", whose step size is step_kl.'
            )
        if self.optimizer == "natural" and self.single_step_option:
            raise ValueError(
                f'optimizer="natural" sizes its steps on a batch, so {self.single_step_option} '
                'cannot use it. Leave optimizer out, or choose "bounded", "adam" or "sgd".'
            )


@dataclass(kw_only=True)
class TunedOptions(Options):
    """The keyword arguments of the agents that have the defaults' additions to the equations."""

    OBJECTIVES: ClassVar[tuple[str, ...]] = ("discounted", "start_state")
    HAS_RUNNING_SCALE: ClassVar[bool] = True
    """False for an algorithm whose own equations normalise the advantages."""

    normalize_advantage: bool = True
    """Scales advantages by their spread."""
    seek_novelty: bool = None  # type: ignore[assignment]
    """Heads for unusual observations until a reward depends on the state.

    On with natural steps, unless the policy has convolutions.
    """

    def check(self) -> None:
        self.normalize_advantage = checks.flag("normalize_advantage", self.normalize_advantage)
        super().check()
        self.check_if_given(checks.flag, "seek_novelty")
        if self.seek_novelty and (option := self.single_step_option):
            raise ValueError(f"seek_novelty needs batches, which {option} never has.")

    def fit_to(self, policy: BasePolicy) -> None:
        if self.seek_novelty is None:
            self.seek_novelty = self.optimizer == "natural" and defaults.seeks_novelty(policy)
        if self.ent_coef is None and self.normalize_advantage:
            self.ent_coef = defaults.ent_coef(policy)
        super().fit_to(policy)

    def _fixed_gamma(self) -> float | None:
        if self.objective == "average":
            return 1.0
        if self.single_step_option:
            return defaults.GAMMA
        # Without normalised advantages, a longer horizon would also mean longer steps.
        return None if self.normalize_advantage else defaults.TEXTBOOK_GAMMA

    @property
    def design(self) -> Design:
        return super().design if self.normalize_advantage or self.single_step_option else "plain"

    def actor_steps(self, n_batches: int) -> tuple[Schedule, NaturalSettings]:
        rate, natural = super().actor_steps(n_batches)
        has_momentum = self.design == "tuned" and n_batches == 1
        return rate, natural._replace(momentum=defaults.MOMENTUM * has_momentum)

    def centers_advantages(self, batch: Batch) -> bool:
        return batch.n_steps >= defaults.FEWEST_TO_CENTER


@dataclass(kw_only=True)
class BootstrapOptions(TunedOptions):
    """The keyword arguments of the agents that learn in mid-episode, from a critic's estimates."""

    n_steps: int | None = None
    """Steps of each env in a batch; 1 is `ActorCritic`'s online rule. By default it grows."""
    n_batches: int | None = None
    """How many of the latest batches the actor learns from; 1 is strictly on-policy."""

    def batches_per_step(self, is_costly: bool) -> int:
        is_reusing = self.design == "tuned" and not is_costly
        return self.n_batches or (defaults.REUSED_BATCHES if is_reusing else 1)

    def check(self) -> None:
        self.check_if_given(checks.whole, "n_steps", "n_batches")
        super().check()


def _schedule(name: str, value: Any) -> Schedule:
    return value if callable(value) else checks.number(name, value, 0)


def _needs_more_than_a_gradient(optimizer: Any) -> bool:
    closure = inspect.signature(optimizer.step).parameters.get("closure")
    needs_closure = closure is not None and closure.default is closure.empty
    return needs_closure or optimizer is torch.optim.SparseAdam


def _device(value: Any) -> str:
    if value == "auto":
        return "auto"
    try:
        return str(torch.empty(0, device=torch.device(value)).device)
    except (RuntimeError, TypeError, AssertionError, ImportError) as error:
        raise ValueError(f"device={value!r} cannot be used: {error!s:.200}") from None
