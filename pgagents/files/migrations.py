"""The contents of older files, in the form that this release writes."""

from collections.abc import Callable
from typing import Any

import numpy as np

Contents = dict[str, Any]


def _from_format_1(contents: Contents) -> None:
    contents["design"] = "single-step" if contents.pop("built_for_single_steps", False) else "plain"
    del contents["arguments"]["aid_long_episodes"]
    state = contents["state"]
    is_new = not state["updates"] and not state["weights"]["scaler.moments"].any()
    untrained = ["actor", "critic"] if is_new else []
    state["normalization"] = {"untrained": untrained, "is_decided": not is_new, "waiting": []}

    is_on, only_reward, usual = state["actor"]["novelty"]
    pay = np.zeros((0, 3)) if only_reward is None else np.array([[0.0, 0.0, only_reward]])
    steps = int(usual["count"])
    state["actor"]["novelty"] = {"is_on": is_on, "steps": steps, "usual": usual, "pay": pay}
    state["actor"]["recent"] = []

    if (critic := state["critic"]) is not None:
        critic["steps"] = int(critic["targets"]["count"])
        critic["replay"] = _as_one_step_episodes(*critic["replay"]) if critic["replay"] else None


def _as_one_step_episodes(rows: Any, states: Any, targets: Any, actions: Any = None) -> list[Any]:
    """Format 1 kept value targets. An episode that pays one and ends has that same target."""
    actions = np.zeros(len(rows), np.int32) if actions is None else actions
    ends = np.ones(len(rows), bool)
    return [rows, states, actions, targets, ends, rows, states, actions, ends]


MIGRATIONS: dict[int, Callable[[Contents], None]] = {1: _from_format_1}
"""Each changes the contents of one format, in place, into those of the next."""
