"""Heap profiles when something is in the way: another allocator, a buffer that wraps, a kill, a limit."""

import os
import signal
import subprocess
import time

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.heap import Client, HeapService, amounts, heap_source, record_heap
from test.rigs.processes import run, running, wait_until
from test.rigs.tperf import folded, tperf
from test.rigs.trace import Trace
from test.rigs.workloads import compile_go, program

BRANCHES = 1024 * 10  # What the order "b" allocates.


def heap(folder, *flags):
    return program(folder, "-g", *flags, source="heap.c")


def exactly(client, config=""):
    return heap_source(f"sampling_interval_bytes: 1 block_client: true pid: {client.process.pid} {config}")


def test_a_program_with_its_own_allocator(folder):
    command = heap(folder, "-no-pie", "-l:libjemalloc.a", "-lm")
    log = tperf("heap", "-q", command, "peak", cwd=folder).stderr
    assert log.count("own allocator") == 1 and "shared library" in log, log
    with HeapService(folder).start() as service, service.client(command) as client, \
            service.session(exactly(client)) as session:
        client.do("1")
        assert "own allocator" in session.trace().notes


def test_an_allocator_that_is_not_exported(folder):
    command = heap(folder, "-no-pie", "-l:libjemalloc.a", "-lm", "-Wl,--exclude-libs,ALL")
    assert "own allocator" in tperf("heap", "-q", command, "peak", cwd=folder).stderr


def test_a_runtimes_allocator(folder):
    log = tperf("heap", "-q", compile_go(folder / "go", "-ldflags=-s -linkmode=external", source="goroutines.go"),
                "shop", "10ms",
                cwd=folder).stderr
    assert "own allocator, Go's" in log and "runtime/pprof" in log, log


def test_a_program_that_address_sanitizer_would_end(folder):
    assert "own allocator" in tperf("heap", heap(folder, "-fsanitize=address"), "peak", cwd=folder, status=1).stderr
    assert not (folder / "tperf.pftrace").exists()


def test_an_allocator_that_is_preloaded_first(folder):
    with HeapService(folder).start() as service:
        service.client_env["LD_PRELOAD"] = "libjemalloc.so.2:" + service.client_env["LD_PRELOAD"]
        with service.client(heap(folder)) as client, service.session(exactly(client)) as session:
            client.do("1")
            assert "first in LD_PRELOAD" in session.trace().notes


@suites("default")
def test_a_malloc_that_calls_the_next_is_no_allocator(folder):
    command = heap(folder, str(paths.WORKLOADS / "next_malloc.c"))
    trace = record_heap(folder, command, "exact", flags=("-q", "-i", 1))
    assert amounts(trace, "by_malloc").kept == 101 and not trace.log


@suites("default")
def test_memory_that_never_came_from_malloc(folder):
    with HeapService(folder).start() as service, service.client(heap(folder)) as client, \
            service.session(exactly(client)) as session:
        client.do("1u")
        notes = session.trace().notes
    assert "grew by 80 MiB" in notes and "own allocator" in notes and "PYTHONMALLOC=malloc does for Python" in notes, notes


@each(with_build_id="-Wl,--build-id", without="-Wl,--build-id=none")
def test_the_last_dump_survives_a_buffer_that_wraps(folder, flag):
    with HeapService(folder).start() as service, service.client(heap(folder, flag)) as client:
        def profile(buffer_kb, extra=""):
            config = exactly(client, "continuous_dump_config { dump_interval_ms: 10 }") + extra
            with service.session(config, buffer_kb=buffer_kb) as session:
                client.do("12f")
                for _ in range(40):
                    client.do("b")
                    time.sleep(0.015)
                trace = session.trace()
            assert amounts(trace, "_start", "...", "first") == (1000, 0) and amounts(trace, "second") == (2000, 2000)
            assert amounts(trace, "main", "...", "branch_out") == (40 * BRANCHES, 40 * BRANCHES)
            assert folded(trace.path, "-e", "alloc_space").total() == 3000 + 40 * BRANCHES
            assert folded(trace.path).total() == 2000 + 40 * BRANCHES
            assert "heap.c:" in tperf("report", "--lines", trace.path).stdout
            return trace, tperf("report", trace.path).stderr

        whole, log = profile(65536, "incremental_state_config { clear_period_ms: 200 }")
        assert not whole.problems and "warning" not in log, (whole.problems, log)
        for extra in "", "incremental_state_config { clear_period_ms: 30 }":
            wrapped, log = profile(160, extra)
            assert wrapped.value("select value from stats where name = 'traced_buf_bytes_overwritten'")
            assert "lacks some of its heap dumps" in log


