"""The pprof format, as Go's pprof reads it."""

import re
import time
from datetime import datetime

from test.e2e.test_report import stock_trace
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.processes import run
from test.rigs.tperf import record, tperf
from test.rigs.workloads import compile_c, program


def pprof(trace, *options, flags=()):
    tperf("report", trace, "-o", trace.with_suffix(".pb.gz"), *flags)
    return run(next(paths.GO.glob("pkg/tool/*/pprof")), *options, trace.with_suffix(".pb.gz"), env={"TZ": "UTC"}).stdout


def mappings(raw):
    """Each as its id, start, limit, offset and path."""
    return [(int(number), *(int(word, 16) for word in words), path)
            for number, *words, path in re.findall(r"^(\d+): (\w+)/(\w+)/(\w+) (\S+)", raw, re.MULTILINE)]


def code_segment(binary):
    offset, address, size = (int(word, 16) for word in re.search(
        r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("readelf", "-lW", binary).stdout).groups())
    return address & -4096, (address + size + 4095) & -4096, offset & -4096


def check_list_and_disasm(trace, module):
    options = "-sample_index=samples", f"-show={module}$"
    in_spin = sum(count for stack, count in trace.stacks.items() if "spin" in stack)
    source, code = (pprof(trace.path, *options, f"-{form}=spin") for form in ("list", "disasm"))
    assert re.search(r"\d+ +\d+ +\d+: .*sink \+= i", source), source
    # With callees, since a sample may fall into a stub of the same module.
    assert sum(map(int, re.findall(r"^ +[\d.]+ +(\d+) +[0-9a-f]+: ", code, re.MULTILINE))) == in_spin > 100, code


@each(pie="-pie", not_pie="-no-pie", lld="-fuse-ld=lld", gold="-fuse-ld=gold")
def test_a_program(folder, flag):
    binary = program(folder, "-g", flag)
    trace = record(folder, "sh", "-c", "./known chain 150; true")
    raw = pprof(trace.path, "-raw")
    assert mappings(raw)[0][1:] == (*code_segment(binary), str(binary)), raw
    assert re.search(r"/known \w+ \[FN\]\[FL\]\[LN\]\[IN\]", raw)
    ranges = {number: range(start, limit) for number, start, limit, *_ in mappings(raw)}
    places = re.findall(r": (0x\w+) M=(\d+)", raw)
    assert places and all(int(address, 16) in ranges[int(number)] for address, number in places)
    check_list_and_disasm(trace, "known")


def test_a_library(folder):
    library = compile_c(folder / "libknown.so.1", "-g", "-shared", "-fPIC", "-Dmain=entry")
    run("gcc", "-xc", "-", "-xnone", library, "-o", folder / "caller",
        input="int entry(int, char **); int main(int count, char **words) { return entry(count, words); }")
    trace = record(folder, "./caller", "chain", 150)
    listed = [mapping[1:] for mapping in mappings(pprof(trace.path, "-raw"))]
    assert listed[0][-1] == str(folder / "caller") and (*code_segment(library), str(library)) in listed, listed
    check_list_and_disasm(trace, "libknown.so.1")


def test_a_trace_that_does_not_say_where_the_code_is(folder):
    (folder / "in").write_bytes(stock_trace())
    assert mappings(pprof(folder / "in", "-raw")) == [(1, 0, 2**64 - 1, 0, "/usr/app")]


def test_the_period_and_the_times(folder):
    def times(*flags):
        raw = pprof(trace.path, "-raw", flags=flags)
        assert raw.startswith("PeriodType: cpu-clock nanoseconds\nPeriod: 2000000\n"), raw
        return (datetime.fromisoformat(re.search(r"Time: (.*) \+0000", raw)[1] + "Z").timestamp(),
                re.search(r"Duration: (\S+),", pprof(trace.path, "-top", flags=flags))[1])

    binary, before = program(folder), time.time()
    trace = record(folder, binary, "chain", 300, flags=("-F", 500))
    (start, _), (later, duration) = times(), times("--from", "50ms", "--to", "250ms")
    assert before < start < time.time() - 0.3 and abs(later - start - 0.05) < 1e-4 and duration == "200ms"


def test_the_period_of_a_count_and_of_a_heap_profile(folder):
    trace = record(folder, program(folder), "chain", 1, flags=("-e", "page-faults", "--period", 3))
    assert pprof(trace.path, "-raw").startswith("PeriodType: page-faults count\nPeriod: 3\n")
    tperf("heap", "--interval", 512, "-o", folder / "heap", "--", "/bin/ls", "/")
    raw = pprof(folder / "heap", "-raw")
    assert raw.startswith("PeriodType: space bytes\nPeriod: 512\n") and mappings(raw)[0][-1].endswith("/ls"), raw
