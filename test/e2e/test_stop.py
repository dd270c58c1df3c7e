"""The capture by stopping, for a user who may use neither perf events nor BPF."""

import os
import pty
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import AS_NOBODY, children, cpu_seconds, let_run, paused, run, running, status_number, wait_until
from test.rigs.service import Service, sampling
from test.rigs.tperf import confined, folded, record, record_with, tperf
from test.rigs.trace import Trace, is_marker
from test.rigs.workloads import CHAIN, CUT_CALLS, as_traceable_nobody, compile_c, program

STOP = "--capture", "stop"


def sample(folder, *arguments, **options):
    return record_with(confined(folder), folder, *arguments, **options)


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def printed_counts(trace):
    """From a workload's line "N of M"."""
    return map(int, re.search(r"^(\d+) of (\d+)$", trace.log, re.MULTILINE).groups())


def check_total(trace):
    covered, used = map(float, re.search(r"cover (\S+) s; the command used (\S+) s", trace.log).groups())
    assert abs(covered - used) <= 0.05 * used, trace.log
    trace.check_totals()
    return f"{covered} of {used} s"


@suites("default")
def test_auto_falls_back_and_says_so(folder):
    trace = sample(folder, "--", program(folder), "chain", 600)
    trace.check(*CHAIN, at_least=114)
    assert trace.captures == ["stop"] and re.search("^Captured by stopping.* us a sample.*sudo", trace.log, re.MULTILINE)
    assert "paranoid" in run(*confined(folder), "record", "--capture", "perf", "true", cwd=folder, status=1).stderr
    assert "only by stopping" in run(*confined(folder), "doctor").stdout
    return check_total(trace)


@suites("races", only=["lasting"])
@each(brief=50, lasting=200)
def test_forks_execs_and_threads(folder, thread_ms):
    """Under TSan the tracer is seldom in time to meet a thread, so a brief one may end with most of its samples owed."""
    known = program(folder)
    trace = sample(folder, "-F", 1000, "--wait", "--", "sh", "-c",
                   f"({known} deep 200 &); {program(folder, source='lives.c')} many_threads {thread_ms} 4; "
                   f"exec {known} chain 200")
    trace.check("main", "deep", "caller_a", *["wide"] * 101, "leaf_a")
    trace.check_count("_start", "...", *CHAIN, at_least=150)
    trace.check_count("start_thread", at_least=100)
    return check_total(trace)


def test_a_main_thread_that_ends_as_we_meet_it(folder):
    script = f"for i in $(seq 400); do {program(folder, source='lives.c')} many_threads 3 1; done"
    trace = sample(folder, "-F", 2000, "--", "sh", "-c", script)
    trace.check("start_thread", "worker", "outer", "inner", "...", "spin", root="clone3", at_least=1000)


def test_threads_that_start_while_we_are_late_count_once(folder):
    script = f"kill -STOP $PPID; (sleep 0.1; kill -CONT $PPID) & exec {program(folder, source='lives.c')} many_threads 120 4"
    return check_total(sample(folder, "-F", 1000, "--", "sh", "-c", script))


@each(short_processes="i=0; while [ $((i+=1)) -le 7500 ]; do /bin/true; done",
      in_the_kernel="dd if=/dev/urandom of=/dev/null bs=16M count=20",
      more_threads_than_cpus="for i in 1 2 3 4 5 6 7 8; do ./known chain 150 & done; wait",
      a_parallel_build="make -s -j4 -f /dev/null --eval='%.o:; gcc -O2 -D_GNU_SOURCE -c known.c -o $@' $(seq -f %g.o 16)")
def test_totals_match_the_cpu_time(folder, script):
    """The last tasks' last period has no later sample to go to, so each script takes well over 20 times that."""
    program(folder)
    for name in "known.c", "frames.h":
        shutil.copy(paths.WORKLOADS / name, folder)
    trace = sample(folder, "--", "sh", "-c", script)
    assert "left processes running" not in trace.log, trace.log
    return check_total(trace)


@each(signals="signals", vdso="vdso", coroutine="coroutine", plt="plt")
def test_the_same_stacks_as_perfs_copy(folder, mode):
    def heaviest(capture):
        return record(folder, program(folder), mode, 400, flags=("--capture", capture, "-F", 1000)).stacks

    by_stop, by_perf = heaviest("stop"), heaviest("perf")
    shared = sum(count for stack, count in by_stop.items() if stack in by_perf)
    assert shared > 0.95 * by_stop.total() > 300, by_stop - by_perf


