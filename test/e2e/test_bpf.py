"""The capture by BPF beside perf's: which of them runs, what they agree on, and what BPF leaves out."""

import contextlib
import os
import re
import shutil
import signal
from collections import Counter
from pathlib import Path

from test.e2e.test_config import WITH_TRACEFS
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.processes import let_run, paused, run, running, wait_until
from test.rigs.rights import with_perf_events
from test.rigs.service import Service, sampling, source
from test.rigs.tperf import folded, record, tperf
from test.rigs.trace import Trace, is_marker
from test.rigs.workloads import CHAIN, program, python_command

WITHOUT_BPF = paths.OUT / "without_bpf"
TPERF = paths.OUT / "tperf"
SYSTEM_CALLS = 'period: 1 tracepoint { name: "raw_syscalls/sys_enter" }'


def launch(folder, launcher, *arguments, status=0):
    log = run(*launcher, "record", *arguments, cwd=folder, status=status).stderr
    return log if status else Trace(folder / "tperf.pftrace", log)


@each(by_default=((), "bpf", "Captured by BPF."), by_name=(("--capture", "bpf"), "bpf", "Captured by BPF."),
      inherited=(("--inherit",), "bpf", "Captured by BPF."),
      perf=(("--capture", "perf"), "perf", "not BPF, since perf's copy was asked for"))
def test_the_summary_and_the_trace_say_which_capture_ran(folder, flags, capture, words):
    trace = record(folder, program(folder), "chain", 200, flags=flags)
    trace.check(*CHAIN)
    assert words in trace.log and trace.captures[0].startswith(capture), (trace.log, trace.captures)
    assert trace.totals["captured_by_bpf"] == (capture == "bpf")


@each(in_a_sandbox=lambda folder: (WITHOUT_BPF, TPERF), as_nobody=with_perf_events)
def test_where_bpf_is_refused(folder, launcher):
    launcher, command = launcher(folder), ("--", program(folder), "chain", 200)
    trace = launch(folder, launcher, *command)
    trace.check(*CHAIN)
    assert "Captured by perf" in trace.log and "CAP_BPF" in trace.log and "CAP_BPF" in trace.captures[0], trace.log
    refusal = launch(folder, launcher, "--capture", "bpf", "-o", "other", *command, status=1)
    assert "cannot capture by BPF" in refusal and "CAP_BPF" in refusal and not (folder / "other").exists(), refusal
    assert re.search(r"limit +capture +by perf.*CAP_BPF", run(*launcher, "doctor").stdout)
    assert re.search(r"ok +capture +by BPF", tperf("doctor").stdout)


def with_refused_program(folder, function):
    """A tperf in which the BPF object with this function declares a licence that the verifier does not accept."""
    binary, licence = TPERF.read_bytes(), b"Dual MIT/GPL"
    start = binary.rindex(b"\x7fELF", 0, binary.index(function.encode() + b"\0"))
    (folder / "tperf").write_bytes(binary[:start] + binary[start:].replace(licence, b"x" * len(licence), 1))
    (folder / "tperf").chmod(0o755)
    return folder / "tperf"


@each(sampler=("on_overflow", "by perf, .*"), copier=("copy_python", "stacks have no Python frames.*"))
def test_a_refused_program_shows_the_verifiers_log(folder, function, words):
    patched = with_refused_program(folder, function)
    quiet, verbose = run(patched, "doctor"), run("env", "TPERF_BPF_LOG=1", patched, "doctor")
    assert re.search(f"limit .*{words}TPERF_BPF_LOG=1", quiet.stdout) and not quiet.stderr, quiet
    assert f"'{function}'" in verbose.stderr and "non-GPL compatible program" in verbose.stderr, verbose.stderr[-2000:]


def test_only_a_runtime_that_is_met_has_its_copier_loaded(folder):
    launcher = "env", "TPERF_BPF_LOG=1", with_refused_program(folder, "copy_python")
    native = launch(folder, launcher, "--", program(folder), "chain", 200)
    native.check(*CHAIN)
    assert native.captures == ["bpf"] and "copy_python" not in native.log, native.log
    python = launch(folder, launcher, "--", *python_command(0.3))
    assert python.log.count("BEGIN PROG LOAD LOG") == 1 and "TPERF_BPF_LOG=1" in python.notes, python.log[-2000:]
    in_loop = [stack for stack in python.stacks if "_PyEval_EvalFrameDefault" in stack]
    assert in_loop and all("[unread Python frames]" in stack for stack in in_loop), python.describe()


