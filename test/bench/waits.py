"""What a profile of waits costs: for a busy server, and with very many tasks."""

import argparse
import functools
import os
import shutil
import signal
import time
from pathlib import Path

from test.bench.measure import Command, Work, noting_peak, timed
from test.bench.table import Figures, heading, in_turn, row, target
from test.rigs import paths
from test.rigs.processes import cpu_seconds, ready, run, running, wait_until
from test.rigs.workloads import compile_go

WALL = paths.OUT / "tperf", "record", "-q", "--wall"


def redis_request(folder: Path, clients: int, is_profiled: bool) -> Figures:
    """Debian's package of tools has the server under another name, and starts no service."""
    requests, socket = 150000, folder / "redis.socket"
    server = shutil.copy(str(shutil.which("redis-check-rdb")), folder / "redis-server")
    socket.unlink(missing_ok=True)
    first, *_, last = sorted(os.sched_getaffinity(0))
    with running("taskset", "-c", first, server, "--port", 0, "--unixsocket", socket, "--save", "", cwd=folder) as redis:
        wait_until(socket.exists)
        with running(*(*WALL, "-p", redis.pid) if is_profiled else ("sleep", 600), cwd=folder) as profiler:
            time.sleep(0.4)
            start = cpu_seconds(redis.pid)
            run("taskset", "-c", last, "redis-benchmark", "-s", socket, "-t", "get", "-c", clients, "-n", requests)
            used = cpu_seconds(redis.pid) - start
            profiler.send_signal(signal.SIGINT)
            profiler.wait()
    return {"ns": used / requests * 1e9}


def parked(folder: Path, command: Command) -> Figures:
    """The start is left out, by the difference of two lengths."""
    with ready(*command) as process:
        short, long = (timed((*noting_peak(folder), *WALL, "-t", f"{seconds}s", "-p", process.pid), folder)["cpu"]
                       for seconds in (1, 4))
        look = timed((paths.OUT / "tperf", "stacks", process.pid), folder)["cpu"]
    return {"share": (long - short) / 3 * 100, "mb": int((folder / "peak").read_text()) / 1024, "look": look}


def waits(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder = works["python3"].folder
    heading("Redis under the wall clock", "Clients", "ns of CPU a request, alone", "With `--wall`", "Added %", "Target")
    for clients in 8, 50:
        alone, ours = in_turn(options.runs + 2, **{name: functools.partial(redis_request, folder, clients, name == "ours")
                                                   for name in ("alone", "ours")}).values()
        added = 100 * (ours.median("ns") / alone.median("ns") - 1)
        row(clients, alone.show("ns", ".0f"), ours.show("ns", ".0f"), f"{added:.1f}", target(added, at_most=10))
    heading("Parked tasks", "Work", "% of a core", "Target", "Peak MB", "µs a task in `tperf stacks`")
    commands: dict[str, Command] = {
        "goroutines": (compile_go(folder / "goroutines", source="goroutines.go"), "parked", "10m"),
        "tasks of asyncio": ("/usr/bin/python3", paths.WORKLOADS / "tasks.py", "parked", 600)}
    for name, command in commands.items():
        for count in 10000, 100000:
            figures = parked(folder, (*command, count))
            share = (f"{figures['share']:.1f}", target(figures["share"], at_most=5)) if count == 10000 else ("", "")
            row(f"{count:,} {name}", *share, f"{figures['mb']:.0f}",
                f"{figures['look'] / count * 1e6:.1f}")
