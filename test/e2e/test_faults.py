"""The daemon lives through each fault, says what it lost, and is right again afterwards."""

import contextlib
import os
import signal
import time
from pathlib import Path

from test.rigs.cases import each, suites
from test.rigs.faults import fail_each_allocation, idle_descriptors, with_failing_malloc
from test.rigs.host import KERNEL
from test.rigs.processes import children, descriptors, let_run, paused, run, running, status_number, wait_until
from test.rigs.service import FINE_HZ, PERFETTO, Service, fine_sampling, free_port, measured, sampling, stopped_target
from test.rigs.tperf import folded, record
from test.rigs.workloads import CHAIN, compile_c, program


def check_next_trace(service):
    with stopped_target(program(service.folder, name="next"), "chain") as pid, \
            service.session(sampling(f"target_pid: {pid}")) as session:
        with measured(pid) as used:
            let_run(pid, 0.2)
        trace = session.trace()
    trace.check(*CHAIN)
    trace.check_totals(due=1000 * used[0])


def flood(scope):
    return sampling(scope, "counter: SW_PAGE_FAULTS period: 1", "user_frames: UNWIND_SKIP",
                    "ring_buffer_pages: 512" + " followers { counter: SW_CPU_CLOCK }" * 30)


def test_shared_memory_that_fills_while_the_service_stalls(folder):
    with Service(folder).start() as service, running(program(folder), "faults") as target:
        scope = f"target_pid: {target.pid}"
        with service.session("buffers { size_kb: 65536 } buffers { size_kb: 4096 }" + flood(scope) + sampling(scope)
                             .replace('"linux.perf"', '"linux.perf" target_buffer: 1')) as session:
            with paused(service.traced.pid):
                wait_until(lambda: status_number(service.producer.pid, "RssShmem") > 16000, 120)
                before = status_number(service.producer.pid, "RssAnon")
                let_run(target.pid, 2)
                growth = status_number(service.producer.pid, "RssAnon") - before
            resumed_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
            let_run(target.pid, 0.3)
            trace = session.trace()
        check_next_trace(service)
    trace.check_totals()
    assert len({track for track, _ in trace.all_totals}) == 2
    later = trace.stacks_where(f"ts > {resumed_ns}")
    assert trace.problems.get("traced_buf_sequence_packet_loss"), trace.describe()
    assert trace.value("select max(int_value) from args where key = 'debug.skipped'") > 0
    assert later.total() > 100 and all(stack[0] == "_start" for stack in later), trace.describe(later)
    assert growth < 16384, growth


def test_a_service_that_stalls_until_we_have_gone_learns_of_the_loss(folder):
    with Service(folder).start() as service, running(program(folder), "faults") as target, \
            service.session(flood(f"target_pid: {target.pid}")) as session:
        with paused(service.traced.pid):
            wait_until(lambda: status_number(service.producer.pid, "RssShmem") > 16000, 120)
            let_run(target.pid, 0.5)
            service.producer.terminate()
            assert service.producer.wait(30) == 0
        trace = session.trace()
    assert trace.totals.get("skipped") and trace.problems.get("traced_buf_sequence_packet_loss"), trace.describe()
    trace.check_totals()


@each(shared=("",), over_tcp=("127.0.0.1:{port}",))
def test_memory_comes_back_after_a_burst_while_a_trace_runs(folder, socket):
    lives, known = program(folder, source="lives.c"), program(folder)
    with Service(folder, socket.format(port=free_port())).start() as service, running(known, "chain") as steady, \
            service.session(sampling(f'target_cmdline: "{folder}/*"')) as session:
        let_run(steady.pid, 0.3)
        before = service.own_memory_kb()
        run(lives, "many_threads", 0, 5000)
        with running(known, "faults") as target, service.session(flood(f"target_pid: {target.pid}"), buffer_kb=4096), \
                paused(service.traced.pid):
            wait_until(lambda: service.own_memory_kb() > before + 12000, 120)
        wait_until(lambda: service.own_memory_kb() < before + 2500)
        let_run(steady.pid, 0.1)
        trace = session.trace()
    trace.check_totals()
    later = trace.stacks_where(f"tid = {steady.pid} and ts > trace_end() - 1e9")
    assert later.total() > 50 and all(stack[0] == "_start" for stack in later), trace.describe(later)


