"""When the observation statistics may move, so that they never change what has been learned."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from pgagents.envs import Observed
from pgagents.moments import MOST_NUMBERS
from pgagents.networks import Network
from pgagents.policies import BasePolicy
from pgagents.stateful import KEEPS_EXPERIENCE

FIRST_OBSERVATIONS = 128  # these set the units in which untrained weights are read
FIRST_SINGLE_STEPS = 3000  # single steps lack the large first batch, which spans some episodes
REFRESH_STEPS = 128  # moving the statistics costs as much for one step as for many


class Normalization:
    """An untrained network takes its units from the first observations.

    After that its first layer absorbs each change of the statistics. If it has no such layer, the
    statistics stay as they are.
    """

    def __init__(self, policy: BasePolicy, actor: Network) -> None:
        self._policy, self._actor = policy, actor
        self._as_built = self._checksums()
        self._untrained: list[str] | None = None
        self._waiting: list[Any] = []

    def _networks(self) -> dict[str, nn.Module]:
        critics = enumerate(self._policy.critics())
        return {"actor": self._policy.actor} | {f"critic{i or ''}": x for i, x in critics}

    def _checksums(self) -> dict[str, list[float]]:
        return {
            name: [
                float(weight.detach().cpu().sum(dtype=torch.float64))
                for weight in part.parameters()
            ]
            for name, part in self._networks().items()
        }

    def untrained(self) -> list[str]:
        """The networks whose weights were still those that they were built with at first use."""
        if self._untrained is not None:
            return self._untrained
        return [name for name, now in self._checksums().items() if now == self._as_built.get(name)]

    def teach_on(self, rows: Any) -> None:
        """Take in the observations of demonstrations. The actor then counts as trained."""
        untrained = self.untrained()
        if self._policy.scaler.adapts:
            is_first = not self._is_settled
            self._update(rows[:: 1 + rows.size // MOST_NUMBERS], untrained if is_first else [])
        self._untrained = [name for name in untrained if name != "actor"]

    @contextmanager
    def following(self, seen: Observed) -> Iterator[bool]:
        """Surrounds an update. Yields whether the policy is still the one that acted."""
        self._untrained, scaler = self.untrained(), self._policy.scaler
        if not scaler.adapts:
            yield True
        elif self._is_settled:
            self._update_when_due(seen.rows, REFRESH_STEPS, [])
            yield True
        elif not scaler.count:
            inputs = seen.inputs(self._policy.observation_codec)
            outputs = self._actor.run(inputs)[:, : self._policy.action_codec.n_outputs]
            self._update(seen.rows, self._untrained)
            now = self._actor.run(inputs)[:, : self._policy.action_codec.n_outputs]
            yield "actor" not in self._untrained or np.array_equal(outputs, now)
        else:  # small batches have not yet shown the units
            yield True
            self._update_when_due(
                seen.rows, scaler.count // FIRST_OBSERVATIONS * 8, self._untrained
            )

    def _update_when_due(self, rows: Any, due: int, untrained: list[str]) -> None:
        self._waiting.append(rows)
        if sum(map(len, self._waiting)) >= due:
            self._update(np.concatenate(self._waiting) if self._waiting[1:] else rows, untrained)
            self._waiting = []

    @property
    def _is_settled(self) -> bool:
        is_online = self._policy.design == "single-step"
        return self._policy.scaler.count >= (
            FIRST_SINGLE_STEPS if is_online else FIRST_OBSERVATIONS
        )

    def _update(self, rows: Any, untrained: list[str]) -> None:
        scaler = self._policy.scaler
        readers = {name: scaler.readers(network) for name, network in self._networks().items()}
        if any(layers is None for name, layers in readers.items() if name not in untrained):
            return
        scaler.measure(self._policy.observation_codec.features(rows))
        layers = {name: found or [] for name, found in readers.items()}
        scaler.apply_to([x for name in layers if name not in untrained for x in layers[name]])
        if untrained and self._is_settled:
            scaler.disconnect_idle([x for name in untrained for x in layers.get(name, [])])

    def state_dict(self) -> dict[str, Any]:
        waiting = (
            [np.concatenate(self._waiting)] if self._waiting and KEEPS_EXPERIENCE.get() else []
        )
        is_decided = self._untrained is not None
        return {"untrained": self.untrained(), "is_decided": is_decided, "waiting": waiting}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """After the weights."""
        self._as_built = {k: v for k, v in self._checksums().items() if k in state["untrained"]}
        self._untrained = state["untrained"] if state["is_decided"] else None
        self._waiting = state["waiting"]
