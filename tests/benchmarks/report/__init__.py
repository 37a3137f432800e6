"""Turns the results file into Markdown tables and a picture of the learning curves."""

from pathlib import Path

from ..results import Results
from . import few_steps, pictures, projects, tables, targets, wide

CURVES = "benchmark-curves.png"
TABLES = "benchmark-tables.md"
FIRST_TUNING_SEED = 100


def write(results: Results, directory: Path) -> str:
    """Write both files, and return the Markdown."""
    from .curves import draw  # Imports matplotlib, which no measurement needs.

    all_rows = results.select()
    rows = [row for row in all_rows if row.get("seed", 0) < FIRST_TUNING_SEED]
    tuning = [row for row in all_rows if row.get("seed", 0) >= FIRST_TUNING_SEED]

    def section(name: str, source: list[dict] = rows) -> list[dict]:
        return [row for row in source if row["section"] == name]

    runs = section("race")
    directory.mkdir(parents=True, exist_ok=True)
    drawn = draw(runs, directory / CURVES)
    parts = {
        "Targets": targets.table_of(section),
        "The wide suite": wide.scores(section("wide")),
        "Few steps": few_steps.tables(section("few-steps")),
        "Pictures and workers": pictures.tables(section("pictures")),
        "Stopping": projects.stopping(section("stopping")),
        "Fine-tuning": projects.fine_tuning(section("head-starts")),
        "Imitation": projects.imitation(section("head-starts")),
        "What each part is worth": wide.ablations(section("ablation")),
        "Time to solve": tables.race(runs, "five"),
        "Memory": tables.race(runs, "memory"),
        "Other tasks and units": tables.race(runs, "others"),
        "Tuning seeds": tables.race(section("race", tuning), "five", "memory", "others"),
        "Tuning seeds, wide suite": wide.scores(section("wide", tuning)),
        "Every seed of the race": tables.race_seeds(runs),
        "Learning curves": f"![Learning curves]({CURVES})" if drawn else "",
        "Staying solved": tables.stays_solved(section("stays-solved")),
        "Discrete observations": tables.table_scores(section("scores")),
        "The online agent": tables.online_scores(section("scores")),
        "Long runs": tables.long_run(section("long-run")),
        "Time in the env": tables.env_share(section("env-share")),
        "Interfaces": tables.interfaces(section("interfaces")),
        "A cold process": tables.cold_start(section("cold-start")),
        "Hardware": "".join(row["text"] for row in section("machine")),
        "The machine's pace": tables.pace(runs),
    }
    text = "\n".join(f"## {title}\n\n{body}\n" for title, body in parts.items() if body)
    (directory / TABLES).write_text(text, encoding="utf-8")
    return text
