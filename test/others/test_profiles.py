"""Files that other profilers have written, read by tperf and by their own tools."""

import json
import re
from collections import Counter

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.processes import run
from test.rigs.tperf import folded, tperf
from test.rigs.workloads import compile_go, program, python_command


def own_weights(path, *flags):
    weights = Counter()
    for stack, weight in folded(path, *flags).items():
        weights[stack[-1]] += weight
    return weights


def check_page(path):
    tperf("report", path, "-o", path.with_suffix(".html"))
    assert not json.loads(tperf("diff", "-f", "json", path, path).stdout)["regressions"]


@each(cpu=("cpu", "cpu", "cpu-clock", "ns"), heap=("heap", "inuse_space", "space", "B"),
      allocations=("heap", "alloc_objects", "alloc_objects", ""), blocking=("block", "delay", "delay", "ns"),
      goroutines=("goroutine", "goroutine", "goroutine", ""))
def test_gos_profiles(folder, name, their_type, our_event, unit):
    run(compile_go(folder / "profiles", source="profiles.go"), cwd=folder)
    top = run(next(paths.GO.glob("pkg/tool/*/pprof")), "-top", "-nodefraction=0", f"-sample_index={their_type}",
              *([f"-unit={unit}"] if unit else []), folder / name, env={}).stdout
    theirs = Counter({function: int(amount) for amount, function in
                      re.findall(rf"^ *(\d+)(?:{unit})? +\S+% +\S+% +\S+ +\S+% +(.*?)(?: \((?:partial-)?inline\))?$",
                                 top, re.MULTILINE)})
    assert own_weights(folder / name, "--weight", "event", "-e", our_event) == +theirs != {}
    check_page(folder / name)


@each(plain=(), by_function=("--function",), no_lines=("--nolineno",), threads=("--threads", "--subprocesses"),
      native=("--native",))
def test_py_spy(folder, *flags):
    run(paths.RIGS / "peers/bin/py-spy", "record", "-f", "raw", "-o", folder / "out", *flags, "--", *python_command(0.7),
        status=None)
    theirs = Counter()
    for stack, _, count in (line.rpartition(" ") for line in (folder / "out").read_text().splitlines()):
        theirs[re.sub(r" \((?:[^()]*:\d+|[^()]*\.py|<.*>)\)$", "", stack.split(";")[-1]) or "[unknown]"] += int(count)
    assert own_weights(folder / "out") == theirs and sum(theirs.values()) > 30
    assert "interpreter.py" in tperf("report", "--lines", folder / "out").stdout
    check_page(folder / "out")


@each(plain="", annotated=",ann")
def test_async_profiler(folder, options):
    library = next(paths.RIGS.glob("async-profiler/**/libasyncProfiler.so"))
    run("javac", "-d", folder, paths.WORKLOADS / "Hot.java")
    run("timeout", 2, paths.RIGS / "bin/java26",
        f"-agentpath:{library}=start,event=itimer,collapsed{options},file={folder}/out",
        "-cp", folder, "Hot", status=None)
    theirs = Counter()
    for stack, _, count in (line.rpartition(" ") for line in (folder / "out").read_text().splitlines()):
        theirs[tuple(re.sub(r"_\[\w\]$", "", frame) for frame in stack.split(";"))] += int(count)
    assert folded(folder / "out") == theirs and sum(count for stack, count in theirs.items() if "Hot.main" in stack) > 50
    check_page(folder / "out")


@each(dwarf=(("--call-graph", "dwarf"), ()), frame_pointers=(("-g",), ("--header", "-F", "+pid,+srcline")),
      no_stacks=((), ()),
      few_fields=(("-g",), ("-F", "comm,tid,ip,sym")),
      task_events=(("-g",), ("--ns", "--show-task-events", "--show-mmap-events")))
def test_perf(folder, recording, printing):
    binary = program(folder, "-g", "-fno-omit-frame-pointer")
    run("perf", "record", "-N", "-o", "perf.data", "-e", "cpu-clock", "-F", 500, *recording, "--", binary, "kernel", 300,
        cwd=folder)
    (folder / "out").write_text(run("perf", "script", "-i", "perf.data", "--no-inline", *printing, cwd=folder).stdout)
    report = run("perf", "report", "-i", "perf.data", "--stdio", "--no-children", "--no-inline", "-g", "none", "-F",
                 "sample,sym",
                 cwd=folder).stdout
    theirs = Counter()
    for count, name in re.findall(r"^ +(\d+) +\[.\] (\S+)", report, re.MULTILINE):
        theirs[name] += int(count)
    ours = own_weights(folder / "out")
    assert sum(ours.values()) == sum(theirs.values()) > 100
    assert all(ours[name] == count for name, count in theirs.items() if not name.startswith("0x")), (ours, theirs)
    assert "perf script -i" in tperf("report", folder / "perf.data", status=1).stderr
    check_page(folder / "out")
