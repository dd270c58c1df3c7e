"""CPython's frames, against the callers that Python itself sees."""

import json
import platform
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.heap import amounts, record_heap
from test.rigs.processes import run, running, wait_until
from test.rigs.rights import with_perf_events
from test.rigs.service import Service, sampling
from test.rigs.tperf import folded, record, record_with, tperf
from test.rigs.trace import Trace, is_marker
from test.rigs.workloads import compile_c

DEBIAN = "/usr/bin/python3"
SCENES = paths.WORKLOADS / "scenes.py"
TPERF = (paths.OUT / "tperf",)
SLEEP_CALLS = {"x86_64": ("230", "23", "270"), "aarch64": ("115", "72")}[platform.machine()]
each_capture = each(best="auto", stop="stop")


def python_frames(stack):
    found = (re.fullmatch(r"(.*)  (.*\.py|<.*>):(\d+)|(\[unread Python frames])", frame) for frame in stack)
    return tuple(match[4] or f"{match[1]}:{match[3]}" for match in found if match)


def check_scenes(trace, printed, at_least=0.99):
    """Under `burn`, no stack differs from those that were printed, but for a marker. Each of them is there."""
    expected = {tuple(json.loads(line)) for line in printed.splitlines() if line.startswith('["')}
    seen, unread = Counter(), 0
    for stack, count in folded(trace.path, "--lines").items():
        frames = python_frames(stack)
        if "[unread Python frames]" in frames:
            unread += count * any(frame.startswith("burn:") for frame in frames)
        elif frames and frames[-1].startswith("burn:"):
            assert frames[-2].startswith("leaf:") and not is_marker(stack[0]), stack
            seen[frames[:-2]] += count
    assert expected and set(seen) == expected, (unread, set(seen) - expected, expected - set(seen))
    assert unread <= (1 - at_least) * seen.total() and not trace.problems, (unread, seen.total(), trace.problems)
    return f"{seen.total()} samples in {len(seen)} stacks, {unread} unread"


def check_python(folder, python, capture="auto"):
    trace = record_with(TPERF, folder, "--capture", capture, "-F", 1000, "--", python, SCENES, 0.04)
    assert trace.count("_start", "...", "through_c", "...", "leaf", "...", "burn") > 10, trace.describe()
    return check_scenes(trace, trace.log)


@suites("default", only=["stop"])
@suites("asan", "races")
@suites("without-bpf", only=["best"])
@each_capture
def test_every_caller_and_line(folder, capture):
    return check_python(folder, DEBIAN, capture)


def compile_host(folder):
    host = compile_c(folder / "host", "-fno-pie", "-no-pie", f"-l{paths.PYTHON_LIBRARY}", source="embeds_python.c")
    assert len(re.findall(r"_COPY .* _?Py", run("readelf", "-rW", host).stdout)) == 3
    return host


def test_embedded_in_a_heap_profile(folder):
    check_heap(folder, compile_host(folder))


@each_capture
def test_embedded_in_another_program(folder, capture):
    host = compile_host(folder)
    trace = record_with(TPERF, folder, "--capture", capture.replace("auto", "bpf" if has_bpf() else "stop"), "-F", 1000,
                        "--", host, SCENES, 0.1, "methods")
    check_scenes(trace, trace.log)
    assert trace.count("main", "host", "...", "Parser.parse", "...", "burn") > 50


def check_greenlets(folder, python, capture="auto"):
    trace = record_with(TPERF, folder, "--capture", capture, "-F", 1000, "--", python, SCENES, 0.06, "greenlets")
    inside = [stack for stack in trace.stacks if any(name.endswith(("red", "blue")) for name in stack) and "burn" in stack]
    assert inside and all("greenlet" in stack[0] and "_start" not in stack for stack in inside), trace.describe()
    return check_scenes(trace, trace.log)


def check_heap_of_a_greenlet(folder, python):
    trace = record_heap(folder, python, SCENES, 0, "leaks_in_a_greenlet", flags=())
    stacks = [stack for stack in folded(trace.path) if "leaks" in stack]
    assert stacks and all("greenlet" in stack[0] and "<module>" not in stack for stack in stacks), stacks
    assert 32 << 20 <= amounts(trace, "leaks").kept < 33 << 20


@each_capture
def test_each_greenlet_has_its_own_root(folder, capture):
    return check_greenlets(folder, DEBIAN, capture)


def test_a_greenlet_in_a_heap_profile(folder):
    check_heap_of_a_greenlet(folder, DEBIAN)


