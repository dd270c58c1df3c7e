"""The BPF program under each kernel's verifier, and the fallback where it cannot load."""

import shutil
from pathlib import Path

from test.e2e.test_bpf_stacks import check_system_stacks, descent
from test.e2e.test_go import check_crossings
from test.guest.test_arm64 import PLAIN, SIGNING
from test.guest.test_machine import NOBODY, each_kernel, session, setting
from test.rigs.cases import each
from test.rigs.guest import RATE, RING_MIB, Guest, add_with_libraries, guest, slowly
from test.rigs.trace import is_marker
from test.rigs.workloads import CHAIN, compile_go


@each(debian12=("debian12",), newest=("newest",), arm64=PLAIN, arm64_16k=SIGNING)
def test_whole_stacks(folder, *kernel):
    script = "; ".join(f"deep_stacks {mode} 400 {frames} 1000"
                       for mode, frames in (("on_main", 150), ("on_thread", 151), ("in_threads_handler", 152)))
    trace = guest(*kernel).record(f"--capture bpf -- sh -c '{script}'")
    assert "verifier" not in guest(*kernel).sh("tperf doctor")
    assert trace.captures == ["bpf"] and not trace.problems, trace.describe()
    assert not any(is_marker(stack[0]) for stack in trace.stacks if "spin" in stack), trace.describe()
    for path in (("_start", "...", *descent(150), "spin"), ("thread_body", *descent(151), "spin"),
                 ("thread_body", "...", *descent(152), "interrupted", "...", "handler", "spin")):
        assert trace.count(*path) > 40, (path[0], len(path), trace.describe())


@each(debian12=("debian12",), newest=("newest",), arm64=PLAIN)
def test_tracepoints_and_waits(folder, *kernel):
    machine = guest(*kernel)
    calls = machine.trace(log=machine.sh("tperf record -e syscalls:sys_enter_getppid -- known ask_parent 100"))
    assert calls.captures == ["bpf"] and calls.count("_start", "...", "ask_parent") == 100, calls.describe()
    waits = machine.trace(log=machine.sh("tperf record --off-cpu -k -- known waits 200"))
    assert waits.captures == ["bpf"], waits.describe()
    assert waits.count("_start", "...", "waits_often", "...", "schedule") > 25, waits.describe()


@each(debian12=("debian12",), newest=("newest",), arm64=PLAIN)
def test_reasons_and_wakers(folder, *kernel):
    machine = guest(*kernel)
    report = "tperf report -f folded --group reason"
    machine.sh("ip link set lo up; tperf record --capture bpf --wall -- waiters reasons 2000")
    for flags, reason, function in (("", "lock", "on_lock"), ("", "network", "on_socket"), ("", "sleep", "on_timer"),
                                    ("", "idle", "pool_worker"), ("--wakers --function on_lock", "lock", "hold_ledger"),
                                    ("--wakers --function on_socket", "network", "answer"),
                                    ("--wakers --function on_timer", "sleep", "[timer]")):
        lines = machine.sh(f"{report} {flags}").splitlines()
        weight = sum(int(line.split()[-1]) for line in lines if line.startswith(f"{reason};") and function in line)
        assert weight > 0.2e9, (flags, reason, function, lines)
    # Here a thread switches so often that only some of its waits are kept.
    times = dict(line.split()
                 for line in machine.sh("tperf record -q --capture bpf --off-cpu -- waiters rally 3000").splitlines())
    weight = sum(int(line.split()[-1]) for line in machine.sh(report).splitlines() if ";rally;" in line)
    assert 0.7 < weight / 1000 / (int(times["await_quick"]) + int(times["await_slow"])) < 1.3, (weight, times)


def add_python(root):
    add_with_libraries(root, "/usr/bin/python3")
    for encodings in Path("/usr/lib").glob("python3.*/encodings"):
        shutil.copytree(encodings, root / encodings.relative_to("/"))
    (root / "loop.py").write_text("""import posix, time
def inner():
    end = time.process_time() + 3
    while time.process_time() < end:
        posix.getppid()
        sum(range(20000))
def outer():
    inner()
outer()
""")


@each_kernel
def test_a_runtimes_copier_is_reached_from_both_kinds_of_event(folder, kernel):
    machine = Guest(kernel, fill_more=add_python)
    with machine.owned:
        for flags in f"-F {RATE}", "-e syscalls:sys_enter_getppid":
            log = machine.sh(f"PYTHONHOME=/usr tperf record -m {RING_MIB}M {flags} -- python3 -S /loop.py")
            trace = machine.trace(log=log)
            assert trace.captures == ["bpf"], log
            assert trace.count("_start", "...", "<module>", "outer", "inner") > 20, trace.describe()


