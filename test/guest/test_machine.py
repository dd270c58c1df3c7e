"""What would disturb a real machine: unscoped profiles, sysctls, hotplug and a hung file system."""

import contextlib
import re

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.guest import guest, slowly
from test.rigs.service import source
from test.rigs.trace import is_marker
from test.rigs.workloads import CHAIN

each_kernel = each(debian12="debian12", newest="newest")
NOBODY = "set-privileges --reuid 65534 --regid 65534 --clear-groups"
# The producer's first seconds fill both emulated CPUs. The second number of /proc/uptime is their idle time.
AWAIT_IDLE_TIME = "idle() { cut -d. -f2 /proc/uptime | cut -d' ' -f2; }; enough=$(($(idle) + 3)); " \
                  "until [ $(idle) -ge $enough ]; do usleep 500000; done"


@contextlib.contextmanager
def setting(machine, name, value):
    old = machine.sh(f"sysctl -n kernel.{name}; sysctl -qw kernel.{name}={value}").strip()
    try:
        yield
    finally:
        machine.sh(f"sysctl -qw kernel.{name}={old}")


def session(machine, config, script):
    log = machine.sh(f". /session.sh; begin out '{config}'\n{script}\nend out; cat producer.log")
    return machine.trace("out", log)


@each_kernel
def test_record_with_and_without_root(folder, kernel):
    machine = guest(kernel)
    machine.record("-- known chain 600").check(*CHAIN)
    with setting(machine, "perf_event_paranoid", 3):
        refusal = machine.sh(f"{NOBODY} tperf record --capture perf -- true", status=1)
        assert "run with sudo" in refusal and "sudo sysctl kernel.perf_event_paranoid=2" in refusal
        assert "only by stopping" in machine.sh(f"{NOBODY} tperf doctor")
    with setting(machine, "perf_event_paranoid", 2):
        machine.record("-m 2M --stack-bytes 8K -- sh -c 'known chain 600; true'", NOBODY).check(*CHAIN)
        followers = machine.sh(f"{NOBODY} tperf record --follower page-faults -o /dev/null -- true || true")
        assert ("before Linux 6.12" in followers) == (kernel == "debian12"), followers
    return machine.sh("uname -r").strip()


@each_kernel
def test_a_profile_with_no_scope(folder, kernel):
    machine = guest(kernel)
    with machine.service():
        trace = session(machine, slowly("", "kernel_frames: true") + slowly(""),
                        f"known chain 800; {AWAIT_IDLE_TIME}")
    trace.check(*CHAIN, at_least=200)
    idle = trace.rows("select perf_session_id, count(callsite_id) from perf_sample join thread using (utid) "
                      "where tid = 0 group by 1 having count(callsite_id) > 0")
    assert len(idle) == 1, f"only kernel_frames takes in kernel threads: {idle}"
    assert trace.count("do_idle") > 20, trace.describe()
    assert not any(is_marker(stack[0]) for stack in trace.stacks if "do_idle" in stack)
    everything = machine.record("-a -- known chain 400")
    everything.check(*CHAIN)
    assert len(everything.pids) > 1


def test_shards_and_additional_command_lines(folder):
    machine = guest("debian12")
    six = "for i in 1 2 3 4 5 6; do known chain 2$i$i & done; wait"
    with machine.service():
        sharded = session(machine, slowly("process_shard_count: 2") * 2, six)
        limited = session(machine, slowly('additional_cmdline_count: 2 exclude_cmdline: "[!k]*"'), six)
    assert len(sharded.pids) >= 3 and len({pid % 2 for pid in sharded.pids}) == 1
    assert sharded.value("select count(distinct perf_session_id) from perf_sample where callsite_id is not null") == 2
    assert len(limited.pids) == 2


@each_kernel
def test_names_in_modules_and_bpf_programs(folder, kernel):
    machine = guest(kernel)
    trace = machine.record("-k -- sh -c 'in_kernel module 800; in_kernel bpf 500'")
    assert trace.count("main", "module", "...", "vsock_create") > 0, trace.describe()
    assert sum(count for stack, count in trace.stacks.items()
               if "bpf" in stack and re.fullmatch(r"bpf_prog_\w+_multiply", stack[-1])) > 30, trace.describe()
    with setting(machine, "kptr_restrict", 2):
        hidden = machine.record("-k -- known kernel 300")
    assert "kptr_restrict" in hidden.notes and hidden.count("main", "kernel", "read", "?") > 20


@each_kernel
def test_cpus_that_come_and_go(folder, kernel):
    machine, online = guest(kernel), "/sys/devices/system/cpu/cpu1/online"
    with machine.service():
        machine.sh(f"echo 0 >{online}")
        trace = session(machine, slowly('target_cmdline: "known"'), f"""
            echo 1 >{online}; sleep 2; taskset 2 known chain 400
            echo 0 >{online}; known vdso 400
            echo 1 >{online}; sleep 3; taskset 2 known signals 400""")
    second = trace.stacks_where("cpu = 1")
    assert all(sum(count for stack, count in second.items() if name in stack and stack[0] == "_start") > 50
               for name in ("chain", "signals")), trace.describe()
    assert trace.count("main", "vdso") > 50 and not trace.problems
    assert not trace.value("select count(*) from (select value - lag(value) over (partition by track_id order by ts) "
                           "rise from counter) where rise < 0")


