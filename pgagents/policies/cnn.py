"""The convolutional policy."""

from torch import nn

from pgagents.networks.pictures import SMALLEST_SIDE, Encoder, find_pictures
from pgagents.policies.base import BasePolicy
from pgagents.spaces.tree import Leaf


def convolutional(
    policy: BasePolicy, widths: list[int], output_gain: float, n_more: int = 0
) -> nn.Module:
    """An `Encoder`, then a perceptron of these widths, which also reads `n_more` last inputs."""
    encoder = Encoder(policy.observation_codec, in_tiles=policy.design == "tuned")
    return policy.behind(encoder, encoder.n_outputs, widths, output_gain, n_more)


class CnnPolicy(BasePolicy):
    """Two separate convolutional networks, for pictures alone or inside a `Dict` or `Tuple`."""

    default_net_arch = (128,)
    may_squash = True

    def _pictures(self) -> list[Leaf]:
        pictures = find_pictures(self.observation_codec)
        if not pictures:
            raise ValueError(
                f'"CnnPolicy" needs a picture (a Box with two sides of {SMALLEST_SIDE} or more), '
                f'but the observation space is {self.observation_space}. Use "MlpPolicy".'
            )
        return pictures

    def build_actor(self) -> nn.Module:
        return convolutional(self, [*self.actor_widths, self.n_outputs], self.actor_gain)

    def build_critic(self, n_values: int) -> nn.Module:
        return convolutional(self, [*self.critic_widths, n_values], 0.0, self.n_action_inputs)