def add_node(root):
    add_with_libraries(root, shutil.which("node"))
    (root / "loop.js").write_text("""function inner() { return crypto.pbkdf2Sync('a', 'b', 200, 32, 'sha256'); }
function outer() { while (process.cpuUsage().user < end) inner(); }
const crypto = require('crypto'), end = process.cpuUsage().user + 6e6;
outer();
""")


@each_kernel
def test_v8s_copier(folder, kernel):
    machine = Guest(kernel, fill_more=add_node)
    with machine.owned:
        log = machine.sh(f"tperf record -m {RING_MIB}M -F {RATE} -- node --max-opt=0 /loop.js")
        trace = machine.trace(log=log)
        assert trace.captures == ["bpf"], log
        assert trace.count("_start", "...", "outer", "...", "inner") > 20, trace.describe()


def add_scripts(root):
    for program in "ruby", "php":
        add_with_libraries(root, shutil.which(program))
    (root / "loop.rb").write_text("""def inner = (1..20_000).sum { _1 % 7 }
def outer = (inner while Process.times.utime < 3)
outer
""")
    (root / "loop.php").write_text("""<?php
function inner() { for ($i = 0; $i < 20000; $i++); }
function outer() { while (getrusage()['ru_utime.tv_sec'] < 3) inner(); }
outer();
""")


@each_kernel
def test_the_copiers_of_scripts(folder, kernel):
    machine = Guest(kernel, fill_more=add_scripts)
    with machine.owned:
        assert "verifier" not in (report := machine.sh("tperf doctor")), report
        for command, scope in ("ruby --disable-gems /loop.rb", "Object#"), ("php -n /loop.php", ""):
            trace = machine.record(f"-- {command}")
            assert trace.captures == ["bpf"], trace.log
            assert trace.count("_start", "...", f"{scope}outer", f"{scope}inner") > 200, (trace.log, trace.describe())


def test_gos_system_stack_on_arm64(folder):
    return check_system_stacks(guest(*PLAIN).record("--capture bpf -F 400 -- system_stack 4s"), 3)


def test_a_goroutine_keeps_its_callers_on_arm64(folder):
    machine = Guest(*PLAIN, fill_more=lambda root: compile_go(root / "opt/crossings", source="crossings.go", cpu="arm64"))
    with machine.owned:
        by_stopping = machine.trace(log=machine.sh(f"tperf record -F {RATE} --capture stop -- crossings 2s"))
        return [check_crossings(trace) for trace in (by_stopping, machine.record("--capture bpf -- crossings 2s"))]


@each_kernel
def test_a_kprobe_takes_perfs_copy(folder, kernel):
    machine = guest(kernel)
    trace = machine.trace(log=machine.sh("""echo 'p:parent __do_sys_getppid' >/sys/kernel/tracing/kprobe_events
        tperf record --capture bpf -e kprobes:parent -- known ask_parent 100; : >/sys/kernel/tracing/kprobe_events"""))
    assert "will not run our program at this event" in trace.captures[0] and trace.count("ask_parent") == 100


@each_kernel
def test_the_capabilities_that_it_takes(folder, kernel):
    def having(*names):
        granted = ",".join(f"+{name}" for name in names)
        return f"{NOBODY} --inh-caps={granted} --ambient-caps={granted}"

    machine = guest(kernel)
    with setting(machine, "perf_event_paranoid", 2):
        with_bpf, without = (machine.record("-m 2M -- known chain 500", having(*names))
                             for names in (("perfmon", "bpf"), ("perfmon", "ipc_lock")))
    with_bpf.check(*CHAIN)
    without.check(*CHAIN)
    assert with_bpf.captures == ["bpf"] and "grant CAP_BPF" in without.captures[0], (with_bpf.log, without.log)


def test_the_oldest_kernel_takes_perfs_copy(folder):
    machine = guest("oldest")
    assert machine.sh("uname -r").startswith("5.10.")
    trace = machine.record("-k -- known chain 600")
    trace.check(*CHAIN)
    assert "too old" in trace.captures[0] and "too old" in trace.log and "too old" in machine.sh("tperf doctor")
    assert "use 6.1.36 or later" in machine.sh("tperf record --capture bpf -- true", status=1)
    with setting(machine, "perf_event_paranoid", 2):
        machine.trace(log=machine.sh(f"{NOBODY} tperf record -F {RATE} -- known chain 600")).check(*CHAIN)
    with machine.service():
        session(machine, slowly('target_cmdline: "known"'), "known chain 600").check(*CHAIN)
