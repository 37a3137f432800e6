"""Policy-gradient agents for Gymnasium."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from pgagents import callbacks as callbacks
    from pgagents.agents.actor_critic import ActorCritic as ActorCritic
    from pgagents.agents.base import BaseAgent as BaseAgent
    from pgagents.agents.ppo import PPO as PPO
    from pgagents.agents.reinforce import Reinforce as Reinforce
    from pgagents.callbacks import BaseCallback as BaseCallback
    from pgagents.episode import Episode as Episode
    from pgagents.errors import DivergenceError as DivergenceError
    from pgagents.evaluation import evaluate_policy as evaluate_policy
    from pgagents.policies import BasePolicy as BasePolicy
    from pgagents.policies import register_policy as register_policy
    from pgagents.tools.comparison import Comparison as Comparison
    from pgagents.tools.comparison import compare as compare
    from pgagents.tools.export import export_onnx as export_onnx
    from pgagents.tools.plot import plot_learning_curve as plot_learning_curve
    from pgagents.tools.ray_env import RayVectorEnv as RayVectorEnv
    from pgagents.tools.ray_env import RemoteEnvError as RemoteEnvError
    from pgagents.tools.video import record_video as record_video

# Names are imported on first use, so that the command line does not wait for torch.
_HOMES = {
    "ActorCritic": "agents.actor_critic",
    "BaseAgent": "agents.base",
    "BaseCallback": "callbacks",
    "BasePolicy": "policies",
    "Comparison": "tools.comparison",
    "DivergenceError": "errors",
    "Episode": "episode",
    "PPO": "agents.ppo",
    "RayVectorEnv": "tools.ray_env",
    "Reinforce": "agents.reinforce",
    "RemoteEnvError": "tools.ray_env",
    "compare": "tools.comparison",
    "evaluate_policy": "evaluation",
    "export_onnx": "tools.export",
    "plot_learning_curve": "tools.plot",
    "record_video": "tools.video",
    "register_policy": "policies",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "callbacks":
        return import_module("pgagents.callbacks")
    if name not in _HOMES:
        raise AttributeError(f"module 'pgagents' has no attribute {name!r}")
    return getattr(import_module(f"pgagents.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "callbacks", "__version__"]
