"""Whole stacks from every toolchain and kind of frame, and honest ones where that cannot be."""

import platform
import struct
from collections import Counter
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import CannotRun, each, suites
from test.rigs.processes import run
from test.rigs.tperf import record, tperf
from test.rigs.trace import Trace, is_marker
from test.rigs.workloads import CHAIN, compile_c, compile_go, compiler_command, program, python_command

FAST = ("-F", 2000)


def sample(folder, binary, mode="chain", *flags):
    return record(folder, binary, mode, 120, flags=(*FAST, *flags))


TOOLCHAINS = [
    *(f"{compiler} {flags}" for compiler in ("gcc", "clang") for flags in (
        "-O0", "-O1", "-O3", "-Os", "-no-pie -fno-pie", "-static", "-static-pie", "-fuse-ld=gold",
        "-fuse-ld=lld", "-fuse-ld=mold", "-fno-omit-frame-pointer", "-fcf-protection")),
    "gcc -flto", "clang -flto -fuse-ld=lld", "clang -fuse-ld=lld -static", "gcc -fuse-ld=gold -no-pie",
    "gcc -Wl,-z,noseparate-code", "gcc -Wl,-z,max-page-size=0x200000", "gcc -Wl,--build-id=none",
]


@suites("default", only=["gcc -O0", "gcc -O3", "gcc -static", "gcc -no-pie -fno-pie", "clang -O3"])
@each(**{words: words for words in TOOLCHAINS})
def test_toolchain(folder, words):
    compiler, *flags = words.split()
    sample(folder, compile_c(folder / "known", *flags, compiler=compiler)).check(*CHAIN)


NO_EH_FRAME = "-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"


@suites("default", only=["debug_frame", "no_header"])
@each(no_header=(("-Wl,--no-eh-frame-hdr",),), debug_frame=(NO_EH_FRAME,),
      compressed=((*NO_EH_FRAME, "-gz=zlib"),), gnu_compressed=((*NO_EH_FRAME, "-gz=zlib-gnu"),))
def test_unwind_tables(folder, flags):
    sample(folder, program(folder, *flags)).check(*CHAIN)


def test_an_expression_in_debug_frame(folder):
    sample(folder, program(folder, *NO_EH_FRAME), "expression").check("main", "expression", "realigned", "spin")


def test_debug_frame_in_the_debug_file(folder):
    binary = program(folder, *NO_EH_FRAME)
    run("objcopy", "--only-keep-debug", binary, folder / "known.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={folder}/known.debug", binary)
    sample(folder, binary).check(*CHAIN)


