"""The benchmark. docs/performance.md explains its tables."""

import argparse
import functools
import os
import re
import tempfile
from pathlib import Path
from typing import Callable

from test.bench.capture import capture
from test.bench.heap import heap
from test.bench.measure import Work, make_works, timed, under_perf, under_producer
from test.bench.reports import page, report
from test.bench.runtimes import runtimes
from test.bench.stop import stop
from test.bench.table import Figures, Runs, heading, in_turn, row
from test.rigs import host, paths
from test.rigs.processes import run
from test.rigs.tperf import as_nobody
from test.rigs.workloads import compiler_command, python_command

LARGE_RING = "ring_buffer_pages: 8192 ring_buffer_read_period_ms: 10"
Works = dict[str, Work]


def slowdown(runs: Runs, alone: Runs) -> str:
    """Of the fastest runs, which the machine has disturbed least."""
    return f"{runs.least('wall') / alone.least('wall') - 1:+.0%}"


def peers(works: Works, options: argparse.Namespace) -> None:
    heading("Beside perf", "Work", "Hz", "Profiler", "µs a whole stack", "Times ours", "Delivered %", "Whole %",
            "Slowdown", "Peak MB", "Locked MB", "Bytes a sample", "Stop ms")
    for name, work in works.items():
        for hz in 100, 1000, 10000:
            measures: dict[str, Callable[[], Figures]] = {
                "alone": functools.partial(timed, work.command, work.folder),
                "tperf": functools.partial(under_producer, work, hz), "perf": functools.partial(under_perf, work, hz)}
            for path in options.producer:
                measures[str(path)] = functools.partial(under_producer, work, hz, path.resolve())
            results = in_turn(options.runs, **measures)
            alone = results.pop("alone")
            for profiler, runs in results.items():
                row(name, hz, profiler, runs.show("us"), f"{runs.median('us') / results['tperf'].median('us'):.1f}",
                    runs.show("delivered", ".0f"), runs.show("whole"), slowdown(runs, alone),
                    *(runs.show(key, ".0f") for key in ("peak_mb", "locked_mb", "bytes", "stop_ms")))


def bystander(works: Works, options: argparse.Namespace) -> None:
    heading("A bystander, out of scope", "Hz", "Slowdown of python3")
    work = works["python3"]
    results = in_turn(options.runs, alone=functools.partial(timed, work.command, work.folder), **{
        str(hz): functools.partial(under_producer, work, hz, is_bystander=True) for hz in (100, 1000, 10000)})
    alone = results.pop("alone")
    for hz, runs in results.items():
        row(hz, slowdown(runs, alone))


def cost(works: Works, options: argparse.Namespace) -> None:
    heading("At 10 kHz, with a large ring and no interning restarts", "Work", "µs a sample", "perf", "Ratio",
            "Loop µs", "Unwinder µs", "Peak MB", "Helper MB", "Bytes a sample")
    for name in "python3", "cc1plus":
        ours, theirs = in_turn(options.runs, ours=functools.partial(
            under_producer, works[name], 10000, extra=LARGE_RING, options="restart_kb=0 restart_ms=0"),
            perf=functools.partial(under_perf, works[name], 10000)).values()
        row(name, ours.show("running_us"), theirs.show("sample_us"),
            f"{theirs.median('sample_us') / ours.median('running_us'):.1f}",
            *(ours.show(key) for key in ("loop_us", "unwinder_us")),
            *(ours.show(key, ".0f") for key in ("peak_mb", "helper_mb", "bytes")))


def without_root(work: Work) -> Figures:
    log = run(*as_nobody(work.folder), "record", "-o", "nobody.pftrace", "--", *work.command, cwd=work.folder).stderr
    return {"lost": int(re.findall(r"and lost (\d+)", log)[0])}