def test_throttling_is_in_the_trace(folder):
    machine = guest("debian12")
    with setting(machine, "perf_cpu_time_max_percent", 99), setting(machine, "perf_event_max_sample_rate", 250):
        log = machine.sh("tperf record --period 500000 --stack-bytes 4K -- known chain 1000")
    trace = machine.trace()
    trace.check(*CHAIN)
    trace.check_totals()
    assert trace.totals["throttled_ns"] > 0.1e9 and "throttled" in log, trace.totals


@each_kernel
def test_the_service_over_vsock(folder, kernel):
    machine = guest(kernel)
    with machine.service(socket="vsock://1:7000"):
        session(machine, slowly('target_cmdline: "known"'), "known chain 500").check(*CHAIN)


@each_kernel
def test_the_units_capabilities_are_enough_at_paranoid_3(folder, kernel):
    unit = (paths.ROOT / "debian/tperf.traced-perf.service").read_text()
    names = " ".join(re.findall(r"^CapabilityBoundingSet=(.*)", unit, re.MULTILINE)).lower().split()
    launcher = f"set-privileges --no-new-privs --bounding-set=-all,{','.join('+' + name[4:] for name in names)}"
    machine = guest(kernel)
    with setting(machine, "perf_event_paranoid", 3), setting(machine, "kptr_restrict", 1), machine.service(launcher):
        trace = session(machine, slowly('target_cmdline: "private"', "kernel_frames: true"), f"""
            mkdir -m 700 home; cp /opt/known home/private; chown -R 65534 home
            {NOBODY} home/private kernel 600; rm -r home""")
    assert trace.count("_start", "...", "main", "kernel", "...", "vfs_read") > 50 and not trace.notes, trace.describe()
    assert trace.captures == ["bpf"]


@contextlib.contextmanager
def hung_folder(machine, script):
    """The script starts processes that use the FUSE mount `hung`, and lists them in `stuck`. Then the mount stops."""
    output = machine.sh(f"""mkdir -p hung; one_file_fs /opt/in_kernel hung >/dev/null 2>&1 & echo $! >fs.pid
                            until [ -e hung/known ]; do :; done; : >stuck; rm -f ready
                            {script}
                            kill -STOP $(cat fs.pid)""")
    try:
        yield output
    finally:
        machine.sh("kill -9 $(cat stuck fs.pid) || true; sleep 1; umount -l hung")


@each(one_file=1, many_files=16)
def test_a_file_system_that_never_answers(folder, count):
    """With a full wait for each of many files, the stop would come first."""
    machine = guest("debian12")
    start = "".join(f"hung/known{chr(97 + i)} chain >/dev/null 2>&1 & echo $! >>stuck; " for i in range(count))
    with hung_folder(machine, f"{start}sleep 2; renice -n 19 $(cat stuck)"), \
            machine.service():  # Its end waits for the producer's exit.
        trace = session(machine, "flush_period_ms: 500" + slowly('target_cmdline: "known*"'),
                        "sleep 1; kill -STOP $(cat stuck); known vdso 1000")
    trace.check_totals()
    trace.check("main", "vdso", at_least=150)
    assert trace.count("[unwind failed: unreadable file]") > 50 and trace.log.count("took too long") == count, trace.log


def test_a_hang_in_one_container_spares_the_libraries_that_it_shares(folder):
    machine = guest("debian12")
    with hung_folder(machine, """mkdir -p /usr/lib/debug
            unshare -m sh -c 'mount --bind hung /usr/lib/debug; : >ready; exec known chain' >/dev/null 2>&1 &
            echo $! >stuck; until [ -e ready ]; do :; done"""), machine.service():
        trace = session(machine, slowly('target_cmdline: "known"'),
                        "until grep -q 'took too long' producer.log; do usleep 50000; done; known vdso 1000")
    trace.check("main", "vdso")
    assert trace.count("[unwind failed: unreadable file]") > 50 and "out of memory" not in trace.describe()


@each(in_exec=("debian12", "exec"), memory=("debian12", "memory"), memory_on_the_newest=("newest", "memory"))
def test_a_process_that_holds_its_locks_while_it_waits(folder, kernel, mode):
    machine = guest(kernel)
    with hung_folder(machine, f"holds_locks {mode} hung/known >ready 2>&1 & echo $! | tee stuck\n"
                              "until [ -s ready ]; do :; done") as output:
        pid = int(output)
        machine.sh(f"kill -USR1 {pid}; sleep 1")
        config = "flush_period_ms: 500" + slowly(f'target_cmdline: "known" target_pid: {pid}')
        with machine.service():  # Its end waits for the producer's exit.
            stuck = session(machine, config, "known vdso 1000")
        with machine.service():
            freed = session(machine, config, "kill -CONT $(cat fs.pid); known vdso 1000")
    for trace in stuck, freed:
        trace.check_totals()
        trace.check("main", "vdso")
        assert trace.notes.count(f"cannot read process {pid} while") == 1, trace.notes
    assert mode == "exec" or freed.count("start_thread", "spin") > 50, freed.describe()


def test_polled_counters_survive_a_cpu_that_goes(folder):
    machine, online = guest("debian12"), "/sys/devices/system/cpu/cpu1/online"
    with machine.service():
        trace = session(machine, source("timebase { poll_period_ms: 100 } followers { counter: SW_PAGE_FAULTS }"),
                        f"sleep 0.5; echo 0 >{online}; sleep 0.3; echo 1 >{online}; sleep 3")
    rises = trace.column("select max(value) - min(value) from counter c join perf_counter_track t on t.id = track_id "
                         "where name = 'cpu-clock' and ts > trace_end() - 8e8 group by track_id")
    assert len(rises) == 2 and min(rises) > 0.2e9 and not trace.problems, rises
