"""The benchmark. docs/performance.md explains its tables."""

import argparse
import functools
import os
import re
import sys
import tempfile
import time
from pathlib import Path

from test.bench.attach import attach
from test.bench.capture import capture
from test.bench.change import change
from test.bench.command import command, dwarf
from test.bench.daemon import daemon
from test.bench.heap import heap
from test.bench.measure import Work, make_works, timed, under_producer
from test.bench.node import node
from test.bench.reports import page, report
from test.bench.runtimes import runtimes
from test.bench.scripts import scripts
from test.bench.stop import stop
from test.bench.table import Figures, heading, in_turn, list_missed_targets, put_into, row
from test.bench.waits import waits
from test.rigs import host, paths
from test.rigs.processes import run
from test.rigs.tperf import as_nobody
from test.rigs.workloads import compiler_command, python_command

Works = dict[str, Work]


def without_root(work: Work) -> Figures:
    log = run(*as_nobody(work.folder), "record", "-o", "nobody.pftrace", "--", *work.command, cwd=work.folder).stderr
    return {"lost": int(re.findall(r"and lost (\d+)", log)[0])}


def loss(works: Works, options: argparse.Namespace) -> None:
    folder, (crowd, *_) = works["threads"]
    cpus = len(os.sched_getaffinity(0))
    busy = Work(folder, (crowd, 1, cpus, 1000, 200000 * cpus))
    results = in_turn(options.runs, nobody=functools.partial(without_root, busy),
                      crowded=functools.partial(without_root, works["threads"]),
                      slow=functools.partial(under_producer, busy, 100),
                      true=functools.partial(timed, (paths.OUT / "tperf", "record", "--", "true"), folder))
    heading("Loss and overhead", "Figure", "Value")
    for title, name in ("a busy thread on every core", "nobody"), ("64 busy threads", "crowded"):
        row(f"Samples lost at 1 kHz without root, {title}, in all runs", f"{results[name].sum('lost'):.0f}")
    row("The daemon's CPU at 100 Hz, every core busy, % of the machine", results["slow"].show("share", ".2f"))
    row("`tperf record -- true`, seconds", results["true"].show("wall", ".3f"))


def replay(works: Works, options: argparse.Namespace) -> None:
    """Once is enough, since each figure is already the best of three passes."""
    def measure(*words: str) -> Figures:
        lines = run(paths.OUT / "replay", "time", 3, *words).stdout.splitlines()
        figures = {name: float(value) for name, value in (line.split() for line in lines)}
        return {**figures, "times_libunwind": figures["libunwind_ns"] / figures["unwinding_ns"]}

    with tempfile.TemporaryDirectory() as folder:
        results = {"python3": measure(*python_command(60)), "cc1plus": measure(*compiler_command(Path(folder)))}
    heading("Each stage alone", "Figure", *results)
    for name in results["python3"]:
        row(name.replace("_", " "), *(f"{figures[name]:.0f}" for figures in results.values()))


def growth(works: Works, options: argparse.Namespace) -> None:
    folder, (crowd, *_) = works["threads"]
    shapes = {"Base: 5 processes of 4 threads, 200 paths": (5, 4, 200, 200000),
              "Ten times the threads": (5, 40, 200, 200000), "Ten times the processes": (50, 4, 200, 200000),
              "Ten times the paths": (5, 4, 2000, 200000)}
    results = in_turn(options.runs, **{
        name: functools.partial(under_producer, Work(folder, (crowd, *shape)), 10000) for name, shape in shapes.items()})
    base = next(iter(results.values())).median("running_us")
    heading("Growth", "Shape", "µs a sample", "Change", "Peak MB")
    for name, runs in results.items():
        row(name, runs.show("running_us"), f"{runs.median('running_us') / base - 1:+.0%}", runs.show("peak_mb"))


SECTIONS = {section.__name__: section
            for section in (command, dwarf, daemon, capture, stop, runtimes, node, scripts, loss, growth, replay, report,
                            page, change, waits, heap, attach)}


def main() -> None:
    parser = argparse.ArgumentParser("tools/bench")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"default: {' '.join(SECTIONS)}")
    parser.add_argument("--runs", type=int, default=3, help="of each measurement; default: 3")
    parser.add_argument("--producer", type=Path, action="append", default=[], metavar="PATH",
                        help="another linux.perf producer for the section daemon")
    parser.add_argument("--into", type=Path, metavar="FILE", help="also put the tables under their headings in this file")
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"there is no section {unknown.pop()}; choose from: {' '.join(SECTIONS)}")
    host.clear_environment()
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    heading("The machine", "CPUs", "Linux", "perf", "Runs")
    row(f"{os.cpu_count()} of {model[0]}", os.uname().release, run("perf", "--version").stdout.split()[-1], options.runs)
    with tempfile.TemporaryDirectory(prefix="tperf-") as folder, tempfile.TemporaryDirectory(prefix="tperf-cache-") as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        works = make_works(Path(folder))
        for name in options.sections or SECTIONS:
            start = time.monotonic()
            SECTIONS[name](works, options)
            print(f"The section {name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
            if options.into:
                put_into(options.into)  # A later section may fail.
    if not options.sections:
        list_missed_targets()
    for title in put_into(options.into) if options.into else ():
        print(f"{options.into} has no table under a heading '{title}'", file=sys.stderr)


if __name__ == "__main__":
    main()