def test_caches_expire_under_traces_that_are_each_too_short(folder):
    """The helper process ends with them."""
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        scope = f"target_pid: {target.pid}"
        with service.session(sampling(scope)):
            helpers = wait_until(lambda: children(service.producer.pid))
            time.sleep(2)
            assert children(service.producer.pid) == helpers
            with service.session(sampling(scope, extra="unwind_state_clear_period_ms: 2000")) as session:
                wait_until(lambda: children(service.producer.pid) != helpers, 1.5)
                let_run(target.pid, 0.2)
                session.trace().check(*CHAIN)


def test_a_service_that_dies_at_each_point_of_a_trace(folder):
    with Service(folder).start() as service, running(program(folder, "-g"), "inlines") as target:
        check_next_trace(service)
        idle = idle_descriptors(service)
        (folder / "config").write_text("buffers { size_kb: 4096 } duration_ms: 60 flush_period_ms: 20"
                                       + sampling(f"target_pid: {target.pid}"))
        for delay_ms in range(0, 240, 12):
            with running(PERFETTO, "--txt", "-c", folder / "config", "-o", folder / "out", env=service.env):
                time.sleep(delay_ms / 1000)
                service.traced.kill()
                service.traced.wait()
            service.start_traced()
            service.wait_for("linux.perf")
        check_next_trace(service)
        assert idle_descriptors(service) == idle


@suites("without-bpf")
def test_a_kernel_ring_that_fills(folder):
    with Service(folder).start() as service, stopped_target(program(folder), "kib_20") as pid:
        with service.session(sampling(f"target_pid: {pid}", extra="ring_buffer_pages: 1024")) as session:
            with measured(pid) as used:
                with paused(service.producer.pid):
                    let_run(pid, 0.5)
                let_run(pid, 0.5)
            trace = session.trace()
    trace.check_totals(due=1000 * used[0])
    assert trace.problems == {"perf_cpu_lost_records": trace.totals["lost_by_kernel"]}
    assert trace.count("_start", "...", "kib_20", *["wide"] * 11, "leaf_a", "spin") == trace.count("spin")
    trace.check_count("spin", at_least=400)


def test_mapping_records_that_are_lost(folder):
    library = compile_c(folder / "a.so", "-shared", "-fPIC", source="plugin.c")
    with Service(folder).start() as service, service.session(sampling(f'target_cmdline: "{folder}/*"')) as session, \
            running(program(folder, source="lives.c"), "floods_mappings", 60000, 20000, library) as target:
        wait_until(lambda: ") T" in Path(f"/proc/{target.pid}/stat").read_text())
        time.sleep(0.2)
        with paused(service.producer.pid):
            target.send_signal(signal.SIGCONT)
            wait_until(lambda: "a.so" in Path(f"/proc/{target.pid}/maps").read_text())
            let_run(target.pid, 0.05)
        let_run(target.pid, 0.4)
        trace = session.trace()
    whole = trace.count("_start", "...", "main", "floods_mappings", "use_a", "use_plugin", "entry_a", "spin")
    assert whole == trace.count("spin") and trace.count("[unwind failed: lost mappings]") > 20, trace.describe()
    assert trace.totals["lost_process_records"] > 10000, trace.totals
    trace.check_totals()
    trace.check_count("spin", at_least=300)


@contextlib.contextmanager
def helper_paused(service, pid):
    """The block starts once the unwinder waits for its helper, over a program that it does not know yet."""
    let_run(pid, 0.05)
    helper, = wait_until(lambda: children(service.producer.pid))
    time.sleep(0.3)
    os.kill(helper, signal.SIGSTOP)
    with stopped_target(program(service.folder, name="unknown"), "chain"):
        time.sleep(0.2)
        yield helper