def patch(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def test_a_header_with_no_table(folder):
    binary = program(folder)
    line = next(line for line in run("readelf", "-lW", binary).stdout.splitlines() if "GNU_EH_FRAME" in line)
    patch(binary, int(line.split()[1], 16) + 2, b"\xff\xff")
    sample(folder, binary).check(*CHAIN)


def test_a_file_with_only_program_headers(folder):
    binary = program(folder, "-rdynamic")
    patch(binary, 0x28, struct.pack("<Q", 0))
    patch(binary, 0x3c, struct.pack("<HH", 0, 0))
    trace = sample(folder, binary)
    trace.check_share("_start", "...", "main", *["?"] * 7, share=0.9, at_least=100)


@suites("default", only=["prologues", "expression", "signals"])
@suites("asan", only=["signals"])
@suites("without-bpf", only=["signals", "vdso"])
@each(prologues=("prologues", "saves_registers"), vdso=("vdso", "clock_gettime"),
      ends_in_call=("ends_in_call", "never_returns", "spin"), expression=("expression", "realigned", "spin"),
      signals=("signals", "...", "first_handler", "...", "second_handler", "spin"))
def test_frames(folder, *path):
    trace = sample(folder, program(folder), path[0])
    assert trace.count("_start", "...", "main", path[0]) == trace.count(path[0]) > 0.95 * trace.samples, \
        trace.describe()
    trace.check_count("_start", "...", "main", *path, at_least=20)


def test_signals_in_a_static_binary(folder):
    sample(folder, program(folder, "-static"), "signals").check("main", "signals", "...", "second_handler", "spin")


@each(bfd="-fuse-ld=bfd", gold="-fuse-ld=gold", lld="-fuse-ld=lld", mold="-fuse-ld=mold", ibt="-Wl,-z,ibtplt")
def test_plt_stubs(folder, flag):
    """A sample at each instruction: at least a jump in each call, and a push and a jump in the first."""
    if platform.machine() != "x86_64":
        raise CannotRun("it steps through x86 code")
    binary = program(folder, flag, "-Wl,-z,lazy", source="stub_steps.c")
    steps = int(tperf("record", "-e", "page-faults", "--period", 1, "--inherit", binary, cwd=folder).stdout)
    trace = Trace(folder / "tperf.pftrace")
    trace.check("main", "calls", "...", "on_step", "fault_in_stub", at_least=max(steps, 4))
    return f"{steps} instructions"


@suites("default")
def test_a_coroutine_ends_at_its_own_root(folder):
    trace = sample(folder, program(folder), "coroutine")
    trace.check("coroutine_body", *CHAIN[2:], root="")
    assert all(stack.index("coroutine_body") == 1 and not is_marker(stack[0])
               for stack in trace.stacks if "spin" in stack), trace.describe()


@suites("default", only=["base_in_rbx", "tail_call", "jump_table", "with_alloca"])
@each(**{name: name for name in (
    "base_in_rbx", "return_in_r12", "base_in_memory", "frame_pointer_only", "base_by_a_detour",
    "distant_register", "overflowing_division", "undescribed", "tail_call", "jump_table", "no_return", "with_alloca",
    "forgets_zero", "forgets_code")})
def test_assembly(folder, name):
    sample(folder, program(folder, source="odd_frames.c"), name).check("main", name, f"{name}_code", "spin")


def test_a_handler_with_a_restorer_of_its_own(folder):
    sample(folder, program(folder, source="odd_frames.c"), "own_restorer").check(
        "main", "own_restorer", "...", "handler", "spin")


def test_a_program_with_frame_pointers_and_no_cfi(folder):
    sample(folder, program(folder, *NO_EH_FRAME[1:], "-fno-omit-frame-pointer")).check(*CHAIN)


@suites("default", only=["two_depths", "faulty_to_code"])
@each(two_depths=("two_depths", "[unwind failed: no unwind data]"),
      hidden_base=("hidden_base", "[unwind failed: no unwind data]"),
      faulty_to_zero=("faulty_to_zero", "[unwind failed: bad unwind data]"),
      faulty_to_code=("faulty_to_code", "[unwind failed: bad unwind data]"))
def test_what_cannot_be_unwound_is_marked(folder, name, marker):
    trace = sample(folder, program(folder, source="odd_frames.c"), name)
    trace.check(marker, f"{name}_code", "spin", root=marker)
    assert trace.value("select count(unwind_error) from perf_sample") >= trace.count("spin")


def test_perfs_copy_cuts_a_deep_stack_which_is_never_guessed(folder):
    trace = sample(folder, program(folder), "deep", "--capture", "perf")
    trace.check("[truncated]", "wide", "...", "spin", root="[truncated]")
    assert not trace.count("caller_a", "...", "spin") and not trace.count("caller_b", "...", "spin")


@each(untouched=("untouched", "[stack not resident]"), signal_stack=("signal_stack", "[unwind failed: signal stack]"))
def test_a_stack_outside_perfs_copy_is_marked(folder, mode, marker):
    sample(folder, program(folder, "-Wl,-z,now"), mode, "--capture", "perf").check(
        marker, "...", "spin", root=marker)


def test_a_derived_step_must_lead_to_a_call(folder):
    marker = "[unwind failed: no unwind data]"
    sample(folder, program(folder, source="odd_frames.c"), "planted_return").check(
        marker, "planted_return_code", "spin", root=marker)


def test_the_kernel_cuts_a_long_chain(folder):
    limit = int(Path("/proc/sys/kernel/perf_event_max_stack").read_text())
    binary = program(folder, "-O0", "-fno-omit-frame-pointer", "-lm", source="stack_roots.c")
    flags = (*FAST, "--unwind", "kernel-fp")
    trace = record(folder, binary, "long_chain", 100, limit, flags=flags)
    trace.check("[truncated]", "...", *["recurse"] * (limit // 2), "spin", root="[truncated]")
    assert trace.notes.count("perf_event_max_stack") == 1, trace.notes
    trace = record(folder, binary, "long_chain", 100, limit // 2, flags=flags)
    assert not trace.count("[truncated]") and "max_stack" not in trace.notes
    trace.check_count("main", "long_chain", at_least=50)


def test_a_fiber_of_boost_ends_at_its_own_root(folder):
    binary = program(folder, "-DBOOST", "-lm", "-lboost_context", source="stack_roots.c")
    sample(folder, binary, "fiber").check("make_fcontext", "fiber_body", *CHAIN[2:], root="make_fcontext")


def go_command(folder, *flags):
    return [compile_go(folder / "hot", *flags, source="hot.go")]


def rust_command(folder, *flags):
    run("rustc", "-O", *flags, paths.WORKLOADS / "hot.rs", "-o", folder / "hot")
    return [folder / "hot"]


@suites("asan", only=["go"])
@suites("without-bpf", only=["cc1plus"])
@each(python3=(lambda folder: python_command(1.5), "Py_BytesMain"),
      cc1plus=(compiler_command, "toplev::main(int, char**)"),
      node=(lambda folder: ["node", paths.WORKLOADS / "hot.js"], "node::Start(int, char**)"),
      rust=(rust_command, "hot::shop::sort_prices"),
      rust_v0=(lambda folder: rust_command(folder, "-Csymbol-mangling-version=v0"), "hot::shop::sort_prices"),
      go=(go_command, "main.sortPrices"),
      stripped_go=(lambda folder: go_command(folder, "-ldflags=-s -w"), "main.sortPrices"))
def test_real_programs(folder, command, function):
    """The kernel kills each after so much CPU time. None of them needs more stack than we copy."""
    log = tperf("record", *FAST, "prlimit", "--cpu=1", *command(folder), cwd=folder, status=None).stderr
    trace = Trace(folder / "tperf.pftrace", log)
    broken = Counter({stack: count for stack, count in trace.stacks.items()
                      if is_marker(stack[0]) and stack[0] not in ("[exec]", "[unwind failed: exiting]")})
    assert broken.total() <= 0.005 * trace.samples and not trace.problems, trace.describe(broken)
    trace.check_share(function, share=0.2, at_least=200)
    return f"{1 - broken.total() / trace.samples:.2%} of {trace.samples}"


def test_the_rule_cache_agrees_with_libunwind_alone(folder):
    for command in python_command(60), compiler_command(folder):
        figures = dict(line.split() for line in run(paths.OUT / "replay", "compare", 1, *command).stdout.splitlines())
        assert int(figures["compared"]) > 1000 and figures["different"] == "0", figures
