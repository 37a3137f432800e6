"""The callback interface, and the list through which the training loop calls it."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from pgagents.episode import Episode
from pgagents.logger import Logger

if TYPE_CHECKING:
    from pgagents.agents.base import BaseAgent


class BaseCallback:
    """Override any of the hooks. `_on_step` and `_on_episode_end` stop training by returning
    a false value other than None. A hook that is not overridden costs nothing.
    """

    model: "BaseAgent[Any]"
    """The agent in training."""
    n_calls = 0
    """The steps seen so far; a vector step counts once."""
    parent: Any = None
    """The `EvalCallback` that holds this callback, if one does."""
    verbose = 0
    _read_locals: Callable[[], dict[str, Any]] = dict

    def __init__(self, verbose: int = 0) -> None:
        self.verbose = verbose

    @property
    def num_timesteps(self) -> int:
        return self.model.num_timesteps if hasattr(self, "model") else 0

    @property
    def logger(self) -> Logger:
        return self.model.logger

    @property
    def training_env(self) -> Any:
        return self.model.env

    @property
    def locals(self) -> Mapping[str, Any]:
        """The latest step's `actions`, `rewards`, `dones`, `infos` and `new_obs`, by env."""
        return self._read_locals()

    def _on_training_start(self) -> None:
        """Once in each `learn` call, before the first step."""

    def _on_rollout_start(self) -> None:
        """Before a batch is collected."""

    def _on_step(self) -> bool | None:
        """After each step of the env."""
        return None

    def _on_episode_end(self, episode: Episode) -> bool | None:
        """After each episode."""
        return None

    def _on_rollout_end(self) -> None:
        """When a batch is full, before the agent learns from it."""

    def _on_training_end(self) -> None:
        """Once in each `learn` call, also when it ends with an exception."""

    def _steps_until_needed(self) -> int:
        """How many env steps may pass before `_on_step` must be called."""
        return 1


CallbackSource = (
    BaseCallback
    | Callable[[Episode], Any]
    | Sequence[BaseCallback | Callable[[Episode], Any]]
    | None
)


class _FunctionCallback(BaseCallback):
    def __init__(self, function: Callable[[Episode], Any]) -> None:
        self._function = function

    def _on_episode_end(self, episode: Episode) -> Any:
        return self._function(episode)


def _flatten(source: Any) -> Iterator[BaseCallback]:
    if isinstance(source, list | tuple):
        for item in source:
            yield from _flatten(item)
    elif isinstance(source, BaseCallback):
        yield source
    elif callable(source) and not isinstance(source, type):
        yield _FunctionCallback(source)
    elif source is not None:
        raise TypeError(
            "callback must be an instance of pgagents' BaseCallback, a function of the finished "
            f"episode, or a list of them, not {source!r}."
        )


def _can_skip_steps(callback: BaseCallback) -> bool:
    """Only if its `_on_step` says so itself: one that overrides a stock one expects every step."""
    tables = map(vars, (callback, *type(callback).__mro__))
    return "_steps_until_needed" in next(table for table in tables if "_on_step" in table)


def _all_go_on(answers: list[Any]) -> bool:
    return all(answer is None or answer for answer in answers)


class CallbackList:
    """Calls each hook of several callbacks. All of them hear of a step, even if one says stop."""

    def __init__(self, source: CallbackSource) -> None:
        self.members = list(_flatten(source))
        self._stepping = [
            member
            for member in self.members
            if getattr(member._on_step, "__func__", None) is not BaseCallback._on_step
        ]
        self._needs_every_step = not all(map(_can_skip_steps, self._stepping))

    def __bool__(self) -> bool:
        return bool(self.members)

    @contextmanager
    def attached(self, model: "BaseAgent[Any]", parent: Any = None) -> Iterator[None]:
        with ExitStack() as stack:
            for member in self.members:
                member.model, member.parent = model, parent
                member._on_training_start()
                stack.callback(member._on_training_end)
            yield

    def ticks_until_needed(self, n_envs: int) -> int:
        if not self._stepping:
            return sys.maxsize
        if self._needs_every_step:
            return 1
        return max(1, min(member._steps_until_needed() for member in self._stepping) // n_envs)

    def observe(self, n_ticks: int, read_locals: Callable[[], dict[str, Any]]) -> None:
        """Bring `n_calls` and `locals` up to date, before any hook hears of these steps."""
        if self.members:
            read_once = _once(read_locals)
            for member in self.members:
                member.n_calls += n_ticks
                member._read_locals = read_once

    def step(self) -> bool:
        return not self._stepping or _all_go_on([member._on_step() for member in self._stepping])

    def episode_end(self, episode: Episode) -> bool:
        return _all_go_on([member._on_episode_end(episode) for member in self.members])

    def rollout_start(self) -> None:
        for member in self.members:
            member._on_rollout_start()

    def rollout_end(self) -> None:
        for member in self.members:
            member._on_rollout_end()


def _once(read: Callable[[], dict[str, Any]]) -> Callable[[], dict[str, Any]]:
    """Like `functools.cache`, which takes too long to set up at every step."""
    found: dict[str, Any] = {}

    def read_once() -> dict[str, Any]:
        if not found:
            found.update(read())
        return found

    return read_once
