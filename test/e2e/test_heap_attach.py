"""tperf heap -p, and what it leaves of the process."""

import contextlib
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

from test.e2e.test_heap import ALLOCATORS, under
from test.e2e.test_heap_growth import check_regions, grows, mib_of
from test.e2e.test_java import java_class
from test.e2e.test_javascript import SCENES
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import descriptors, let_run, paused, ready, run, running, status_number, wait_until
from test.rigs.tperf import confined, folded, tperf
from test.rigs.trace import Trace
from test.rigs.workloads import as_traceable_nobody, compile_c, compile_go, program

TPERF = paths.OUT / "tperf",
KEEPS_BYTES = """
import time
def keeps_bytes(): kept.append(bytes([1]) * 100000)
def keeps_objects(): kept.append([number + 0.5 for number in range(3000)])
kept = []
print("ready", flush=True)
while True: keeps_bytes(); keeps_objects(); time.sleep(0.01)
"""


def attach(folder, pid, *flags, launcher=TPERF, seconds=0.5):
    log = run(*launcher, "heap", "-p", pid, "-t", f"{seconds}s", *flags, cwd=folder).stderr
    return Trace(folder / "tperf.pftrace", log)


@contextlib.contextmanager
def attached(folder, pid, *flags):
    """The trace starts when the process has been given its ring."""
    with running(*TPERF, "heap", "-p", pid, *flags, cwd=folder, stderr=subprocess.PIPE, text=True) as profiler:
        wait_until(lambda: profiler.poll() is not None or is_profiled(pid))
        yield profiler


