"""The newest Go, however it is linked, and its compiler's use of our profile."""

import os

from test.e2e.test_bpf_stacks import check_system_stacks
from test.e2e.test_go import STRIPPED, check_crossings, check_inlined_lines, check_markers, record_crossings
from test.rigs.cases import each
from test.rigs.paths import NEWEST_GO, ROOT, WORKLOADS
from test.rigs.processes import run
from test.rigs.tperf import record, tperf
from test.rigs.workloads import compile_go

PIE = "-buildmode=pie"


@each(bpf=("bpf",), stop=("stop",), pie_by_mold=("stop", f"{STRIPPED} -extldflags=-fuse-ld=mold", PIE))
def test_a_goroutine_keeps_its_callers(folder, capture, *flags):
    return check_crossings(record_crossings(folder, NEWEST_GO, capture, *flags))


def test_perfs_copy_marks_what_is_on_the_other_stack(folder):
    check_markers(record_crossings(folder, NEWEST_GO, "perf"))


@each(plain=(), stripped=(STRIPPED,), stripped_pie=(STRIPPED, PIE), pie_by_lld=(f"{STRIPPED} -extldflags=-fuse-ld=lld", PIE))
def test_inlined_functions_and_lines(folder, *flags):
    check_inlined_lines(folder, NEWEST_GO, True, *flags)


@each(stripped=(STRIPPED,), stripped_pie=(STRIPPED, PIE))
def test_a_program_that_go_links_itself(folder, *flags):
    binary = compile_go(folder / "system_stack", *flags, source="system_stack.go", root=NEWEST_GO)
    return check_system_stacks(record(folder, binary, "1s", flags=("-F", 2000)), 5)


def test_the_compiler_finds_the_hot_calls_in_our_profile(folder):
    """It matches a call by its distance from the first line of its function."""
    binary = compile_go(folder / "crossings", STRIPPED, source="crossings.go", root=NEWEST_GO)
    tperf("report", "-o", folder / "cpu.pprof", record(folder, binary, "200ms").path)
    edges = run(NEWEST_GO / "bin/go", "tool", "preprofile", "-i", folder / "cpu.pprof", cwd=folder,
                env={**os.environ, "GOCACHE": str(ROOT / f"out/go-cache-{os.getuid()}")}).stdout
    source = (WORKLOADS / "crossings.go").read_text().splitlines()
    distance = source.index("\t\tsink = inlined(sink + i)") - source.index("func goLeaf() {")
    assert f"\nmain.goLeaf\nmain.inlined\n{distance} " in edges, edges[:1000]
