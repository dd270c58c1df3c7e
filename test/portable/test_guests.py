"""The static build on the oldest kernel, and on arm64."""

import shutil
from collections import Counter

from test.e2e.test_heap import check_exact
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.guest import Guest
from test.rigs.trace import has_run
from test.rigs.workloads import CHAIN


def check_stacks(machine, captures):
    for capture in captures:
        trace = machine.trace(log=machine.sh(f"tperf record -F 200 --capture {capture} -- known chain 600"))
        trace.check_count("_start", "...", *CHAIN, at_least=40)
        wrong = Counter({stack: count for stack, count in trace.stacks.items()
                         if "spin" in stack and not has_run(stack, CHAIN)})
        assert trace.captures[0].startswith(capture) and not wrong, trace.describe(wrong)


def add_static(build):
    return lambda root: shutil.copy(paths.ROOT / f"out/{build}/tperf", root / "opt")


@each(oldest=("oldest", ("perf", "stop")), debian12=("debian12", ("bpf",)))
def test_each_capture(folder, kernel, captures):
    machine = Guest(kernel, fill_more=add_static("static"))
    with machine.owned:
        check_stacks(machine, captures)


def test_arm64(folder):
    machine = Guest("arm64", "cortex-a72", add_static("static-arm64"))
    with machine.owned:
        machine.sh("rm -r /opt/libtperf_heap.so /opt/by-cpu")
        check_stacks(machine, ("bpf", "perf", "stop"))
        machine.record("-- known-musl chain 500").check_count(*CHAIN, at_least=40)
        check_exact(machine.trace(log=machine.sh("tperf heap -i 1 -- heap exact")))