def check_no_robust_list(folder, python, *words, launcher=()):
    with running(*launcher, python, SCENES, 600, "naps_with_no_robust_list", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        pid = int(run("pgrep", "-P", process.pid).stdout) if launcher else process.pid
        calls = list(Path(f"/proc/{pid}/task").glob("*/syscall"))
        wait_until(lambda: all(call.read_text().split()[0] in SLEEP_CALLS for call in calls))
        if not words:
            text = tperf("stacks", pid).stdout
            assert all(text.count(name) == 1 for name in (".first", ".second", "<module>")) and "[unread" not in text, text
            return
        trace = record_with(TPERF, folder, *words, "-t", "100ms", "-p", pid)
    callers = [python_frames(stack)[-2].split(":")[0].split(".")[-1] for stack in folded(trace.path, "--lines")]
    assert sorted(callers) == ["first", "naps_with_no_robust_list", "second"], trace.describe()


@each(stacks=(), wall=("--wall",), off_cpu=("--off-cpu",), wall_by_stopping=("--wall", "--capture", "stop"))
def test_a_blocked_thread_with_no_robust_list(folder, *words):
    check_no_robust_list(folder, DEBIAN, *words)


@each(stacks=(), off_cpu=("--off-cpu",))
def test_such_a_thread_in_a_container(folder, *words):
    check_no_robust_list(folder, DEBIAN, *words, launcher=("unshare", "--pid", "--fork", "--kill-child", "--mount-proc"))


def has_bpf():
    return "by BPF:" in tperf("doctor").stdout


@each(by_name="./venv/bin/python {script}", behind_a_shell="sh -c '/usr/bin/python3 {script}'",
      as_a_script="./runs.py {script}", under_another_name="./renamed {script}",
      behind_launchers="timeout 50 env A=1 PATH=venv/bin python {script}")
def test_it_needs_no_root(folder, command):
    run(DEBIAN, "-m", "venv", "--without-pip", folder / "venv")
    (folder / "runs.py").write_text(f"#!/usr/bin/env -S {DEBIAN}\nimport runpy, sys; runpy.run_path(sys.argv.pop(1))")
    (folder / "runs.py").chmod(0o755)
    shutil.copy(DEBIAN, folder / "renamed")
    launcher = " ".join(map(str, with_perf_events(folder)))
    script = f"{shutil.copy(SCENES, folder)} 0.1 methods"
    result = run("sh", "-c", f"{launcher} record -- {command.format(script=script)}", cwd=folder)
    assert "Captured by stopping threads in 1 process of Python" in result.stderr, result.stderr
    check_scenes(Trace(folder / "tperf.pftrace"), result.stdout)


@each(asked_for=(("--capture", "perf"),), another_event=(("-e", "page-faults", "--period", 1),), inherited=(("--inherit",),))
def test_perfs_copy_stays_where_it_is_needed(folder, flags):
    trace = record_with(with_perf_events(folder), folder, *flags, "--", DEBIAN, shutil.copy(SCENES, folder), 0.1, "methods")
    assert trace.captures[0].startswith("perf") and "no Python frames" in trace.notes and not trace.count("burn")


def test_a_process_that_was_running_in_a_container(folder):
    command = "unshare", "--pid", "--fork", "--kill-child", "--mount-proc", DEBIAN, SCENES, 600, "generators"
    with Service(folder).start() as service, running(*command, stdout=subprocess.PIPE, text=True) as outer:
        printed = outer.stdout.readline()
        pid = int(run("pgrep", "-P", outer.pid).stdout)
        options = "" if has_bpf() else "capture=stop"
        check_scenes(service.watch(sampling(f"target_pid: {pid}", options=options), pid, 0.6), printed, at_least=0.95)
        assert not service.watch(sampling(f"target_pid: {pid}", options="runtimes=off"), pid).count("burn")


@suites("default", only=["stop"])
@each_capture
def test_waits_old_and_new(folder, capture):
    with running(DEBIAN, SCENES, 1.5, "waits", "waits", stdout=subprocess.PIPE) as python:
        python.stdout.readline()
        trace = record_with(TPERF, folder, "--off-cpu", "--capture", capture, "-p", python.pid)
    assert trace.count("_start", "...", "<module>", "waits") == 2, trace.describe()


def check_heap(folder, python, scene="leaks"):
    trace = record_heap(folder, python, SCENES, 0, scene, flags=())
    assert 32 << 20 <= amounts(trace, "_start", "...", "<module>", "...", "leaks").kept < 33 << 20
    line = 1 + SCENES.read_text().splitlines().index("        bytearray(1 << 20) for _ in range(32)]")
    assert f"scenes.py:{line}" in tperf("report", "--lines", "-n", 1, "--sort", "total", "--tree", trace.path).stdout


@suites("default")
def test_a_leak_points_at_a_line(folder):
    check_heap(folder, DEBIAN)


def test_a_heap_profile_of_a_python_that_is_loaded_later(folder):
    """The library learns of it from the daemon, so the program allocates until its input ends."""
    (folder / "host.c").write_text("""#include <dlfcn.h>
        int main(int argc, char **argv) {
          int (*run)(int, char **) = dlsym(dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL), "Py_BytesMain");
          return run(argc, argv);
        }""")
    host = compile_c(folder / "host", f'-DLIBRARY="lib{paths.PYTHON_LIBRARY}.so"', source=folder / "host.c")
    script = "import select\ndef churns():\n while not select.select([0], [], [], 0.01)[0]: bytearray(1 << 20)\nchurns()"
    with running(paths.OUT / "tperf", "heap", "-q", host, "-c", script,
                 cwd=folder, stdin=subprocess.PIPE) as process:
        wait_until(lambda: ";churns" in tperf("report", "-f", "folded", "-e", "alloc_space", cwd=folder, status=None).stdout)
        process.communicate()
    assert amounts(Trace(folder / "tperf.pftrace"), "_start", "...", "<module>", "churns").allocated >= 1 << 20


@suites("default")
def test_which_frames_each_report_shows(folder):
    trace = record(folder, DEBIAN, SCENES, 0.3, "through_c")

    def shows(*flags):
        text = tperf("report", trace.path, *flags).stdout
        return "burn" in text, "_PyEval_EvalFrameDefault" in text

    assert shows("--tree", "--min-percent", 50) == (True, False) and shows("-f", "folded", "--frames", "language")[0]
    assert shows("-f", "folded") == shows("--tree", "--frames", "all") == (True, True)
    assert shows("--tree", "--frames", "native") == (False, True)
    assert trace.rows("select distinct source_file from stack_profile_symbol where name = 'burn'") == [[str(SCENES)]]
    assert not record(folder, DEBIAN, SCENES, 0.1, "through_c", flags=("--no-runtimes",)).count("burn")
