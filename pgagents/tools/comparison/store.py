"""Finished runs on disk, so that a repeated comparison does only what is missing."""

import json
import re
from pathlib import Path

from pgagents.episode import Episode
from pgagents.saving.atomic import replacing
from pgagents.tools.comparison.fingerprint import fingerprint
from pgagents.tools.comparison.trial import Outcome, Run, Trial
from pgagents.version import VERSION


class Slot:
    """The place of one run's result. A changed setting or budget gets another place."""

    def __init__(self, folder: Path | None, label: str, trial: Trial) -> None:
        self.label, self.trial = label, trial
        self._record: Path | None = None
        if folder is not None:
            name = f"seed{trial.seed}-{fingerprint((VERSION, trial))}.json"
            self._record = folder / (re.sub(r"[^\w=-]+", "_", label)[:50] or "_") / name

    def recall(self) -> Run | None:
        """The finished run, if there is one. A damaged record counts as none."""
        if self._record is None:
            return None
        try:
            record = json.loads(self._record.read_bytes())
            history = tuple(Episode(*episode) for episode in record["history"])
            return self._run(Outcome(float(record["score"]), history))
        except FileNotFoundError, ValueError, LookupError, TypeError:
            return None

    def keep(self, outcome: Outcome) -> Run:
        if self._record is not None and outcome.error is None:
            with replacing(self._record.with_suffix(".zip")) as file:
                file.write(outcome.model)
            with replacing(self._record) as file:  # last, since it marks the run as finished
                file.write(
                    json.dumps({"score": outcome.score, "history": outcome.history}).encode()
                )
        return self._run(outcome)

    def _run(self, outcome: Outcome) -> Run:
        model = None
        if self._record is not None and outcome.error is None:
            model = str(self._record.with_suffix(".zip"))
        history = list(outcome.history)
        return Run(self.label, self.trial.seed, outcome.score, history, model, outcome.error)
