"""Each kind of vector env behind one stepping interface."""

from gymnasium.vector import SyncVectorEnv

from pgagents.envs.collector import Player
from pgagents.envs.layers import is_sb3_vec_env
from pgagents.envs.source import EnvHandle
from pgagents.envs.steppers.autoreset import GymnasiumStepper
from pgagents.envs.steppers.base import Outcome, Stepper
from pgagents.envs.steppers.members import MemberStepper, WorkerStepper
from pgagents.envs.steppers.sb3 import Sb3Stepper
from pgagents.envs.workers import WorkerVectorEnv

__all__ = ["Outcome", "Stepper", "create_stepper"]


def create_stepper(handle: EnvHandle, player: Player) -> Stepper:
    if type(handle.env) is SyncVectorEnv:
        return MemberStepper(handle, player)
    if type(handle.env) is WorkerVectorEnv:
        return WorkerStepper(handle, player)
    return (Sb3Stepper if is_sb3_vec_env(handle.env) else GymnasiumStepper)(handle, player)
