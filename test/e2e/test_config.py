"""Each field of perf_event_config, and each option of ours, through the real service."""

import contextlib
import os
import re
import subprocess
import time
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import CannotRun, each, suites
from test.rigs.processes import AS_NOBODY, children, let_run, run, running, wait_until, while_running
from test.rigs.rights import paranoia
from test.rigs.service import PERFETTO, Service, sampling, source
from test.rigs.tperf import folded, tperf
from test.rigs.trace import Trace
from test.rigs.wire import field
from test.rigs.workloads import CHAIN, program

WITH_TRACEFS = "unshare", "-m", "sh", "-c", 'mount -t tracefs none /sys/kernel/tracing; exec "$@"', "sh"
WITHOUT_TRACEFS = "unshare", "-m", "sh", "-c", 'mount -t tmpfs none /sys/kernel && exec "$@"', "sh"


def launch(folder, *arguments, flags=(), **config):
    with Service(folder, launcher=WITH_TRACEFS).start() as service:
        return service.launch(program(folder, *flags), *arguments, **config)


def counters(trace):
    """How far each event's count rose, over all CPUs."""
    return dict(trace.rows("select name, sum(rise) from (select name, max(value) rise from counter c join "
                           "perf_counter_track t on t.id = track_id group by track_id) group by name"))


@each(default=("", 10), frequency=("frequency: 400", 400), period=("period: 2500000", 400),
      task_clock=("counter: SW_TASK_CLOCK frequency: 400", 400),
      raw_by_type=("raw_event { type: 1 config: 0 } period: 2500000", 400),
      raw_by_name=('raw_event { pmu_name: "software" config: 0 } period: 2500000', 400))
def test_rates(folder, timebase, hz):
    trace = launch(folder, "chain", 600, timebase=timebase)
    slack = max(0.2 * 0.6 * hz, 4)  # On a CPU that it shares, each tick hits the process by chance.
    trace.check(*CHAIN, at_least=0.6 * hz - slack)
    assert trace.samples <= 0.6 * hz + slack + 1


def test_every_software_counter_opens(folder):
    names = ("CPU_CLOCK PAGE_FAULTS TASK_CLOCK CONTEXT_SWITCHES CPU_MIGRATIONS PAGE_FAULTS_MIN PAGE_FAULTS_MAJ "
             "ALIGNMENT_FAULTS EMULATION_FAULTS DUMMY").split()
    trace = launch(folder, "faults", 200, extra="".join(f'followers {{ counter: SW_{name} name: "{name}" }}'
                                                        for name in names))
    trace.check("main", "faults")
    rises = counters(trace)
    # A fault counts as one when it begins, and as minor when it ends. So each CPU's first sample may split one.
    assert rises.keys() >= set(names) and rises["PAGE_FAULTS"] + os.cpu_count() >= rises["PAGE_FAULTS_MIN"] > 1000, rises
    assert rises["CPU_CLOCK"] > 0.2e9 and rises["DUMMY"] == rises["EMULATION_FAULTS"] == 0, rises


@suites("without-bpf")
def test_a_period_of_page_faults(folder):
    trace = launch(folder, "grow", 100, timebase='counter: SW_PAGE_FAULTS period: 100 name: "touches"')
    assert 230 <= trace.count("main", "grow") <= 280 and "touches" in counters(trace), trace.describe()
    assert abs(folded(trace.path, "--weight", "event").total() - 100 * trace.samples) <= 100


@suites("without-bpf")
def test_a_tracepoint_with_a_filter_and_as_a_follower(folder):
    trace = launch(folder, "ask_parent", 300,
                   timebase='period: 1 tracepoint { name: "raw_syscalls/sys_enter" filter: "id == 110" }',
                   extra='followers { tracepoint { name: "syscalls:sys_exit_getppid" } name: "exits" }')
    assert trace.count("main", "ask_parent", "getppid") == trace.samples == 300, trace.describe()
    assert counters(trace)["exits"] >= 298


@each(user=("USERSPACE", "user"), kernel=("KERNEL", "kernel"))
def test_modifiers(folder, modifier, mode):
    trace = launch(folder, "faults", 500, timebase=f"frequency: 2000 modifiers: EVENT_MODIFIER_COUNT_{modifier}")
    assert trace.column("select distinct cpu_mode from perf_sample where callsite_id is not null") == [mode]


