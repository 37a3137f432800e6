"""Where an agent plays and what has come of it: the env, its collector and the history."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any
from uuid import uuid4

import numpy as np

from pgagents.envs import Collector, EnvHandle
from pgagents.envs.collector import Player
from pgagents.envs.settings import fingerprint
from pgagents.envs.single import SingleCollector
from pgagents.envs.training_env import TrainingEnv
from pgagents.envs.vector import VectorCollector
from pgagents.episode import Episode
from pgagents.stateful import KEEPS_EXPERIENCE
from pgagents.training import probation
from pgagents.training.diagnosis import Diagnosis
from pgagents.training.history_table import HistoryTable


def create_collector(handle: EnvHandle, player: Player, seed: int | None) -> Collector:
    return (SingleCollector if handle.is_single else VectorCollector)(handle, player, seed)


class Experience:
    def __init__(self, env: TrainingEnv, seed: int | None) -> None:
        self.env, self._seed, self._root_seed = env, seed, np.random.SeedSequence(seed).entropy
        self.history: list[Episode] = []
        self.run_id = uuid4().hex
        self.call: object = None
        """The `learn` call that is under way."""
        self.collector: Collector | None = None
        self._table, self._seconds, self._started, self._timesteps = HistoryTable(), 0.0, 0.0, 0
        self._paused: dict[str, Any] | None = None
        self._uncounted = 0
        self.diagnosis = Diagnosis()
        self.stop_reason: str | None = None
        self.played_by: int | None = None
        """The learner's `signature` when training last paused."""
        self.has_moved = False
        """Whether the env looks unlike the one that the latest episodes were all played in."""
        self._arrived = 0  # the episode at which the env last looked different
        self._trained_in = env.fingerprint
        self._probation: tuple[int, bool] | None = None
        """The first episode in an env that may have changed, and whether it looks different."""

    @property
    def num_timesteps(self) -> int:
        return self._timesteps if self.collector is None else self.collector.num_timesteps

    @property
    def counted_timesteps(self) -> int:
        """Since the last `restart_count`."""
        return self.num_timesteps - self._uncounted

    def restart_count(self) -> None:
        self._uncounted = self.num_timesteps

    def move_to(self, handle: EnvHandle) -> None:
        """Go on in another env. The unfinished episodes are learned from as truncated ones."""
        if self.call:
            raise RuntimeError("The env cannot change while the agent is learning.")
        earlier = self.env
        env = TrainingEnv(
            earlier.observation_space, earlier.action_space, statistics=earlier.statistics()
        )
        env.attach(handle)
        if self.collector is not None:
            self.collector.resume()  # which takes its bookmark out of the env
            self._timesteps, self._paused = self.num_timesteps, self.collector.state_dict()
        if self._paused is not None:
            self._paused["env_random_states"] = []
        self.env, self.collector, self.diagnosis = env, None, Diagnosis()
        self._start_probation(is_suspect=True)
        if earlier.shares_state_with(handle):
            handle.inherit(earlier.handle())
        else:
            earlier.close()

    def drop_batch(self) -> None:
        """Forget the steps that have not been learned from yet."""
        if self.collector is not None:
            self.collector.discard()
        elif self._paused is not None:
            self._paused["batch"] = None

    def _start_probation(self, is_suspect: bool) -> None:
        """A probation that is under way goes on, as its earlier episodes are of the trained env."""
        if differs := self._trained_in not in (None, self.env.fingerprint):
            self.has_moved |= len(self.history) - self._arrived >= probation.EARLIER
            self._arrived = len(self.history)
        is_other = is_suspect or differs
        waiting = len(self._paused["finished"]) if self._paused else 0
        start, was_other = self._probation or (0, False)
        if not was_other:
            start = len(self.history) + waiting
        self._probation, self._trained_in = (start, is_other or was_other), self.env.fingerprint

    def env_change(self, since: int) -> int | None:
        """After an episode. If the env has changed, the step count that the agent is as good as."""
        if self._probation is None:
            return None
        start, looks_different = self._probation
        has_changed = probation.shows_a_change(self.history, start, looks_different)
        if has_changed or len(self.history) >= start + probation.LONGEST:
            self._probation = None
        return probation.when_as_good(self.history, start, since) if has_changed else None

    def is_like(self, handle: EnvHandle) -> bool:
        """Whether this env looks like the one that the latest episodes were played in."""
        is_settled = not (self._probation and self._probation[1])
        return is_settled and self._trained_in == fingerprint(handle)

    def new_seed(self, use: str) -> int:
        """It follows the step count, so that a resumed run does not replay its first episodes."""
        key = ({"env": 4, "checks": 5}[use], self.num_timesteps)
        return int(np.random.SeedSequence(self._root_seed, spawn_key=key).generate_state(1)[0] >> 2)

    @property
    def seconds(self) -> float:
        """The time in `learn`, over all calls."""
        return self._seconds + (perf_counter() - self._started if self.call else 0)

    def begin(self, call: object) -> None:
        if self.call:
            raise RuntimeError("learn() was called while this agent is already learning.")
        self._started, self.call = perf_counter(), call

    def end(self, call: object) -> None:
        if self.call is call:
            self._seconds, self.call = self.seconds, None

    def collector_for(self, player: Player) -> Collector:
        if self.collector is None:
            collector = create_collector(self.env.handle(), player, self.new_seed("env"))
            collector.num_timesteps, collector.num_episodes = self._timesteps, len(self.history)
            if self._paused is not None:
                collector.load_state_dict(self._paused)
            self.collector, self._paused = collector, None
        return self.collector

    def state_dict(self) -> dict[str, Any]:
        collection = None
        if KEEPS_EXPERIENCE.get():
            collection = self.collector.state_dict() if self.collector else self._paused
        return {
            "run_id": self.run_id,
            "history": self._table.of(self.history),
            "timesteps": self.num_timesteps,
            "seconds": self.seconds,
            "seed": self._seed,
            "root_seed": self._root_seed,
            "uncounted": self._uncounted,
            "collection": collection,
            "move": [self.has_moved, self._arrived],
            "played_by": self.played_by,
            "trained_in": self._trained_in,
            "probation": self._probation and list(self._probation),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.history += [Episode(r, int(n), int(t), s) for r, n, t, s in state["history"].tolist()]
        self.run_id, self._seconds = state["run_id"], state["seconds"]
        self._timesteps, self._paused = state["timesteps"], state["collection"]
        self._uncounted = state.get("uncounted", 0)
        self._trained_in, self.played_by = state.get("trained_in"), state.get("played_by")
        self.has_moved, self._arrived = state.get("move", (False, 0))
        self._probation = state.get("probation") and tuple(state["probation"])
        if self.env.fingerprint is not None:  # an env was given
            self._start_probation(is_suspect=False)
        if state["seed"] == self._seed:
            self._root_seed = state["root_seed"]
        elif self._paused is not None:
            self._paused["env_random_states"] = []