def test_a_32_bit_program(folder):
    sample(folder, "--", program(folder, "-m32"), "chain", 400).check(*CHAIN)


@suites("default")
def test_an_exec_with_the_same_addresses(folder):
    """Without randomization, nothing in /proc/PID/stat tells these two programs apart."""
    for name in "aa", "bb":
        compile_c(folder / name, f"-Douter={name}", source="lives.c")
    (folder / "turns").write_text("for i in 1 2 3 4 5; do ./aa chain 30; ./bb chain 30; done")
    trace = sample(folder, "-F", 1000, "--", "setarch", "-R", "sh", "turns")
    for name, other in ("aa", "bb"), ("bb", "aa"):
        stacks = trace.stacks_where(f"name = '{name}'")
        assert stacks.total() > 100 and not any(other in stack for stack in stacks), trace.describe(stacks)


@suites("default", only=["waits", "pipes", "sockets"])
@each(**{mode: mode for mode in CUT_CALLS})
def test_no_call_is_cut_short(folder, mode):
    trace = sample(folder, "-F", 10000, "--", program(folder, source="calls_cut.c"), mode, 1500)
    broken, calls = printed_counts(trace)
    assert not broken and calls > 50 and trace.samples > 100, trace.log
    return f"{calls} calls, {trace.samples} samples"


@each(cpu_time=((),), wall_clock=(("--wall",),))
def test_a_wait_that_is_woken_in_vain_keeps_its_time_out(folder, flags):
    """Half the looks find it woken. docs/reference/stopping.md allows for the few that fall while it is on the CPU."""
    trace = sample(folder, *flags, "--", "taskset", "-c", 0, program(folder, source="event_loop.c"), "woken_in_vain", 3000)
    late, time_outs = printed_counts(trace)
    assert time_outs >= 22 and late <= 6, trace.log
    assert not flags or 2.8 < weight_of(trace, "await_event") < 3.2, trace.describe()
    return f"{late} of {time_outs} late"


def test_an_event_loops_work_is_not_charged_to_its_wait(folder):
    trace = sample(folder, "-F", 1000, "--", program(folder, source="event_loop.c"), "bursts", 3000, 200)
    assert trace.count("handle_event") > 500 and trace.count("await_event") < 0.1 * trace.samples, trace.describe()
    return f"{check_total(trace)}, {trace.count('await_event')} of {trace.samples} in the wait"


def test_bursts_too_brief_to_stop_still_count(folder):
    trace = sample(folder, "-F", 2000, "--", program(folder, source="event_loop.c"), "bursts", 4000, 40)
    assert trace.count("await_event") < 0.5 * trace.samples, trace.describe()
    return f"{check_total(trace)}, {trace.count('[unwind failed: runs too briefly]')} of {trace.samples} missed"


def test_cpythons_own_tests(folder):
    def outcomes(*launcher):
        text = run(*launcher, "/usr/bin/python3", "-m", "unittest", "-v", "test.test_epoll",
                   "test.test_signal.WakeupSocketSignalTests", "test.test_signal.PendingSignalsTests.test_sigwait",
                   "test.test_signal.PosixTests", "test.test_thread", "test.test_socket.BasicTCPTest",
                   "test.test_subprocess.RunFuncTestCase",
                   "test.test_subprocess.POSIXProcessTestCase.test_send_signal", cwd=folder, status=None).stderr
        return re.findall(r"^(?:Ran \d+|OK.*|FAIL.*|ERROR.*)", text, re.MULTILINE)

    folder.chmod(0o777)
    plain = outcomes(*AS_NOBODY)
    assert plain[-1].startswith("OK"), plain
    assert outcomes(*confined(folder), "record", "-q", "-F", 2000, "--wall", "--") == plain
    return " ".join(plain)


@suites("default")
@each(status=("exit 7", 7), signal=("kill -USR1 $$", 128 + signal.SIGUSR1))
def test_the_exit_status_is_the_commands(folder, script, status):
    sample(folder, "--", "sh", "-c", f"{program(folder)} chain 50; {script}", status=status)


