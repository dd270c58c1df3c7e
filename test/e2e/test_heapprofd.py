"""heapprofd under the real service."""

import os
import shutil
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.faults import fail_each_allocation, idle_descriptors, with_failing_malloc
from test.rigs.heap import Client, HeapService, amounts, heap_source
from test.rigs.processes import AS_NOBODY, children, descriptors, paused, run, running, wait_until
from test.rigs.workloads import compile_c, program

FLOOD = 100000 * 1024  # What the order "m" allocates.
VERSION_OFFSET = 156  # In the control page of every version.


def exactly(config):
    return heap_source(f"sampling_interval_bytes: 1 {config}")


def heap(folder, name="heap"):
    return program(folder, source="heap.c", name=name)


def profile(service, client, orders, config=""):
    with service.session(exactly(f"pid: {client.process.pid} {config}")) as session:
        client.do(orders)
        return session.trace()


@suites("default")
def test_the_example(folder):
    config = (paths.ROOT / "examples/heap.txtpb").read_text().replace("duration_ms", "# ").replace("2000", "100")
    with HeapService(folder).start() as service, service.session(config) as session:
        run(heap(folder, "my-server"), "estimates", env=service.client_env)
        trace = session.trace()
    assert amounts(trace, "_start", "...", "leak_large").kept == 64 << 20 and not trace.problems and not trace.notes
    assert trace.column("select distinct name from heap_profile_allocation join process using (upid)") == [
        f"{folder}/my-server"]


@suites("default", "races")
@each(both=("", {"first", "second"}), no_startup=("no_startup: true", {"first"}),
      no_running=("no_running: true", {"second"}))
def test_running_and_new_processes(folder, extra, expected):
    """`all` reaches only processes that were given our private socket."""
    with HeapService(folder).start() as service, service.client(heap(folder)) as old:
        with service.session(exactly(f"all: true {extra}")) as session, service.client(folder / "heap") as new:
            old.do("1")
            new.do("2")
            trace = session.trace()
    assert {name for name in ("first", "second") if amounts(trace, "main", "...", name).kept} == expected
    assert amounts(trace, "before_main").kept == 500 * ("second" in expected) and not trace.problems


@suites("default", "asan")
def test_a_second_profile_has_only_its_own_allocations(folder):
    """One allocation begins in the first session, and reaches the library in the second."""
    slow = compile_c(folder / "slow.so", "-shared", "-fPIC", source="slow_malloc.c")
    with HeapService(folder).start() as service:
        service.client_env["LD_PRELOAD"] += f":{slow}"
        with service.client(heap(folder)) as client:
            with service.session(exactly(f"pid: {client.process.pid}")) as session:
                client.do("1s")
                wait_until((folder / "held").exists)
                one = session.trace()
            client.do("2")
            with service.session(exactly(f"pid: {client.process.pid} shmem_size_bytes: 65536")) as session:
                client.do("2f")
                (folder / "release").touch()
                client.do("j2")
                two = session.trace()
    assert [amounts(one, name) for name in ("first", "second", "straddling")] == [(1000, 1000), (0, 0), (0, 0)]
    assert [amounts(two, name) for name in ("first", "second", "straddling")] == [(0, 0), (4000, 4000), (0, 0)]
    assert not one.problems and not two.problems


@suites("default", "races")
def test_continuous_dumps_survive_clearing_of_state(folder):
    with HeapService(folder).start() as service, service.client(heap(folder)) as client:
        config = exactly('process_cmdline: "heap" continuous_dump_config { dump_interval_ms: 50 }')
        with service.session(config + "incremental_state_config { clear_period_ms: 50 } flush_period_ms: 70") as session:
            for _ in range(5):
                client.do("12f")
                time.sleep(0.15)
            trace = session.trace()
    assert amounts(trace, "first") == (5000, 0) and amounts(trace, "second") == (10000, 10000) and not trace.problems, (
        trace.problems, trace.rows("select ts, size from heap_profile_allocation"))
    assert trace.value("select count(distinct ts) from heap_profile_allocation") >= 3


@suites("default", "races")
def test_a_killed_process_gets_its_last_dump(folder):
    with HeapService(folder).start() as service, service.client(heap(folder)) as client:
        with service.session(exactly(f"pid: {client.process.pid}")) as session:
            client.do("1")
            with paused(service.producer.pid):
                client.do("2")
                client.send("k")
                client.process.wait()
            trace = session.trace()
    assert amounts(trace, "_start", "...", "second").kept == 2000 and not trace.problems


