"""Targets that were running before the recording, or that change under it."""

import contextlib
import os
import re
import subprocess
import time
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import AS_NOBODY, children, let_run, paused, run, running, wait_until
from test.rigs.tperf import as_nobody, folded, record
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, program


def are_all_asleep(pid, count):
    states = [(task / "stat").read_text().rpartition(") ")[2][0] for task in Path(f"/proc/{pid}/task").iterdir()]
    return states == ["S"] * count


@contextlib.contextmanager
def attached(folder, target, *flags, launcher=(paths.OUT / "tperf",)):
    """The block runs once the recording does. Then the target gets its input, and ends."""
    path = folder / "out.pftrace"
    with running(*launcher, "record", "-o", path, "-p", target.pid, *flags) as profiler:
        wait_until(path.exists)
        yield path
        target.communicate(b"go\n", timeout=60)
        assert target.returncode == 0 and profiler.wait(60) == 0


@suites("without-bpf", only=["optimized"])
@each(optimized=(("-O2",), ()), inherited=(("-O2",), ("--inherit",)),
      with_frame_pointers=(("-O0", "-fno-omit-frame-pointer"), ()),
      optimized_with_frame_pointers=(("-fno-omit-frame-pointer",), ()))
def test_a_wait_from_before_the_recording_counts_from_its_start(folder, build, flags):
    with running(program(folder, *build, source="sleepers.c"), "blocked", 1, stdin=subprocess.PIPE) as target:
        wait_until(lambda: are_all_asleep(target.pid, 2))
        time.sleep(0.3)
        began = time.monotonic()
        with attached(folder, target, "--off-cpu", *flags) as path:
            time.sleep(0.3)
        most = time.monotonic() - began
    trace = Trace(path)
    trace.check("main", "blocked", "wait_for_input", at_least=1)
    trace.check("wait_for_ever", at_least=1, root="")
    trace.check_totals()
    for name in "wait_for_input", "wait_for_ever":
        (stack, waited), = ((stack, weight) for stack, weight in folded(path).items() if name in stack)
        assert 0.3 <= waited / 1e9 <= most and not stack[0].startswith("["), (stack, waited, most)


def test_an_earlier_wait_that_we_may_not_read_is_marked(folder):
    with running(*AS_NOBODY, program(folder, source="sleepers.c"), "blocked", 1, stdin=subprocess.PIPE) as target:
        wait_until(lambda: are_all_asleep(target.pid, 2))
        launcher = "setpriv", "--bounding-set=-sys_ptrace", paths.OUT / "tperf"
        with attached(folder, target, "--off-cpu", launcher=launcher) as path:
            time.sleep(0.2)
    assert folded(path)["[unwind failed: blocked before the recording]",] >= 2 * 0.2e9, folded(path)


@each(set_uid=0o4755, set_gid=0o2755)
def test_a_program_that_changes_its_ids_at_the_exec(folder, mode):
    known = program(folder)
    os.chown(known, 65534, 65534)
    known.chmod(mode)
    record(folder, known, "chain", 100).check(*CHAIN)
    inherited = record(folder, known, "chain", 10, flags=("--inherit",))
    assert "is set-uid, set-gid or unreadable" in inherited.notes and not inherited.count("spin"), inherited.log


def test_the_profiler_runs_ahead_of_the_command_where_it_may(folder):
    """The command prints its own niceness, and then that of the profiler."""
    command = "record", "-q", "-o", folder / "out", "--", "sh", "-c", "cut -d ' ' -f 19 /proc/$$/stat /proc/$PPID/stat"
    plain = "nice", f"-n{-os.nice(0)}"
    assert run(*plain, paths.OUT / "tperf", *command).stdout.split() == ["0", "-15"]
    assert run(*plain, "nice", "-n5", paths.OUT / "tperf", *command).stdout.split() == ["5", "5"]
    (folder / "out").unlink()
    assert run(*plain, *as_nobody(folder), *command).stdout.split() == ["0", "0"]


def test_five_hundred_busy_threads_lose_no_samples(folder):
    trace = record(folder, program(folder, source="sleepers.c"), "busy", 6, 500)
    trace.check("keep_busy", "spin", at_least=2400, root="")
    assert re.search(r"lost 0 ", trace.log), trace.log


@each(of_a_command=("--",), of_a_pid=("-p",), of_a_pattern=("--cmdline",))
def test_the_loss_is_the_targets_own(folder, how):
    """The profiler is stopped while the target runs for 1000 periods, and a neighbour for 3000."""
    known, path = program(folder), folder / "out.pftrace"
    with running(known, "chain") as neighbour, contextlib.ExitStack() as stack:
        command = program(folder, source="sleepers.c"), "busy", 1000000, 1
        pid = how != "--" and stack.enter_context(running(*command)).pid
        target = {"--": command, "-p": [pid], "--cmdline": [command[0]]}[how]
        profiler = stack.enter_context(running(paths.OUT / "tperf", "record", "-o", path, "-m", "256K", "--stack-bytes",
                                               "8K", "--capture", "perf", how, *target, stderr=subprocess.PIPE, text=True))
        wait_until(path.exists)
        pid = pid or next(child for child in children(profiler.pid)
                          if Path(f"/proc/{child}/comm").read_text() == "sleepers\n")
        let_run(pid, 0.2)
        with paused(profiler.pid):
            let_run(pid, 1)
            with paused(pid):
                let_run(neighbour.pid, 2)
        let_run(pid, 0.2)
        profiler.terminate()
        log = profiler.communicate(timeout=60)[1]
    bound, lost = re.search(r"and lost (up to )?(\d+)", log).groups()
    assert int(re.search(r"losing (\d+) of all processes", log)[1]) > 2500, log
    assert (bound and int(lost) > 2500) if how == "--cmdline" else (not bound and 800 < int(lost) < 1500), log
