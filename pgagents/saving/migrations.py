"""The contents of older files, in the form that this release writes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pgagents.envs import Batch, Observed

Contents = dict[str, Any]


def _from_format_1(contents: Contents) -> None:
    contents["design"] = "single-step" if contents.pop("built_for_single_steps", False) else "plain"
    contents |= {"env_statistics": {}, "subclass": {}, "edited_attributes": {}}
    del contents["arguments"]["aid_long_episodes"]
    state = contents["state"]
    is_new = not state["updates"] and not state["weights"]["scaler.moments"].any()
    untrained = ["actor", "critic"] if is_new else []
    state["normalization"] = {"untrained": untrained, "is_decided": not is_new, "waiting": []}
    # Or an actor that had learned by itself would count as taught, and all but stand still.
    state["schedules"] = [0, bool(state["updates"])]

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


def _from_format_2(contents: Contents) -> None:
    state = contents["state"]
    actor, critic, memory = state["actor"], state["critic"], state.pop("algorithm")
    state |= {"seed": contents["arguments"]["seed"], "n_updates": state.pop("updates")}
    state["num_timesteps"] = state["timesteps"]
    if collection := state["collection"]:
        collection["vector_steps"] = collection.pop("ticks")
        if collection["batch"]:
            collection["batch"] = _as_batch(collection["batch"], np.nan).to_data()
            state["num_timesteps"] -= len(collection["batch"]["rewards"])
    contents["algorithm"] = {
        "baseline": {"mean": memory.get("mean_return", 0.0), "episodes": memory.get("episodes", 0)},
        "traces": {"traces": memory.get("traces", {})},
        "average": {"value": memory.get("average_reward", 0.0)},
    }
    actor["additions"] = {
        "Novelty": actor["novelty"] | {"replaces_advantages": actor["novelty"]["is_on"]},
        "AdvantageNormalization": {"moments": actor["advantages"]},
    }
    batches = [_as_batch(*pair) for pair in actor["recent"]]
    steps = Batch.join(batches).to_data() if batches else None
    actor["recent"] = {"steps": steps, "sizes": [batch.n_steps for batch in batches]}
    if critic:
        critic |= {"scale": {"targets": critic["targets"]}, "n_steps": critic["steps"]}
        critic["recent"] = {"steps": critic["replay"] and _replay_as_batch(*critic["replay"])}


def _as_batch(fields: Contents, log_probs: Any) -> Batch:
    """NaN stands for log-probabilities that were not kept."""
    times, last = fields["times"], fields["last"]
    added = {"log_probs": log_probs + 0 * times, "is_new": times >= 0, "final_actions": 0 * last}
    return Batch.from_data(fields | added)


def _replay_as_batch(*columns: Any) -> Contents:
    rows, states, actions, rewards, is_last, final_rows, final_states, final_actions, ends = columns
    seen = Observed(rows, np.zeros((len(rows), 0), bool), states)
    final = Observed(final_rows, np.zeros((len(ends), 0), bool), final_states)
    steps = seen, actions, 0 * rewards, rewards, 0 * actions
    batch = Batch.of(steps, (np.flatnonzero(is_last), final, ends, ~ends, 0 * final_actions))
    return batch._replace(final_actions=final_actions).to_data()


MIGRATIONS: dict[int, Callable[[Contents], None]] = {1: _from_format_1, 2: _from_format_2}
"""Each changes the contents of one format, in place, into those of the next."""
