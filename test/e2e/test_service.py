"""The producer's life with the real service: connections, sessions and transports."""

import contextlib
import os
import signal
import time
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import (children, descriptors, let_run, paused, run, running, status_number,
                                 wait_until)
from test.rigs.service import (FINE_HZ, PERFETTO, Service, fine_sampling, free_port, measured, sampling, source,
                               stopped_target)
from test.rigs.stalls import check_enough
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, program, python_command


@suites("without-bpf")
def test_default_settings_lose_nothing_at_1_khz(folder):
    with Service(folder).start() as service, stopped_target(program(folder), "chain") as pid:
        with service.session(sampling(f"target_pid: {pid}")) as session:
            with measured(pid) as used:
                let_run(pid, 1)
            trace = session.trace()
    trace.check(*CHAIN)
    trace.check_totals(due=1000 * used[0])
    assert trace.samples == trace.totals["written"] and not trace.totals["lost_by_kernel"]
    assert trace.rows(f"select p.name, t.name from thread t join process p using (upid) where tid = {pid}") \
        == [[str(folder / "known"), "known"]]
    build_id = run("readelf", "-n", folder / "known").stdout.split("Build ID: ")[1].split()[0]
    assert trace.column("select build_id from stack_profile_mapping where name like '%/known'") == [build_id]


@suites("default")
def test_python_stacks_reach_the_start(folder):
    with Service(folder).start() as service, running(*python_command(60)) as python:
        trace = service.watch(sampling(f"target_pid: {python.pid}"), python.pid, 1)
    trace.check_share("_start", "...", "Py_BytesMain", share=0.99, at_least=800)
    trace.check_nothing_lost()


def test_the_stop_keeps_samples_that_no_tick_has_read(folder):
    with Service(folder).start() as service, stopped_target(program(folder), "chain") as pid:
        with service.session(fine_sampling(pid, "ring_buffer_read_period_ms: 600000")) as session:
            with measured(pid) as used:
                let_run(pid, 0.5)
            trace = session.trace()
    assert trace.count(*CHAIN) <= 1.16 * FINE_HZ * used[0], trace.describe()
    trace.check_count(*CHAIN, at_least=0.84 * FINE_HZ * used[0])


@suites("default")
def test_flags(folder):
    producer = paths.OUT / "traced_perf"
    assert "PERFETTO_PRODUCER_SOCK_NAME" in run(producer, "--help").stdout
    assert run(producer, "--version").stdout.startswith("traced_perf 0.")
    assert "--background" in run(producer, "--foreground", status=2).stderr
    with Service(folder) as service:
        service.start()
        pid = int(run(producer, "--background", env=service.env).stdout)
        service.callback(os.kill, pid, signal.SIGTERM)
        wait_until(lambda: service.query().count("linux.perf") == 2)


@suites("default", "asan", "races")
def test_it_waits_for_the_service_and_outlives_it(folder):
    with Service(folder) as service, running(program(folder), "chain") as target:
        service.start_producer()
        wait_until(lambda: f"waiting for the tracing service at {folder}/producer" in service.log())
        service.start_traced()
        service.wait_for("linux.perf")
        config = sampling(f"target_pid: {target.pid}")
        service.watch(config, target.pid).check(*CHAIN)
        wait_until(lambda: not children(service.producer.pid))
        idle = sorted(name.split(":")[0] for name in descriptors(service.producer.pid))
        with service.session(config):
            let_run(target.pid, 0.2)
            service.traced.kill()
            wait_until(lambda: not service.event_count())
        service.start_traced()
        service.wait_for("linux.perf")
        service.watch(config, target.pid).check(*CHAIN)
        wait_until(lambda: sorted(name.split(":")[0] for name in descriptors(service.producer.pid)) == idle)


@each(run_perfetto="/run/perfetto/traced-producer.sock", tmp="/tmp/perfetto-producer")
def test_the_default_socket(folder, path):
    script = (f"exec 3<{paths.OUT}/traced_perf; mount -t tmpfs none /run && mount -t tmpfs none /tmp && "
              f"mkdir -p {Path(path).parent} && exec /proc/self/fd/3")
    with open(folder / "log", "w") as log, running("unshare", "-m", "sh", "-c", script, stderr=log):
        wait_until(lambda: f"service at {path} " in (folder / "log").read_text())