def test_the_option_in_a_config(folder):
    with running(program(folder), "chain") as target:
        scope = f"target_pid: {target.pid}"
        with Service(folder).start() as service:
            trace = service.watch("".join(sampling(scope, options=f"capture={name}") for name in ("auto", "bpf", "perf")),
                                  target.pid)
            assert sorted(name[:4] for name in trace.captures) == ["bpf", "bpf", "perf"]
            assert "give auto, bpf, perf or stop" in service.watch(sampling(scope, options="capture=x"), target.pid, 0).notes
        with Service(folder, launcher=(WITHOUT_BPF,)).start() as service:
            trace = service.watch(sampling(scope, options="capture=bpf"), target.pid, 0)
            assert "refused its config: cannot capture by BPF" in trace.notes and not trace.samples
            trace = service.watch(sampling(scope, options="stack_bytes=1000000"), target.pid)
            trace.check(*CHAIN)
            assert "deeper stacks need the capture by BPF" in trace.notes


@each(filtered=("-e", "raw_syscalls:sys_enter", "--filter", "id == 110"),
      with_a_period=("-e", "raw_syscalls:sys_enter", "--period", 3), inherited=("-e", "raw_syscalls:sys_enter", "--inherit"))
def test_an_event_that_cannot_use_it_takes_perfs_copy(folder, *flags):
    trace = launch(folder, (*WITH_TRACEFS, TPERF), "--capture", "bpf", *flags, "--", program(folder), "ask_parent", 200)
    trace.check("main", "ask_parent")
    assert "hits that are not sampled" in trace.log


def test_both_captures_give_the_same_stacks(folder):
    """Both take each system call of one process. The one by BPF must hide no hit from the other."""
    # A copy, since a process that has ended before its arguments are read is known by its program's path.
    python = shutil.copy("/usr/bin/python3", folder)
    scope = f'target_cmdline: "{python}"'
    with Service(folder, launcher=WITH_TRACEFS).start() as service, contextlib.ExitStack() as stack:
        configs = [sampling(scope, SYSTEM_CALLS, extra="ring_buffer_pages: 65536", options=f"capture={name} runtimes=off")
                   for name in ("bpf", "perf")]
        sessions = [stack.enter_context(service.session(config)) for config in configs]
        run(python, "-c", "import json, decimal, argparse, threading, os; threading.Thread(target=os.getppid).start()")
        by_bpf, by_perf = (session.trace() for session in sessions)
    assert by_bpf.captures == ["bpf"] and by_bpf.samples == by_perf.samples > 200, (by_bpf.describe(), by_perf.describe())
    whole = Counter({stack: count for stack, count in by_perf.stacks.items() if not is_marker(stack[0])})
    assert whole.total() > 0.7 * by_perf.samples and not whole - by_bpf.stacks, by_bpf.describe(whole - by_bpf.stacks)
    assert not any(is_marker(stack[0]) for stack in by_bpf.stacks), by_bpf.describe()
    return f"{whole.total()} of {by_perf.samples} are whole by perf"


@each(clock=("-F", 1000), with_a_follower=("--follower", "page-faults"), with_kernel_frames=("-k",))
def test_a_neighbour_on_the_same_cpu_adds_no_weight(folder, *flags):
    on_cpu = "taskset", "-c", min(os.sched_getaffinity(0))
    with running(*on_cpu, program(folder, name="neighbour"), "vdso"):
        trace = record(folder, *on_cpu, program(folder), "chain", 1000, flags=("--capture", "bpf", *flags))
    trace.check(*CHAIN, at_least=700)
    trace.check_totals()
    assert trace.totals["out_of_scope"] > 700 and not trace.count("vdso")
    assert 0.8e9 < folded(trace.path, "--weight", "event").total() < 1.25e9


def test_counts_of_events_stay_exact_among_a_neighbours(folder):
    on_cpu = "taskset", "-c", min(os.sched_getaffinity(0))
    with running(*on_cpu, program(folder, name="neighbour"), "faults"):
        trace = record(folder, *on_cpu, program(folder), "grow", 200,
                       flags=("--capture", "bpf", "-e", "page-faults", "--period", 10))
    weight = sum(weight for stack, weight in folded(trace.path, "--weight", "event").items() if "grow" in stack)
    assert weight == 10 * trace.count("grow") and abs(weight - 200 * 256) < 500, (weight, trace.describe())
    assert trace.totals["out_of_scope"] > 1000 and not trace.totals["skipped_by_kernel"], trace.totals