@each(**{name: name for name in ("REALTIME", "MONOTONIC", "MONOTONIC_RAW", "BOOTTIME")})
def test_clocks(folder, clock):
    before = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    trace = launch(folder, "chain", 200, timebase=f"frequency: 1000 timestamp_clock: PERF_CLOCK_{clock}")
    trace.check(*CHAIN)
    (first, last), = trace.rows("select min(ts), max(ts) from perf_sample")
    assert before < first < last - 0.15e9 < time.clock_gettime_ns(time.CLOCK_BOOTTIME)


@each(sampled="frequency: 50", polled="poll_period_ms: 20")
def test_counters_only(folder, rate):
    with Service(folder).start() as service, running(program(folder), "faults") as target:
        trace = service.watch(source(f"timebase {{ {rate} }} followers {{ counter: SW_PAGE_FAULTS }}"),
                              target.pid, 0.5)
    assert not trace.samples and not trace.problems and trace.totals["written"] >= 20, trace.describe()
    assert counters(trace)["page-faults"] > 1000


def test_kernel_frames_only(folder):
    trace = launch(folder, "kernel", 300, stacks="kernel_frames: true user_frames: UNWIND_SKIP")
    assert not trace.count("main") and not trace.problems, trace.describe()
    trace.check_count("vfs_read", at_least=200)


@each(ours="UNWIND_FRAME_POINTER", the_kernels="UNWIND_KERNEL_FRAME_POINTER")
def test_frame_pointers(folder, mode):
    trace = launch(folder, "chain", 300, flags=("-fno-omit-frame-pointer",), stacks=f"user_frames: {mode}")
    # While spin reads the clock it is not in the stack, since libc has no frame pointer. That time varies.
    trace.check(*CHAIN, at_least=200, root="")
    trace.check_share(*CHAIN[:-1], share=0.95, at_least=250)


@suites("default", only=["pid"])
@suites("without-bpf", only=["name"])
@each(pid=("target_pid: {0} target_pid: {2}", "ac"), name=('target_cmdline: "{stem}[ab]"', "ab"),
      path=('target_cmdline: "{folder}/*c"', "c"), part_of_a_name=('target_cmdline: "{stem}"', ""),
      excluded_pid=('target_cmdline: "{folder}/*" exclude_pid: {1}', "ac"),
      excluded_name=('target_pid: {0} target_pid: {1} exclude_cmdline: "*a"', "b"))
def test_scope(folder, scope, wanted):
    stem = folder.name
    with Service(folder).start() as service, contextlib.ExitStack() as stack:
        pids = [stack.enter_context(running(program(folder, name=stem + name), "chain")).pid for name in "abc"]
        trace = service.watch(sampling(scope.format(*pids, stem=stem, folder=folder)), pids[0], 0.2)
    assert trace.pids == {pids["abc".index(name)] for name in wanted} and not trace.problems
    trace.check_totals()


def test_the_old_forms(folder):
    with Service(folder).start() as service, running(program(folder), "kernel") as target:
        trace = service.watch(source(f"all_cpus: true sampling_frequency: 500 kernel_frames: true "
                                     f"target_pid: {target.pid}"), target.pid, 0.5)
    assert trace.pids == {target.pid}
    trace.check_count("main", "kernel", "...", "vfs_read", at_least=200)


@suites("without-bpf")
def test_a_process_and_its_descendants(folder):
    with Service(folder).start() as service, running(program(folder, name="stranger"), "chain"), \
            running("sh", "-c", f"{program(folder)} chain & read go; ./known vdso 200; echo; wait", cwd=folder,
                    stdin=-1, stdout=-1, bufsize=0) as shell:
        wait_until(lambda: children(shell.pid))
        with service.session(sampling("", options=f"descendants_of={shell.pid}")) as session:
            shell.stdin.write(b"\n")
            shell.stdout.readline()
            trace = session.trace()
    assert min(trace.count(*CHAIN), trace.count("main", "vdso")) > 50
    assert not trace.value("select count(*) from process where name like '%stranger'")