def test_an_idle_producer_never_wakes(folder):
    def switches(pid):
        return sum(status_number(int(task.name), "voluntary_ctxt_switches")
                   for task in Path(f"/proc/{pid}/task").iterdir())

    with Service(folder).start() as service, running(*python_command(60)) as python:
        service.watch(sampling(f"target_pid: {python.pid}"), python.pid)
        wait_until(lambda: not children(service.producer.pid))
        time.sleep(0.5)
        before = switches(service.producer.pid)
        time.sleep(2)
        assert switches(service.producer.pid) == before and not service.event_count()
        return f"{service.memory_kb()} KiB"


@suites("races")
def test_a_slow_unwind_stops_neither_the_rings_nor_the_answers(folder):
    """The unwinder waits for a file that its stopped helper process is to read."""
    late = program(folder, source="lives.c")
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        scope = f'target_cmdline: "{folder}/*"'
        with service.session(sampling(scope, extra="ring_buffer_pages: 2048")) as session:
            helper, = wait_until(lambda: children(service.producer.pid))
            let_run(target.pid, 0.3)
            os.kill(helper, signal.SIGSTOP)
            with running(late, "chain"):
                time.sleep(0.2)
                with service.session(source("timebase { poll_period_ms: 10 }")) as counters:
                    counters.stop()
                assert helper in children(service.producer.pid), "the other session waited for the unwinder"
                wait_until(lambda: helper not in children(service.producer.pid))
            trace = session.trace()
    assert Trace(counters.path).value("select count(*) from counter") > 0
    times = trace.column(f"select ts from perf_sample join thread using (utid) where tid = {target.pid}")
    assert times[-1] - times[0] > 1.3e9 and not trace.problems and not trace.totals["skipped"], trace.describe()


