"""The benchmark's sections.

Each has ``entries(selection)``, which lists its measurements, and ``measure(entry, rows, short)``,
which takes one and returns its figures. ``rows`` are the section's results so far.
"""

from . import (
    ablation,
    cold_start,
    env_share,
    few_steps,
    head_starts,
    interfaces,
    long_run,
    pictures,
    race,
    scores,
    stays_solved,
    stopping,
    wide,
)

SECTIONS = {
    "race": race,
    "wide": wide,
    "few-steps": few_steps,
    "pictures": pictures,
    "ablation": ablation,
    "stays-solved": stays_solved,
    "stopping": stopping,
    "head-starts": head_starts,
    "scores": scores,
    "long-run": long_run,
    "env-share": env_share,
    "interfaces": interfaces,
    "cold-start": cold_start,
}