@suites("default")
def test_a_snapshot_has_a_whole_dump(folder):
    with HeapService(folder).start() as service, service.client(heap(folder)) as client, \
            service.session(exactly(client) + 'unique_session_name: "heap"') as session:
        client.do("1")
        run(paths.perfetto_program("perfetto"), "--clone-by-name", "heap", "-o", folder / "snapshot", env=service.env)
        client.do("f2")
        snapshot, whole = Trace(folder / "snapshot"), session.trace()
    assert amounts(snapshot, "_start", "...", "first") == (1000, 1000) and not snapshot.problems
    assert [amounts(whole, name) for name in ("first", "second")] == [(1000, 0), (2000, 2000)] and not whole.problems


def held(path):
    """Bytes by innermost function, in a trace that may still be written."""
    lines = tperf("report", "-f", "folded", path, status=None).stdout.splitlines()
    return {line.split(";")[-1].split()[0]: int(line.split()[-1]) for line in lines}


@each(at_the_end=((), {"second": 2000, "leak_small": 64}), at_the_peak=(("--peak",), {"first": 1000, "leak_large": 2 << 20}),
      with_dumps=(("--every", "300ms"), {"second": 2000, "leak_small": 64}))
def test_a_killed_recording_leaves_a_recent_profile(folder, flags, expected):
    for is_killed in True, False:
        path = folder / f"{is_killed}.pftrace"
        with running(paths.OUT / "tperf", "heap", "-i", 1, "-o", path, *flags, heap(folder), "serve", bufsize=0,
                     stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            Client(process).do("1")
            wait_until(lambda: "first" in held(path))
            Client(process).do("pf2")
            wait_until(lambda: held(path) == {**expected, "before_main": 500})
            if is_killed:
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
        trace = Trace(path)
        assert {name: amounts(trace, name).kept for name in expected} == expected and not trace.problems
        assert "--peak" not in flags or trace.value("select count(distinct ts) from heap_profile_allocation") == 1


def check_whole_or_refused(folder, limit, named):
    """Returns whether it made a profile."""
    path = folder / "old.pftrace"
    path.write_text("old")
    result = run("prlimit", limit, paths.OUT / "tperf", "heap", "-q", "-i", 1, "-o", path, folder / "heap", "exact",
                 status=None)
    if result.returncode:
        assert result.returncode == 1 and path.read_text() == "old" and named in result.stderr, (limit, result)
    else:
        assert not result.stderr and "by_malloc" in {stack[-1] for stack in folded(path)}, (limit, result)
    return not result.returncode


def test_every_low_limit_on_descriptors(folder):
    heap(folder)
    outcomes = [check_whole_or_refused(folder, f"--nofile={count}", "ulimit -n") for count in range(4, 50)]
    assert outcomes == sorted(outcomes) and not outcomes[0] and outcomes[-1]


def test_low_limits_on_file_size(folder):
    heap(folder)
    sizes = sorted([0, *(1 << bits for bits in range(9, 26)), (8 << 20) + 65535, (8 << 20) + 65536])
    outcomes = [check_whole_or_refused(folder, f"--fsize={size}", "ulimit -f") for size in sizes]
    assert outcomes == sorted(outcomes) and not outcomes[0] and outcomes[-1]


def test_a_file_whose_tables_pass_the_limit_on_file_size(folder):
    log = run("prlimit", f"--fsize={9 << 20}", paths.OUT / "tperf", "heap", "-q", "--no-inline", "clang", "--version",
              cwd=folder).stderr
    assert "libLLVM" in log and all("ulimit -f" in line for line in log.splitlines()), log


def test_more_processes_than_descriptors(folder):
    script = f"for i in $(seq 20); do sleep 1 & done; wait; {heap(folder)} exact"
    log = run("prlimit", "--nofile=64", paths.OUT / "tperf", "heap", "-q", "-i", 1, "sh", "-c", script, cwd=folder).stderr
    assert log and all("ulimit -n" in line for line in log.splitlines()), log
    assert amounts(Trace(folder / "tperf.pftrace"), "_start", "...", "by_malloc").kept == 101


@suites("default")
@each(size=("--fsize=4096", "ulimit -f"), descriptors=("--nofile=4", "ulimit -n"))
def test_a_descendant_with_a_low_limit(folder, limit, named):
    assert named in tperf("heap", "-q", "prlimit", limit, heap(folder), "exact", cwd=folder).stderr


@suites("default")
def test_a_daemon_with_a_low_limit_on_file_size(folder):
    with HeapService(folder, launcher=("prlimit", f"--fsize={4 << 20}")).start() as service, \
            service.client(heap(folder)) as client:
        with service.session(exactly(client)) as session:
            assert "ulimit -f" in session.trace().notes
        with service.session(exactly(client, "shmem_size_bytes: 1048576")) as session:
            client.do("1")
            assert amounts(session.trace(), "first").kept == 1000