@each(known_before=True, started_meanwhile=False)
def test_losses_leave_out_other_processes(folder, is_known):
    """While the producer is stopped, the target runs for 1000 periods and a neighbour for 2000."""
    with Service(folder).start() as service, contextlib.ExitStack() as stack:
        target = stack.enter_context(running(program(folder), "kib_20"))
        neighbour_command = program(folder, name="neighbour"), "chain"
        neighbour = is_known and stack.enter_context(running(*neighbour_command))
        with service.session(sampling(f"target_pid: {target.pid}", extra="ring_buffer_pages: 16")) as session:
            let_run(target.pid, 0.2)
            with paused(service.producer.pid):
                neighbour = neighbour or stack.enter_context(running(*neighbour_command))
                let_run(target.pid, 1)
                with paused(target.pid):
                    let_run(neighbour.pid, 1)
            let_run(target.pid, 0.2)
            trace = session.trace()
    trace.check_totals()
    assert 850 < trace.totals["lost_by_kernel"] < 1250 and trace.totals["written"] > 300, trace.totals
    assert trace.count("_start", "...", "kib_20") == trace.samples


def test_samples_that_the_kernel_skips_are_counted(folder):
    trace = record(folder, program(folder, source="deep_stacks.c"), "changes_map", 1000, flags=("--capture", "bpf"))
    totals = trace.totals
    assert totals["skipped_by_kernel"] > 100 and 850 < totals["written"] + totals["skipped_by_kernel"] < 1200, totals
    assert "The kernel skipped" in trace.log


def test_a_process_that_was_out_of_scope_loses_no_sample_after_an_exec(folder):
    """The shell is known to be unwanted when it forks one child and then replaces itself with another."""
    known = program(folder)
    script = f"i=0; while [ $i -lt 300 ]; do i=$((i + 1)); : </dev/null; done; sleep 0.3; {known} ask_parent 70; " \
             f"exec {known} ask_parent 30"
    with Service(folder, launcher=WITH_TRACEFS).start() as service:
        trace = service.launch("sh", "-c", script, timebase=SYSTEM_CALLS, options="capture=bpf")
    assert trace.count("_start", "...", "ask_parent") == 100, trace.describe()


def bpf_ids(pid):
    text = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    return re.findall(r"prog_id:\s*(\d+)", text)


IS_LOADED = """import ctypes, platform, struct, sys
number, GET_FD_BY_ID = {"x86_64": 321, "aarch64": 280}[platform.machine()], 13
sys.exit(ctypes.CDLL(None).syscall(number, GET_FD_BY_ID, struct.pack("III", int(sys.argv[1]), 0, 0), 12) < 0)"""


@each(stopped=signal.SIGTERM, killed=signal.SIGKILL)
def test_a_daemon_keeps_its_programs_until_it_ends(folder, ending):
    with Service(folder).start() as service, running(*python_command(60)) as target:
        config, pid = sampling(f"target_pid: {target.pid}", options="capture=bpf"), service.producer.pid
        first = service.watch(config, target.pid)
        (loaded,) = bpf_ids(pid)
        wait_until(lambda: "bpf" not in Path(f"/proc/{pid}/maps").read_text().replace("libbpf", ""))
        with service.session(config) as session:
            let_run(target.pid, 0.3)
            assert bpf_ids(pid) == [loaded]
            second = session.trace()
        for trace in first, second:
            trace.check_count("_start", "...", "<module>", at_least=100)
            trace.check_totals()
        run("python3", "-c", IS_LOADED, loaded)
        service.producer.send_signal(ending)
        service.producer.wait()
        wait_until(lambda: run("python3", "-c", IS_LOADED, loaded, status=None).returncode == 1)


def test_a_kept_program_has_no_verdicts_from_its_last_session(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as one, \
            running(folder / "known", "chain") as other:
        for target in one, other:
            trace = service.watch(sampling(f"target_pid: {target.pid}", options="capture=bpf"), target.pid)
            assert trace.pids == {target.pid}
            trace.check(*CHAIN)


def test_counters_alone_need_no_program(folder):
    with Service(folder, launcher=(WITHOUT_BPF,)).start() as service, running(program(folder), "chain") as target:
        trace = service.watch(source("timebase { poll_period_ms: 10 }", "capture=bpf"), target.pid, 0.1)
    assert trace.value("select count(*) from counter") > 5 and not trace.notes
