"""The targets of the capture by stopping and of `tperf stacks`, each beside a peer in the same run."""

import argparse
import contextlib
import functools
import subprocess
import time
from pathlib import Path
from typing import Iterator

from test.bench.measure import Work, timed
from test.bench.runtimes import ours, py_spy, slowdowns
from test.bench.table import Figures, heading, in_turn, row, target
from test.rigs import paths
from test.rigs.processes import children, cpu_seconds, running
from test.rigs.workloads import program

STOP = "--capture", "stop"


@contextlib.contextmanager
def idle_threads(folder: Path, count: int) -> Iterator[int]:
    with running(program(folder, "-g", source="stuck.c"), "idlers", 0, count, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        yield process.pid


def watching(folder: Path, pid: int) -> Figures:
    """The share of a core over five seconds, from our start."""
    with running(*ours(folder, *STOP, "--wall", "-F", 100), "-p", pid) as recorder:
        time.sleep(5)
        return {"share": 100 * sum(map(cpu_seconds, (recorder.pid, *children(recorder.pid)))) / 5}


def stop(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder = works["python3"].folder
    heading("Capture by stopping", "Figure", "tperf", "Peer", "Ratio", "Target")
    slowed = slowdowns(options.runs, native=ours(folder, *STOP, "--no-runtimes"),
                       python=ours(folder, *STOP, "-F", 1000), spy=py_spy(folder, "--native"))
    row("A busy thread held up at the default rate, % of its time", f"{slowed['native']:.1f}", "", "",
        target(slowed["native"], at_most=2))
    row("Python held up at 1 kHz, %, beside `py-spy record --native`", f"{slowed['python']:.1f}", f"{slowed['spy']:.1f}",
        f"{slowed['python'] / slowed['spy']:.2f}", target(slowed["python"] / slowed["spy"], at_most=0.25))
    with idle_threads(folder, 1000) as pid:
        cost = in_turn(options.runs, wall=functools.partial(watching, folder, pid))["wall"]
    row("Our CPU with `--wall` at 100 Hz on 1,000 idle threads, % of a core", cost.show("share"), "", "",
        target(cost.median("share"), at_most=5))
    with idle_threads(folder, 200) as pid:
        commands = {"ours": (paths.OUT / "tperf", "stacks", pid), "eu-stack": ("eu-stack", "-i", "-s", "-p", pid),
                    "gdb": ("gdb", "-nx", "-batch", "-ex", "thread apply all bt", "-p", pid)}
        runs = in_turn(2 * options.runs + 1, **{name: functools.partial(timed, command, folder)
                                                for name, command in commands.items()})
    for peer, bound in ("gdb", 0.1), ("eu-stack", 1):
        ratio = runs["ours"].median("wall") / runs[peer].median("wall")
        row(f"`tperf stacks` on 200 threads, seconds, beside {peer}", runs["ours"].show("wall", ".3f"),
            runs[peer].show("wall", ".3f"), f"{ratio:.2f}", target(ratio, at_most=bound))
