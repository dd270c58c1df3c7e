"""Go's callers across its stacks, and the lines in its table of functions."""

import re
from collections import Counter

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.processes import run
from test.rigs.tperf import record, tperf
from test.rigs.trace import has_run, is_marker
from test.rigs.workloads import compile_go

STRIPPED = "-ldflags=-s -w"
PARKED = "[unwind failed: parked frames]"
NOT_OF_GO = "[exec]", "[unwind failed: exiting]", "[unwind failed: signal stack]"
REPEATED = "runtime.main", "main.main", "main.repeat"
TO_C = "...", "runtime.cgocall", "runtime.asmcgocall"
FROM_C = "...", "backInGo", "crosscall2", "runtime.cgocallback", "...", "main.backInGo"
NESTED = *REPEATED, "main.callBack", *TO_C, *FROM_C, *TO_C, *FROM_C, "main.innermost"
# For the stacks that have the first run of frames, the second.
CROSSINGS = {
    "C": (("main.callC", "...", "runtime.asmcgocall"), (*REPEATED, "main.callC", *TO_C)),
    "callback": (("main.innermost", "main.goLeaf"), (*NESTED, "main.goLeaf")),
    "C in a callback": (("main.innermost", "...", "runtime.asmcgocall"), (*NESTED, *TO_C)),
    "allocation in a callback": (("main.allocate", "...", "runtime.systemstack"), (*NESTED, "main.allocate")),
    "growth": (("main.dive", "runtime.morestack"), ("runtime.goexit", "...", "main.onNewStack", "main.dive")),
    "clock": (("main.readClock",), (*REPEATED, "main.readClock")),
    "thread of C": (("main.backInGo", "main.repeat"), (*FROM_C[1:], "main.repeat")),
}


def having(stacks, *path):
    return Counter({stack: count for stack, count in stacks.items() if has_run(stack, path)})


def check_crossings(trace):
    """A function that switches stacks has a few instructions at which a sample cannot tell where its callers are."""
    for name, (found_by, path) in CROSSINGS.items():
        stacks = Counter({stack: count for stack, count in having(trace.stacks, *found_by).items()
                          if not is_marker(stack[0]) and "[unknown caller]" not in stack
                          and "runtime.newm1" not in stack})  # The runtime calls C by itself to start a thread.
        wrong = stacks - having(stacks, *path)
        assert stacks and not wrong, f"{name}\n{trace.describe(wrong)}"
    marked = Counter({stack: count for stack, count in trace.stacks.items()
                      if "[unknown caller]" in stack or is_marker(stack[0]) and stack[0] not in NOT_OF_GO})
    assert marked.total() <= 0.01 * trace.samples + 5, trace.describe(marked)
    check_roots(trace)
    return f"{marked.total()} of {trace.samples} marked"


def check_roots(trace):
    """No stack that has lost its goroutine looks whole. The scheduler works for none."""
    orphans = Counter({stack: count for stack, count in trace.stacks.items()
                       if re.match(r"runtime\.(systemstack|asmcgocall|cgocallback|morestack|nanotime1)|time\.now", stack[0])
                       and not {"runtime.goschedImpl", "runtime.preemptPark"} & set(stack)})
    assert not orphans, trace.describe(orphans)


def record_crossings(folder, root, capture, *flags):
    binary = compile_go(folder / "crossings", *flags, source="crossings.go", root=root)
    return record(folder, binary, "200ms", flags=("--capture", capture, "-F", 2000))


@each(bpf=("bpf",), stop=("stop",))
def test_a_goroutine_keeps_its_callers(folder, capture):
    return check_crossings(record_crossings(folder, paths.GO, capture))


def check_markers(trace):
    check_roots(trace)
    trace.check_count(PARKED, "runtime.asmcgocall", "...", "c_leaf", at_least=50)
    trace.check_count(PARKED, "runtime.morestack", "runtime.newstack", at_least=20)
    called_back = having(trace.stacks, "main.innermost", "main.goLeaf")
    path = *REPEATED, "main.callBack", *("...", "runtime.cgocall", "[unknown caller]", "runtime.cgocallback") * 2
    assert called_back and called_back == having(called_back, *path), trace.describe(called_back)


def test_perfs_copy_marks_what_is_on_the_other_stack(folder):
    check_markers(record_crossings(folder, paths.GO, "perf"))


def pprof_lines(root, profile):
    """The functions at each address, the innermost first, each with its file, its line and its first line."""
    text = run(root / "bin/go", "tool", "pprof", "-raw", profile).stdout.partition("\nLocations\n")[2]
    return [re.findall(r"(\S+) \S*?([^/: ]+):(\d+)\S* s=(\d+)", place) for place in re.split(r"\n +\d+: 0x", text)]


def check_inlined_lines(folder, root, has_start_lines, *flags):
    trace = record_crossings(folder, root, "bpf", *flags)
    check_crossings(trace)
    tperf("report", "-o", folder / "cpu.pprof", trace.path)
    source = (paths.WORKLOADS / "crossings.go").read_text().splitlines()

    def line_of(start):
        return str(1 + next(i for i, line in enumerate(source) if line.strip().startswith(start)))
    inlined, leaf = (line_of(f"func {name}(") if has_start_lines else "0" for name in ("inlined", "goLeaf"))
    found = {tuple(lines) for lines in pprof_lines(root, folder / "cpu.pprof") if lines and lines[0][0] == "main.inlined"}
    assert found == {(("main.inlined", "crossings.go", line_of("func inlined"), inlined),
                      ("main.goLeaf", "crossings.go", line_of("sink = inlined"), leaf))}, found


def test_a_stripped_program_has_inlined_functions_and_lines(folder):
    check_inlined_lines(folder, paths.GO, False, STRIPPED, "-buildmode=pie")
