"""Notices when the host of a virtual machine takes a CPU away, or the kernel moves pages.

A host that caps its guest's CPU time stops a CPU for 100 ms at once. Samples are then missing or lost, through no
fault of ours. The guest's kernel counts that time as stolen. A page that the kernel is moving, to compact its memory, is
not resident for that moment, and so a sample cannot have the stack in it."""

import os
import threading
from pathlib import Path

LOOK_EVERY_SECONDS = 0.05
SHORTEST_STALL_MS = 50


class TooFewSamples(AssertionError):
    """The only failure that a stall excuses. A test checks what its samples say before it checks how many they are."""


def check_enough(count: float, at_least: float, detail: object = "") -> None:
    if count < at_least:
        raise TooFewSamples(f"{count:g} of at least {at_least:g}\n{detail}")


def stolen_ms() -> list[float]:
    """For each CPU."""
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines()[1:])
    return [int(row[8]) * 1000 / os.sysconf("SC_CLK_TCK") for row in rows if row[0].startswith("cpu")]


def moved_pages() -> int:
    counts = dict(line.split() for line in Path("/proc/vmstat").read_text().splitlines())
    return int(counts.get("pgmigrate_success", 0))


class Stalls:
    """Counts those that fall within a `with` block. Time that is stolen a little at a time is no stall."""

    def __init__(self) -> None:
        self.count = 0
        self.before = stolen_ms()
        self.moved_before = moved_pages()
        self.has_ended = threading.Event()
        self.watcher = threading.Thread(target=self.watch)

    def look(self) -> None:
        now = stolen_ms()
        self.count += sum(new - old >= SHORTEST_STALL_MS for old, new in zip(self.before, now))
        self.before = now

    def watch(self) -> None:
        while not self.has_ended.wait(LOOK_EVERY_SECONDS):
            self.look()
        self.look()

    def __enter__(self) -> "Stalls":
        self.watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.has_ended.set()
        self.watcher.join()
        self.count += moved_pages() > self.moved_before
