"""Several envs that can be stepped one by one."""

from typing import Any

import numpy as np

from pgagents.arrays import Array
from pgagents.envs.collector import Player
from pgagents.envs.member import Member
from pgagents.envs.reading import batch_of
from pgagents.envs.source import EnvHandle
from pgagents.envs.steppers.base import Outcome, Stepper


class MemberStepper(Stepper):
    """Steps the envs of a `SyncVectorEnv` itself, which is quicker and lets them wait."""

    can_wait = True

    def __init__(self, handle: EnvHandle, player: Player) -> None:
        super().__init__(handle, player)
        self._members = [
            Member(env, player.observations, player.actions, player.masked)
            for env in handle.members
        ]

    def reset(self, seed: int | None) -> None:
        starts = []
        for index, member in enumerate(self._members):
            self.suspect = index
            starts.append(member.reset(None if seed is None else seed + index))
        self.rows, self.masks = map(np.array, zip(*starts, strict=True))

    def step(self, samples: Array, active: Array) -> Outcome:
        results = []
        for index, is_active in enumerate(active.tolist()):
            self.suspect = index
            if is_active:
                results.append(self._members[index].step(samples[index]))
            else:
                results.append((self.rows[index], self.masks[index], 0.0, False, False))
        self.rows, self.masks, rewards, terminated, is_over = map(
            np.array, zip(*results, strict=True)
        )
        return Outcome(self.rows, self.masks, rewards, terminated, is_over, active)

    def restart(self, ended: Array, capped: Array) -> Array:
        self.rows, self.masks = self.rows.copy(), self.masks.copy()
        for index in np.flatnonzero(ended).tolist():
            self.suspect = index
            self.rows[index], self.masks[index] = self._members[index].reset(None)
        return ended

    def last_step(self) -> tuple[Any, Any, list[dict[str, Any]]]:
        actions, observations, infos = zip(*(m.last for m in self._members), strict=True)
        return (
            batch_of(self.handle.action_space, actions),
            batch_of(self.handle.observation_space, observations),
            list(infos),
        )

    def last_info(self, env: int) -> dict[str, Any]:
        info: dict[str, Any] = self._members[env].last[2]
        return info


class WorkerStepper(MemberStepper):
    """Sends each env its request first, so that the workers are busy at the same time."""

    def reset(self, seed: int | None) -> None:
        for index, env in enumerate(self.env.envs):
            env.send("call", "reset", **{} if seed is None else {"seed": seed + index})
        super().reset(seed)

    def step(self, samples: Array, active: Array) -> Outcome:
        for index in np.flatnonzero(active).tolist():
            self.env.envs[index].send("call", "step", self.player.actions.decode(samples[index]))
        return super().step(samples, active)

    def restart(self, ended: Array, capped: Array) -> Array:
        for index in np.flatnonzero(ended).tolist():
            self.env.envs[index].send("call", "reset")
        return super().restart(ended, capped)