def targets(works: Works, options: argparse.Namespace) -> None:
    folder, (crowd, *_) = works["threads"]
    cpus = len(os.sched_getaffinity(0))
    busy = Work(folder, (crowd, 1, cpus, 1000, 800000 * cpus))  # For ten seconds, so that the start counts little.
    results = in_turn(options.runs, fast=functools.partial(under_producer, works["python3"], 10000),
                      nobody=functools.partial(without_root, busy),
                      crowded=functools.partial(without_root, works["threads"]),
                      slow=functools.partial(under_producer, busy, 100),
                      true=functools.partial(timed, (paths.OUT / "tperf", "record", "--", "true"), folder))
    heading("Other targets", "Figure", "Value")
    for title, name in (("at 10 kHz, default settings, one busy thread", "fast"),
                        ("at 1 kHz, without root, a busy thread on every core", "nobody"),
                        ("at 1 kHz, without root, 64 busy threads", "crowded")):
        row(f"Samples lost {title}, in all runs", f"{sum(figures['lost'] for figures in results[name].all):.0f}")
    row("Our CPU at 100 Hz, every core busy, % of the machine", results["slow"].show("share", ".2f"))
    row("`tperf record -- true`, seconds", results["true"].show("wall", ".3f"))


def replay(works: Works, options: argparse.Namespace) -> None:
    def measure(command: list[str]) -> Figures:
        lines = run(paths.OUT / "replay", "time", 4, *command).stdout.splitlines()
        figures = {name: float(value) for name, value in (line.split() for line in lines)}
        return {**figures, "times_libunwind": figures["libunwind_ns"] / figures["unwinding_ns"]}

    with tempfile.TemporaryDirectory() as folder:
        results = in_turn(options.runs, python3=functools.partial(measure, python_command(60)),
                          cc1plus=functools.partial(measure, compiler_command(Path(folder))))
    heading("Replay of each stage", "Figure", *results)
    for name in results["python3"].all[0]:
        row(name.replace("_", " "), *(runs.show(name, ".0f") for runs in results.values()))


def growth(works: Works, options: argparse.Namespace) -> None:
    folder, (crowd, *_) = works["threads"]
    shapes = {"Base: 5 processes of 4 threads, 200 paths": (5, 4, 200, 200000), "Ten times as long": (5, 4, 200, 2000000),
              "Ten times the threads": (5, 40, 200, 200000), "Ten times the processes": (50, 4, 200, 200000),
              "Ten times the paths": (5, 4, 2000, 200000)}
    results = in_turn(options.runs, **{
        name: functools.partial(under_producer, Work(folder, (crowd, *shape)), 10000) for name, shape in shapes.items()})
    base = next(iter(results.values())).median("running_us")
    heading("Growth, at 10 kHz", "Shape", "µs a sample", "Change", "Peak MB")
    for name, runs in results.items():
        row(name, runs.show("running_us"), f"{runs.median('running_us') / base - 1:+.0%}", runs.show("peak_mb"))


def copy(works: Works, options: argparse.Namespace) -> None:
    heading("A smaller copy, at 10 kHz", "Work", "stack_bytes", "Slowdown", "µs a sample", "Whole %")
    for name in "python3", "cc1plus":
        work = works[name]
        results = in_turn(options.runs, alone=functools.partial(timed, work.command, work.folder), **{
            str(size): functools.partial(under_producer, work, 10000, options=f"stack_bytes={size}")
            for size in (65536, 16384, 8192)})
        alone = results.pop("alone")
        for size, runs in results.items():
            row(name, size, slowdown(runs, alone),
                f"{runs.median('running_us') * runs.median('whole') / 100:.1f}", runs.show("whole"))


SECTIONS = {section.__name__: section
            for section in (capture, stop, runtimes, cost, targets, peers, bystander, replay, growth, copy, report, page,
                            heap)}


def main() -> None:
    parser = argparse.ArgumentParser("tools/bench")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"default: {' '.join(SECTIONS)}")
    parser.add_argument("--runs", type=int, default=3, help="of each measurement; default: 3")
    parser.add_argument("--producer", type=Path, action="append", default=[], metavar="PATH",
                        help="another linux.perf producer for the table of peers")
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"there is no section {unknown.pop()}; choose from: {' '.join(SECTIONS)}")
    host.clear_environment()
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    print(f"{os.cpu_count()} CPUs ({model[0]}), Linux {os.uname().release}, {run('perf', '--version').stdout.strip()}; "
          f"medians of {options.runs} runs, with half their range.")
    with tempfile.TemporaryDirectory(prefix="tperf-") as folder:
        works = make_works(Path(folder))
        for name in options.sections or SECTIONS:
            SECTIONS[name](works, options)


if __name__ == "__main__":
    main()
