"""`pgagents train`."""

import shlex
from argparse import Namespace
from contextlib import closing
from typing import Any

from pgagents import BaseAgent, checks
from pgagents.callbacks import BaseCallback, StopTrainingOnRewardThreshold
from pgagents.cli.env_text import env_maker
from pgagents.cli.recorder import Recorder
from pgagents.cli.run_folder import RunFolder, Settings, default_folder
from pgagents.cli.values import agent_options, read_pairs
from pgagents.episode import WINDOW, has_reached, recent_mean
from pgagents.interruptions import Interruptions
from pgagents.tools.agent_names import DEFAULT_AGENT, DEFAULT_POLICY, find_agent, full_agent_name
from pgagents.training.budget import DEFAULT_TIMESTEPS


def run(args: Namespace) -> None:
    folder = RunFolder(args.out or default_folder(args.env))
    with folder.locked():
        agent, settings = (_resume if args.resume else _start)(args, folder)
        with closing(agent):
            _set_goals(args, agent, settings)
            _train(args, agent, settings, folder)


def _train(args: Namespace, agent: BaseAgent[Any], settings: Settings, folder: RunFolder) -> None:
    episodes = _left(settings.stop_at_episode, agent.num_episodes)
    timesteps = _left(settings.stop_at_timestep, agent.num_timesteps)
    if 0 in (episodes, timesteps):
        print(f"{folder.path} has used its budget. Add --episodes or --timesteps for more.")
        return
    recorder = Recorder(folder, settings, args.overwrite)
    callbacks: list[BaseCallback] = [recorder]
    if settings.stop_at_return is not None:
        callbacks.append(StopTrainingOnRewardThreshold(settings.stop_at_return))
    with Interruptions() as interruptions:
        was_interrupted = False
        try:
            try:
                agent.learn(total_episodes=episodes, total_timesteps=timesteps, callback=callbacks)
            finally:
                interruptions.are_allowed = False
        except KeyboardInterrupt:
            was_interrupted = True
        finally:
            interruptions.are_allowed = False  # again, as the first may have been interrupted
            is_saved = recorder.finish()
    print("Interrupted. " * was_interrupted + _progress(agent, settings))
    if episodes is None and timesteps is None and not was_interrupted:
        print(f"Stopped: {agent.stop_reason}.")
    if not is_saved:
        print(f"No step was taken, so {folder.path} is as it was.")
    elif was_interrupted:
        command = ["pgagents", "train", args.env, "--resume"]
        command += ["--out", str(args.out)] if args.out else []
        command += ["--trusted"] if settings.wrappers else []
        print(f"Saved in {folder.path}. To go on: {shlex.join(command)}")
    else:
        print(f"Saved in {folder.path}")
    if was_interrupted:
        raise KeyboardInterrupt


def _start(args: Namespace, folder: RunFolder) -> tuple[BaseAgent[Any], Settings]:
    if folder.holds_a_run and not args.overwrite:
        raise FileExistsError(
            f"{folder.path} already holds a run. Add --resume to go on with it, --overwrite to "
            "replace it, or --out FOLDER for a new one."
        )
    settings = Settings(
        args.env,
        full_agent_name(args.agent or DEFAULT_AGENT),
        args.policy or DEFAULT_POLICY,
        read_pairs(args.env_set),
        _given_options(args),
        wrappers=args.wrapper,
    )
    env = env_maker(args.env, settings.env_kwargs, settings.wrappers)
    options = agent_options(settings.options)
    return find_agent(settings.agent)(settings.policy, env, **options), settings


def _resume(args: Namespace, folder: RunFolder) -> tuple[BaseAgent[Any], Settings]:
    if not folder.model.exists():
        raise FileNotFoundError(f"There is no run to resume in {folder.path}.")
    settings, options = folder.read_settings(), _given_options(args)
    for name, given, saved in (
        ("env", args.env, settings.env),
        ("agent", args.agent and full_agent_name(args.agent), settings.agent),
        ("policy", args.policy, settings.policy),
        ("seed", options.get("seed"), settings.options.get("seed")),
    ):
        if given not in (None, saved):
            raise ValueError(f"The run in {folder.path} has {name} {saved}, not {given}.")
    settings.env_kwargs |= read_pairs(args.env_set)
    settings.options |= options
    settings.wrappers = settings.wrappers_for(args.wrapper, args.trusted)
    env = env_maker(args.env, settings.env_kwargs, settings.wrappers)
    changes = agent_options(settings.options)
    agent: BaseAgent[Any] = BaseAgent.load(
        folder.model, env, custom_objects=changes, trusted=args.trusted
    )
    if not settings.belong_to(agent.run_id):
        agent.close()
        raise ValueError(
            f"{folder.settings} belongs to another run than {folder.model.name}. If that is what "
            'you want, delete its "run_id" line.'
        )
    return agent, settings


def _given_options(args: Namespace) -> dict[str, Any]:
    return read_pairs(args.set) | ({} if args.seed is None else {"seed": args.seed})


def _set_goals(args: Namespace, agent: BaseAgent[Any], settings: Settings) -> None:
    """A new budget counts from now. Without one, a resumed run keeps the goals that it had."""
    settings.reward_threshold = agent.reward_threshold
    if args.episodes or args.timesteps:
        settings.stop_at_episode = args.episodes and agent.num_episodes + args.episodes
        settings.stop_at_timestep = args.timesteps and agent.num_timesteps + args.timesteps
        settings.stop_at_return = None
    if args.until_solved is not None:
        goal = agent.reward_threshold if args.until_solved is True else args.until_solved
        if goal is None:
            raise ValueError(f"{args.env} states no threshold. Give one: --until-solved RETURN.")
        settings.stop_at_return = checks.number("--until-solved", goal)
        if settings.stop_at_episode is None and settings.stop_at_timestep is None:
            # With no budget, learn() would stop at the env's threshold even if the goal is higher.
            settings.stop_at_timestep = agent.num_timesteps + DEFAULT_TIMESTEPS


def _left(goal: int | None, done: int) -> int | None:
    return None if goal is None else max(0, goal - done)


def _progress(agent: BaseAgent[Any], settings: Settings) -> str:
    text = f"{settings.agent} on {settings.env}: {agent.num_episodes:,} episodes"
    text += f", {agent.num_timesteps:,} steps."
    if recent := agent.history[-WINDOW:]:
        mean, threshold = recent_mean(recent), settings.reward_threshold
        text += f" Mean return of the last {len(recent)}: {mean:.5g}"
        if threshold is not None:
            is_solved = has_reached(recent, threshold)
            text += f" ({'solved' if is_solved else 'not solved'}: the threshold is {threshold:g})"
        text += "."
    return text
