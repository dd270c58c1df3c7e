"""The unit tests and known stacks on arm64."""

import re
import struct
from collections import Counter

from test.e2e.test_derived_rules import check_against_cfi
from test.e2e.test_heap import check_exact
from test.e2e.test_names import INLINED
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.guest import guest
from test.rigs.heap import amounts
from test.rigs.service import source
from test.rigs.trace import is_marker
from test.rigs.workloads import CHAIN, RAW_CALLS

PLAIN = "arm64", "cortex-a72"
SIGNING = "arm64-16k", "max,pauth-impdef=on"  # Its pages are 16 KiB, too.


def test_units(folder):
    output = guest(*PLAIN).sh("for program in /opt/*_unittest; do $program; done")
    assert output.count("[  PASSED  ]") == len(list(paths.ROOT.glob("src/**/*_unittest.c"))), \
        [line for line in output.splitlines() if "RUN" not in line and " OK " not in line]
    return f"{output.count('[       OK ]')} tests"


@each(plain=(PLAIN, "known"), signed_on_16k_pages=(SIGNING, "known-signed"))
def test_known_stacks(folder, machine, program):
    paths_by_mode = {
        "chain": CHAIN[2:], "prologues": ("saves_registers", "tiny"), "plt": (), "vdso": ("clock_gettime",),
        "ends_in_call": ("never_returns", "spin"), "expression": ("realigned", "spin"),
        "signals": ("...", "first_handler", "...", "second_handler", "spin")}
    script = "; ".join(f"{program} {mode} 400" for mode in (*paths_by_mode, "coroutine"))
    trace = guest(*machine).record(f"-- sh -c '{script}'")
    for mode, path in paths_by_mode.items():
        assert trace.count("_start", "...", "main", mode) == trace.count(mode) > 40, (mode, trace.describe())
        assert trace.count(mode, *path) > 0, (mode, trace.describe())
    assert trace.count("coroutine_body", *CHAIN[2:]) > 40 and not trace.problems, (trace.problems, trace.describe())
    # The shell has neither CFI nor frame pointers, and runs in each of these processes before its exec.
    ours = trace.stacks_where(
        "name like 'known%' and callsite_id not in (select c.id from stack_profile_callsite c join stack_profile_frame f "
        "on f.id = frame_id join stack_profile_mapping m on m.id = mapping where m.name = '/bin/busybox')")
    # Emulation makes the kernel slow, so many samples fall in an exec, an exit or a fault on a new page of stack.
    marked = {stack: count for stack, count in ours.items()
              if is_marker(stack[0]) and stack[0] not in ("[exec]", "[unwind failed: exiting]", "[stack not resident]")}
    assert sum(marked.values()) <= 0.01 * ours.total(), marked
    page_kb = re.search(r"KernelPageSize: +(\d+)", guest(*machine).sh("cat /proc/self/smaps"))[1]
    assert page_kb == ("16" if machine == SIGNING else "4")
    return f"{1 - sum(marked.values()) / ours.total():.2%} of {ours.total()} whole, or in the kernel's hands"


def test_code_without_cfi_and_frame_pointer_modes(folder):
    machine = guest(*PLAIN)
    trace = machine.record("-- known-no-cfi chain 500")
    assert trace.count("_start", "...", *CHAIN) > 0.9 * trace.count("spin") > 50, trace.describe()
    for mode in "fp", "kernel-fp":
        assert machine.record(f"--unwind {mode} -- known-no-cfi chain 400").count(*CHAIN) > 40


@each(plain=(PLAIN, "clang-plain"), frame_pointers=(PLAIN, "clang-fp"), signed=(SIGNING, "clang-signed"))
def test_cfi_that_leaves_out_prologues_and_epilogues(folder, machine, program):
    trace = guest(*machine).trace(log=guest(*machine).sh(f"tperf heap -i 1 -- {program}"))
    steps = int(re.search(r"steps: (\d+)", trace.log)[1])
    right = sum(amounts(trace, "_start", "...", "main", "both_ways", "caller", function, "...", "on_trap").allocated
                for function in ("leaf_with_locals", "saves_registers", "exits_early", "ends_in_jump", "grows"))
    assert right == steps > 60, (right, steps, {stack for stack in trace.callsites.values() if "on_trap" in stack})
    return f"{steps} instructions"


def test_musl(folder):
    """Neither it nor these programs have CFI."""
    script = "; ".join(f"{program}-musl {mode} 1000" for program, mode in (
        ("known", "chain"), ("known", "signals"), ("known", "expression"), ("stack_roots", "thread"),
        ("stack_roots", "library")))
    trace = guest(*PLAIN).record(f"-- sh -c '{script}'")
    for path in (CHAIN[1:], ("signals", "...", "first_handler", "...", "second_handler", "spin"),
                 ("expression", "realigned", "spin"), ("library",)):
        assert trace.count("?", "main", *path) == trace.count(*path) > 40, (path, trace.describe())
    assert trace.count("?", "?", "thread_body", *CHAIN[2:]) > 40, trace.describe()
    ours = trace.stacks_where("name like '%-mus%'")
    marked = {stack: count for stack, count in ours.items() if stack[0].endswith("unwind data]")}
    assert sum(marked.values()) <= 0.02 * ours.total(), marked
    return f"{sum(marked.values())} of {ours.total()} marked"


