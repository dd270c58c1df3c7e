"""Without BPF, `auto` stops only the processes whose frames perf's copy cannot reach."""

import os
import re
import shutil
import subprocess

from test.e2e.test_stop import printed_counts
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run, running
from test.rigs.rights import with_perf_events
from test.rigs.stalls import check_enough
from test.rigs.tperf import folded, record_with
from test.rigs.trace import Trace
from test.rigs.workloads import as_traceable_nobody, program

PYTHON = "/usr/bin/python3"
UNREAD = "[unread Python frames]"
WITH_PYTHON = "-Wl,--no-as-needed", f"-l{paths.PYTHON_LIBRARY}"  # Any program that maps it is stopped.
AS_ROOT = paths.OUT / "without_bpf", paths.OUT / "tperf"


def script(folder, seconds, *steps):
    return PYTHON, shutil.copy(paths.WORKLOADS / "hands_over.py", folder), seconds, *steps


def seconds_with(report, frame):
    stacks = folded(report[0], *report[1:], "--weight", "event")
    return sum(weight for stack, weight in stacks.items() if frame in stack) / 1e9


def check_times(log, *report, names):
    """Each step has its frames, for the time that the program measured. A step's ends cost a stop each."""
    true = {name: float(seconds) for name, seconds in re.findall(r"burnt (\w+) ([\d.]+)", log)}
    for name in names:
        ours = seconds_with(report, name)
        assert ours < 1.1 * true[name] + 0.03, (name, ours, true, log)
        check_enough(ours, 0.8 * true[name], f"{name} has {ours} s of {true}\n{log}")


def check_stopped(trace, processes):
    assert [name[:4] for name in trace.captures] == ["perf", "stop"], trace.captures
    summary = f"stopping threads in {processes} process.* of Python.*\nThe rest was captured by perf"
    assert re.search(summary, trace.log) and not trace.problems, (trace.log, trace.problems)


@suites("asan", only=["xargs"])
@each(xargs="echo work | xargs {}", make="make -s -f /dev/null --eval 'all:; {} work'", shim="./shim {} work")
def test_python_has_its_frames_however_it_starts(folder, text):
    (folder / "shim").write_text('#!/bin/sh\nexec "$@"')
    (folder / "shim").chmod(0o755)
    command = " ".join(map(str, script(folder, 0.3, "threads", "in_child")))
    trace = record_with(with_perf_events(folder), folder, "--", "sh", "-c", text.format(command))
    check_stopped(trace, 1)
    check_times(trace.log, trace.path, names=["work"])


def test_a_command_without_it_is_never_stopped(folder):
    shutil.copy(shutil.which("true"), folder / "python3")
    trace = record_with(with_perf_events(folder), folder, "--", "sh", "-c", f"ls {PYTHON}; ./python3")
    assert len(trace.captures) == 1 and "Captured by perf" in trace.log and "stopping" not in trace.log, trace.log


@each(runs="runs", becomes="becomes")
def test_forks_are_stopped_and_native_programs_are_not(folder, step):
    command = script(folder, 0.3, "in_thread", "work", "forks", step, program(folder), "chain", 300)
    trace = record_with(with_perf_events(folder), folder, "--", *command)
    check_stopped(trace, "[23]")
    check_times(trace.log, trace.path, names=["work", "in_child"])
    # The samples of one stop have one time.
    native = trace.value("select count(distinct ts) from perf_sample where callsite_id in "
                         f"({','.join(str(site) for site, stack in trace.callsites.items() if 'spin' in stack)})")
    assert native > 0.9 * trace.count("spin") and trace.count("spin") < 360, (native, trace.describe())
    trace.check_count("main", "...", "spin", at_least=200)


def test_the_totals_of_a_cpu_rise_with_time(folder):
    both = f"{' '.join(map(str, script(folder, 0.4, 'work')))} & {program(folder)} chain 400; wait"
    trace = record_with(AS_ROOT, folder, "--", "sh", "-c", both)
    check_times(trace.log, trace.path, names=["work"])
    check_enough(seconds_with([trace.path], "spin"), 0.25, trace.describe())
    falls = trace.value("select count(*) from (select value - lag(value) over (partition by track_id order by ts, id) "
                        "as step from counter) where step < 0")
    assert falls <= 2, falls  # A tracer that loses its CPU as it sends a sample is late with it.


def test_a_running_one_is_known_by_its_file(folder):
    launcher = with_perf_events(folder)
    command = shutil.copy(PYTHON, folder / "renamed"), *script(folder, 0.1, *["work"] * 600)[1:]
    with running(*as_traceable_nobody(folder), *command, stdout=subprocess.PIPE) as python:
        python.stdout.readline()
        trace = record_with(launcher, folder, "-t", "1s", "-p", python.pid)
    check_stopped(trace, 1)
    trace.check_count("<module>", "work", "burn", at_least=100)


