"""The heap profiler beside heaptrack."""

import argparse
import functools
import os
from concurrent.futures import ThreadPoolExecutor

from test.bench.measure import Work, timed
from test.bench.table import Figures, heading, in_turn, row
from test.rigs import paths
from test.rigs.heap import HeapService, amounts, heap_source, record_heap
from test.rigs.processes import run, status_number
from test.rigs.workloads import program


def under_tperf(work: Work) -> Figures:
    """The time includes the start and the end of the profiler, as it does for heaptrack, which with --raw
    leaves its own reading of the stacks for later."""
    figures = timed((paths.OUT / "tperf", "heap", "-q", "--no-inline", "--", *work.command), work.folder)
    return {**figures, "cut_short": "cut short" in run(paths.OUT / "tperf", "report", cwd=work.folder).stderr}


def idle_cost(work: Work) -> Figures:
    """Both take turns on one CPU at once, so that the machine's noise touches them alike."""
    pinned = "taskset", "-c", min(os.sched_getaffinity(0)), "env"
    loaded = f"LD_PRELOAD={paths.OUT}/libtperf_heap.so", f"TPERF_HEAP_SOCKET={work.folder}/absent"
    with ThreadPoolExecutor() as pool:
        plain, idle = pool.map(lambda extra: timed((*pinned, *extra, *work.command), work.folder), ((), loaded))
    return {"cost": idle["cpu"] / plain["cpu"] - 1}


def slowdowns(works: dict[str, Work], runs: int) -> None:
    heading("Time added to a program", "Work", "Alone s", "Loaded and idle", "tperf heap adds s",
            "heaptrack adds s", "Ratio", "Runs with loss")
    for name, work in works.items():
        def wrapped(*wrapper: object) -> "functools.partial[Figures]":
            return functools.partial(timed, (*wrapper, *work.command), work.folder)

        idle, alone, ours, theirs = in_turn(
            runs, idle=functools.partial(idle_cost, work), alone=wrapped(), ours=functools.partial(under_tperf, work),
            theirs=wrapped("heaptrack", "--raw", "-o", "heaptrack")).values()
        added, their_added = (results.median("wall") - alone.median("wall") for results in (ours, theirs))
        row(name, alone.show("wall", ".2f"), f"{idle.median('cost'):+.1%}", f"{added:.2f}",
            f"{their_added:.2f}", f"{added / their_added:.2f}", sum(figures["cut_short"] for figures in ours.all))


def daemon_memory(work: Work) -> Figures:
    with HeapService(work.folder).start() as service, service.session(heap_source("all: true block_client: true")):
        run(*work.command, env=service.client_env)
        return {"mb": status_number(service.producer.pid, "VmHWM") / 1024}


def estimates(work: Work) -> Figures:
    trace = record_heap(work.folder, *work.command, flags=())
    return {"error": max(abs(amounts(trace, name).allocated / (64 << 20) - 1) for name in ("leak_small", "churn"))}


def heap(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder = works["python3"].folder
    workload = program(folder, source="heap.c")
    os.environ["PYTHONMALLOC"] = "malloc"
    slowdowns({"python3": Work(folder, (*works["python3"].command[:-1], 12)),
               "4 threads": Work(folder, (workload, "loop", 2000000))}, options.runs)
    del os.environ["PYTHONMALLOC"]
    short, long, errors = in_turn(
        options.runs, short=functools.partial(daemon_memory, Work(folder, (workload, "loop", 1500000))),
        long=functools.partial(daemon_memory, Work(folder, (workload, "loop", 15000000))),
        errors=functools.partial(estimates, Work(folder, (workload, "estimates")))).values()
    heading("Memory and accuracy", "Figure", "Value")
    row("heapprofd's peak MB on 4 threads, with the ring", short.show("mb"))
    row("The same, ten times as long", long.show("mb"))
    row("Worst error for a site of 64 MiB, in all runs", f"{max(figures['error'] for figures in errors.all):.1%}")
