"""The jitdump of LLVM's own JIT."""

import os
from collections import Counter

from test.rigs import paths
from test.rigs.processes import run
from test.rigs.tperf import folded, record


def test_functions_have_their_callers_and_lines(folder):
    source = paths.WORKLOADS / "for_llvm.c"
    run("clang", "-O1", "-g", "-emit-llvm", "-c", source, "-o", folder / "code.bc")
    trace = record(folder, "lli", "-jit-kind=mcjit", "code.bc", env={**os.environ, "JITDUMPDIR": str(folder)})
    trace.check("main", "caller", "leaf")
    numbers = {line.strip(): number for number, line in enumerate(source.read_text().splitlines(), 1)}
    loop = next(number for line, number in numbers.items() if "% 1000003" in line)
    lines = Counter()
    for stack, count in folded(trace.path, "--lines").items():
        if stack[-1].startswith("leaf"):
            lines[tuple(int(frame.rpartition(":")[2].rstrip(")")) for frame in stack[-3:])] += count
    assert lines[numbers["caller();"], numbers["leaf();"], loop] >= 0.95 * lines.total() > 0, lines
