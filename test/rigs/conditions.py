"""Who records, by which capture, and on how busy a machine. A row of the suite "truth" runs under each."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Iterator, NamedTuple

from test.rigs import paths
from test.rigs.processes import let_run, running
from test.rigs.rights import with_perf_events
from test.rigs.tperf import confined
from test.rigs.workloads import built_once

# The first three are root's captures. A confined user gets the default, which can only be by stopping.
WAYS = "bpf", "perf", "stop", "confined"
# With perf events and no BPF, the default stops only the processes that need it: for a plain user, and for root.
MIXED_WAYS = "plain", "no_bpf"
LOADS = "quiet", "busy"


@contextlib.contextmanager
def busy_machine() -> Iterator[None]:
    """Twice as many busy threads as CPUs run during the block."""
    command = "setpriv", "--pdeathsig", "KILL", built_once("known.c", ()), "no_system_calls"
    with contextlib.ExitStack() as started:
        for process in [started.enter_context(running(*command)) for _ in range(2 * len(os.sched_getaffinity(0)))]:
            let_run(process.pid, 0.01)
        yield


class Condition(NamedTuple):
    way: str  # One of WAYS or MIXED_WAYS, or "root" for a command that has no captures.
    is_busy: bool

    @property
    def capture(self) -> str:
        return {"confined": "stop", **dict.fromkeys(MIXED_WAYS, "perf")}.get(self.way, self.way)

    def tperf(self, folder: Path, command: str) -> tuple[object, ...]:
        """The words up to the command's other flags."""
        if self.way == "plain":
            return *with_perf_events(folder), command
        if self.way == "no_bpf":
            return paths.OUT / "without_bpf", paths.OUT / "tperf", command
        if self.way != "confined":
            return paths.OUT / "tperf", command, *(("--capture", self.way) if self.way in WAYS else ())
        shutil.copy(paths.OUT / "libtperf_heap.so", folder)
        return *confined(folder), command

    def load(self) -> contextlib.AbstractContextManager[None]:
        return busy_machine() if self.is_busy else contextlib.nullcontext()


def conditions(ways: tuple[str, ...] = WAYS, loads: tuple[str, ...] = LOADS) -> dict[str, Condition]:
    """By names such as "stop-busy"."""
    return {f"{way}-{load}": Condition(way, load == "busy") for load in loads for way in ways}