def test_ctrl_z_and_fg(folder):
    terminal, shells = pty.openpty()
    command = " ".join(map(str, (*confined(folder), "record -q -F 5000 --", program(folder), "chain 1500")))
    with running("setsid", "-w", "-c", "bash", "--norc", "-i", cwd=folder, stdin=shells, stdout=shells, stderr=shells,
                 env={**os.environ, "HISTFILE": "/dev/null"}):
        os.write(terminal, f"{command}\n".encode())
        pid = int(wait_until(lambda: run("pgrep", "-f", f"^{folder}/known", status=None).stdout))
        for _ in range(5):
            let_run(pid, 0.1)
            os.write(terminal, b"\x1a")
            wait_until(lambda: state_of(pid) == "T")
            used = cpu_seconds(pid)
            time.sleep(0.1)
            assert cpu_seconds(pid) == used
            os.write(terminal, b"fg\n")
        os.write(terminal, b"echo $? >status; exit\n")
        wait_until(lambda: (folder / "status").exists() and (folder / "status").read_text())
    os.close(terminal), os.close(shells)
    assert (folder / "status").read_text() == "0\n"
    Trace(folder / "tperf.pftrace").check(*CHAIN, at_least=7000)


@each(attached=True, launched=False)
def test_the_program_outlives_us(folder, attaches):
    """Its transfers are whole too, although most samples fall in one."""
    command = program(folder, source="calls_cut.c"), "pipes", 1500
    flags = paths.OUT / "tperf", "record", *STOP, "-F", 10000
    with running(*(command if attaches else (*flags, "--", *command)), cwd=folder, stdout=subprocess.PIPE) as first:
        for attempt in range(5 if attaches else 0):
            with running(*flags, "-p", first.pid, cwd=folder):
                time.sleep(0.1 + attempt / 97)
        if not attaches:
            time.sleep(0.5)
            first.kill()
        assert first.stdout.read().startswith(b"0 of ")


@suites("default")
def test_it_runs_on_while_we_are_suspended(folder):
    with running(program(folder), "chain") as target, \
            running(paths.OUT / "tperf", "record", *STOP, "-F", 5000, "-p", target.pid, cwd=folder) as recorder:
        for _ in range(10):
            let_run(target.pid, 0.03)
            with paused(recorder.pid):
                let_run(target.pid, 0.03)
        recorder.terminate()
        assert recorder.wait() == 0
    Trace(folder / "tperf.pftrace").check(*CHAIN, at_least=2000)


def test_a_running_process_and_its_new_children(folder):
    with running(*as_traceable_nobody(folder), "sh", "-c", f"while :; do {program(folder)} chain 50; done") as shell:
        wait_until(lambda: children(shell.pid))
        sample(folder, "-p", shell.pid, "-t", "700ms").check(*CHAIN)
        assert not sample(folder, "-p", shell.pid, "-t", "300ms", "--no-descendants").count("spin")


def test_each_refusal_names_its_cause(folder):
    def refusal(*arguments, launcher=confined(folder)):
        return run(*launcher, "record", *arguments, cwd=folder, status=1).stderr

    with running(program(folder), "chain") as roots:
        assert "belongs to another user" in refusal("-p", roots.pid)
    traces = "import ctypes, os, time\nif not os.fork(): ctypes.CDLL(None).ptrace(0, 0, 0, 0)\ntime.sleep(600)"
    with running(*AS_NOBODY, "/usr/bin/python3", "-c", traces) as debugger:
        traced = wait_until(lambda: children(debugger.pid))[0]
        wait_until(lambda: status_number(traced, "TracerPid"))
        assert f"another tracer, such as a debugger, which is process {debugger.pid}" in refusal("-p", traced)
    assert "refuses ptrace()" in refusal("true", launcher=confined(folder, "ptrace"))
    assert "cannot give the kernel's frames" in refusal(*STOP, "-k", "true")
    assert "by their ids" in refusal(*STOP, "--cmdline", "nothing")
    assert "paranoid" in refusal("-e", "page-faults", "true")


def test_a_set_uid_program_keeps_its_rights(folder):
    privileged = Path(shutil.copy(program(folder), folder / "privileged"))
    identity = Path(shutil.copy("/usr/bin/id", folder))
    for path in privileged, identity:
        path.chmod(0o4755)
    trace = sample(folder, "--", "sh", "-c", "./id -u; ./privileged chain 300; :")
    assert "\n0\n" in trace.log and re.search("privileged has no stacks, since .* set-uid", trace.notes), trace.log
    assert trace.count("[unwind failed: may not trace]") > 50, trace.describe()
    return check_total(trace)


