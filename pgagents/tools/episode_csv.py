"""Reading an episode log, as `CSVLogger` wrote it or as a spreadsheet saved it again.

Semicolons or tabs, decimal commas, thousands separators, a title, blank rows, totals, extra columns
and sorted rows are all read. A cell that is not a number, or that could be two, is an error that
names its line.
"""

import csv
import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pgagents.arrays import Array
from pgagents.episode import CSV_COLUMNS

Row = tuple[int, dict[str, str]]  # a line's number, and its cells by column

COLUMNS = {name: name for name in CSV_COLUMNS}
COLUMNS |= {"r": "reward", "l": "length", "t": "seconds"}  # Stable-Baselines3's monitor.csv
COUNTS = ("episode", "length", "timesteps")
SUMMARY_ROW = re.compile(r"(grand |sub)?totals?|sum|mean|average|median|min|max", re.IGNORECASE)


class _BadCellError(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line = line


def read_episodes(path: Path) -> dict[str, Array]:
    """The known columns that the file has, always with `reward`, in the order of the episodes."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines(keepends=True)
    try:
        header_line, delimiter = _find_header(lines)
        rows = list(_rows(lines, header_line, delimiter))
        if not rows:
            raise ValueError("it has no episodes yet")
        return _in_order(_numbers(_without_empty_columns(rows), delimiter), path)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Cannot read {path}: {error}.") from None


def _column_names(cells: list[str]) -> list[str | None]:
    return [COLUMNS.get(cell.strip().lower()) for cell in cells]


def _find_header(lines: list[str]) -> tuple[int, str]:
    """The header's index, below any title, and the delimiter that it shows."""
    for index, line in enumerate(lines):
        for delimiter in ",;\t":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            if "reward" in _column_names(cells):
                return index, delimiter
    raise ValueError("no line is a header with a reward column. It must be a CSV file in UTF-8")


def _rows(lines: list[str], header_line: int, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True)
    names = _column_names(next(reader))
    for name in COLUMNS:
        if names.count(name) > 1:
            raise ValueError(f"it has {names.count(name)} columns named {name}")
    for raw in reader:
        line, cells = header_line + reader.line_num, [cell.strip() for cell in raw]
        first = next(filter(None, cells), "")
        if not first or first.startswith("# ") or SUMMARY_ROW.fullmatch(first.rstrip(":")):
            continue
        if _column_names(cells) == names:
            continue
        if any(cells[len(names) :]):
            raise _BadCellError(line, f"it has {len(cells)} cells, and the header {len(names)}")
        cells += [""] * len(names)
        known = {name: cell for name, cell in zip(names, cells, strict=False) if name}
        if any(known.values()):
            yield line, known


def _without_empty_columns(rows: list[Row]) -> list[Row]:
    kept = [name for name in rows[0][1] if name == "reward" or any(row[1][name] for row in rows)]
    return [(line, {name: cells[name] for name in kept}) for line, cells in rows]


def _numbers(rows: list[Row], delimiter: str) -> dict[str, Array]:
    """Read with the decimal mark that fits every cell."""
    readings, failures = [], []
    for mark in ".,":
        try:
            readings.append([[_number(row, name, mark) for name in row[1]] for row in rows])
        except _BadCellError as error:
            failures.append(error)
    if not readings:
        raise max(failures, key=lambda failure: failure.line)
    if delimiter != "," and readings[0] != readings[-1]:
        line = next(row[0] for row, a, b in zip(rows, *readings, strict=True) if a != b)
        raise _BadCellError(
            line,
            "its dots or commas could mark either decimals or thousands. Save the file with "
            "commas between the cells and dots for decimals",
        )
    return dict(zip(rows[0][1], np.array(readings[0]).T, strict=True))


def _number(row: Row, column: str, mark: str) -> float:
    line, cell = row[0], row[1][column]
    text = cell.replace("−", "-")
    separator = rf"[{'.' if mark == ',' else ','}\s'’]"
    whole = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+|\d*"
    if re.fullmatch(rf"[+-]?(?:{whole})(?:[{mark}]\d*)?(?<=[\d{mark}])(?:[eE][+-]?\d+)?", text):
        digits = re.sub(separator, "", text).replace(mark, ".")
        value = float(digits) if digits.strip("+-.")[:1].isdigit() else math.nan
        if math.isfinite(value) and (column not in COUNTS or (value.is_integer() and value >= 0)):
            return value
    kind = "a whole number" if column in COUNTS else "a number"
    raise _BadCellError(line, f"{column} is {cell[:40]!r}, which is not {kind}")


def _in_order(columns: dict[str, Array], path: Path) -> dict[str, Array]:
    """Undo a spreadsheet's sorting. A run resumed from an older save repeats episode numbers."""
    order = np.arange(len(columns["reward"]))
    if "episode" in columns:
        order = _latest_branch(columns["episode"])
        if dropped := len(columns["reward"]) - len(order):
            message = (
                f"{path} goes back to an earlier episode; {dropped} replaced rows are left out."
            )
            warnings.warn(message, stacklevel=2)
    elif clock := next((name for name in ("timesteps", "seconds") if name in columns), None):
        order = np.argsort(columns[clock], kind="stable")
    ordered = {name: values[order] for name, values in columns.items()}
    if (np.diff(ordered.get("timesteps", [])) < 0).any():
        raise ValueError("its timesteps go backwards, so it holds more than one run")
    return ordered


def _latest_branch(numbers: Array) -> Array:
    """The rows in order of episode, without those that a resumed run went back on."""
    distinct, first_rows = np.unique(numbers, return_index=True)
    if len(distinct) == len(numbers):
        return first_rows
    if np.isin(np.flatnonzero(np.diff(numbers) < 0) + 1, first_rows).any():
        raise ValueError("it repeats episode numbers and has been sorted, so its runs are mixed")
    least_later = np.minimum.accumulate(np.r_[numbers[1:], [np.inf]][::-1])[::-1]
    return np.flatnonzero(numbers < least_later)
