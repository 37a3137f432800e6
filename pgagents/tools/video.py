"""An agent's episodes, on film or in a window."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym

from pgagents import checks
from pgagents.algorithms import BaseAgent
from pgagents.envs import EnvHandle, EnvSource
from pgagents.envs.recipe import UnknownEnvError
from pgagents.envs.source import make
from pgagents.tools.video_files import open_video
from pgagents.training.evaluation import evaluate_policy

DEFAULT_FPS = 30


def record_video(
    agent: BaseAgent[Any],
    path: str | os.PathLike[str],
    env: EnvSource = None,
    *,
    n_episodes: int = 1,
    deterministic: bool = True,
    seed: int | None = None,
    max_steps: int = 2000,
    fps: float | None = None,
    width: int | None = None,
) -> Path:
    """Film whole episodes as a `.gif` or an `.mp4`, and return the path. Needs no screen.

    Args:
        env: An id, or an env with `render_mode="rgb_array"` or a function that makes one. By
            default the agent's own, made again for rendering, which needs a registered env
            without extra wrappers.
        seed: Seeds the env and any drawn actions, for the same episodes each time.
        max_steps: Each episode is cut here.
        fps: Env steps a second; by default the env's `render_fps`.
        width: Scales the picture to this many pixels.
    """
    target = Path(checks.path("path", path)).expanduser()
    n_episodes = checks.whole("n_episodes", n_episodes)
    max_steps = checks.whole("max_steps", max_steps)
    width = None if width is None else checks.whole("width", width, 2)
    with rendering_env(agent, env, "rgb_array") as stage:
        rate = (stage.metadata.get("render_fps") or DEFAULT_FPS) if fps is None else fps
        with open_video(target, checks.positive("fps", rate), width) as add_frame:
            filmed = _Filmed(gym.wrappers.TimeLimit(stage, max_steps), add_frame)
            evaluate_policy(agent, filmed, n_episodes, deterministic, seed=seed)
    return target


@contextmanager
def rendering_env(
    agent: BaseAgent[Any], env: EnvSource, render_mode: str
) -> Iterator[gym.Env[Any, Any]]:
    """One env in this render mode, closed afterwards if it was made here."""
    if env is None:
        env = _own_env(agent, render_mode)
    elif isinstance(env, str):
        env = _maker(env, render_mode)
    with closing(EnvHandle(env)) as handle:
        if not handle.is_single or handle.env.render_mode != render_mode:
            raise ValueError(f'This needs one env, made with render_mode="{render_mode}".')
        yield handle.env


def _own_env(agent: BaseAgent[Any], render_mode: str) -> EnvSource:
    own = agent.env
    if isinstance(own, gym.Env) and own.render_mode == render_mode:
        return own
    try:
        recipe = agent.experience.env.require_recipe()
        recipe.make().close()  # which checks that it is the same env
    except UnknownEnvError as error:
        advice = f'Pass one, made with render_mode="{render_mode}", as env.'
        raise ValueError(f"{error.fact} {advice}") from None
    return _maker(recipe.id, render_mode, **recipe.arguments)


def _maker(env_id: str, render_mode: str, **kwargs: Any) -> Callable[[], gym.Env[Any, Any]]:
    return lambda: make(env_id, render_mode=render_mode, **kwargs)


class _Filmed(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], add_frame: Callable[[Any], None]) -> None:
        super().__init__(env)
        self._add_frame = add_frame

    def reset(self, **kwargs: Any) -> Any:
        return self._with_frame(self.env.reset(**kwargs))

    def step(self, action: Any) -> Any:
        return self._with_frame(self.env.step(action))

    def _with_frame(self, result: Any) -> Any:
        self._add_frame(self.env.render())
        return result
