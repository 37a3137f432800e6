"""Policy-gradient agents for Gymnasium."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pgagents.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from pgagents import callbacks as callbacks
    from pgagents.algorithms import *  # noqa: F403
    from pgagents.callbacks import BaseCallback as BaseCallback
    from pgagents.episode import Episode as Episode
    from pgagents.errors import DivergenceError as DivergenceError
    from pgagents.errors import RemoteEnvError as RemoteEnvError
    from pgagents.errors import TrainingWarning as TrainingWarning
    from pgagents.policies import BasePolicy as BasePolicy
    from pgagents.policies import register_policy as register_policy
    from pgagents.tools.comparison import Comparison as Comparison
    from pgagents.tools.comparison import compare as compare
    from pgagents.tools.export import export_onnx as export_onnx
    from pgagents.tools.plot import plot_learning_curve as plot_learning_curve
    from pgagents.tools.ray_env import RayVectorEnv as RayVectorEnv
    from pgagents.tools.video import record_video as record_video
    from pgagents.training.evaluation import evaluate_policy as evaluate_policy

# Names are imported on first use, so that the command line does not wait for torch.
_NAMES = {
    "algorithms": ("ActorCritic", "BaseAgent", "PPO", "Reinforce", "SAC"),
    "callbacks": ("BaseCallback",),
    "episode": ("Episode",),
    "errors": ("DivergenceError", "RemoteEnvError", "TrainingWarning"),
    "policies": ("BasePolicy", "register_policy"),
    "tools.comparison": ("Comparison", "compare"),
    "tools.export": ("export_onnx",),
    "tools.plot": ("plot_learning_curve",),
    "tools.ray_env": ("RayVectorEnv",),
    "tools.video": ("record_video",),
    "training.evaluation": ("evaluate_policy",),
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "callbacks":
        return import_module("pgagents.callbacks")
    if name not in _HOMES:
        if name[:1].isupper():
            raise import_module("pgagents.sb3_names").missing_from(__name__, name)
        raise AttributeError(f"module 'pgagents' has no attribute {name!r}")
    return getattr(import_module(f"pgagents.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "callbacks", "__version__"]