@suites("default")
@each(overrun=("", "ring overflowed"), timeout=("block_client: true block_client_timeout_us: 50000", "waited too long"))
def test_a_stalled_daemon_costs_the_profile_and_not_the_program(folder, config, note):
    with HeapService(folder).start() as service, service.client(heap(folder)) as client:
        with service.session(exactly(f"pid: {client.process.pid} {config}")) as session:
            with paused(service.producer.pid):
                client.do("1m")
                run(folder / "heap", "exact", env=service.client_env)
            trace = session.trace()
        assert trace.problems["heapprofd_buffer_overran"] == 1 and note in trace.notes
        assert amounts(trace, "first").kept == 1000 and 0 < amounts(trace, "churn").allocated < FLOOD
        assert amounts(profile(service, client, "2"), "second").kept == 2000


def test_block_client_loses_nothing_while_the_daemon_and_the_service_stall(folder):
    with HeapService(folder).start() as service, service.client(heap(folder)) as client:
        with service.session(exactly(f"pid: {client.process.pid} block_client: true shmem_size_bytes: 16384")) as session:
            with paused(service.traced.pid):
                with paused(service.producer.pid):
                    client.send("m")
                    time.sleep(1)
                client.expect("m")
            trace = session.trace()
    assert amounts(trace, "churn") == (FLOOD, 0) and not trace.problems


def test_a_daemon_that_is_absent_killed_and_restarted(folder):
    with HeapService(folder) as service, service.client(heap(folder)) as client:
        client.do("m")
        service.start()
        with service.session(exactly(f"pid: {client.process.pid} block_client: true")):
            client.do("1")
            service.producer.kill()
            service.producer.wait()
            client.do("m")
        service.start_producer()
        service.wait_for(service.data_source)
        trace = profile(service, client, "2")
    assert amounts(trace, "main", "...", "second").kept == 2000 and not amounts(trace, "first").kept


@suites("sweeps")
def test_each_allocation_of_a_profile_fails_in_turn(folder):
    with HeapService(folder, launcher=with_failing_malloc(folder)).start() as service, \
            service.client(heap(folder)) as client:
        def brief_profile():
            with service.session(exactly(f"pid: {client.process.pid} shmem_size_bytes: 262144"), buffer_kb=64):
                client.do("1")

        brief_profile()
        idle = idle_descriptors(service)
        nth = fail_each_allocation(service, brief_profile, 100)
        assert amounts(profile(service, client, "2"), "main", "...", "second").kept == 2000
        assert idle_descriptors(service) == idle and "out of memory" in service.log()
    return f"{nth} allocations"


@suites("races")
def test_a_stop_that_cannot_wait_for_the_unwinder(folder):
    """When the flush fails, the service also scrapes a chunk to which nothing more is added."""
    config = "flush_timeout_ms: 20 data_source_stop_timeout_ms: 300" + exactly(f'process_cmdline: "{folder}/*"')
    with HeapService(folder).start() as service, service.client(heap(folder)) as client, \
            service.session(config) as session:
        client.do("1")
        time.sleep(0.5)
        os.kill(*children(service.producer.pid), signal.SIGSTOP)
        with service.client(heap(folder, "unknown")) as other:
            other.do("2")
            trace = session.trace()
    assert amounts(trace, "main", "...", "first").kept == 1000 and not amounts(trace, "second").kept
    assert trace.notes.count("the unwinder was still busy") == 2, trace.notes


@suites("default")
def test_two_sessions_cannot_share_a_process(folder):
    with HeapService(folder).start() as service, service.client(heap(folder)) as client:
        with service.session(exactly(f"pid: {client.process.pid}")) as session:
            refused = profile(service, client, "1")
            assert amounts(session.trace(), "first").kept == 1000
    assert refused.problems == {"heapprofd_rejected_concurrent": 1} and "another session" in refused.notes


@suites("default", only=["memory"])
@each(memory="max_heapprofd_memory_kb: 1", cpu="max_heapprofd_cpu_secs: 1")
def test_guardrails(folder, config):
    with HeapService(folder).start() as service, service.client(heap(folder)) as client:
        with service.session(exactly(f"pid: {client.process.pid} block_client: true {config}")) as session:
            wait_until(lambda: client.do("m") or "stopping early" in service.log())
            client.do("2")
            trace = session.trace()
    assert trace.problems == {"heapprofd_hit_guardrail": 1} and config.split(":")[0] in trace.notes
    assert amounts(trace, "churn").allocated and not amounts(trace, "second").allocated