def test_lazy_binding(folder):
    """Each call is bound afresh, by a function whose CFI is 16 bytes short."""
    trace = guest(*PLAIN).record("-- known plt 1500", prefix="LD_BIND_NOT=1")
    binding = Counter({stack: count for stack, count in trace.stacks.items() if "plt" in stack[:-2]})
    assert binding.total() > 20 and all(stack[0] == "_start" and stack.count("plt") == 1 for stack in binding), \
        trace.describe(binding)


def test_derived_rules_agree_with_cfi(folder):
    return check_against_cfi(paths.RIGS / "sysroot/lib/aarch64-linux-gnu/libc.so.6", 1)


def test_inline_frames_from_a_dwo_file(folder):
    guest(*PLAIN).record("-- /split/known inlines 1200").check(*INLINED)


def test_the_cycle_counter(folder):
    trace = guest(*PLAIN).record("-e cycles --follower page-faults -k -- known chain 1000")
    trace.check(*CHAIN, at_least=30)
    assert trace.value("select max(value) from counter c join perf_counter_track t on t.id = track_id "
                       "where name = 'cpu-cycles'") > 1e6


def test_more_events_than_counters_are_scaled(folder):
    """The emulated PMU has seven counters, and counts one cycle in a nanosecond. Each reading spans many turns, since
    the host may stop the emulator between the kernel's look at the time and at the counter."""
    machine = guest(*PLAIN)
    sources = source('timebase { poll_period_ms: 1000 counter: HW_CPU_CYCLES }') * 14
    trace = machine.trace(log=machine.sh(f"echo '{sources}' >config; tperf record -c config --txt -a -t 5s"))
    rates = trace.column("select (max(value) - min(value)) / (max(ts) - min(ts)) from counter group by track_id")
    assert len(rates) == 2 * 14 and all(0.85 < rate < 1.15 for rate in rates), rates
    assert "scaled up to estimates" in trace.notes and "scaled up to estimates" in trace.log, trace.log


def test_a_32_bit_process(folder):
    """A whole ELF file for Arm, which counts down and exits."""
    code = struct.pack("<6I", 0xe3a01302, 0xe2511001, 0x1afffffd, 0xe3a00000, 0xe3a07001, 0xef000000)
    elf = (b"\x7fELF\1\1\1" + bytes(9)
           + struct.pack("<HHIIIIIHHHHHH", 2, 40, 1, 0x10054, 52, 0, 0x5000000, 52, 32, 1, 0, 0, 0)
           + struct.pack("<8I", 1, 0, 0x10000, 0x10000, 108, 108, 5, 0x1000) + code)
    machine = guest(*PLAIN)
    machine.sh("printf '" + "".join(f"\\{byte:03o}" for byte in elf) + "' >loop; chmod +x loop")
    trace = machine.record("-- ./loop")
    assert trace.stacks.most_common(1)[0][0] == ("[unwind failed: 32-bit process]", "?"), trace.describe()
    assert 0x10058 in trace.column("select rel_pc from stack_profile_frame")


@each(plain=(PLAIN, "heap"), signed_on_16k_pages=(SIGNING, "heap-signed"))
def test_the_heap_profiler(folder, machine, program):
    def record(mode):
        return guest(*machine).trace(log=guest(*machine).sh(f"tperf heap -i 1 -- {program} {mode}"))

    trace = record("family 300")
    check_exact(trace)
    assert amounts(trace, "_start", "...", "in_child").kept == 50 * 301 and amounts(trace, "in_raw_child").kept == 302
    trace = record("edges")
    assert amounts(trace, *["deep"] * 151).kept == 505 and amounts(trace, "coroutine_body").kept == 502


@each(plain=PLAIN, on_16k_pages=SIGNING)
def test_attaching_the_heap_profiler(folder, *machine):
    machine = guest(*machine)
    script = "grows {} >out & pid=$!; sleep 1; for i in 1 2; do tperf heap -p $pid -t 2s; done; {}; wait; cat out"
    trace = machine.trace(log=machine.sh(script.format("steadily", "kill $pid")))
    assert amounts(trace, "_start", "...", "steadily", "keeps_blocks").kept > 1 << 19, trace.log
    assert amounts(trace, "steadily", "keeps_mapping").kept > 1 << 20, trace.log
    for mode in "alone", "busy":
        assert machine.sh(script.format(mode, "kill $pid")).endswith("right\n"), mode
    for mode in "naps", "short_naps":
        assert machine.sh("sleep 8 | " + script.format(mode, ":")).endswith("right\n"), mode
    assert 7000 <= int(machine.sh(script.format("one_sleep 7000", ":")).split()[-1]) < 7900


def test_calls_that_notice_the_heap_library_before_them(folder):
    for mode in RAW_CALLS:
        assert guest(*PLAIN).sh(f"tperf heap -q -o /dev/null -- raw_calls {mode} 0 /opt/starts") == "done\n", mode


def test_a_static_programs_32_bit_child_under_the_heap_profiler(folder):
    """The shell is static. The C library runs as a program, and prints its version."""
    machine = guest(*PLAIN)
    plain = machine.sh("chmod +x /libc-32-bit; /libc-32-bit")
    assert "GNU C Library" in plain
    assert machine.sh("tperf heap -q -o /dev/null -- starts execv /bin/sh -c /libc-32-bit") == plain
