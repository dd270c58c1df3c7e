"""The heap profiler in a running process, beside heaptrack and memray."""

import argparse
import functools
import os
import re
import signal
import time
from pathlib import Path

from test.bench.measure import Command, Work
from test.bench.table import Figures, heading, in_turn, row, target
from test.rigs import paths
from test.rigs.processes import ready, run, running
from test.rigs.workloads import program

HEAP = paths.OUT / "tperf", "heap"
PYTHON = paths.RIGS / "memray/bin/python3"
TIMED_PYTHON = """
import runpy, sys, time
print("ready", flush=True), input()
sys.argv, start = sys.argv[1:], time.monotonic()
runpy.run_path(sys.argv[0])
print("took", int((time.monotonic() - start) * 1e6))
"""
TIMED_PERL = """
use Time::HiRes 'time';
$| = 1; print "ready\\n"; <STDIN>;
my $start = time;
for (1 .. 400) { my %words = map { ("w$_", [$_, 'x' x ($_ % 300)]) } 1 .. 2000; my $text = join ' ', sort keys %words; }
printf "took %d\\n", (time - $start) * 1e6;
"""
LEAKS: dict[str, Command] = {
    "Python with numpy": (PYTHON, "-c", """
import numpy, time
kept = []
print("ready", flush=True)
while True:
    kept.append((numpy.ones(20000) * 2, [{"id": str(number)} for number in range(300)]))
    time.sleep(0.005)"""),
    "Node": ("node", "-e", """
const kept = [];
console.log('ready');
setInterval(() => kept.push(Buffer.alloc(100000, 1), Array.from({length: 2000}, (_, id) => ({id}))), 5);""")}


def own_time(folder: Path, command: Command, attaches: bool = False) -> Figures:
    """The program times its work, which starts when it has input."""
    with ready(*command, cwd=folder) as process:
        with running(*(*HEAP, "-q", "-p", process.pid) if attaches else ("true",), cwd=folder) as profiler:
            time.sleep(0.3)
            output = process.communicate("\n")[0]
            profiler.wait()
    return {"s": int(re.findall(r"took (\d+)", output)[0]) / 1e6}


def longest_pause(folder: Path, grows: Path, attaches: bool) -> Figures:
    with ready(grows, "watches_clock") as process:
        run(*(*HEAP, "-q", "-t", "10ms", "-p", process.pid) if attaches else ("sleep", 0.03), cwd=folder)
        process.send_signal(signal.SIGTERM)
        return {"ms": int(process.communicate()[0]) / 1000}


def explained(folder: Path, command: Command) -> Figures:
    with ready(*command) as process:
        time.sleep(1)
        log = run(*HEAP, "-t", "4s", "-p", process.pid, cwd=folder).stderr
    grown, \
        found = (float(mib) for mib in re.findall(r"grown by ([\d.]+) MiB, and the profile explained ([\d.]+) MiB", log)[0])
    return {"percent": 100 * found / grown}


def attach(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder = works["python3"].folder
    grows, python = program(folder, source="grows.c"), ("-c", TIMED_PYTHON, paths.WORKLOADS / "interpreter.py", 1000, 12)
    heaptrack, memray = ("heaptrack", "--raw", "-o", "heaptrack"), (PYTHON, "-m", "memray", "run", "-qf", "--native")
    (folder / "timed.pl").write_text(TIMED_PERL)
    heading("Slowdown while attached", "Work", "Alone s", "tperf adds s", "Peer", "It adds s", "Ratio", "Target")
    for name, command, peer, theirs, bound in (
            (f"{os.cpu_count()} threads in malloc", (grows, "timed", 0, os.cpu_count()), "heaptrack", heaptrack, "1/5"),
            ("perl", ("perl", "timed.pl"), "heaptrack", heaptrack, "1/5"),
            ("python3", (PYTHON, *python), "memray", memray, "1/2")):
        under_peer = (*theirs, "-o", "memray.bin", *python) if peer == "memray" else (*theirs, *command)
        alone, ours, other = in_turn(
            options.runs, alone=functools.partial(own_time, folder, command),
            ours=functools.partial(own_time, folder, command, True),
            other=functools.partial(own_time, folder, under_peer)).values()
        added, their_added = (runs.median("s") - alone.median("s") for runs in (ours, other))
        row(name, alone.show("s", ".2f"), f"{added:.2f}", peer, f"{their_added:.2f}", f"{added / their_added:.2f}",
            target(added / their_added, at_most=bound))
    heading("Attaching", "Figure", "Value", "Target")
    plain, paused = in_turn(20, **{name: functools.partial(longest_pause, folder, grows, name == "paused")
                                   for name in ("plain", "paused")}).values()
    worst = max(figures["ms"] for figures in paused.all)
    row("The longest pause of a busy thread in 20 attaches, ms", f"{worst:.1f}", target(worst, at_most=20))
    row("The same with no attach", f"{max(figures['ms'] for figures in plain.all):.1f}", "")
    server: Command = (program(folder, source="leaky_server.cc"),)
    for name, leak in {**LEAKS, "a C++ server": server}.items():
        percent = explained(folder, leak)["percent"]
        row(f"Explained % of the growth, {name}", f"{percent:.0f}", target(percent, at_least=90))
