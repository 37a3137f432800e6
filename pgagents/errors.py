"""The exceptions that a program may want to catch by name."""


class DivergenceError(FloatingPointError):
    """Training blew up. The step that would have made the weights non-finite was not applied."""

    def __init__(self, message: str = "Training diverged") -> None:
        advice = (
            ". Lower learning_rate (or step_kl), set max_grad_norm, "
            "or leave optimizer and learning_rate out to get the bounded default steps."
        )
        super().__init__(message.removesuffix(advice) + advice)


class EnvDataError(ValueError):
    """An observation, reward or action mask is not what the env's spaces promise."""


class CheckpointError(ValueError):
    """A file is not a saved agent that this release can open."""


class TrainingWarning(UserWarning):
    """Something about the env or the call will probably keep a run from doing what was meant."""


class RemoteEnvError(RuntimeError):
    """An env's worker process or Ray actor has died, or has not answered in time."""
