"""The form of tperf's traces: compressed today, and as earlier releases stored them."""

from collections import Counter
from pathlib import Path

from test.e2e.test_report import as_the_importer_names
from test.rigs.cases import each, suites
from test.rigs.heap import amounts
from test.rigs.tperf import folded, record, tperf
from test.rigs.trace import Trace
from test.rigs.wire import field, inflated, packets_of
from test.rigs.workloads import program, python_command

# For each release, `record -- known inlines 60` and `heap -i 1 -- heap exact`, with its own folded reports of them.
STORED = Path(__file__).parent / "stored"


@suites("default")
@each(**{f"{kind}_{release}": f"{kind}-{release}" for kind in ("record", "heap") for release in ("e6c4893", "9abba59")})
def test_a_stored_trace_opens_whole(folder, name):
    path, expected = STORED / f"{name}.trace", sorted((STORED / f"{name}.folded").read_text().splitlines())
    tperf("symbolize", path, "-o", folder / "copy")
    for trace in path, folder / "copy":
        result = tperf("report", "-f", "folded", trace)
        assert sorted(result.stdout.splitlines()) == expected and "warning" not in result.stderr, result.stderr
    old, copy = Trace(path), Trace(folder / "copy")
    assert copy.stacks == old.stacks and amounts(copy) == amounts(old) and (copy.samples or amounts(copy).kept)


@suites("default", "asan")
def test_a_trace_is_compressed_and_says_the_same_inflated(folder):
    trace = record(folder, *python_command(0.7))
    data = trace.path.read_bytes()
    (folder / "plain").write_bytes(inflated(data))
    assert len(data) < len(inflated(data)) * 0.6
    assert as_the_importer_names(folded(trace.path)) == trace.stacks == Trace(folder / "plain").stacks
    assert trace.samples == trace.totals["written"] > 0 and folded(folder / "plain") == folded(trace.path)


def test_two_sources_keep_their_own_interned_items(folder):
    trace = record(folder, "sh", "-c", f"{program(folder)} grow 100; {folder}/known chain 300",
                   flags=("-e", "cpu-clock", "-e", "page-faults"))
    ours = sum((folded(trace.path, "-e", event) for event in ("cpu-clock", "page-faults")), Counter())
    assert as_the_importer_names(ours) == trace.stacks and len(trace.all_totals) == 2
    assert trace.samples == sum(totals.figures["written"] for totals in trace.all_totals)


@suites("default")
def test_a_damaged_compressed_packet_ends_the_trace(folder):
    packets = packets_of(record(folder, program(folder), "chain", 100).path.read_bytes())
    (folder / "in").write_bytes(b"".join(packets[:-1]) + field(1, field(50, b"\x78\x01" + bytes(99))) + packets[-1])
    result = tperf("report", folder / "in")
    assert "is damaged after" in result.stderr and "spin" in result.stdout
