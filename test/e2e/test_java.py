"""HotSpot's frames, from a JVM that was given no flag for us."""

import functools
import signal
import subprocess
from collections import Counter

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import let_run, run, running
from test.rigs.service import Service, sampling
from test.rigs.tperf import folded, record, tperf
from test.rigs.trace import has_run, is_marker
from test.rigs.workloads import lasting_folder

SOURCE = paths.WORKLOADS / "Churn.java"
MODES = {"compiled": ("same",), "interpreted": ("same", "-Xint"), "by_c1": ("same", "-XX:TieredStopAtLevel=1"),
         "unloaded": ("unloads",), "in_a_full_code_cache": ("unloads", "-XX:ReservedCodeCacheSize=4m")}


@functools.cache
def classes():
    folder = lasting_folder()
    run("javac", "--release", 11, "-d", folder, SOURCE)
    return folder


def churn(java, seconds, mode, *flags):
    # Between safepoints, the JVM does not record which inlined method runs. So the jobs stay frames.
    keeps_jobs = "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,*::applyAsLong"
    return java, "-XX:-UsePerfData", *keeps_jobs, *flags, "-cp", classes(), "churn.Churn", seconds, mode


def path_of(color):
    return "churn.Churn.main", f"churn.Churn.via{color}", *["churn.Churn.descend"] * 6, f"churn.Churn${color}.applyAsLong"


def check_churn(trace, is_unloaded=False):
    """A whole stack in either job has exactly that job's path."""
    jobs = Counter({stack: count for stack, count in trace.stacks.items()
                    if stack[-1].endswith(".applyAsLong") and not is_marker(stack[0])})
    wrong = Counter({stack: count for stack, count in jobs.items()
                     if not any(has_run(stack, ("JavaMain", "...", *path_of(color))) for color in ("Red", "Blue"))})
    unread = sum(count for stack, count in trace.stacks.items() if "[unread Java frames]" in stack)
    assert not wrong and not trace.problems, trace.describe(wrong)
    assert min(trace.count(*path_of(color)) for color in ("Red", "Blue")) > 50, trace.describe()
    # Code that lives for 20 ms is often gone before we can read it.
    assert is_unloaded or unread <= 0.03 * jobs.total(), (unread, trace.describe())
    return f"{jobs.total()} right, {unread} unread"


def check_java(folder, java, mode, *flags, capture="auto"):
    trace = record(folder, *churn(java, 2, mode, *flags), flags=("--capture", capture, "-F", 1000))
    return check_churn(trace, mode == "unloads")


@suites("asan", only=["compiled"])
@each(**MODES)
def test_no_frame_gets_another_methods_name(folder, *mode):
    return check_java(folder, "java", *mode)


def check_late_looks(folder, java):
    """While the producer is stopped, a class goes, another takes its address, and the first returns there."""
    with Service(folder).start() as service, \
            running(*churn(java, 600, "unloads", "-Xint"), stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        with service.session(sampling(f"target_pid: {target.pid}")) as session:
            for _ in range(10):
                let_run(target.pid, 0.1)
                service.producer.send_signal(signal.SIGSTOP)
                let_run(target.pid, 0.2)
                service.producer.send_signal(signal.SIGCONT)
            return check_churn(session.trace(), is_unloaded=True)


def test_a_class_that_returns_to_its_old_address(folder):
    return check_late_looks(folder, "java")


@each(perf="perf", stop="stop")
def test_under_the_other_captures(folder, capture):
    return check_java(folder, "java", "same", capture=capture)


def test_a_jvm_that_was_running_has_files_and_lines(folder):
    with Service(folder).start() as service, \
            running(*churn("java", 600, "same"), stdout=subprocess.PIPE) as java:
        java.stdout.readline()
        trace = service.watch(sampling(f"target_pid: {java.pid}"), java.pid, 1.5)
    check_churn(trace)
    line = 1 + SOURCE.read_text().splitlines().index('      viaRed(unloads ? new Loader().make("Red") : new Red());')
    callers = {stack[index - 1] for stack in folded(trace.path, "--lines") for index, frame in enumerate(stack)
               if frame.startswith("churn.Churn.viaRed ")}
    assert callers == {f"churn.Churn.main  churn/Churn.java:{line}"}


def test_a_sleeping_thread(folder):
    with running(*churn("java", 600, "sleeps"), stdout=subprocess.PIPE) as java:
        java.stdout.readline()
        tperf("record", "--off-cpu", "-t", "300ms", "-p", java.pid, cwd=folder)
        text = tperf("stacks", java.pid).stdout
    assert any(has_run(stack, ("churn.Churn.main", "java.lang.Thread.sleep")) for stack in folded(folder / "tperf.pftrace"))
    assert "churn.Churn.main  at churn/Churn.java:" in text and "unwind failed" not in text, text