@suites("default", "asan", "races")
def test_a_refusal_spares_other_instances(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        scope = f"target_pid: {target.pid}"
        trace = service.watch(sampling(scope, extra="ring_buffer_pages: 1000") + sampling(scope)
                              + "flush_period_ms: 100", target.pid)
    trace.check(*CHAIN)
    for text in trace.notes, trace.log:
        assert "ring_buffer_pages is 1000" in text and "power of two" in text


def test_eight_instances_each_get_their_own(folder):
    with Service(folder).start() as service, contextlib.ExitStack() as stack:
        pids = [stack.enter_context(stopped_target(program(folder, name=f"p{i}"), "chain")) for i in range(4)]
        sessions = [stack.enter_context(service.session(
            sampling(f"target_pid: {pid}", "frequency: 300") + sampling(f"target_pid: {pid}", "frequency: 900")))
            for pid in pids]
        seconds = []
        for pid in pids:
            with measured(pid) as used:
                let_run(pid, 0.3)
            seconds += used
        traces = [session.trace() for session in sessions]
    for pid, used, trace in zip(pids, seconds, traces):
        trace.check(*CHAIN)
        counts = trace.column("select count(callsite_id) from perf_sample group by perf_session_id order by 1")
        assert trace.pids == {pid} and len(counts) == 2
        ratios = [count / (hz * used) for count, hz in zip(counts, (300, 900))]
        assert max(ratios) < 1.2, (counts, used)
        check_enough(min(ratios), 0.85, (counts, used))


@suites("default", only=["on_request"])
@each(by_size=("restart_kb=16", ""), by_time=("restart_kb=0 restart_ms=100", ""),
      on_request=("restart_kb=0 restart_ms=0", "incremental_state_config { clear_period_ms: 100 }"))
def test_a_wrapped_buffer_stays_readable(folder, options, extra):
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        trace = service.watch("buffers { size_kb: 96 }" + extra + sampling(
            f"target_pid: {target.pid}", "frequency: 4000", options=options), target.pid, 1.5)
    assert trace.value("select sum(value) from stats where name = 'traced_buf_chunks_overwritten'") > 0
    trace.check_share(*CHAIN, share=0.99, at_least=1000)


@each(abstract=lambda: f"@tperf-test-{os.getpid()}", tcp=lambda: f"127.0.0.1:{free_port()}")
def test_transports(folder, address):
    with Service(folder, address()).start() as service, running(*python_command(60)) as python:
        trace = service.watch(sampling(f"target_pid: {python.pid}", "frequency: 4000"), python.pid, 1)
    assert trace.samples == trace.totals["written"], trace.describe()
    trace.check_nothing_lost()
    trace.check_count(at_least=3000)


def test_tcp_from_another_network_namespace(folder):
    """Both ends are in namespaces of their own, joined by a veth pair."""
    with running("unshare", "-n", "sleep", 100) as near, running("unshare", "-n", "sleep", 100) as far:
        for holder in near, far:
            wait_until(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n")
        at_near, at_far = (("nsenter", "-n", "-t", holder.pid) for holder in (near, far))
        run(*at_near, "ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", far.pid)
        for number, inside in (1, at_near), (2, at_far):
            run(*inside, "sh", "-c", f"ip addr add 192.0.2.{number}/24 dev wire && ip link set wire up")
        with Service(folder, "192.0.2.1:7000", at_far) as service, running(program(folder), "chain") as target:
            service.enter_context(running(*at_near, paths.perfetto_program("traced"), env=service.env))
            service.start_producer()
            service.wait_for("linux.perf")
            service.watch(sampling(f"target_pid: {target.pid}"), target.pid).check(*CHAIN)


@suites("races", "without-bpf")
def test_a_snapshot_has_the_samples_so_far(folder):
    with Service(folder).start() as service, stopped_target(program(folder), "chain") as pid:
        config = 'unique_session_name: "long"' + fine_sampling(pid, "ring_buffer_read_period_ms: 60000")
        with service.session(config) as session:
            with measured(pid) as used:
                let_run(pid, 0.5)
            run(PERFETTO, "--clone-by-name", "long", "-o", folder / "clone", env=service.env)
            with measured(pid):
                let_run(pid, 0.5)
            whole = session.trace()
    clone = Trace(folder / "clone")
    clone.check(*CHAIN, at_least=0.9 * FINE_HZ * used[0])
    whole.check(*CHAIN, at_least=1.7 * clone.samples)


@suites("default")
def test_streaming_into_a_file_with_periodic_flushes(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        with service.session("write_into_file: true file_write_period_ms: 100 flush_period_ms: 200 "
                             "write_flush_mode: WRITE_FLUSH_DISABLED "  # Or the service ignores that period.
                             + sampling(f"target_pid: {target.pid}")) as session:
            wait_until(lambda: session.path.read_bytes().count(b"sample totals") >= 2
                       and session.path.stat().st_size > 40000)
            trace = session.trace()
    trace.check(*CHAIN, at_least=500)
    assert trace.value("select count(*) from slice where name = 'sample totals'") > 2
    assert trace.samples == trace.totals["written"]


def test_a_deferred_start_samples_nothing_before_its_trigger(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        (folder / "config").write_text(
            "buffers { size_kb: 4096 } trigger_config { trigger_mode: START_TRACING trigger_timeout_ms: 60000 "
            'triggers { name: "go" stop_delay_ms: 60000 } }' + sampling(f"target_pid: {target.pid}"))
        with running(PERFETTO, "--txt", "-c", folder / "config", "-o", folder / "out", env=service.env) as consumer:
            wait_until(lambda: "CONFIGURED" in service.query())
            assert not service.event_count()
            triggered_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
            run(PERFETTO, "--txt", "-c", "-", input='activate_triggers: "go"', env=service.env)
            wait_until(service.event_count)
            let_run(target.pid, 0.4)
            consumer.send_signal(signal.SIGINT)
            consumer.wait(30)
    trace = Trace(folder / "out")
    # The service's own clock snapshots are out of order in any deferred trace.
    assert trace.count("_start", "...", *CHAIN) > 200 and trace.problems.keys() <= {"invalid_clock_snapshots"}
    assert trace.value("select min(ts) from perf_sample") > triggered_ns


def test_one_trace_with_traced_probes(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        service.start_probes()
        trace = service.watch(sampling(f"target_pid: {target.pid}") + 'data_sources { config { name: '
                              '"linux.sys_stats" sys_stats_config { meminfo_period_ms: 50 } } }', target.pid)
    trace.check(*CHAIN)
    assert trace.value("select count(*) from counter c join track t on t.id = track_id "
                       "where name = 'MemTotal' and ts > (select min(ts) from perf_sample)") > 1


def test_a_stalled_service_loses_nothing_in_three_seconds(folder):
    with Service(folder).start() as service, stopped_target(program(folder), "chain") as pid:
        with service.session(sampling(f"target_pid: {pid}", "frequency: 4000")) as session:
            with measured(pid) as used, paused(service.traced.pid):
                time.sleep(3)
            trace = session.trace()
    trace.check(*CHAIN)
    trace.check_totals(due=4000 * used[0])
    assert trace.samples == trace.totals["written"] and not trace.totals["skipped"]
