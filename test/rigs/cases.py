"""A test is a function named test_*, which takes an empty folder. It may return figures to print."""

from pathlib import Path
from typing import Any, Callable, Sequence, TypeVar

Function = TypeVar("Function", bound=Callable[..., object])


class CannotRun(Exception):
    """This machine lacks what the test needs. In CI that is a failure."""


def each(**variants: Any) -> Callable[[Function], Function]:
    """Runs a test once for each value, which follows the folder. A tuple is several arguments."""
    def mark(function: Function) -> Function:
        setattr(function, "variants",
                {name: value if isinstance(value, tuple) else (value,) for name, value in variants.items()})
        return function
    return mark


def suites(*names: str, only: Sequence[str] = ()) -> Callable[[Function], Function]:
    """Puts a test into these suites, or `only` those of its variants. test/README.md says what each asks of a test."""
    def mark(function: Function) -> Function:
        setattr(function, "suites", {**getattr(function, "suites", {}), **dict.fromkeys(names, only)})
        return function
    return mark


def call(function: Callable[..., object], arguments: tuple[Any, ...], folder: Path) -> object:
    return function(folder, *arguments)