@suites("default", "asan")
def test_under_the_service(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        trace = service.watch(sampling(f"target_pid: {target.pid}", options="capture=stop"), target.pid)
        wait_until(lambda: not any(state_of(pid) != "Z" and Path(f"/proc/{pid}/comm").read_text() == "tracer\n"
                                   for pid in children(service.producer.pid)))
    trace.check(*CHAIN, at_least=250)
    trace.check_totals()
    assert trace.captures == ["stop"]


def weight_of(trace, name, *flags):
    return sum(weight for stack, weight in folded(trace.path, *flags).items() if name in stack) / 1e9


def check_requests(trace):
    waiting, working = weight_of(trace, "await_reply"), weight_of(trace, "render_reply")
    assert 0.8 < waiting and 0.24 < working and 2 < waiting / working < 3.8, (waiting, working, trace.describe())
    assert weight_of(trace, "render_reply", "-e", "on-cpu") > 0.24 > 4 * weight_of(trace, "await_reply", "-e", "on-cpu")
    waits = folded(trace.path, "-e", "off-cpu")
    by_state = folded(trace.path, "--group", "state")
    assert waits == {stack[1:]: weight for stack, weight in by_state.items() if stack[0] == "[waiting]"}
    assert waits + folded(trace.path, "-e", "on-cpu") == folded(trace.path)
    assert re.search(r"of wall-clock: .* running and .* waiting", tperf("report", trace.path).stdout)
    assert not trace.problems and not any(is_marker(stack[0]) for stack in trace.stacks if "await_reply" in stack)
    trace.check_totals()


@each(by_perf_events=(False, 0), by_stopping=(True, 0), among_idle_threads=(True, 200))
def test_the_wall_clock_shows_work_and_waits(folder, is_confined, idle):
    launcher = confined(folder) if is_confined else (paths.OUT / "tperf",)
    trace = record_with(launcher, folder, "--wall", "--", program(folder, source="stuck.c"), "requests", 10, idle)
    assert (trace.captures == ["stop"]) == is_confined
    check_requests(trace)
    assert abs(weight_of(trace, "idle") - idle * weight_of(trace, "serve")) <= 0.05 * idle


def test_the_wall_clock_under_the_service(folder):
    with Service(folder).start() as service:
        check_requests(service.launch(program(folder, source="stuck.c"), "requests", 10, 0, options="wall=on"))


@each(by_perf_events="auto", by_stopping="stop")
def test_waiting_for_a_cpu_is_wall_time(folder, capture):
    script = f"for i in 1 2 3; do {program(folder)} chain 300 & done; wait"
    trace = record(folder, "taskset", "-c", 0, "sh", "-c", script, flags=("--wall", "--capture", capture))
    running_for, in_all = weight_of(trace, "spin", "-e", "on-cpu"), weight_of(trace, "spin")
    assert 0.8 < running_for < 1.05 and in_all > 2.3, (running_for, in_all)


@suites("default")
def test_off_cpu_falls_back_too(folder):
    trace = sample(folder, "--off-cpu", "--", program(folder, source="stuck.c"), "requests", 10, 0)
    assert trace.captures == ["stop"] and 0.8 < weight_of(trace, "await_reply") < 1.2
    assert all(stack[0] == "run queue" for stack in folded(trace.path, "--group", "reason") if "spin" in stack)


def lengths_of_waits(folder, *operands):
    """For each function that naps: the count, the mean and the longest from the report, and then the program's count."""
    trace = sample(folder, "--off-cpu", "--", program(folder, source="touchy.c"), "naps", 1000, *operands)
    log = re.sub(r"(\d+) us", lambda time: f"{int(time[1]) / 1000} ms", trace.log)
    rows = re.findall(r"% +[\d.]+ m?s +(\S+) +([\d.]+|-)(?: ms)? +([\d.]+|-)(?: ms)?  sleep +(\w*nap)  ", log)
    return {name: (*figures, int(re.search(rf"^{name} (\d+)", trace.log, re.MULTILINE)[1])) for *figures, name in rows}


def test_waits_that_no_tick_sees_are_counted(folder):
    count, mean, longest, true = lengths_of_waits(folder, 700, 1, 0)["nap"]
    assert abs(int(count) - true) <= 0.03 * true and 0.6 < float(mean) <= 1000 / true + 0.05 and longest == "-"


@suites("default")
def test_a_long_wait_has_its_own_length(folder):
    count, mean, longest, true = lengths_of_waits(folder, 300, 10, 100000)["other_nap"]
    assert int(count) == true and 95 < float(mean) <= float(longest)


def test_counts_that_two_short_waits_share_are_not_shown(folder):
    rows = lengths_of_waits(folder, 300, 10, 2000)
    assert [row[:3] for row in rows.values()] == [("-", "-", "-")] * 2, rows
