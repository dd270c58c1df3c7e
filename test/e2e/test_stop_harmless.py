"""What could go wrong for a program because the capture by stopping traces it, or because the tracer dies."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from test.e2e.test_stop import STOP, check_total, printed_counts, sample, state_of
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import children, let_run, paused, run, running, wait_until
from test.rigs.stalls import check_enough
from test.rigs.tperf import confined, folded, record_with, tperf
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, M32, program


@each(allocations="allocations", loads="loads", allocations_among_signals="pestered_allocations",
      loads_among_signals="pestered_loads")
def test_a_call_that_starts_anew_is_not_starved(folder, mode):
    """Each call outlasts several periods. The time for which a thread is left alone to finish one has no stack."""
    command = program(folder, source="calls_cut.c"), mode, 500
    usual_calls = int(run(*command).stdout.split()[-1])
    trace = record_with((paths.OUT / "tperf",), folder, *STOP, "-F", 10000, "--", *command, timeout=20)
    broken, calls = printed_counts(trace)
    assert not broken and calls > usual_calls / 5, (usual_calls, trace.log)
    used = float(re.search(r"the command used (\S+) s", trace.log)[1])
    spared = trace.count("[unwind failed: runs too briefly]") * (mode == "pestered_loads")
    assert trace.count(mode), trace.describe()
    check_enough((trace.count(mode) + spared) / 10000, 0.8 * used - 0.01, trace.describe())
    return f"{calls} of {usual_calls} calls"


@each(set_uid=(0o4755,), set_gid=(0o2755,), unreadable=(0o4711,), of_32_bits=(0o4755, *M32))
def test_a_set_uid_program_always_has_its_rights(folder, mode, *flags):
    """At this rate, many of the execs have a tracer."""
    starter = program(folder, source="touchy.c")
    raised = program(folder, *flags, source="touchy.c", name="raised")
    shutil.chown(raised, "daemon", "daemon")
    raised.chmod(mode)
    trace = sample(folder, "-F", 10000, "--", starter, "starts_raised", 1000, "./raised")
    failed, runs = printed_counts(trace)
    assert not failed and runs > 30 and trace.notes.count("raised has no stacks") <= 1, trace.log
    check_enough(trace.count("starts_raised", "work"), 100, trace.describe())
    return f"{runs} runs"


def test_a_leak_check_still_works(folder):
    checked = program(folder, "-fsanitize=address")
    trace = sample(folder, "-F", 10000, "--", "sh", "-c", f"for i in $(seq 100); do {checked} chain 2 || echo failed; done",
                   env={**os.environ, "ASAN_OPTIONS": "detect_leaks=1"})
    assert "failed" not in trace.log.split(), trace.log
    check_enough(trace.count(*CHAIN), 1000, trace.describe())


@each(main_works="works", main_sleeps="sleeps")
def test_a_leak_check_works_beside_running_threads(folder, between_checks):
    checked = program(folder, "-fsanitize=address", source="touchy.c")
    trace = sample(folder, "-F", 2000, "--", checked, "checks_for_leaks", 2000, between_checks,
                   env={**os.environ, "ASAN_OPTIONS": "detect_leaks=1"})
    failed, checks = printed_counts(trace)
    assert not failed and checks, trace.log
    counts = [trace.count(keeper) for keeper in ("first_keeper", "second_keeper")]
    check_enough(min(counts), max(100, max(counts) / 2), trace.describe())
    return f"{checks} checks, {counts} samples"


@each(of_1024=(1024, 700), of_64=(64, 100))
def test_more_processes_than_descriptors(folder, limit, idle):
    trace = record_with(("prlimit", f"--nofile={limit}", *confined(folder)), folder, "--",
                        program(folder, source="touchy.c"), "crowd", 500, idle)
    assert "no stacks" not in trace.log, trace.log
    check_enough(trace.count("crowd", *CHAIN[1:]), 92, trace.describe())


def find_below(pid, name):
    for child in children(pid):
        if Path(f"/proc/{child}/comm").read_text() == f"{name}\n":
            return child
        if found := find_below(child, name):
            return found


def test_a_kernel_that_does_not_time_threads_is_refused(folder):
    script = f"mount --bind /dev/null /proc/$$/schedstat && exec {paths.OUT}/tperf record --capture stop true"
    assert "no /proc/PID/schedstat" in run("unshare", "--mount", "sh", "-c", script, cwd=folder, status=1).stderr


def is_gone_or_held(pid):
    try:
        return state_of(pid) == "t"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_process_that_ends_while_the_tracer_is_late_keeps_its_time(folder):
    script = f"{program(folder)} chain 600; sleep 0.1"
    with running(*confined(folder), "record", "--", "sh", "-c", script, cwd=folder, stderr=subprocess.PIPE) as recorder:
        target = wait_until(lambda: find_below(recorder.pid, "known"))
        let_run(target, 0.1)
        with paused(find_below(recorder.pid, "tracer")):
            # In the rare case that the tracer holds it, it cannot end.
            wait_until(lambda: is_gone_or_held(target))
        log = recorder.stderr.read().decode()
    stacks = folded(folder / "tperf.pftrace", "--group", "process", "--weight", "event")
    assert sum(weight for stack, weight in stacks.items() if stack[0] == "known") >= 560e6, log
    return check_total(Trace(folder / "tperf.pftrace", log))


def check_cut(folder, log):
    trace = Trace(folder / "tperf.pftrace", log)
    assert re.search("the trace is cut .* tracer, was killed", trace.notes) and "was killed" in log, log
    assert "was cut before the end" in tperf("report", trace.path).stderr
    check_enough(trace.count(*CHAIN), 20, trace.describe())


@suites("default", only=["cpu_time"])
@each(cpu_time=(), wall_clock=("--wall",), with_descendants=("--wait",))
def test_a_killed_tracer_leaves_the_commands_status(folder, *flags):
    script = f"{program(folder)} chain 800; exit 7"
    with running(*confined(folder), "record", *flags, "--", "sh", "-c", script, cwd=folder,
                 stderr=subprocess.PIPE) as recorder:
        let_run(wait_until(lambda: find_below(recorder.pid, "known")), 0.3)
        os.kill(find_below(recorder.pid, "tracer"), signal.SIGKILL)
        log = recorder.stderr.read().decode()
        assert recorder.wait() == 7, log
    check_cut(folder, log)


def test_a_killed_tracer_of_a_running_process(folder):
    with running(program(folder), "chain") as target, \
            running(paths.OUT / "tperf", "record", *STOP, "-p", target.pid, cwd=folder, stderr=subprocess.PIPE) as recorder:
        tracer = wait_until(lambda: find_below(recorder.pid, "tracer"))
        let_run(target.pid, 0.3)
        os.kill(tracer, signal.SIGKILL)
        log = recorder.stderr.readline().decode()
        let_run(target.pid, 0.05)
        recorder.terminate()
        recorder.wait()
    check_cut(folder, log)


@suites("default")
def test_a_killed_reaper_is_not_taken_for_the_command(folder):
    script = "kill -KILL $(cut -d' ' -f4 /proc/$PPID/stat); sleep 0.5"
    log = run(*confined(folder), "record", "--", "sh", "-c", script, cwd=folder, status=1).stderr
    assert "the status of sh is unknown" in log, log
