"""A features extractor written for Stable-Baselines3, in front of a built-in perceptron."""

from collections.abc import Callable, Mapping
from typing import Any

from gymnasium import spaces
from torch import Tensor, nn

from pgagents.policies.base import BasePolicy
from pgagents.spaces import ObservationCodec
from pgagents.spaces.tree import Leaf, assemble

ExtractorClass = Callable[..., nn.Module]


def is_image(leaf: Leaf) -> bool:
    """As SB3 decides it."""
    space = leaf.space
    is_shaped = isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == "uint8"
    return bool(is_shaped and (space.low == 0).all() and (space.high == 255).all())


def _is_transposed(leaf: Leaf) -> bool:
    return is_image(leaf) and leaf.space.shape[0] > min(leaf.space.shape)


def _channels_first(leaf: Leaf) -> spaces.Space[Any]:
    if not _is_transposed(leaf):
        return leaf.space  # type: ignore[no-any-return]
    height, width, channels = leaf.space.shape
    return spaces.Box(0, 255, (channels, height, width), leaf.space.dtype)


class Extractor(nn.Module):
    """Gives the user's module what SB3 would: one-hot choices, and pictures with channels first."""

    def __init__(
        self, codec: ObservationCodec, cls: ExtractorClass, kwargs: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self.codec = codec
        space = assemble(codec.space, map(_channels_first, codec.leaves))
        self.module = cls(_as_space(space), **kwargs)
        if not isinstance(self.module, nn.Module) or not hasattr(self.module, "features_dim"):
            raise TypeError(
                "features_extractor_class must make an nn.Module with a features_dim, as "
                f"Stable-Baselines3's BaseFeaturesExtractor does, unlike {cls!r}."
            )
        self.n_outputs = int(self.module.features_dim)  # type: ignore[arg-type]
        self._transposed = list(map(_is_transposed, codec.leaves))

    def forward(self, features: Tensor) -> Tensor:
        codec, values = self.codec, []
        for leaf, columns, turns in zip(codec.leaves, codec.columns, self._transposed, strict=True):
            value = features[:, columns]
            value = value if leaf.is_categorical else value.reshape(-1, *leaf.space.shape)
            values.append(value.movedim(-1, 1) if turns else value)
        extracted: Tensor = self.module(assemble(codec.space, iter(values)))
        return extracted


def _as_space(tree: Any) -> Any:
    if isinstance(tree, dict):
        return spaces.Dict({key: _as_space(part) for key, part in tree.items()})
    return spaces.Tuple(map(_as_space, tree)) if isinstance(tree, tuple) else tree


class ExtractorPolicy(BasePolicy):
    """What a built-in policy becomes when it is given a `features_extractor_class`."""

    normalizes_by_default = False
    may_squash = True

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        *,
        features_extractor_class: ExtractorClass,
        features_extractor_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, action_space, **kwargs)
        self._extractor = features_extractor_class, features_extractor_kwargs or {}

    def _pictures(self) -> list[Leaf]:
        return list(filter(is_image, self.observation_codec.leaves))

    def _network(self, widths: list[int], output_gain: float, n_more: int = 0) -> nn.Module:
        extractor = Extractor(self.observation_codec, *self._extractor)
        return self.behind(extractor, extractor.n_outputs, widths, output_gain, n_more)

    def build_actor(self) -> nn.Module:
        return self._network([*self.actor_widths, self.n_outputs], self.actor_gain)

    def build_critic(self, n_values: int) -> nn.Module:
        return self._network([*self.critic_widths, n_values], 0.0, self.n_action_inputs)
