"""The stacks that only the capture by BPF can give whole."""

import gzip
import os
import re
from collections import Counter

from test.e2e.test_config import WITH_TRACEFS
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.processes import run
from test.rigs.tperf import folded, record, tperf
from test.rigs.trace import Trace, has_run, is_marker
from test.rigs.workloads import compile_c, compile_go, program

BPF = "--capture", "bpf"


def sample(folder, *arguments, flags=(), binary=None, ms=300):
    binary = binary or program(folder, "-Wl,-z,now", source="deep_stacks.c")
    return record(folder, binary, arguments[0], ms, *arguments[1:], flags=(*BPF, *flags))


def descent(frames):
    return "on_main", *["descend"] * frames


def test_two_callers_above_200_kib_of_like_frames(folder):
    trace = record(folder, program(folder), "deep", 600, flags=BPF)
    for x in "ab":
        trace.check("main", "deep", f"caller_{x}", *["wide"] * 101, f"leaf_{x}")


@each(main=("on_main", 900, 1000), thread=("on_thread", 900, 1000), with_gaps=("on_thread", 40, 20000),
      one_untouched_frame=("on_main", 1, 800000))
def test_up_to_a_megabyte_by_default(folder, mode, frames, size):
    """The pool holds three such copies, which must last while the unwinder first loads symbols."""
    trace = sample(folder, mode, frames, size, flags=("-F", 100), ms=900)
    trace.check(*descent(frames), "spin", root="")
    assert not any(is_marker(stack[0]) for stack in trace.stacks if "spin" in stack), trace.describe()


@each(glibc="gcc", musl="musl-gcc")
def test_a_threads_variables_take_none_of_the_allowance(folder, compiler):
    """If they were copied, a sample would take many periods."""
    flags = ("-DLARGE_VARIABLES", "-idirafter/usr/include", f"-idirafter/usr/include/{os.uname().machine}-linux-gnu")
    binary = compile_c(folder / "deep", *flags, source="deep_stacks.c", compiler=compiler)
    trace = sample(folder, "on_thread", 5, 100, flags=("-F", 10000, "--stack-bytes", "8M"), binary=binary)
    trace.check("thread_body", *descent(5), "spin", root="", at_least=2000)
    assert not trace.notes, trace.notes


@each(main="on_main", thread="on_thread")
def test_the_allowance_cuts_a_stack_and_can_be_raised(folder, mode):
    """The default pool holds three of these copies, which is 30 ms of them. These pools hold 300 ms."""
    sample(folder, mode, 700, 10000, flags=("-F", 200, "-m", "32M"), ms=400).check(
        "[truncated]", "...", *["descend"] * 100, "spin", root="[truncated]")
    trace = sample(folder, mode, 700, 10000, flags=("-F", 100, "--stack-bytes", "8M", "-m", "128M"), ms=800)
    trace.check(*descent(700), "spin", root="")
    assert not trace.count("[truncated]")
    sample(folder, mode, 20, 1000, flags=("--stack-bytes", "8K")).check(
        "[truncated]", "...", *["descend"] * 6, "spin", root="[truncated]")


def test_a_slow_unwinder_costs_no_copy_of_megabytes(folder):
    """With a limit on the queue nothing is lent, so each copy is a job longer than a batch."""
    (folder / "config").write_text(
        'data_sources { config { name: "linux.perf" legacy_config: "capture=bpf stack_bytes=4194304" perf_event_config '
        "{ timebase { frequency: 100 } callstack_sampling {} max_enqueued_footprint_kb: 120000 "
        "ring_buffer_pages: 8192 } } }")
    sample(folder, "on_main", 3000, 1000, flags=("-c", "config", "--txt"), ms=700).check(*descent(3000), "spin")


def test_ten_thousand_frames_reach_every_report(folder):
    trace = sample(folder, "on_main", 10000, 16, flags=("-F", 200), ms=400)
    assert not trace.problems and trace.value("select max(depth) from stack_profile_callsite") > 10000
    stacks = folded(trace.path, "--weight", "samples")
    whole = sum(count for stack, count in stacks.items() if stack[0] == "_start" and stack.count("descend") == 10000)
    assert whole > 60 and whole >= sum(count for stack, count in stacks.items() if "spin" in stack)
    for flags in ("-n", 0), ("--tree",), ("--function", "descend"), ("-f", "html"):
        assert "descend" in tperf("report", *flags, trace.path).stdout
    assert b"descend" in gzip.decompress(tperf("report", "-f", "pprof", trace.path, text=False).stdout)


