"""The layers that a user has put into a built policy, so that a saved agent gets them too."""

from collections.abc import Mapping

from torch import nn

from pgagents.policies.base import BasePolicy


class LayerEdits:
    """Compares a policy with how it was built. The user's `own` module is saved whole instead."""

    def __init__(self, policy: BasePolicy, own: object) -> None:
        self._policy = policy
        self._own = set(own.modules()) if isinstance(own, nn.Module) else set()
        self._built = {module: dict(module._modules) for module in policy.modules()}

    def find(self) -> dict[str, nn.Module | None]:
        """Each outermost layer that is new, by its path. None stands for a removed one."""
        return self._find_in(self._policy, "")

    def _find_in(self, parent: nn.Module, prefix: str) -> dict[str, nn.Module | None]:
        built, now, edits = self._built[parent], parent._modules, {}
        for name in now | built:
            child = now.get(name)
            if child is not built.get(name):
                edits[prefix + name] = child
            elif child is not None and child not in self._own:
                edits |= self._find_in(child, f"{prefix}{name}.")
        return edits

    def scaler_paths(self) -> list[str]:
        """Where the one layer that scales observations stands."""
        layers = self._policy.named_modules(remove_duplicate=False)
        return [path for path, layer in layers if layer is self._policy.scaler.rescale]

    def apply(self, edits: Mapping[str, nn.Module | None], scaler_paths: list[str]) -> None:
        if not edits:
            return
        device = self._policy.value_scale.device
        # A copy of the scaling layer inside a new one would no longer follow the statistics.
        shared = dict.fromkeys(scaler_paths, self._policy.scaler.rescale)
        for path, layer in [*edits.items(), *shared.items()]:
            parent_path, _, name = path.rpartition(".")
            parent = self._policy.get_submodule(parent_path)
            if layer is None:
                delattr(parent, name)
            else:
                parent.add_module(name, layer.to(device).eval())
