"""What every collector does: keep the unfinished batch, and pause and resume the env."""

import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pgagents.arrays import Array
from pgagents.envs.batch import Batch
from pgagents.envs.bookmark import Bookmark, random_state, set_random_state
from pgagents.envs.scores import Score, Scoreboard
from pgagents.envs.source import EnvHandle
from pgagents.errors import EnvDataError
from pgagents.spaces import ActionCodec, ObservationCodec

LONGEST_WAIT = 1_000_000  # steps of each env, for an episode that is needed


class Player(NamedTuple):
    """Who plays, and by which rules."""

    act: Callable[[Array, Array, Array], tuple[Any, Array, Array]]
    """(row, mask, state) -> (sample, next state, outputs), for one env or a batch."""
    observations: ObservationCodec
    actions: ActionCodec
    state_size: int
    masked: bool
    max_episode_steps: int | None
    in_rounds: bool = True
    """Whether several envs each play one episode, and wait for the others."""
    plans_ahead: bool = False
    """Whether the action after a batch is drawn before the update."""


class Finished(NamedTuple):
    reward: float
    length: int
    timesteps: int
    env: int


class Collector(ABC):
    """Plays in an env and gathers the steps. Only `advance` touches the env."""

    def __init__(self, handle: EnvHandle, player: Player, seed: int | None) -> None:
        self.handle, self.player = handle, player
        self.num_timesteps = 0
        self.num_episodes = 0
        self.finished: deque[Finished] = deque()
        """Episodes that nobody has taken yet."""
        self._planned: dict[int, Any] = {}
        """Actions already drawn for the next step, by env."""
        self.n_vector_steps = 0
        """How often the env was stepped for this batch; a vector step counts once."""
        self.n_steps = 0
        self.n_closed = 0
        """The episodes in this batch that are over."""
        self.waited = 0
        """The vector steps that `advance_to_episode` has taken since one finished."""
        self._cap = player.max_episode_steps or sys.maxsize
        self._scores = Scoreboard(handle)
        self._seed = seed
        self._held: list[Batch] = []
        self._bookmark: Bookmark | None = None
        self._random_states: list[Any] = []

    @abstractmethod
    def advance(self, max_vector_steps: int) -> None:
        """Step the env up to so many times, but no further than the end of an episode."""

    @abstractmethod
    def last_step(self) -> dict[str, Any]:
        """The latest step, under SB3's names. `at_break` marks the end of an episode or round."""

    @property
    @abstractmethod
    def is_between_episodes(self) -> bool:
        """Whether no episode is under way."""

    @abstractmethod
    def _gathered(self, cut: bool) -> list[Batch]:
        """The steps since `_clear`, if there are any. With `cut`, no episode goes on."""

    @abstractmethod
    def _clear(self) -> None:
        """Forget those steps."""

    @abstractmethod
    def _abandon_episodes(self) -> int:
        """Make the next step start afresh. Returns how many episodes were under way."""

    def advance_to_episode(self, max_vector_steps: int) -> None:
        """`advance`, for a caller that would wait for ever on an env that never ends."""
        episodes, before = self.num_episodes, self.n_vector_steps
        self.advance(max_vector_steps)
        self.waited = (
            self.waited + self.n_vector_steps - before if self.num_episodes == episodes else 0
        )
        if self.waited >= LONGEST_WAIT and not self.has_limit:
            self.waited = 0
            raise ValueError(
                f"No episode has ended in {LONGEST_WAIT:,} steps, and this needs whole episodes. "
                "If the env can go on for ever, give the agent max_episode_steps=N to end them "
                "there. If its episodes are simply that long, give an N above their length."
            )

    @property
    def has_limit(self) -> bool:
        spec = self.handle.spec
        return bool(self.player.max_episode_steps or (spec and spec.max_episode_steps))

    def _report(self, env: int, score: Score | None) -> None:
        if score is not None:
            self.num_episodes += 1
            self.finished.append(Finished(*score, self.num_timesteps, env))

    def take(self) -> Batch:
        """Hand over the batch and start the next."""
        batch = Batch.join(self._held + self._gathered(cut=False))
        self.discard()
        if self.player.plans_ahead:
            batch = batch._replace(final_actions=self.player.act(*batch.final)[0])
            envs, actions = batch.envs[batch.goes_on], batch.final_actions[batch.goes_on]
            self._planned.update(zip(envs.tolist(), actions, strict=True))
        return batch

    def discard(self) -> None:
        """Drop the batch. The episodes go on."""
        self._held = []
        self._clear()
        self.n_vector_steps = self.n_steps = self.n_closed = 0

    def cut(self) -> None:
        """End the unfinished episodes, as truncated. They are trained on but not reported."""
        self._held += self._gathered(cut=True)
        self._clear()
        self.n_closed += self._abandon_episodes()
        self._planned.clear()
        for env in list(self._scores.unfinished):
            self._scores.forget(env)

    def pause(self) -> None:
        """Note where the env stands, before others get the chance to use it."""
        if self._seed is None and not self._random_states:
            self._bookmark = Bookmark(self.handle.env, self.handle.members)

    def resume(self) -> None:
        """Go on with the unfinished episodes if the env is untouched; if not, start new ones."""
        if self._bookmark is None:
            return
        if not self._bookmark.is_untouched():
            self.cut()
            self._random_states = self._bookmark.random_states
        self._bookmark.remove()
        self._bookmark = None

    def reseed(self, seed: int) -> None:
        """Seed the next reset. Gymnasium's own generators still go on from their bookmark."""
        self._seed = seed

    def _reset(self, reset: Callable[[int | None], Any]) -> Any:
        """Call `reset`: with the seed the first time, and from the noted generators' states."""
        if self._random_states:
            if self._seed is not None:
                reset(self._seed)
            for env, state in zip(self.handle.members, self._random_states, strict=False):
                set_random_state(env, state)
            self._seed, self._random_states = None, []
        result = reset(self._seed)
        self._seed = None
        return result

    def _locate(self, error: EnvDataError, step: int) -> EnvDataError:
        where = f"at step {step} of" if step else "at the reset for"
        return EnvDataError(f"{error} This happened {where} episode {self.num_episodes + 1}.")

    def state_dict(self) -> dict[str, Any]:
        """All that a later run needs to go on from here, with unfinished episodes cut."""
        states = self._random_states
        if self._bookmark is not None:
            states = self._bookmark.random_states
        elif not states and self._seed is None:
            states = list(map(random_state, self.handle.members))
        parts = self._held + self._gathered(cut=True)
        return {
            "batch": Batch.join(parts).to_data() if parts else None,
            "vector_steps": self.n_vector_steps,
            "finished": [list(episode) for episode in self.finished],
            "env_random_states": states,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["batch"] is not None:
            batch = Batch.from_data(state["batch"])
            if bool(batch.seen.masks.size) == self.player.masked:  # `load` can change the option
                self._held = [batch]
                self.n_steps, self.n_closed = batch.n_steps, batch.n_segments
                self.n_vector_steps = state["vector_steps"]
        self.finished.extend(Finished(*episode) for episode in state["finished"])
        self.num_episodes += len(self.finished)
        self._random_states = state["env_random_states"]

    def _blank_states(self, *batch_shape: int) -> Array:
        return np.zeros((*batch_shape, self.player.state_size), np.float32)