def test_a_walk_ends_at_its_limit_of_frames(folder):
    trace = sample(folder, "on_main", 70000, 16, flags=("-F", 50, "--stack-bytes", "8M", "-q"), ms=200)
    deepest = max(folded(trace.path), key=len)
    assert deepest[0] == "[truncated]" and len(deepest) == 65536 + 1 and deepest[-1] != "descend"


def test_a_page_that_is_not_resident_costs_only_the_frames_that_need_it(folder):
    marker = "[stack not resident]"
    sample(folder, "under_hidden_page").check(marker, "...", *["descend"] * 3, "hide_outer_frame", "spin", root=marker)


def test_a_fibers_stack_is_copied_as_far_as_its_walks_need(folder):
    """Its end cannot be known, so the first samples are cut."""
    trace = sample(folder, "on_fiber", 600, 1000, flags=("-F", 500), ms=1500)
    cut, whole = trace.count("[truncated]", "...", "spin"), trace.count(*descent(600), "spin")
    assert cut + whole == trace.count("spin") > 500 and cut < 0.2 * whole, (cut, whole)
    shallow = sample(folder, "on_fiber", 100, 1000)
    shallow.check(*descent(100), "spin", root="")


@each(main=("in_handler", "main"), thread=("in_threads_handler", "thread_body"),
      within_the_stack=("in_handler_within_stack", "main"))
def test_a_handler_on_its_own_stack_keeps_its_callers(folder, mode, root):
    trace = sample(folder, mode, 100, 1000)
    trace.check(root, "...", *descent(100), "interrupted", "...", "handler", "spin", root="")
    assert not any(is_marker(stack[0]) for stack in trace.stacks if "spin" in stack)


def test_a_handler_whose_stack_is_disarmed_keeps_its_marker(folder):
    marker = "[unwind failed: signal stack]"
    sample(folder, "in_disarmed_handler", 3, 100).check(marker, "...", "handler", "spin", root=marker)


def check_system_stacks(trace, at_least):
    stacks = Counter()
    for stack, count in trace.stacks.items():
        stacks[tuple(name.removesuffix(".abi0") for name in stack)] += count
    switched = Counter({stack: count for stack, count in stacks.items() if "runtime.systemstack" in stack[:-1]})
    # Some threads of the runtime have no goroutine.
    alone = Counter({stack: count for stack, count in switched.items() if stack[0] != "runtime.goexit"})
    assert alone.total() <= 0.02 * switched.total(), trace.describe(alone)
    deep = sum(count for stack, count in switched.items()
               if has_run(stack, ("main.main", *["main.descend"] * 300, "main.allocate")))
    assert deep == sum(count for stack, count in switched.items() if "main.allocate" in stack) >= at_least, deep
    # Go names a closure after the function that hands it over, which must be the frame before the switch.
    for stack in switched - alone:
        at = stack.index("runtime.systemstack")
        owner = re.fullmatch(r"(.*)\.func\d+", stack[at + 1])
        # If the compiler has inlined that function, the name starts with that of its caller.
        assert not owner or any(owner[1] == name or owner[1].startswith(f"{name}.") for name in stack[:at]), stack
    return f"{deep} of {switched.total()}"


@each(plain=(), with_c_threads=("-ldflags=-linkmode=external",))
def test_gos_system_stack_keeps_its_goroutine(folder, *flags):
    binary = compile_go(folder / "system_stack", *flags, source="system_stack.go")
    return check_system_stacks(record(folder, binary, "1s", flags=(*BPF, "-F", 2000)), 20)


def test_long_copies_leave_the_program_half_of_its_time(folder):
    """It makes a system call far more often than its stack can be copied."""
    run(*WITH_TRACEFS, paths.OUT / "tperf", "record", *BPF, "-e", "raw_syscalls:sys_enter", "--stack-bytes", "8M", "-m",
        "256M", "--", program(folder, source="deep_stacks.c"), "on_main", 500, 2, 3500000, cwd=folder)
    trace = Trace(folder / "tperf.pftrace")
    cut, whole = trace.count("[truncated]", "...", "spin"), trace.count("_start", "...", "spin")
    assert "cut at 64 KiB" in trace.notes and cut > whole > 0, trace.describe()
