"""Our shares, totals and counts, against a program's own timers or its runtime's own profiler."""

import shutil
from typing import Callable, NamedTuple

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.conditions import LOADS, WAYS, conditions
from test.rigs.processes import run
from test.rigs.trace import Trace
from test.rigs.workloads import compile_go, dotnet_command, program
from test.truth.judge import check_cpu, check_off_cpu, check_reasons, check_wall, own_timers, reasons_timers
from test.truth.profilers import by_go, check_hottest_in_go, stacks_by_go, by_node

PROGRAMS = paths.ROOT / "test/truth/programs"
CPU, WALL, OFF_CPU = ((), check_cpu), (("--wall",), check_wall), (("--off-cpu",), check_off_cpu)
# Perf's copy has no Python frames, so by default a Python program gets another capture.
FOR_PYTHON = "bpf", "stop", "confined", "no_bpf"
# A thread's CPU clock runs from its wake-up, while its CPU is still idle or runs another. So it is no truth for
# perf events where wake-ups of a CPU come every 100 us: the kernel's own task-clock is then up to 15% lower too.
BY_STOPPING = "stop", "confined"


class Row(NamedTuple):
    view: tuple  # The flags that choose it, and its check.
    command: Callable  # Takes the folder, and puts there what a confined user must read.
    truth: Callable = own_timers  # Takes the folder and what the command printed.
    ways: tuple = WAYS
    loads: tuple = LOADS
    # Its parts take turns within a period, so each sample is a draw. Only from 2,000 of those on is an error of
    # 5 points out of the reach of chance, and so the rate of stops is raised to that of the other captures.
    is_fine: bool = False


def c(mode, seconds=2, *operands):
    return lambda folder: (program(folder, "-g", source=str(PROGRAMS / "timed.c")), mode, round(1000 * seconds), *operands)


def with_cpu_time_as_one(folder, output):
    """Of a brief burst's CPU time, the kernel charges a good part for the wake-up, in no function of the program."""
    parts = own_timers(folder, output)
    return {"timed": parts.pop(""), **{name: {"wall": part["wall"]} for name, part in parts.items()}}


def python(mode, seconds=2, *arguments):
    return lambda folder: ("/usr/bin/python3", shutil.copy(PROGRAMS / "timed.py", folder), mode, seconds, *arguments)


def behind_a_shell(command):
    return lambda folder: ("sh", "-c", '"$@"; exit', "sh", *command(folder))


def tools(folder):
    for name in "known.c", "frames.h":
        shutil.copy(paths.WORKLOADS / name, folder)
    run("sh", "-c", "seq 200000 | rev >numbers", cwd=folder)
    return python("commands", 0.7, "gcc|cc1|as", "gcc -O2 -D_GNU_SOURCE -c known.c", "xz", "xz -c -2 numbers",
                  "sort", "sort -n numbers")(folder)


def go(*arguments):
    return lambda folder: (compile_go(folder / "timed", source=str(PROGRAMS / "timed.go")), *arguments)


def node(*flags):
    """V8's profiler names a function that it has inlined, and its map for us does not."""
    return lambda folder: (shutil.copy(shutil.which("node"), folder), "--no-turbo-inlining", *flags,
                           shutil.copy(PROGRAMS / "timed.js", folder), 2)


def go_server(folder):
    return compile_go(folder / "server", source=str(PROGRAMS / "server.go")), "12s"


def java(folder):
    run("javac", "-d", folder, PROGRAMS / "Timed.java")
    return "java", "-XX:-UsePerfData", "-cp", folder, "Timed", 2


ROWS = {
    "phases": Row(CPU, c("phases")),
    "calls": Row(CPU, c("calls"), is_fine=True),
    "turns": Row(CPU, c("turns"), ways=BY_STOPPING, is_fine=True),
    "turns_on_one_cpu": Row(CPU, lambda folder: ("taskset", "-c", 0, *c("turns")(folder)), is_fine=True),
    "crowd": Row(CPU, c("crowd")),
    "bursts": Row(CPU, c("bursts", 2, 800), is_fine=True),
    # At the default rate: at five times that, nearly every burst on a busy machine would begin with a stop in the queue.
    "bursts_wall": Row(WALL, c("bursts", 8, 800)),
    "brief_bursts": Row(CPU, c("bursts", 0.5, 60), with_cpu_time_as_one, BY_STOPPING),
    "brief_bursts_wall": Row(WALL, c("bursts", 0.5, 60), with_cpu_time_as_one, BY_STOPPING, is_fine=True),
    "serve_wall": Row(WALL, c("serve")),
    "naps_off_cpu": Row(OFF_CPU, c("naps", 1.5)),
    "waits_off_cpu": Row(OFF_CPU, c("waits", 3)),
    "reasons": Row((("--wall",), check_reasons), lambda folder: (program(folder, source="waiters.c"), "reasons", 4000),
                   reasons_timers),
    "tools": Row(CPU, tools, ways=(*WAYS, "no_bpf")),
    "python": Row(CPU, python("mixed"), ways=FOR_PYTHON, is_fine=True),
    "python_behind_a_shell": Row(CPU, behind_a_shell(python("mixed")), ways=("plain",), is_fine=True),
    "python_threads_wall": Row(WALL, python("threads"), ways=FOR_PYTHON, is_fine=True),
    "python_off_cpu": Row(OFF_CPU, python("waits"), ways=FOR_PYTHON),
    "go": Row(CPU, go("3s")),
    # On a busy machine, Go's profiler misses a fifth of the time that the kernel counts.
    "go_pprof": Row(CPU, go("4s", "cpu.pprof"), by_go("main.sortPrices", "main.digest", "main.encode", "main.lookUp"),
                    loads=("quiet",)),
    "go_server": Row(((), check_hottest_in_go), go_server, stacks_by_go, ("bpf", "stop", "confined"), ("quiet",), True),
    "dotnet": Row(CPU, lambda folder: (*dotnet_command(folder, "Callers.cs"), 300)),
    "node": Row(CPU, node("--single-threaded")),
    "node_behind_a_shell": Row(CPU, behind_a_shell(node("--single-threaded")), ways=("plain",)),
    "node_wall": Row(WALL, node("--cpu-prof"), by_node("convert", "sortNames", "checksum")),
    "java": Row(CPU, java),
}


@each(**{f"{name}-{label}": (row, condition)
         for name, row in ROWS.items() for label, condition in conditions(row.ways, row.loads).items()})
def test_row(folder, row, condition):
    (view_flags, check), command = row.view, row.command(folder)
    rate = ("-F", 1000) if row.is_fine and condition.way not in ("bpf", "perf") else ()
    with condition.load():
        result = run(*condition.tperf(folder, "record"), *view_flags, *rate, "--", *command, cwd=folder)
    trace = Trace(folder / "tperf.pftrace", result.stderr)
    assert trace.captures[0].startswith(condition.capture), trace.captures
    return check(trace, row.truth(folder, result.stdout))
