"""Medians and spreads of repeated runs, printed as Markdown tables."""

import statistics
from typing import Callable

Figures = dict[str, float]


class Runs:
    def __init__(self) -> None:
        self.all: list[Figures] = []

    def median(self, name: str) -> float:
        return statistics.median(figures[name] for figures in self.all)

    def least(self, name: str) -> float:
        return min(figures[name] for figures in self.all)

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


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)
