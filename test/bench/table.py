"""Medians and spreads of repeated runs, printed as Markdown tables."""

import re
import statistics
from fractions import Fraction
from pathlib import Path
from typing import Callable

Figures = dict[str, float]
PRINTED: dict[str, list[str]] = {}  # The lines of each table so far, by its title.


class Runs:
    def __init__(self) -> None:
        self.all: list[Figures] = []

    def median(self, name: str) -> float:
        return statistics.median(figures[name] for figures in self.all)

    def sum(self, name: str) -> float:
        return sum(figures[name] for figures in self.all)

    def show(self, name: str, form: str = ".1f") -> str:
        """The median, and half the range as a share of it."""
        values, median = [figures[name] for figures in self.all], self.median(name)
        spread = (max(values) - min(values)) / 2 / abs(median) if median else 0
        return f"{median:{form}}" + (f" ±{spread:.0%}" if spread >= 0.02 else "")


def in_turn(count: int, **measures: Callable[[], Figures]) -> dict[str, Runs]:
    """Takes turns, so that a drift of the machine touches each alike."""
    results = {name: Runs() for name in measures}
    for _ in range(count):
        for name, measure in measures.items():
            results[name].all.append(measure())
    return results


def target(value: float, *, at_most: object = None, at_least: object = None) -> str:
    """A cell with the bound, which is a number or a fraction, and with a word if the value is beyond it."""
    bound = at_least if at_most is None else at_most
    is_met = value >= Fraction(str(bound)) if at_most is None else value <= Fraction(str(bound))
    return f"{bound}" if is_met else f"{bound}, missed"


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    PRINTED[title] = []
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    line = "| " + " | ".join(str(cell) for cell in cells) + " |"
    next(reversed(PRINTED.values())).append(line)
    print(line, flush=True)


def list_missed_targets() -> None:
    """A row is known by its first cell, and by its rate and profiler if it has them."""
    tables = {title: [line[2:-2].split(" | ") for line in lines] for title, lines in PRINTED.items()}
    heading("Missed targets", "Table", "Row", "Target")
    for title, (columns, _, *rows) in tables.items():
        link = f"[{title}](#{re.sub('[^a-z0-9 ]', '', title.lower()).replace(' ', '-')})"
        for cells in rows:
            if missed := [cell.removesuffix(", missed") for cell in cells if cell.endswith(", missed")]:
                rate = f" at {cells[1]} Hz" if columns[1] == "Hz" else ""
                row(link, cells[0] + rate + (f": {cells[2]}" if "Profiler" in columns else ""), " and ".join(missed))


def put_into(path: Path) -> list[str]:
    """Each table replaces the first one under the heading that has its title. Returns the titles that are not there."""
    text, absent = path.read_text(), []
    for title, lines in PRINTED.items():
        if found := re.search(rf"^#+ {re.escape(title)}\n(?:(?![#|]).*\n)*((?:\|.*\n)+)", text, re.MULTILINE):
            text = text[:found.start(1)] + "\n".join(lines) + "\n" + text[found.end(1):]
        else:
            absent.append(title)
    path.write_text(text)
    return absent
