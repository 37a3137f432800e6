"""Stable-Baselines3's names that pgagents lacks, and what to use in their place."""

from collections.abc import Collection, Mapping
from typing import Any

from pgagents import checks

INSTEAD = {
    name: advice
    for names, advice in {
        "A2C": "Write `from pgagents import ActorCritic as A2C`.",
        "DQN DDPG TD3 QRDQN TQC CrossQ": "Use SAC, which takes Discrete actions too.",
        "TRPO": "Use ActorCritic, whose steps are natural ones too.",
        "RecurrentPPO": 'Use PPO with "MlpLstmPolicy".',
        "MaskablePPO": "Use PPO with use_action_masks=True.",
        "HerReplayBuffer replay_buffer_class replay_buffer_kwargs rollout_buffer_class "
        "rollout_buffer_kwargs": "The buffers cannot be replaced; see docs/own-algorithm.md.",
        "use_sde sde_sample_freq use_sde_at_warmup full_std use_expln clip_mean action_noise": (
            "Leave it out: the agent explores by its policy's own noise, from log_std_init."
        ),
        "clip_range_vf": "Leave it out: values are not clipped.",
        "vf_coef": "Only PPO has it. Set critic_learning_rate.",
        "use_rms_prop rms_prop_eps": 'Pass optimizer="rmsprop".',
        "optimizer_class optimizer_kwargs": "Give the agent optimizer=, a name or a class.",
        "stats_window_size": "The means are over 100 episodes, and agent.history has all.",
        "optimize_memory_usage": "Leave it out: each observation is stored once already.",
        "target_update_interval": "Targets move after every step. Set tau.",
        "n_critics": "SAC has two.",
        "features_extractor_class features_extractor_kwargs": (
            'Give both, with "MlpPolicy", "CnnPolicy" or "MultiInputPolicy".'
        ),
        "squash_output": "Leave it out: with natural steps, Box actions are squashed.",
        "share_features_extractor": "Leave it out: the actor and the critic each have their own.",
        "normalize_images": "Pictures of bytes are always scaled. Give floats to avoid that.",
        "_init_setup_model force_reset print_system_info warn": "Leave it out.",
        "exclude include": "For a small file, pass resumable=False.",
        "get_parameters": "Use agent.policy.state_dict().",
        "set_parameters": "Use agent.policy.load_state_dict(), or load the agent.",
        "save_replay_buffer load_replay_buffer": "save and load include the buffer.",
        "get_vec_normalize_env": "Use agent.get_env(). Its statistics are saved with the agent.",
        "set_logger": "Use agent.logger.add_output(), tensorboard_log= or CSVLogger.",
        "set_random_seed": 'Pass seed=, or load the agent with custom_objects={"seed": ...}.',
        "ep_info_buffer": "Use agent.history.",
        "rollout_buffer collect_rollouts": "Override train(batch); see docs/own-algorithm.md.",
        "lr_schedule": "Use agent.learning_rate.",
        "ProgressBarCallback": "Pass progress_bar=True to learn.",
        "LogEveryNTimesteps": "Pass log_interval= to learn.",
        "EventCallback ConvertCallback": "Subclass BaseCallback.",
    }.items()
    for name in names.split()
}
# With these values, SB3 does what pgagents does.
HARMLESS = {
    **dict.fromkeys(["use_sde", "use_sde_at_warmup", "use_expln", "print_system_info"], (False,)),
    **dict.fromkeys(["clip_range_vf", "action_noise", "exclude", "include"], (None,)),
    **dict.fromkeys(["optimize_memory_usage", "warn"], (False, True)),
    **dict.fromkeys(["normalize_images", "force_reset", "_init_setup_model"], (True,)),
    "share_features_extractor": (False,),
    "sde_sample_freq": (-1,),
    "stats_window_size": (100,),
    "target_update_interval": (1,),
    "n_critics": (2,),
}


def explanation(name: str) -> str:
    return f"{name} is Stable-Baselines3's, and is not here. {INSTEAD[name]}"


def accept(what: str, given: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The `known` ones among these keyword arguments. Others are refused, unless harmless."""
    for name, value in given.items():
        if name in known or any(
            type(value) is type(x) and value == x for x in HARMLESS.get(name, ())
        ):
            continue
        if name in INSTEAD:
            raise TypeError(explanation(name))
        checks.known_names(what, [name], known)
    return {name: value for name, value in given.items() if name in known}


def missing_from(module: str, name: str) -> Exception:
    """An ImportError for SB3's names, since `from ... import` hides an AttributeError's words."""
    if name in INSTEAD and name[0].isupper():
        return ImportError(explanation(name))
    return AttributeError(f"module {module!r} has no attribute {name!r}")
