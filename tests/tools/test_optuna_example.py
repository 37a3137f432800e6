from optuna.trial import TrialState

from examples.tune_with_optuna import EVALUATIONS, main


def test_poor_trials_end_early_and_the_best_one_runs_in_full():
    study = main(["--trials", "12", "--timesteps", "1000"])
    pruned = study.get_trials(states=[TrialState.PRUNED])
    assert any(len(trial.intermediate_values) < EVALUATIONS for trial in pruned)
    assert list(study.best_trial.intermediate_values) == [200, 400, 600, 800, 1000]
    assert study.best_value == study.best_trial.intermediate_values[1000]
