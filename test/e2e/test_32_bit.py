"""32-bit x86 processes."""

from test.e2e.test_derived_rules import NO_CFI, failures
from test.e2e.test_unwinding import sample
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run
from test.rigs.tperf import record
from test.rigs.workloads import CHAIN, M32, compile_c, program

SIGNALS = ("signals", "...", "__kernel_vsyscall", "__kernel_sigreturn", "first_handler", "...", "__kernel_rt_sigreturn",
           "second_handler", "spin")


@suites("without-bpf", only=["plain"])
@each(plain=((),), fixed=(("-no-pie", "-fno-pie", "-O0", "-g"),), static=(("-static",),), debug_frame=(("-g", *NO_CFI),),
      no_cfi=(NO_CFI,))
def test_builds(folder, flags):
    sample(folder, program(folder, *M32, *flags)).check(*CHAIN)


@each(prologues=("prologues", "saves_registers"), vdso=("vdso", "...", "__vdso_clock_gettime64"),
      expression=("expression", "realigned", "spin"), signals=SIGNALS)
def test_frames(folder, *path):
    sample(folder, program(folder, *M32), path[0]).check("main", *path, at_least=20)


def test_a_system_call(folder):
    """The C library makes some of its own, as it starts and ends."""
    trace = sample(folder, program(folder, *M32), "kernel")
    trace.check("__kernel_vsyscall", at_least=20)
    assert trace.count("main", "kernel", "...", "__kernel_vsyscall") == trace.count("main", "...", "__kernel_vsyscall") >= 20


@each(bfd="gcc -fuse-ld=bfd", lld="clang -fuse-ld=lld", mold="gcc -fuse-ld=mold")
def test_plt_stubs(folder, words):
    compiler, linker = words.split()
    trace = record(folder, compile_c(folder / "known", *M32, linker, compiler=compiler), "plt", 200, flags=("-F", 4000))
    in_stub = sum(count for stack, count in trace.stacks.items() if stack[-2:-1] == ("plt",))
    assert trace.count("_start", "...", "main", "plt") == trace.count("plt") > in_stub > 0, trace.describe()
    assert failures(trace).total() <= 0.005 * trace.samples, trace.describe(failures(trace))


def test_a_coroutine_and_a_thread(folder):
    sample(folder, program(folder, *M32), "coroutine").check("coroutine_body", *CHAIN[2:], root="makecontext")
    sample(folder, program(folder, *M32, "-lm", source="stack_roots.c"), "thread").check("thread_body", *CHAIN[2:], root="?")


def test_all_over_the_c_library(folder):
    """Its memcpy has faulty CFI."""
    trace = record(folder, program(folder, *M32, "-lm", source="stack_roots.c"), "library", 400, flags=("-F", 4000))
    assert failures(trace).total() <= 0.005 * trace.samples > 5, trace.describe(failures(trace))


@each(fp="fp", kernel_fp="kernel-fp")
def test_frame_pointers(folder, mode):
    trace = sample(folder, program(folder, *M32, "-O0", "-fno-omit-frame-pointer"), "chain", "--unwind", mode)
    trace.check_share(*CHAIN, share=0.8, at_least=100)


def test_a_program_with_no_library(folder):
    run("as", "--32", paths.WORKLOADS / "loop32.s", "-o", folder / "loop.o")
    run("ld", "-m", "elf_i386", folder / "loop.o", "-o", folder / "loop")
    trace = record(folder, folder / "loop")
    assert trace.stacks.most_common(1)[0][0] == ("_start",), trace.describe()
