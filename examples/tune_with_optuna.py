"""Search PPO's options with Optuna, and prune poor trials from a callback."""

import argparse
from collections.abc import Sequence
from functools import partial

import optuna

from pgagents import PPO
from pgagents.callbacks import BaseCallback, EvalCallback

EVALUATIONS = 5  # in each trial


class Prune(BaseCallback):
    """As `callback_after_eval`, it tells Optuna each score, and ends the trial if told to."""

    def __init__(self, trial: optuna.Trial) -> None:
        self.trial = trial

    def _on_step(self) -> None:
        self.trial.report(self.parent.last_mean_reward, step=self.num_timesteps)
        if self.trial.should_prune():
            raise optuna.TrialPruned


def objective(trial: optuna.Trial, env: str, timesteps: int) -> float:
    agent = PPO(
        "MlpPolicy",
        env,
        learning_rate=trial.suggest_float("learning_rate", 1e-5, 1e-2, log=True),
        n_steps=trial.suggest_categorical("n_steps", [128, 512, 2048]),
        n_epochs=trial.suggest_int("n_epochs", 1, 10),
        seed=trial.number,
    )
    evaluation = EvalCallback(
        env, callback_after_eval=Prune(trial), eval_freq=timesteps // EVALUATIONS, verbose=0
    )
    agent.learn(total_timesteps=timesteps, callback=evaluation, progress_bar=False)
    return evaluation.last_mean_reward


def main(argv: Sequence[str] | None = None) -> optuna.Study:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="CartPole-v1")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--timesteps", type=int, default=10_000, help="in each trial")
    args = parser.parse_args(argv)

    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=0),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
    )
    study.optimize(partial(objective, env=args.env, timesteps=args.timesteps), args.trials)
    pruned = study.get_trials(states=[optuna.trial.TrialState.PRUNED])
    print(f"Pruned {len(pruned)} of {args.trials} trials.")
    print(f"Best return: {study.best_value:.1f}, with {study.best_params}")
    return study


if __name__ == "__main__":
    main()