@contextlib.contextmanager
def own_cgroup(name):
    mounts = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines() if " cgroup2 " in line]
    if not mounts or not os.access(mounts[0], os.W_OK):
        raise CannotRun("there is no cgroup2 file system that we may write to")
    here = re.search("^0::(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)[1]
    path = Path(mounts[0] + here) / name
    path.mkdir()
    try:
        yield path
    finally:
        path.rmdir()


def test_a_cgroup_also_when_a_process_moves_into_it(folder):
    with own_cgroup(f"{folder.name}.service") as group, Service(folder).start() as service, \
            running(program(folder), "chain") as early, running(folder / "known", "vdso") as late, \
            running(folder / "known", "plt"):
        (group / "cgroup.procs").write_text(str(early.pid))
        with service.session(sampling("", options=f"cgroup={group.name}")) as session:
            let_run(late.pid, 0.1)
            moved_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
            (group / "cgroup.procs").write_text(str(late.pid))
            let_run(late.pid, 0.1)
            trace = session.trace()
        tperf("record", "--cgroup", group, *while_running(late.pid, 0.1), cwd=folder)
    assert trace.pids == Trace(folder / "tperf.pftrace").pids == {early.pid, late.pid}
    assert not trace.stacks_where(f"tid = {late.pid} and ts < {moved_ns}")


def test_target_cpu(folder):
    first, *_, last = sorted(os.sched_getaffinity(0))
    with Service(folder).start() as service, running("taskset", "-c", first, program(folder), "vdso") as other, \
            running("taskset", "-c", last, folder / "known", "chain") as target:
        trace = service.watch(sampling(f"target_pid: {target.pid} target_pid: {other.pid}",
                                       extra=f"target_cpu: {last} target_cpu: 5000"), target.pid)
    trace.check(*CHAIN)
    assert trace.pids == {target.pid}


@suites("without-bpf")
def test_stack_bytes(folder):
    launch(folder, "kib_20", 200, options="stack_bytes=32768").check_count("_start", "...", "leaf_a", at_least=170)
    launch(folder, "kib_20", 200, options="stack_bytes=8192").check("[truncated]", "...", "spin", root="[truncated]")


def test_inline_frames_off(folder):
    launch(folder, "inlines", 200, flags=("-g",), options="inline_frames=off").check("main", "inlines", "spin")


@suites("races")
def test_max_enqueued_footprint(folder):
    trace = launch(folder, "kib_20", 400, extra="max_enqueued_footprint_kb: 64")
    trace.check_totals(due=400)
    assert trace.problems == {"perf_samples_skipped_dataloss": trace.totals["skipped"]} and trace.samples > 0


def test_max_daemon_memory_stops_early(folder):
    trace = launch(folder, "chain", 2000, extra="max_daemon_memory_kb: 1")
    assert trace.problems.keys() == {"perf_guardrail_stop_ts"} and "max_daemon_memory_kb" in trace.notes
    assert 100 < trace.count(*CHAIN) < 1500


@suites("races")
def test_clearing_the_unwinders_state(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        helpers = set()
        with service.session(sampling(f"target_pid: {target.pid}", extra="unwind_state_clear_period_ms: 150")) as session:
            wait_until(lambda: helpers.update(children(service.producer.pid)) or len(helpers) > 3)
            session.trace().check(*CHAIN)


SCOPED = "callstack_sampling { scope { target_pid: 2147483647 } }"


@each(ring=("ring_buffer_pages: 3", "", "ring_buffer_pages", "power of two"),
      polled_stacks=("timebase { poll_period_ms: 10 }", "", "poll_period_ms", "remove callstack_sampling"),
      counter=("timebase { counter: UNKNOWN_COUNTER }", "", "timebase.counter", "SW_CPU_CLOCK"),
      follower=("followers { counter: UNKNOWN_COUNTER }", "", "followers[0]", "SW_CPU_CLOCK"),
      rate=("timebase { frequency: 99000000 }", "", "timebase.frequency", "perf_event_max_sample_rate"),
      tracepoint=('timebase { tracepoint { name: "no/such" } }', "", "no/such", "available_events"),
      filter=('timebase { tracepoint { name: "sched/sched_switch" filter: "no ==" } }', "", "filter", "format"),
      pmu=('timebase { raw_event { pmu_name: "../x" } }', "", "pmu_name", "event_source"),
      hardware=("timebase { raw_event { type: 0 config: 9999 } }", "", "timebase", ""),
      cpus=("target_cpu: 5000", "", "target_cpu", "leave them out"),
      cpuid=('cpuid: "41d0"', "", "cpuid", "leave them out"),
      all_fail=("ignore_open_failure: true timebase { raw_event { type: 99 } }", "", "timebase", "PMU"),
      option=("", "stack_byte=1", "stack_byte", "use capture, stack_bytes"),
      value=("", "stack_bytes=1e9", "stack_bytes", "from 64 to 8388608"))
def test_refusals_name_the_field_and_the_remedy(folder, config, options, *words):
    with Service(folder, launcher=WITH_TRACEFS).start() as service, \
            service.session(source(f"{SCOPED} {config}", options)) as session:
        trace = session.trace()
    assert all(word in text for word in ("refused", *words) for text in (trace.notes, trace.log)), trace.notes
    assert not trace.problems


@each(tracefs=(WITHOUT_TRACEFS, 'timebase { tracepoint { name: "a/b" } }', "mount -t tracefs"),
      paranoid=((paths.OUT / "without_bpf", "--nor", "perf_event_open") * (paranoia() < 1) + AS_NOBODY, "",
                "perf_event_paranoid"),
      locked_memory=(("prlimit", "--memlock=0", "setpriv", "--bounding-set=-ipc_lock"), "ring_buffer_pages: 8192",
                     "ulimit -l"),
      descriptors=(("prlimit", "--nofile=16"), "followers { counter: SW_DUMMY }" * 8, "ulimit -n"))
def test_the_kernels_refusals(folder, launcher, config, remedy):
    producer = folder / "traced_perf"
    run("cp", paths.OUT / "traced_perf", producer)
    with Service(folder, f"@{folder.name}", launcher, producer).start() as service:
        with service.session(source(f"{SCOPED} {config}", "capture=perf")) as session:
            trace = session.trace()
        assert remedy in trace.notes and service.producer.poll() is None, trace.notes


def binary_config(event_config):
    return field(1, field(1, 4096)) + field(3, 400) + field(2, field(1, field(1, b"linux.perf")
                                                                     + field(111, event_config)))


@suites("default", only=["in_scope"])
@each(unknown=(field(900, 1), b"", "ignoring field number 900"),
      android=(field(18, b"store") + field(9, 5), b"", "ignoring target_installed_by"),
      in_scope=(b"", field(77, 1), "refused its config: callstack_sampling.scope has field number 77"),
      clock=(field(19, field(1, 1) + field(5, 9)), b"", "refused its config: followers[0].modifiers has 9"))
def test_what_this_version_does_not_know(folder, fields, scope_fields, note):
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        scope = field(1, field(1, target.pid) + scope_fields)
        run(PERFETTO, "-c", "-", "-o", folder / "out", env=service.env, text=False,
            input=binary_config(field(15, field(2, 1000)) + field(16, scope) + fields))
    trace = Trace(folder / "out")
    assert note in trace.notes and note in service.log(), trace.notes
    assert (trace.samples == 0) == ("refused" in note)


def test_without_triggers_the_plain_rss_event_stands_in(folder):
    """This must not touch the machine's tracefs, so the producer sees it read-only."""
    launcher = ("unshare", "-m", "sh", "-c", "mount -t tmpfs none /run; mount -t tracefs none /sys/kernel/tracing; "
                'mount -o remount,bind,ro /sys/kernel/tracing && exec "$@"', "sh")
    with Service(folder, launcher=launcher).start() as service:
        trace = service.launch(program(folder), "grow", 1,
                               timebase='period: 1 tracepoint { name: "synthetic/rss_stat_throttled" }')
    assert "using kmem/rss_stat" in trace.notes and trace.count("main", "grow") > 0, trace.describe()


EXAMPLES = {path.stem: path for path in sorted((paths.ROOT / "examples").glob("*.txtpb"))}
EXAMPLE_MODES = {"off_cpu": "waits", "page_faults": "faults", "system_calls": "kernel", "frame_pointers": "chain"}


@each(**{name: path for name, path in EXAMPLES.items() if name not in ("memory_growth", "heap")})
def test_examples(folder, path):
    """Each is narrowed to a shell of ours. The guests run the one that needs a trigger."""
    config = re.sub(r"duration_ms: \d+|legacy_config: \"cgroup=.*\"|scope \{.*\}", "", path.read_text())
    has_stacks = "callstack_sampling" in config
    mode = EXAMPLE_MODES.get(path.stem, "chain")
    script = f"read go; {program(folder, '-fno-omit-frame-pointer')} {mode} 400"
    with Service(folder, launcher=WITH_TRACEFS).start() as service, \
            running("sh", "-c", script, stdin=subprocess.PIPE) as shell:
        if has_stacks:
            config, count = re.subn('legacy_config: "', f'legacy_config: "descendants_of={shell.pid} ', config)
            if not count:
                config = config.replace('"linux.perf"', f'"linux.perf" legacy_config: "descendants_of={shell.pid}"')
        with service.session(config) as session:
            shell.communicate(b"\n")
            trace = session.trace()
    assert not trace.problems and not trace.notes, trace.describe()
    assert trace.count(mode) > 20 if has_stacks else len(counters(trace)) > 1
