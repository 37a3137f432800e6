"""Numbers and tables as Markdown."""

import math
from collections.abc import Iterable, Sequence


def number(value: float, unit: str = "") -> str:
    """Three significant digits, or a dash where there is no finite figure."""
    if not math.isfinite(value):
        return "-"
    rounded = float(f"{value:.3g}")
    return (f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}") + unit


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join(lines) if len(lines) > 2 else ""