@each(wall=("--wall", ["work", "sleeps"]), off_cpu=("--off-cpu", ["sleeps"]))
def test_waits_count_once(folder, flag, names):
    command = script(folder, 0.4, "in_thread", "sleeps", "work", "becomes", "/bin/sleep", 0.3)
    trace = record_with(AS_ROOT, folder, flag, "--", *command)
    check_stopped(trace, 1)
    check_times(trace.log, trace.path, *(("-e", "on-cpu") if "work" in names else ()), names=names[:1])
    check_times(trace.log, trace.path, names=["sleeps"])
    by_process = folded(trace.path, "--weight", "event", "--group", "process")
    duration = float(re.search(r"in ([\d.]+) s;", trace.log)[1])
    assert by_process.total() / 1e9 < duration + 0.05 and not trace.totals["skipped"], (by_process, trace.log)
    assert sum(weight for stack, weight in by_process.items() if "sleep" in stack[0]) > 0.29e9, by_process


def test_rotated_files_have_all_of_it(folder):
    command = script(folder, 0.6, "in_thread", "work")
    result = run(*with_perf_events(folder), "record", "--rotate", "1s", "--", *command, cwd=folder)
    files = sorted(folder.glob("*.pftrace"))
    assert len(files) > 1 and not any(Trace(path).problems for path in files), files
    check_times(result.stdout, *files, names=["work"])


@each(hidden=("hides", "turned off its core dumps"), killed=("kills_tracer", "named tracer, was killed"))
def test_perfs_copy_goes_on_where_stops_cannot(folder, step, cause):
    trace = record_with(with_perf_events(folder), folder, "--", *script(folder, 0.4, "in_thread", "work", step, "hidden"))
    assert trace.notes.count("in place of their Python frames") == 1 and cause in trace.notes, trace.notes
    check_times(trace.log, trace.path, names=["work"])
    trace.check_count("_start", "...", UNREAD, at_least=300)
    assert not trace.count("hidden"), trace.describe()


def test_in_a_sandbox_without_ptrace_the_frames_are_marked(folder):
    launcher = paths.OUT / "without_bpf", "--nor", "ptrace", *with_perf_events(folder)
    trace = record_with(launcher, folder, "--", *script(folder, 0.2, "work", "forks"))
    assert trace.notes.count("a sandbox refuses ptrace") == 1 and "Captured by perf" in trace.log, trace.log
    trace.check_count("_start", "...", UNREAD, at_least=300)


def test_under_yama_the_tracer_is_the_commands_parent(folder):
    (folder / "kernel/yama").mkdir(parents=True)
    (folder / "kernel/yama/ptrace_scope").write_text("1\n")
    run("sh", "-c", "cp /proc/sys/kernel/perf_event_* /proc/sys/kernel/pid_max kernel", cwd=folder)
    mounts = 'mount --bind kernel /proc/sys/kernel && exec "$@"'
    launcher = "unshare", "-m", "sh", "-c", mounts, "sh", *with_perf_events(folder)
    trace = record_with(launcher, folder, "--", "sh", "-c", 'cat /proc/$PPID/comm; "$@"; exit 7', "sh",
                        *script(folder, 0.3, "in_thread", "work"), status=7)
    assert "\ntracer\n" in trace.log
    check_stopped(trace, 1)
    check_times(trace.log, trace.path, names=["work"])
    assert "Captured by perf" in record_with(launcher, folder, "--", "true").log


def test_top_shows_the_frames(folder):
    text = run(*with_perf_events(folder), "top", "--", *script(folder, 0.6, "in_thread", "work"), cwd=folder).stdout
    assert re.search(r"%.* burn", text), text


@each(cut_calls=("calls_cut.c", (), "pipes", 500),
      leak_checks=("touchy.c", ("-fsanitize=address",), "checks_for_leaks", 1500, "works"),
      set_uid=("touchy.c", (), "starts_raised", 700, "./raised"))
def test_a_stopped_program_is_not_harmed(folder, source, flags, *arguments):
    raised = program(folder, source="touchy.c", name="raised")
    shutil.chown(raised, "daemon", "daemon")
    raised.chmod(0o4755)
    command = program(folder, *flags, *WITH_PYTHON, source=source), *arguments
    trace = record_with(with_perf_events(folder), folder, "-F", 4000, "--", *command,
                        env={**os.environ, "ASAN_OPTIONS": "detect_leaks=1"})
    failed, rounds = printed_counts(trace)
    assert not failed and rounds, trace.log
    check_enough(len(trace.captures), 2, trace.log)
    return f"{rounds} rounds"
