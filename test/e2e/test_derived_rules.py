"""Code with no CFI, whose rules come from its instructions: musl above all."""

import re
from collections import Counter

from test.e2e.test_unwinding import sample
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run
from test.rigs.tperf import folded, record
from test.rigs.trace import is_marker
from test.rigs.workloads import CHAIN, compile_c

NO_CFI = "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"


def failures(trace):
    return Counter({stack: count for stack, count in trace.stacks.items()
                    if stack[0].startswith("[unwind failed") and stack[0] != "[unwind failed: exiting]"})


@suites("default", only=["gcc"])
@each(gcc=("gcc", "-O2"), gcc_small=("gcc", "-Os"), clang=("clang", "-O2"), musl=("musl-gcc", "-O2"))
def test_every_kind_of_frame(folder, compiler, level):
    binary = compile_c(folder / "known", level, *NO_CFI, compiler=compiler)
    paths_by_mode = (CHAIN[1:], ("prologues", "saves_registers"), ("ends_in_call", "never_returns", "spin"),
                     ("expression", "realigned", "spin"),
                     ("signals", "...", "first_handler", "...", "second_handler", "spin"))
    script = "; ".join(f"{binary} {path[0]} 60" for path in paths_by_mode)
    trace = record(folder, "sh", "-c", script, flags=("-F", 2000))
    for path in paths_by_mode:
        assert trace.count("_start", "...", "main", path[0]) == trace.count(path[0]), (path, trace.describe())
    assert trace.count("main", "...", "spin") == trace.count("spin"), trace.describe()
    for path in paths_by_mode:
        trace.check_count("_start", "...", "main", *path, at_least=30)


@suites("default", only=["keeps_one"])
@each(keeps_none=("keeps_none", ("[unknown caller]", "?", "spin")), keeps_one=("keeps_one", ("keeps_one", "?", "spin")),
      generated_leaf=("generated_leaf", ("generated_leaf", "?")))
def test_a_frame_pointer_never_skips_a_caller_unmarked(folder, mode, path):
    binary = compile_c(folder / "mixed", *NO_CFI, "-fno-omit-frame-pointer", source="mixed_frames.c")
    trace = record(folder, binary, mode, 500, flags=("-F", 2000))  # Generated code is read while its process lives.
    assert not trace.count("main", "?"), trace.describe()
    trace.check("main", *path)


def test_a_thread_of_musl_is_whole(folder):
    trace = sample(folder, compile_c(folder / "roots", source="stack_roots.c", compiler="musl-gcc"), "thread")
    trace.check("?", "?", "thread_body", *CHAIN[2:], root="?")


def test_all_over_musl(folder):
    binary = compile_c(folder / "roots", source="stack_roots.c", compiler="musl-gcc")
    trace = record(folder, binary, "library", 400, flags=("-F", 4000))
    for function in "regexec", "snprintf", "strtod", "strcmp", "memcpy":
        assert trace.count("_start", "?", "main", "library", "...", function) == trace.count(function) > 0, function
    assert failures(trace).total() <= 0.01 * trace.samples, trace.describe(failures(trace))


def test_a_stripped_program_has_the_stacks_that_its_symbols_would_give(folder):
    """Nothing shows where its functions start. Every call in every stack must be one that the program can make."""
    binary = compile_c(folder / "roots", "-static", "-Os", *NO_CFI, source="stack_roots.c", compiler="musl-gcc")
    run("strip", binary, "-o", folder / "stripped")
    trace = record(folder, folder / "stripped", "library", 400, flags=("-F", 4000))
    assert failures(trace).total() <= 0.01 * trace.samples > 10, trace.describe(failures(trace))

    function_at, calls, jumps = {}, {}, set()
    listing = run("objdump", "-dw", "--no-show-raw-insn", binary).stdout
    for name, body in re.findall(r"<(\S+)>:\n(.*?)(?:\n\n|\Z)", listing, re.S):
        lines = [(int(address, 16), text) for address, text in re.findall(r"^ *(\w+):\t(.*)", body, re.M)]
        for (address, text), (end, _) in zip(lines, [*lines[1:], (lines[-1][0] + 5, "")]):
            function_at[address] = name
            target = "*" if "*%" in text or "*0x" in text or "*(" in text else "".join(re.findall(r"<([^+>]+)", text))
            if text.startswith("call"):
                function_at[end - 1], calls[end - 1] = name, target
            elif text.startswith("j"):
                jumps.add((name, target))

    def can_reach(target, function, hops=3):
        return target in ("*", function) or hops and any(
            can_reach(to, function, hops - 1) for source, to in jumps if source == target != to)

    steps = trace.rows(
        "select distinct a.rel_pc, b.rel_pc from stack_profile_callsite c "
        "join stack_profile_callsite p on p.id = c.parent_id "
        "join stack_profile_frame a on a.id = p.frame_id join stack_profile_frame b on b.id = c.frame_id "
        "join stack_profile_mapping m on m.id = a.mapping where a.mapping = b.mapping and m.name like '%/stripped'")
    wrong = [(function_at[caller], function_at[callee]) for caller, callee in steps
             if not can_reach(calls[caller], function_at[callee])]
    assert not wrong and len(steps) > 300, (len(steps), wrong)
    assert len({stack[0] for stack in trace.stacks if not is_marker(stack[0])}) == 1
    # Reports group the frames of a function that has no name by its start.
    starts = {name: address for address, name in sorted(function_at.items(), reverse=True)}.values()
    leaves = Counter()
    for stack, count in folded(trace.path).items():
        leaves[stack[-1].startswith("stripped+") and int(stack[-1].partition("+")[2], 16) in starts] += count
    assert leaves[True] > 0.9 * leaves.total(), leaves
    return f"{len(steps)} steps"


@each(x86_64=("/usr/lib/x86_64-linux-gnu/libstdc++.so.6", 2), cc1=("cc1", 60), i386=("/usr/lib32/libasan.so.8", 3))
def test_derived_rules_agree_with_cfi(folder, file, step):
    file = run("gcc", f"-print-prog-name={file}").stdout.strip()
    return check_against_cfi(file, step)


def check_against_cfi(file, step):
    result = run(paths.OUT / "derive_check", file, step)
    figures = {name: int(value) for name, value in map(str.split, result.stdout.splitlines())}
    agreed = figures["same"] + figures["other_base"]
    assert not figures["wrong"] and agreed > 4 * figures["no_rule"] and agreed > 50000, (figures, result.stderr[:500])
    return f"{agreed} agree, and {figures['no_rule']} have no rule"
