"""Works through a section's entries, leaving out those that the results file already has."""

import traceback

from .results import Results
from .sections import SECTIONS
from .selection import Entry, Selection
from .standings import is_owed_a_rerun


def selected(section: str, selection: Selection) -> list[Entry]:
    return [entry for entry in SECTIONS[section].entries(selection) if selection.wants(entry)]


def forget(section: str, selection: Selection, results: Results) -> None:
    entries = selected(section, selection)
    for row in results.select(section=section):
        if Entry.of(row) in entries:
            results.forget(row)


def run(section: str, selection: Selection, results: Results) -> int:
    """Measure what is missing, and return how many entries raised an error."""
    entries, failed = selected(section, selection), set()
    while True:
        rows = results.select(section=section)  # Another command may be adding to the file.
        settled = failed | {Entry.of(row) for row in rows if not is_owed_a_rerun(row, rows)}
        entry = next((entry for entry in entries if entry not in settled), None)
        if entry is None:
            return len(failed)
        heading = f"{section}  {entry.task}  {entry.contender}  seed {entry.seed}:"
        try:
            figures = SECTIONS[section].measure(entry, rows, selection.short)
        except Exception:
            failed.add(entry)
            print(heading, "FAILED", traceback.format_exc(), flush=True)
        else:
            results.add({"section": section, **entry._asdict(), **figures})
            print(heading, summary(figures), flush=True)


def summary(figures: dict) -> str:
    return "  ".join(
        f"{name}={value:.5g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in figures.items()
        if not isinstance(value, list)
    )
