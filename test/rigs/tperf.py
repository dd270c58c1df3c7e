"""Runs the tperf command."""

import shutil
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

from test.rigs import paths
from test.rigs.processes import AS_PLAIN_USER, has_root, run
from test.rigs.trace import Stack, Trace

# For a test that needs an exact count. A timer of the task's own runs only while the task does, but
# that of a whole CPU hits a task that shares the CPU by chance. The capture by stopping always goes by CPU time.
BY_CPU_TIME = ("--inherit",) if has_root() else ()
CHOICES_OF_RATE = {"-F", "-e", "-c", "--period", "--off-cpu", "--wall"}


def tperf(*arguments: object, **options: Any) -> "subprocess.CompletedProcess[Any]":
    return run(paths.OUT / "tperf", *arguments, **options)


def record(folder: Path, *command: object, flags: tuple[object, ...] = (), name: str = "out",
           **options: Any) -> Trace:
    """Without root the capture may be by stopping, whose usual rate is lower. Tests expect that of perf events."""
    if not has_root() and CHOICES_OF_RATE.isdisjoint(flags):
        flags = "-F", 997, *flags
    path = folder / f"{name}.pftrace"
    return Trace(path, tperf("record", "-o", path, *flags, "--", *command, cwd=folder, **options).stderr)


def as_nobody(folder: Path) -> tuple[object, ...]:
    """The command for tperf with no privileges."""
    folder.chmod(0o777)
    return *AS_PLAIN_USER, shutil.copy(paths.OUT / "tperf", folder)


def confined(folder: Path, *also_refused: str) -> tuple[object, ...]:
    """The command for tperf as in a default container: no privileges, and neither perf events nor BPF."""
    refusals = [word for call in ("perf_event_open", *also_refused) for word in ("--nor", call)]
    return paths.OUT / "without_bpf", *refusals, *as_nobody(folder)


def record_with(launcher: tuple[object, ...], folder: Path, *arguments: object, **options: Any) -> Trace:
    """`launcher` ends with a tperf. The trace's log also has what the command printed."""
    result = run(*launcher, "record", *arguments, cwd=folder, **options)
    return Trace(folder / "tperf.pftrace", result.stderr + result.stdout)


def folded(path: Path, *flags: object) -> Counter[Stack]:
    lines = tperf("report", "-f", "folded", *flags, path).stdout.splitlines()
    return Counter({tuple(stack.split(";")): int(weight)
                    for stack, _, weight in (line.rpartition(" ") for line in lines)})
