"""Our Python frames in real programs, against Python 3.15's own sampling profiler and its hook for calls."""

import json
import os
import re
import shutil
from collections import Counter

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.conditions import conditions
from test.rigs.processes import run
from test.rigs.stalls import check_enough
from test.rigs.tperf import folded
from test.rigs.trace import is_marker

PYTHON = paths.RIGS / "python3.15/bin/python3"
PROGRAM = paths.ROOT / "test/truth/programs/libraries.py"
WORK = "libraries.py:work"
# With 20,000 samples on each side, 3 points are six standard deviations of any difference.
SECONDS, RATE, MIN_SAMPLES, POINTS = 8, 4000, 20_000, 3
# Python's profiler takes a thread that waits for a CPU to be running.
CONDITIONS = conditions(("bpf", "stop"), ("quiet",))


def our_stacks(path):
    """Those under `work`, from there on, and how many have a marker."""
    stacks, marked = Counter(), 0
    for stack, count in folded(path, "--lines", "--group", "process").items():
        found = (re.fullmatch(r"(.*)  (.*\.py|<.*>):\d+", frame) for frame in stack)
        names = tuple(f"{os.path.basename(match[2])}:{match[1]}" for match in found if match)
        if any(is_marker(frame) or frame.startswith("[un") for frame in stack):
            marked += count
        elif WORK in names:
            stacks[names[names.index(WORK):]] += count
    return stacks, marked


def its_stacks(path):
    """It reads a process that runs on, so a few of its names are garbage."""
    stacks = Counter()
    for line in path.read_bytes().decode(errors="replace").split("\n"):
        stack, _, count = line.rpartition(" ")
        names = tuple(frame.rpartition(":")[0] for frame in stack.split(";"))
        if WORK in names:
            stacks[names[names.index(WORK):]] += int(count)
    return stacks


def own_shares(stacks):
    shares = Counter()
    for stack, count in stacks.items():
        shares[stack[-1]] += 100 * count / stacks.total()
    return shares


def check_calls(stacks, marked, job):
    """The hook does not see the call that only makes a generator."""
    truth = json.loads(run(PYTHON, PROGRAM, job, 0).stdout)
    calls = set(map(tuple, truth["calls"]))
    wrong = {call for stack in stacks for call in zip(stack[1:], stack[2:])
             if call not in calls and not (call[1] == stack[-1] and call[1] in truth["generators"])}
    assert not wrong and marked <= 0.01 * stacks.total(), (wrong, marked, stacks.total())
    return f"{stacks.total()} samples, {marked} marked, none wrong"


def record(folder, condition, *command):
    run(*condition.tperf(folder, "record"), "-F", RATE, "--", *command, cwd=folder)
    return our_stacks(folder / "tperf.pftrace")


each_job = each(**{f"{job}-{label}": (job, condition)
                   for job in ("compare", "highlight") for label, condition in CONDITIONS.items()})


@each_job
def test_the_ten_hottest_functions(folder, job, condition):
    ours, marked = record(folder, condition, PYTHON, "-m", "profiling.sampling", "run", "--collapsed", "--no-gc", "-r", RATE,
                          "-o", "own.txt", shutil.copy(PROGRAM, folder), job, SECONDS)
    its = its_stacks(folder / "own.txt")
    check_enough(min(ours.total(), its.total()), MIN_SAMPLES, f"{ours.total()} and {its.total()} samples")
    found, true = own_shares(ours), own_shares(its)
    hottest = {name: (round(found[name], 1), round(true[name], 1))
               for side in (found, true) for name, _ in side.most_common(10)}
    points = max(abs(found[name] - true[name]) for name in hottest)
    assert points <= POINTS, hottest
    return f"{points:.1f} pt; {check_calls(ours, marked, job)}"


@each_job
def test_calls_under_its_jit(folder, job, condition):
    ours, marked = record(folder, condition, "env", "PYTHON_JIT=1", PYTHON, PROGRAM, job, 3)
    assert any("py::jit" in stack for stack in folded(folder / "tperf.pftrace"))
    return check_calls(ours, marked, job)
