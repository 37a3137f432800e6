"""All that the defaults add to the equations. `textbook` and a new algorithm get none of it."""

from collections.abc import Mapping
from math import prod
from typing import Any

from pgagents.arrays import Array
from pgagents.envs import Batch
from pgagents.exploration.base import Addition
from pgagents.exploration.chances import Barrier, Caution, NoiseFloor
from pgagents.exploration.novelty import Novelty
from pgagents.exploration.scales import AdvantageNormalization, CenteredValues
from pgagents.learning import defaults
from pgagents.learning.options import Options, TunedOptions
from pgagents.networks import Network
from pgagents.policies import BasePolicy
from pgagents.policies.module import ModulePolicy


def default_additions(policy: BasePolicy, actor: Network, options: Options) -> Additions:
    additions, actions = Additions(), policy.action_codec
    if options.IS_SOFT and options.design == "tuned":
        additions.append(Caution())
    if not isinstance(options, TunedOptions):
        return additions
    if options.seek_novelty:
        additions.append(Novelty(policy, actor))
    if options.normalize_advantage and options.HAS_RUNNING_SCALE:
        additions.append(AdvantageNormalization(options.centers_advantages))
    if options.design == "tuned":
        additions += [CenteredValues(), Caution()]
        if actions.is_mean.any():
            share = options.kl_share(actions)
            kl = options.step_kl or defaults.FIRST_KL * share
            additions.append(NoiseFloor(policy, actor, options.ent_coef, kl, share))
        # A user's module may come trained, and would be pulled back towards even chances.
        if not actions.is_mean.all() and not isinstance(policy, ModulePolicy):
            additions.append(Barrier(actions.distribution))
    return additions


class Additions(list[Addition]):
    @property
    def step_share(self) -> float:
        """Of the actor's usual KL divergence."""
        return prod(addition.step_share for addition in self)

    def reweigh(self, batch: Batch, advantages: Array) -> Array:
        """The advantages after each addition has had its say; unchanged if there is none."""
        for addition in self:
            advantages = addition.reweigh(batch, advantages)
        return advantages

    def state_dict(self) -> dict[str, Any]:
        return {type(part).__name__: part.state_dict() for part in self if part.saved}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for part in self:
            if (name := type(part).__name__) in state:  # `load` can change the options
                part.load_state_dict(state[name])
