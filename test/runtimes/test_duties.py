"""The summary's share of the garbage collector, against each runtime's own figures. Some of those are of wall time, so
these need a quiet machine."""

import re

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.processes import run
from test.rigs.tperf import folded, record
from test.rigs.workloads import compile_go
from test.truth.judge import SHARE_POINTS
from test.truth.profilers import by_node

PROGRAMS = paths.ROOT / "test/truth/programs"


def share_in(log, what):
    """The summary leaves out a share under 1%."""
    found = re.search(rf"(\d+)% of the time is in the {what}", log)
    return int(found[1]) if found else 0


def check_collector(log, true_seconds):
    true = 100 * true_seconds / float(re.search(r"The samples cover ([\d.]+) s", log)[1])
    ours = share_in(log, "garbage collector")
    assert true > 15 and abs(ours - true) <= SHARE_POINTS, f"the truth is {true:.0f}%\n{log}"
    return f"{ours}% for {true:.0f}%"


@each(Serial=("Serial",), Parallel=("Parallel",),
      G1=("G1", "-XX:G1ConcRefinementThreads=0", "-XX:-G1UseAdaptiveIHOP", "-XX:InitiatingHeapOccupancyPercent=100"))
def test_hotspot(folder, collector, *flags):
    """The log has only pauses, so G1 must do all its work in those."""
    run("javac", "-d", folder, PROGRAMS / "Garbage.java")
    log = record(folder, "java", f"-XX:+Use{collector}GC", *flags, "-Xmn32m", "-Xmx512m", "-Xlog:gc+cpu:gc.log",
                 "-cp", folder, "Garbage", 4).log
    assert share_in(log, "runtime's compilers") < 15, log
    return check_collector(log, sum(map(float, re.findall(r"(?:User|Sys)=([\d.]+)s", (folder / "gc.log").read_text()))))


def test_v8(folder):
    """V8 gives a share of the main thread's time."""
    trace = record(folder, "node", "--single-threaded", "--cpu-prof", PROGRAMS / "garbage.js", 3)
    whole, collector = (part["wall"] for part in by_node("", r"\(garbage collector\)")(folder, "").values())
    main_ns = sum(weight for stack, weight in folded(trace.path, "--weight", "event").items() if stack[0] == "_start")
    return check_collector(trace.log, collector / whole * main_ns / 1e9)


def test_go(folder):
    """Go's figure leaves out sweeping, and the flushes of write barriers."""
    command = compile_go(folder / "garbage", source=str(PROGRAMS / "garbage.go"), root=paths.NEWEST_GO)
    trace = record(folder, "sh", "-c", f"GOMAXPROCS=1 exec {command} 3s >figure")
    stacks = folded(trace.path)
    others = {"runtime.sweepone", "runtime.wbBufFlush"}
    left_out = 100 * sum(count for stack, count in stacks.items() if others.intersection(stack)) / stacks.total()
    ours, true = share_in(trace.log, "garbage collector") - left_out, float((folder / "figure").read_text().split()[1])
    assert true > 10 and abs(ours - true) <= SHARE_POINTS, f"{true:.0f}% is true, without {left_out:.0f}%\n{trace.log}"
    return f"{ours:.0f}% for {true:.0f}%"
