"""-p on a server that has workers."""

import re
import subprocess
from collections import Counter
from pathlib import Path

from test.e2e.test_attaching import attached
from test.rigs import paths
from test.rigs.cases import CannotRun, each
from test.rigs.processes import AS_NOBODY, children, run, running, wait_until, while_running
from test.rigs.rights import paranoia
from test.rigs.tperf import folded, tperf
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, as_traceable_nobody, program

TPERF = paths.OUT / "tperf"
CAPTURES = {"on_whole_cpus": (), "by_perf": ("--capture", "perf"), "inherited": ("--inherit",),
            "inherited_by_perf": ("--inherit", "--capture", "perf"), "by_stopping": ("--capture", "stop")}


@each(**CAPTURES, turned_off=("--no-descendants",), turned_off_by_stopping=("--no-descendants", "--capture", "stop"),
      turned_off_inherited=("--no-descendants", "--inherit"))
def test_old_and_new_descendants_are_recorded(folder, *flags):
    with running(program(folder, source="sleepers.c"), "server", 200, stdin=subprocess.PIPE) as target:
        wait_until(lambda: children(target.pid) and children(children(target.pid)[0]))
        with attached(folder, target, *flags) as path:
            pass
    trace = Trace(path)
    trace.check_count("_start", "...", *CHAIN[1:], at_least=20)
    for name in "in_old_child", "in_old_grandchild", "in_new_child", "in_grandchild":
        if "--no-descendants" in flags:
            assert not trace.count(name), trace.describe()
        else:
            trace.check_count("_start", "...", name, "spin", at_least=20)


@each(by_bpf=(), by_perf=("--capture", "perf"))
def test_workers_that_are_forked_as_we_start_count_once(folder, *flags):
    """Each has 64 page faults, all of which are sampled."""
    path = folder / "out.pftrace"
    with running(program(folder, source="sleepers.c"), "forks_until", 0, path, stdin=subprocess.PIPE) as target:
        wait_until(lambda: children(target.pid))
        with attached(folder, target, "--inherit", "-e", "page-faults", "--period", 1, "--stack-bytes", "8K", "-m", "64M",
                      *flags):
            run("sleep", 1)  # The last search for tasks comes after half of that.
            workers = len(children(target.pid))
    counts = Counter()
    for stack, weight in folded(path, "--group", "pid").items():
        counts[stack[0]] += weight * (stack[-1] == "touch_pages")
    by_count = Counter((+counts).values())
    assert by_count == {64: workers}, (workers, by_count)


def test_by_stopping_none_is_missed_either(folder):
    path = folder / "out.pftrace"
    with running(program(folder, source="sleepers.c"), "forks_until", 0, path, stdin=subprocess.PIPE) as target:
        wait_until(lambda: children(target.pid))
        with attached(folder, target, "--capture", "stop", "--off-cpu"):
            run("sleep", 1)
            workers = children(target.pid)
    assert len({stack[0] for stack in folded(path, "--group", "pid") if "wait_for_input" in stack}) == len(workers)


@each(**CAPTURES)
def test_the_profiler_is_no_descendant_of_its_shell(folder, *flags):
    script = f'{program(folder)} chain & echo $$ $!; "$@"; kill $!'
    timer = "sh", "-c", "./known vdso 400"
    pids = run("sh", "-c", script, "sh", "sh", "-c", 'exec "$0" record -p $PPID "$@"', TPERF, *flags, "--", *timer,
               cwd=folder).stdout.split()
    trace = Trace(folder / "tperf.pftrace")
    trace.check(*CHAIN, at_least=15)
    assert trace.pids <= set(map(int, pids)), (trace.pids, pids)


@each(inherited=("--inherit",), by_stopping=("--capture", "stop"))
def test_a_descendant_that_we_may_not_sample_gets_a_note(folder, *flags):
    """We and the server are root without capabilities, and one of its workers is another user's."""
    if "--inherit" in flags and paranoia() == 3:
        raise CannotRun("perf events here take a capability, which would reach the other user's process too")
    known, powerless = program(folder), "setpriv --bounding-set=-all"
    allows_tracing = " ".join(map(str, as_traceable_nobody(folder)[-2:]))
    folder.chmod(0o755)
    script = f"{' '.join(AS_NOBODY)} {known} vdso & exec {powerless} {allows_tracing} sh -c '{known} chain & wait'"
    with running("sh", "-c", script) as target:
        wait_until(lambda: [Path(f"/proc/{pid}/comm").read_text() for pid in children(target.pid)] == ["known\n"] * 2)
        stranger, worker = children(target.pid)
        log = run(*powerless.split(), TPERF, "record", *flags, "-p", target.pid, *while_running(worker, 0.3),
                  cwd=folder).stderr
    trace = Trace(folder / "tperf.pftrace")
    trace.check(*CHAIN, at_least=30)
    assert re.search(rf"{stranger}\b.*another user", log) and "another user" in trace.notes and not trace.count("vdso"), log


def test_workers_past_the_limit_on_descriptors_get_a_note(folder):
    script = f"{program(folder)} chain & for i in $(seq 60); do sleep 600 & done; wait"
    with running("sh", "-c", script) as target:
        wait_until(lambda: len(children(target.pid)) == 61)
        log = run("prlimit", "--nofile=160", TPERF, "record", "--inherit", "-C", 0, "-p", target.pid, "-t", "200ms",
                  cwd=folder).stderr
    assert re.search(r"\d+ of the threads will have no samples.*ulimit -n", log), log


def test_top_shows_the_workers(folder):
    with running("sh", "-c", f"{program(folder)} chain & wait") as target:
        worker, = wait_until(lambda: children(target.pid))
        assert re.search(r"% .*spin", tperf("top", "-p", target.pid, *while_running(worker, 1)).stdout)