@suites("races")
def test_a_stop_that_cannot_wait_for_the_unwinder(folder):
    config = "flush_timeout_ms: 20 data_source_stop_timeout_ms: 300" + sampling(f'target_cmdline: "{folder}/*"')
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        with service.session(config) as session, helper_paused(service, target.pid):
            trace = session.trace()
        check_next_trace(service)
    trace.check_totals()
    assert trace.samples == trace.totals["written"] and trace.totals["skipped"] > 50, trace.totals
    assert trace.problems["perf_samples_skipped"] == trace.totals["skipped"], trace.problems
    assert "the unwinder is still busy" in trace.notes


def test_a_stop_that_has_no_time_to_read_the_rings(folder):
    """At a signal, the service does not end the trace when the time is up, so the test need not race it."""
    with Service(folder).start() as service, stopped_target(program(folder), "chain") as pid, \
            service.session("data_source_stop_timeout_ms: 1" + sampling(
                f"target_pid: {pid}", "frequency: 5000", "user_frames: UNWIND_SKIP", "ring_buffer_pages: 1024")) as session:
        with paused(service.producer.pid), measured(pid) as used:
            let_run(pid, 1)
            service.producer.terminate()
        assert service.producer.wait(30) == 0
        trace = session.trace()
    trace.check_totals(due=5000 * used[0])
    assert trace.problems["perf_cpu_lost_records"] == trace.totals["lost_by_kernel"] > 1000, trace.totals
    assert trace.notes.count("the stop left no time") == 1, trace.notes


def test_a_starved_producer_says_so_before_the_stop(folder):
    with Service(folder).start() as service, running(program(folder), "faults") as target, \
            service.session(sampling(f"target_pid: {target.pid}", "counter: SW_PAGE_FAULTS period: 1",
                                     "user_frames: UNWIND_SKIP", "ring_buffer_pages: 8192")) as session:
        let_run(target.pid, 0.1)
        for _ in range(30):
            with paused(service.producer.pid):
                if "falling behind" in service.log():
                    break
                time.sleep(1.1)
            time.sleep(0.002)
        let_run(service.producer.pid, 0.02)
        service.producer.kill()
        service.producer.wait()
        trace = session.trace()
    assert trace.notes.count("falling behind") == 1 and not trace.totals, trace.describe()


