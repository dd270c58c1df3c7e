"""HotSpot's frames, from a JVM that was given no flag for us."""

import functools
import re
import signal
import subprocess
from collections import Counter

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.conditions import Condition
from test.rigs.processes import let_run, run, running
from test.rigs.service import Service, sampling
from test.rigs.stalls import check_enough
from test.rigs.tperf import folded, record, tperf
from test.rigs.trace import Trace, has_run, is_marker
from test.rigs.workloads import lasting_folder

SOURCE = paths.WORKLOADS / "Churn.java"
MODES = {"compiled": ("same",), "interpreted": ("same", "-Xint"), "by_c1": ("same", "-XX:TieredStopAtLevel=1"),
         "unloaded": ("unloads",), "in_a_full_code_cache": ("unloads", "-XX:ReservedCodeCacheSize=4m")}


@functools.cache
def classes():
    folder = lasting_folder()
    others = (paths.WORKLOADS / f"{name}.java" for name in ("Inlined", "Stubs", "KeepsBuffers"))
    run("javac", "--release", 11, "-d", folder, SOURCE, *others)
    folder.chmod(0o755)
    return folder


def churn(java, seconds, mode, *flags):
    # A JVM that we did not start does not record which inlined method runs. So the jobs stay frames.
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


def java_class(java, name, *operands, flags=()):
    return java, "-XX:-UsePerfData", *flags, "-cp", classes(), name, *operands


def inlined_counts(trace):
    """The samples of the whole program, of its hot method and of the bystander, and those of no certain method."""
    whole = trace.count("Inlined.main")
    check_enough(whole, 300, trace.describe())
    return whole, trace.count("Inlined.heavy"), trace.count("Inlined.cheap"), trace.count("[inlined code]")


def check_exact(folder, java, way="bpf", wrapper=()):
    result = run(*Condition(way, False).tperf(folder, "record"), "-q", "-F", 1000, "--", *wrapper,
                 *java_class(java, "Inlined", 0.8), cwd=folder)
    trace = Trace(folder / "tperf.pftrace")
    whole, heavy, cheap, uncertain = inlined_counts(trace)
    assert (result.stdout, result.stderr) == ("ready\n", "") and "DebugNonSafepoints" not in trace.notes, result
    assert heavy > 0.7 * whole and cheap < 0.25 * whole and uncertain < 0.05 * whole, trace.describe()
    lines = {frame for stack in folded(trace.path, "--lines") for frame in stack if frame.startswith("Inlined.heavy ")}
    assert lines >= {f"Inlined.heavy  Inlined.java:{line}" for line in (9, 10, 11)}, lines
    return f"{heavy} of {whole}"


@each(bpf="bpf", perf="perf", confined="confined")
def test_a_jvm_that_we_start_has_exact_inlined_methods(folder, way):
    return check_exact(folder, "java", way, wrapper=("sh", "-c", '"$@"; exit', "sh"))


def check_no_bystander(trace):
    whole, _, cheap, uncertain = inlined_counts(trace)
    assert cheap < 0.25 * whole and uncertain > 0.5 * whole, trace.describe()
    assert trace.notes.count("-XX:+DebugNonSafepoints") == 1, trace.notes


def check_declined(folder, java):
    flags = "-XX:+UnlockDiagnosticVMOptions", "-XX:-DebugNonSafepoints"
    check_no_bystander(record(folder, *java_class(java, "Inlined", 0.8, flags=flags)))


def test_a_flag_that_the_user_has_turned_off_stays_off(folder):
    check_declined(folder, "java")


def test_a_running_jvm_is_not_changed_and_blames_no_bystander(folder):
    with running(*java_class("java", "Inlined", 600, "tells", flags=["-XX:+UnlockDiagnosticVMOptions"]),
                 stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as java:
        java.stdout.readline()
        # The command is ours, and the target is not.
        tperf("record", "-F", 3000, "-p", java.pid, "--", "sh", "-c", "echo >/proc/$0/fd/0; sleep 1.5", java.pid, cwd=folder)
        java.stdin.write("\n")
        java.stdin.flush()
        assert [java.stdout.readline() for _ in range(2)] == ["false\n"] * 2
    check_no_bystander(Trace(folder / "tperf.pftrace"))


def test_the_flags_that_a_jvm_prints_or_has_without_runtimes_are_the_users(folder):
    command = "java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+PrintFlagsFinal", "-version"
    assert re.search(r"DebugNonSafepoints += false", tperf("record", "-q", "--", *command, cwd=folder).stdout)
    command = java_class("java", "Inlined", 0.2, "tells", flags=["-XX:+UnlockDiagnosticVMOptions"])
    assert tperf("record", "--no-runtimes", "--", *command, cwd=folder, input="\n").stdout == "ready\nfalse\n"


STUB_LOOPS = "types,tree,exceptions,intrinsics,locks,indirect"


def check_whole(trace, main):
    """A stack that ends in a stub, or has Java frames and another root, was cut or has gone astray. The VM's freeing of
    code, and its end, cost as many samples as a busy host makes us late for."""
    of_java = Counter({stack: count for stack, count in trace.stacks.items()
                       if stack[0] != "[unwind failed: Java code gone]" and (main in stack or "unwind data" in stack[0])})
    cut = Counter({stack: count for stack, count in of_java.items() if "JavaMain" not in stack})
    check_enough(of_java.total(), 1000, trace.describe())
    assert cut.total() <= 0.01 * of_java.total(), trace.describe(cut)
    return f"{cut.total()} of {of_java.total()} cut"


def check_stubs(folder, java, *flags):
    trace = record(folder, *java_class(java, "Stubs", STUB_LOOPS, 1.2, flags=("-Xmx300m", *flags)), flags=("-F", 3000))
    names = {name for stack in trace.stacks for name in stack}
    assert "Stubs$$Lambda.invoke" in names and any(name.endswith(".$Proxy.getAsLong") for name in names), names
    assert not [name for name in names if re.search(r"(Lambda\$|proxy|Proxy|GeneratedMethodAccessor)\d|0x", name)], names
    return check_whole(trace, "Stubs.main")


@each(by_c1="-XX:TieredStopAtLevel=1", zgc="-XX:+UseZGC")
def test_stacks_in_stubs_are_whole(folder, flag):
    return check_stubs(folder, "java", flag)


def test_one_more_lambda_is_no_change(folder):
    program = """class Jobs { static volatile long sink;
      static void burn() { for (long end = System.nanoTime() + 500_000_000; System.nanoTime() < end;) sink++; }
      public static void main(String[] arguments) { %s Runnable job = () -> burn(); job.run(); } }"""
    for name, more in ("old", ""), ("new", "Runnable idle = () -> {}; idle.run();"):
        (folder / f"{name}.java").write_text(program % more)
        run("javac", "-d", name, f"{name}.java", cwd=folder)
    old, new = (record(folder, "java", "-XX:-UsePerfData", "-cp", name, "Jobs", name=name) for name in ("old", "new"))
    old.check_count("Jobs$$Lambda.run", "Jobs.lambda$main$0", at_least=10)
    new.check_count("Jobs$$Lambda.run", "Jobs.lambda$main$1", at_least=10)
    lines = tperf("report", "-f", "folded", "--diff", old.path, new.path).stdout.splitlines()
    assert {re.search(r"Jobs.main;(.*);Jobs.burn", line)[1] for line in lines if "Jobs.burn" in line} == {
        "Jobs$$Lambda.run;Jobs.lambda$main"}, lines
