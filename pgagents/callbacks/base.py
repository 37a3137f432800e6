"""The callback interface, and the list through which the training loop calls it."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, cast

from pgagents.episode import Episode
from pgagents.logger import Logger


class BaseCallback:
    """Override any of the hooks. `_on_step` and `_on_episode_end` stop training by returning
    a false value other than None. A hook that is not overridden costs nothing.
    """

    model: Any
    """The agent in training."""
    n_calls = 0
    """The steps seen so far; a vector step counts once."""
    parent: Any = None
    """The callback that holds this one, if any."""
    verbose = 0
    read_locals: Callable[[], dict[str, Any]] = dict

    def __init__(self, verbose: int = 0) -> None:
        self.verbose = verbose

    @property
    def num_timesteps(self) -> int:
        return int(self.model.num_timesteps) if hasattr(self, "model") else 0

    @property
    def logger(self) -> Logger:
        return cast(Logger, self.model.logger)

    @property
    def training_env(self) -> Any:
        return self.model.env

    @property
    def locals(self) -> Mapping[str, Any]:
        """The latest step's `actions`, `rewards`, `dones`, `infos` and `new_obs`, by env."""
        return self.read_locals()

    def hook(self, event: str) -> Any:
        """The method for an event such as "step". They have SB3's names."""
        return getattr(self, "_on_" + event)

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

    def steps_until_needed(self) -> int:
        """How many env steps may pass before `_on_step` must be called."""
        return 1


CallbackSource = (
    BaseCallback
    | Callable[[Episode], Any]
    | Sequence[BaseCallback | Callable[[Episode], Any]]
    | None
)


class CallbackList(list[Any]):
    """Several callbacks as one, under SB3's name. A plain list does the same."""

    def __init__(self, callbacks: Sequence[Any]) -> None:
        super().__init__(callbacks)

    @property
    def callbacks(self) -> list[Any]:
        return self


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


def _home_of_on_step(callback: BaseCallback) -> Mapping[str, Any]:
    return next(x for x in map(vars, (callback, *type(callback).__mro__)) if "_on_step" in x)


def _all_go_on(answers: list[Any]) -> bool:
    return all(answer is None or answer for answer in answers)


class Dispatcher:
    """Calls each hook of several callbacks. All of them hear of a step, even if one says stop."""

    def __init__(self, source: CallbackSource) -> None:
        self.members = list(_flatten(source))
        self._stepping = [x for x in self.members if _home_of_on_step(x) != vars(BaseCallback)]
        # An `_on_step` that overrides a stock one expects every step.
        homes = map(_home_of_on_step, self._stepping)
        self._needs_every_step = not all("steps_until_needed" in home for home in homes)

    def __bool__(self) -> bool:
        return bool(self.members)

    @contextmanager
    def attached(self, model: Any, parent: Any = None) -> Iterator[None]:
        with ExitStack() as stack:
            for member in self.members:
                member.model, member.parent = model, parent
                member.hook("training_start")()
                stack.callback(member.hook("training_end"))
            yield

    def vector_steps_until_needed(self, n_envs: int) -> int:
        if not self._stepping:
            return sys.maxsize
        if self._needs_every_step:
            return 1
        return max(1, min(member.steps_until_needed() for member in self._stepping) // n_envs)

    def observe(self, n_vector_steps: int, read_locals: Callable[[], dict[str, Any]]) -> None:
        """Bring `n_calls` and `locals` up to date, before any hook hears of these steps."""
        if self.members:
            read_once = _once(read_locals)
            for member in self.members:
                member.n_calls += n_vector_steps
                member.read_locals = read_once

    def step(self) -> bool:
        return not self._stepping or _all_go_on(
            [member.hook("step")() for member in self._stepping]
        )

    def episode_end(self, episode: Episode) -> bool:
        return _all_go_on([member.hook("episode_end")(episode) for member in self.members])

    def tell(self, event: str) -> None:
        for member in self.members:
            member.hook(event)()


def _once(read: Callable[[], dict[str, Any]]) -> Callable[[], dict[str, Any]]:
    """Like `functools.cache`, which takes too long to set up at every step."""
    found: dict[str, Any] = {}

    def read_once() -> dict[str, Any]:
        if not found:
            found.update(read())
        return found

    return read_once
