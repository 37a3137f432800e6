"""Everything about an agent that has changed since it was built."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pgagents.episode import Episode

if TYPE_CHECKING:
    from pgagents.agents.base import BaseAgent


def capture(agent: "BaseAgent[Any]") -> dict[str, Any]:
    collector, critic, policy = agent._collector, agent._critic, agent.policy
    return {
        "run_id": agent.run_id,
        "weights": dict(policy.state_dict()),
        "frozen": [name for name, weight in policy.named_parameters() if not weight.requires_grad],
        "history": agent._history_table.of(agent.history),
        "timesteps": agent.num_timesteps,
        "updates": agent._n_updates,
        "seconds": agent._loop.seconds if agent._loop else agent._seconds,
        "root_seed": agent._root_seed,
        "generator": agent._rng.bit_generator.state,
        "acting": agent._sampler.noise.state(),
        "predicting": agent._predictor.sampler.noise.state(),
        "normalization": agent._normalization.state(),
        "actor": agent._actor.state(),
        "critic": critic and critic.state(),
        "algorithm": agent._memory,
        "collection": collector.state() if collector else agent._paused_collection,
    }


def restore(agent: "BaseAgent[Any]", state: Mapping[str, Any], is_reseeded: bool = False) -> None:
    """With `is_reseeded`, the agent keeps the random generators that it was built with."""
    agent.policy.load_state_dict(state["weights"])
    for name in state["frozen"]:
        agent.policy.get_parameter(name).requires_grad_(False)
    agent._follow_user_changes()
    agent.history += [Episode(r, int(n), int(t), s) for r, n, t, s in state["history"].tolist()]
    agent._earlier_timesteps, agent._n_updates = state["timesteps"], state["updates"]
    agent.run_id, agent._seconds = state["run_id"], state["seconds"]
    agent._normalization.restore(state["normalization"])
    agent._actor.restore(state["actor"])
    if agent._critic is not None:
        agent._critic.restore(state["critic"])
    agent._memory = state["algorithm"]
    agent._paused_collection = state["collection"]
    if not is_reseeded:
        agent._root_seed = state["root_seed"]
        agent._rng.bit_generator.state = state["generator"]
        agent._sampler.noise.restore(state["acting"])
        agent._predictor.sampler.noise.restore(state["predicting"])
    elif agent._paused_collection is not None:
        agent._paused_collection["env_random_states"] = []