@suites("races")
def test_a_helper_that_is_killed_costs_no_stack(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as target, \
            service.session(sampling(f'target_cmdline: "{folder}/*"')) as session:
        with helper_paused(service, target.pid) as helper:
            os.kill(helper, signal.SIGKILL)
        trace = session.trace()
    trace.check(*CHAIN)
    trace.check_totals()
    assert len(trace.pids) == 2 and not trace.count("[unwind failed: unreadable file]") and "cannot" not in trace.log


@suites("races")
def test_a_consumer_that_is_killed(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        with service.session(sampling(f"target_pid: {target.pid}")) as session:
            session.consumer.kill()
            wait_until(lambda: not service.event_count())
        check_next_trace(service)


def brief_config(folder, pid, duration_ms=1):
    (folder / "config").write_text(f"buffers {{ size_kb: 64 }} duration_ms: {duration_ms}" + sampling(
        f"target_pid: {pid}", extra="ring_buffer_pages: 64 ring_buffer_read_period_ms: 2", options="inline_frames=off"))
    return "--txt", "-c", folder / "config", "-o", folder / "out"


@suites("sweeps")
def test_a_thousand_starts_and_stops(folder):
    with Service(folder).start() as service, stopped_target(program(folder), "chain") as pid:
        check_next_trace(service)
        idle, memory_kb = idle_descriptors(service), service.memory_kb()
        run("xargs", "-P", 4, "-I{}", PERFETTO, *brief_config(folder, pid), input="x\n" * 1000, env=service.env)
        check_next_trace(service)
        assert idle_descriptors(service) == idle and service.memory_kb() < memory_kb + 2048


def end_producer(folder, number, status, rest_seconds=0):
    """Returns the trace, and the samples that were due."""
    with Service(folder).start() as service, stopped_target(program(folder), "chain") as pid:
        with service.session(fine_sampling(pid)) as session:
            with measured(pid) as used:
                let_run(pid, 1)
            time.sleep(rest_seconds)
            service.producer.send_signal(number)
            assert service.producer.wait(30) == status
            return session.trace(), FINE_HZ * used[0]


@suites("races", "without-bpf")
def test_a_producer_that_is_terminated_drains(folder):
    trace, due = end_producer(folder, signal.SIGTERM, 0)
    trace.check_totals(due)
    trace.check_count("_start", "...", *CHAIN, at_least=0.95 * due)


@each(at_once=(0, 0.8), after_two_read_periods=(0.2, 0.95))
def test_the_trace_keeps_the_samples_of_a_producer_that_is_killed(folder, rest_seconds, share):
    trace, due = end_producer(folder, signal.SIGKILL, -9, rest_seconds)
    trace.check_count("_start", "...", *CHAIN, at_least=share * due)


@suites("sweeps")
def test_each_allocation_of_a_trace_fails_in_turn(folder):
    with Service(folder, launcher=with_failing_malloc(folder)).start() as service, \
            running(program(folder), "chain") as target:
        check_next_trace(service)
        idle = idle_descriptors(service)
        flags = brief_config(folder, target.pid, 15)
        nth = fail_each_allocation(service, lambda: run(PERFETTO, *flags, env=service.env), 200)
        check_next_trace(service)
        assert idle_descriptors(service) == idle and "out of memory" in service.log()
    return f"{nth} allocations"


def test_descriptors_stay_bounded_over_ten_thousand_processes(folder):
    with Service(folder, launcher=("prlimit", "--nofile=128")).start() as service:
        with service.session(sampling(f'target_cmdline: "{folder}/*"')) as session:
            run(program(folder, source="lives.c"), "spawns", 0, 10000, program(folder, "-static"), "chain", 0)
            run(folder / "known", "chain", 200)
            held = len(descriptors(service.producer.pid))
            trace = session.trace()
    trace.check(*CHAIN)
    trace.check_totals()
    assert held < 50


def test_a_full_descriptor_table_refuses_only_that_instance(folder):
    with Service(folder, launcher=("prlimit", f"--nofile={40 + 8 * os.cpu_count()}")).start() as service, \
            running(program(folder), "chain") as target:
        scope = f"target_pid: {target.pid}"
        trace = service.watch(sampling(scope, extra="followers { counter: SW_DUMMY }" * 60) + sampling(scope), target.pid)
    trace.check(*CHAIN)
    trace.check_totals()
    assert "ulimit -n" in trace.notes


@each(on_whole_cpus=False, inherited=True)
def test_a_timer_that_falls_behind_is_no_overflow(folder, is_inherited):
    """The ring holds every sample of the run. A period of CPU time that has no sample is in the next one's weight."""
    # The kernel lowers its limit by itself on a host whose interrupts have once been slow.
    hz, due = min(50000, int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text()) // 2), 10000
    trace = record(folder, program(folder), "faults", 1000 * due // hz,
                   flags=("-F", hz, "--unwind", "kernel-fp", "-m", "32M", *["--inherit"] * is_inherited))
    written, missed = trace.totals["written"], trace.totals["missed_by_timer"]
    assert written > 2000 and not trace.totals["lost_by_kernel"] and not trace.problems, trace.totals
    assert (f"missed {missed} periods" in trace.log) == (missed > written // 20 + 20) and "overflow" not in trace.log
    if not is_inherited:
        weighed = folded(trace.path, "--weight", "event").total() * hz / 1e9
        assert 0.85 * due < weighed < 1.25 * due, (weighed, trace.totals)
    elif missed or KERNEL >= (7, 3):  # Those count the missed periods, as do some updates of older ones.
        assert 0.85 * due < written + missed < 1.25 * due, trace.totals
    else:
        assert written < 1.25 * due, trace.totals
    return f"{written} of {due} periods have a sample"


def test_a_ring_that_is_still_full_at_the_stop(folder):
    with Service(folder).start() as service, stopped_target(program(folder), "chain") as pid:
        with service.session(sampling(f"target_pid: {pid}", "counter: SW_TASK_CLOCK frequency: 1000 "
                                      "modifiers: EVENT_MODIFIER_COUNT_USERSPACE",
                                      extra="ring_buffer_pages: 256")) as session:
            with paused(service.producer.pid), measured(pid) as used:
                let_run(pid, 0.4)
            trace = session.trace()
    trace.check_totals(due=1000 * used[0])