def is_profiled(pid):
    """The first word of its control page is the generation."""
    page = re.search(r"^(\w+)-\w+ rw-s 00000000 .*memfd:tperf-heap", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return page and any(os.pread(memory.fileno(), 4, int(page[1], 16)))


def check_steady(trace):
    blocks, mappings = mib_of(trace.path, "keeps_blocks"), mib_of(trace.path, "keeps_mapping")
    assert blocks > 1 and 1.8 < mappings / blocks < 2.2 and mib_of(trace.path, "churn") < 0.01, trace.log
    assert all(stack[0] == "_start" and "steadily" in stack for stack in folded(trace.path)) and not trace.problems


@suites("default", only=["glibc"])
@suites("asan", "races", only=["glibc"])
@each(**ALLOCATORS, bound_at_once=("", "-Wl,-z,now,-z,relro", "-fno-plt"), at_a_fixed_address=("", "-no-pie", "-fno-pie"))
def test_it_has_what_is_allocated_from_now_on_and_can_do_so_again(folder, allocator, *flags):
    with ready(grows(folder, *flags), "steadily", env=under(allocator)) as target:
        def state():
            return descriptors(target.pid), status_number(target.pid, "Threads"), status_number(target.pid, "TracerPid"), \
                re.findall("Sig(?:Blk|Ign|Cgt).*", Path(f"/proc/{target.pid}/status").read_text())

        before = state()
        for _ in range(2):
            check_steady(attach(folder, target.pid))
            assert state() == before and not is_profiled(target.pid)
        assert Path(f"/proc/{target.pid}/maps").read_text().count("libtperf_heap.so") == 1


def test_each_kind_of_mapping_up_to_the_exit(folder):
    with ready(grows(folder), "regions", 0, "waits") as target, attached(folder, target.pid) as profiler:
        target.communicate("\n")
        log = profiler.communicate()[1]
    check_regions(Trace(folder / "tperf.pftrace", log))


def test_churn_is_sampled_less_often_and_with_no_bias(folder):
    """Each bound is five standard errors, for the leak that shares its call at the longest interval."""
    with ready(grows(folder), "leaks_among_churn") as target, attached(folder, target.pid) as profiler:
        target.communicate("\n")
        log = profiler.communicate()[1]
    path = folder / "tperf.pftrace"
    assert int(re.search(r"Sampled (\d+)", log)[1]) < 40000, log
    assert 930 < mib_of(path, "drops_block", "-e", "alloc_space") < 1090 and not mib_of(path, "drops_block"), log
    assert 6 < mib_of(path, "keeps_block") < 26 and 3.3 < mib_of(path, "leaks_alone") < 4.7, log


@each(**ALLOCATORS)
def test_pointers_that_the_program_has_stored_lead_to_us_too(folder, allocator):
    with ready(grows(folder), "stores_pointers", env=under(allocator)) as target, attached(folder, target.pid) as profiler:
        assert target.communicate("\n")[0] == "right\n"
        log = profiler.communicate()[1]
    path = folder / "tperf.pftrace"
    assert not mib_of(path, "replaces_item") and 17 < mib_of(path, "leaks_by_pointer") < 22, log


def test_pointers_that_we_cannot_write_do_not_cost_the_others(folder):
    with ready(grows(folder), "loses_pointers") as target, attached(folder, target.pid):
        assert target.communicate("\n")[0] == "right\n"


def test_growth_in_an_older_block_is_not_just_blamed_on_an_allocator(folder):
    with ready(grows(folder), "fills_old_block") as target, attached(folder, target.pid) as profiler:
        target.communicate("\n")
        log = profiler.communicate()[1]
    assert "filling blocks that it made before the profile" in log, log


def test_as_a_confined_user(folder):
    """The two have the same seccomp filter, as in a container."""
    shutil.copy(paths.OUT / "libtperf_heap.so", folder)
    launcher = confined(folder)
    with ready(*launcher[:3], *as_traceable_nobody(folder), grows(folder), "steadily") as target:
        check_steady(attach(folder, target.pid, launcher=launcher))


def test_in_a_container_that_has_nothing_of_ours(folder):
    root = folder / "root"
    for path in re.findall(r"/\S+", run("ldd", grows(folder)).stdout):
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    shutil.copy(folder / "grows", root)
    files = sorted(root.rglob("*"))
    with ready("unshare", "--pid", "--net", "--mount", "--fork", "--kill-child", f"--root={root}", "--setuid=65534",
               "/grows", "steadily") as outer:
        inner = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        check_steady(attach(folder, inner))
    assert sorted(root.rglob("*")) == files


@each(with_descendants=((), True), without=(("--no-descendants",), False))
def test_workers_old_and_new(folder, flags, are_followed):
    with ready(grows(folder), "workers") as target, attached(folder, target.pid, "-t", "1.2s", *flags) as profiler:
        print(file=target.stdin, flush=True)
        profiler.communicate()
    found = [mib_of(folder / "tperf.pftrace", name) > 1 for name in ("first_worker", "second_worker")]
    assert found == [are_followed] * 2


def test_pythons_frames_and_arenas(folder):
    with ready("/usr/bin/python3", "-c", KEEPS_BYTES) as target:
        trace = attach(folder, target.pid, seconds=1.5)
    large, small = mib_of(trace.path, "keeps_bytes"), mib_of(trace.path, "keeps_objects")
    assert large > 3 and 0.9 < small / large < 1.4, trace.log
    assert int(re.search(r"profile explained .* \((\d+)%\)", trace.log)[1]) > 85, trace.log


def test_nodes_frames(folder):
    with running("node", SCENES, "buffers", 60) as target:
        wait_until(lambda: status_number(target.pid, "Threads") > 6)
        assert mib_of(attach(folder, target.pid).path, "keepsBuffers", "-e", "alloc_space")


def test_javas_frames(folder):
    with ready(*java_class("java", "KeepsBuffers", 60)) as target:
        trace = attach(folder, target.pid)
    assert mib_of(trace.path, "KeepsBuffers.keepBuffer") > 1 and "own allocator, Java's" in trace.log, trace.log


@suites("default")
def test_one_long_sleep_keeps_its_length(folder):
    with ready(grows(folder), "one_sleep", 1500) as target:
        time.sleep(0.5)
        attach(folder, target.pid, seconds=0.05)
        assert 1500 <= int(target.communicate()[0]) < 1950


def check_many_attaches(folder, mode, count):
    """A kill falls anywhere in the time that an attach takes. Each third attach must give a whole profile."""
    dice, lasted = random.Random(count), 0.03
    with ready(grows(folder), mode) as target:
        for turn in range(count):
            if turn % 3:
                with running(*TPERF, "heap", "-p", target.pid, cwd=folder):
                    time.sleep(dice.uniform(0, lasted))
                continue
            start = time.monotonic()
            run(*TPERF, "heap", "-q", "--no-inline", "-p", target.pid, "-t", "20ms", cwd=folder)
            lasted = time.monotonic() - start - 0.02
            assert target.poll() is None, (turn, target.communicate())
            if mode == "busy":
                stacks = folded(folder / "tperf.pftrace", "-e", "alloc_space")
                assert all({"uses_malloc", "uses_dlopen", "uses_fork"} & set(stack) or stack[0].startswith("[")
                           for stack in stacks), stacks
        if "naps" not in mode:
            target.send_signal(signal.SIGTERM)
        assert target.communicate("\n", timeout=20) == ("right\n", None) and not target.returncode


@each(busy="busy", alone="alone", naps="naps", short_naps="short_naps")
def test_a_process_is_right_after_many_attaches(folder, mode):
    check_many_attaches(folder, mode, 24)


def check_kills_in_first_attaches(folder, count):
    dice = random.Random(count)
    for turn in range(count):
        with ready(grows(folder), ("busy", "alone")[turn % 2]) as target:
            with running(*TPERF, "heap", "-p", target.pid, cwd=folder):
                while not status_number(target.pid, "TracerPid") and \
                        "memfd:" not in Path(f"/proc/{target.pid}/maps").read_text():
                    continue
                time.sleep(dice.uniform(0, 0.002))
            run(*TPERF, "heap", "-q", "--no-inline", "-p", target.pid, "-t", "5ms", cwd=folder)
            target.send_signal(signal.SIGTERM)
            assert target.communicate(timeout=20) == ("right\n", None) and not target.returncode, turn


def test_processes_are_right_after_a_kill_in_their_first_attach(folder):
    check_kills_in_first_attaches(folder, 20)


def check_refusal(folder, pid, *words):
    (folder / "tperf.pftrace").write_text("old")
    message = tperf("heap", "-p", pid, "-t", "50ms", cwd=folder, status=1).stderr
    assert all(word in message for word in words) and (folder / "tperf.pftrace").read_text() == "old", message


@each(static=(("-static",), "gcc", "linked statically"), musl=((), "musl-gcc", "musl"),
      sanitized=(("-fsanitize=address",), "gcc", "sanitizer"))
def test_a_program_that_does_not_fit_is_refused(folder, flags, compiler, reason):
    with running(compile_c(folder / "known", *flags, compiler=compiler), "chain") as target:
        let_run(target.pid, 0.1)
        check_refusal(folder, target.pid, reason, "-fsanitize" if reason == "sanitizer" else "tperf record -e page-faults")
        assert target.poll() is None


def test_go_is_pointed_to_its_own_profiler(folder):
    with ready(compile_go(folder / "goroutines", "-ldflags=-s", source="goroutines.go"), "shop", "1m") as target:
        check_refusal(folder, target.pid, "linked statically", "own allocator, Go's", "runtime/pprof")


def test_a_filter_is_refused_only_if_it_may_kill_for_our_calls(folder):
    sandboxed = program(folder, source="sandboxed.c")
    with ready(sandboxed, "prctl", "madvise", grows(folder), "steadily") as target:
        check_refusal(folder, target.pid, "seccomp filter")
        assert target.poll() is None
    with ready(sandboxed, "prctl", "reboot", grows(folder), "steadily") as target:
        check_steady(attach(folder, target.pid))


def test_a_process_that_reaches_no_safe_point_is_refused(folder):
    with ready(grows(folder), "in_coroutine") as target:
        check_refusal(folder, target.pid, "safe point", "under `tperf heap`")
        assert target.poll() is None and "memfd:" not in Path(f"/proc/{target.pid}/maps").read_text()


def test_a_stopped_process_is_attached_to_when_it_goes_on(folder):
    with ready(grows(folder), "steadily") as target, contextlib.ExitStack() as stack:
        with paused(target.pid):
            wait_until(lambda: "T (stopped)" in Path(f"/proc/{target.pid}/status").read_text())
            profiler = stack.enter_context(running(*TPERF, "heap", "-p", target.pid, "-t", "0.5s", cwd=folder))
            time.sleep(0.3)
            assert "T (stopped)" in Path(f"/proc/{target.pid}/status").read_text()
        assert not profiler.wait()
    check_steady(Trace(folder / "tperf.pftrace"))


@suites("default")
def test_bad_uses(folder):
    with ready(grows(folder), "steadily") as target, attached(folder, target.pid, "-o", "first.pftrace"):
        check_refusal(folder, target.pid, "another `tperf heap`")
        assert "not both" in tperf("heap", "-p", target.pid, "--", "true", cwd=folder, status=2).stderr
    check_refusal(folder, 2 ** 22 + 1, "no process")