def test_targets_that_cannot_be_profiled_are_explained(folder):
    plain, static = program(folder, name="t-plain"), program(folder, "-static", name="t-static")
    setuid = program(folder, name="t-setuid")
    shutil.chown(setuid, 65534)
    setuid.chmod(0o4755)
    with HeapService(folder).start() as service, running(plain, "chain"), \
            running(static, "chain", env=service.client_env):
        with service.session(exactly(f'process_cmdline: "{folder}/t-*"')) as session, \
                running(setuid, "chain", env=service.client_env):
            notes = session.trace().notes
        with service.session(exactly('process_cmdline: "nothing-has-this-name"')) as session:
            assert "no process" in session.trace().notes
    assert "t-static) is linked statically" in notes and "t-setuid) is setuid" in notes, notes
    assert f"t-plain) lacks the heap profiler's library; start it with LD_PRELOAD={paths.OUT}/libtperf_heap.so " \
           f"TPERF_HEAP_SOCKET={folder}/run/socket" in notes


@each(older_that_came_first=(1, False), newer_that_introduced_itself=(1000, True))
def test_a_library_of_another_version(folder, version, has_daemon):
    with HeapService(folder) as service, open(folder / "errors", "w") as errors:
        if has_daemon:
            service.start()
        with running(heap(folder), "serve", env=service.client_env, bufsize=0, stdin=subprocess.PIPE,
                     stdout=subprocess.PIPE, stderr=errors) as process:
            client = Client(process)
            client.do(".")
            page, = (path for path in Path(f"/proc/{process.pid}/map_files").iterdir() if "memfd:" in os.readlink(path))
            with open(page, "r+b", buffering=0) as control:
                os.pwrite(control.fileno(), struct.pack("I", version), VERSION_OFFSET)
                before = control.read()
                trace = profile(service if has_daemon else service.start(), client, "1")
                assert page.read_bytes() == before
        assert "different versions" in trace.notes and "different versions" in service.log(), trace.notes
    assert not amounts(trace).allocated and not (folder / "errors").read_text()


@suites("default")
def test_refusals_and_warnings(folder):
    notes = {"": "no target", "pid: 0 no_startup: true no_running: true": "remove one",
             "pid: 0 shmem_size_bytes: 10000": "power of two", 'pid: 0 heaps: "art"': "ignoring heaps"}
    with HeapService(folder).start() as service:
        for config, note in notes.items():
            with service.session(exactly(config)) as session:
                assert note in session.trace().notes
        assert "stop the heapprofd that is there" in run(service.program, env=service.env, status=1).stderr


@suites("default", "asan")
def test_a_damaged_ring_and_bad_introductions(folder):
    with HeapService(folder).start() as service, service.client(heap(folder)) as client:
        idle = idle_descriptors(service)  # By then the daemon has taken the program's introduction.
        with service.session(exactly(f"all: true pid: {client.process.pid}")) as session:
            for files in [], [0], [0, 1, 2, 0, 1]:
                with socket.socket(socket.AF_UNIX) as caller:
                    caller.connect(service.env["TPERF_HEAP_SOCKET"])
                    socket.send_fds(caller, [b"x"], files)
                    assert caller.recv(1) == b""
            with paused(service.producer.pid):
                client.do("1x")
            trace = session.trace()
        assert trace.problems == {"heapprofd_buffer_corrupted": 1} and "stray writes" in trace.notes
        assert amounts(profile(service, client, "2"), "second").kept == 2000
        wait_until(lambda: len(descriptors(service.producer.pid)) == idle)


@each(alone=1, among_too_many=5)
def test_a_descriptor_whose_close_waits(folder, position):
    """A socket lingers at its last close while its peer reads nothing."""
    with HeapService(folder).start() as service, service.client(heap(folder)) as client, \
            socket.create_server(("127.0.0.1", 0)) as deaf, socket.socket(socket.AF_UNIX) as caller:
        with paused(service.producer.pid), socket.create_connection(deaf.getsockname()) as lingering:
            lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
            lingering.send(bytes(1 << 26), socket.MSG_DONTWAIT)
            caller.connect(service.env["TPERF_HEAP_SOCKET"])
            socket.send_fds(caller, [b"x"], [0] * (position - 1) + [lingering.fileno()])
        assert amounts(profile(service, client, "1"), "main", "...", "first").kept == 1000


def test_a_clients_files_are_read_with_its_own_rights(folder):
    """Once it has gone, only its word says what it had mapped."""
    with HeapService(folder).start() as service:
        service.client_env["LD_PRELOAD"] = shutil.copy(paths.OUT / "libtperf_heap.so", folder)
        found = []
        for mode in 0o755, 0o711:
            heap(folder, oct(mode)).chmod(mode)
            with service.client(*AS_NOBODY, folder / oct(mode)) as client, \
                    service.session(exactly(f"pid: {client.process.pid}")) as session:
                with paused(service.producer.pid):
                    client.do("1")
                    client.send("k")
                    client.process.wait()
                found.append(amounts(session.trace(), "first").kept)
    assert found == [1000, 0]
