"""tperf report, against what Perfetto's trace processor and pprof read."""

import gzip
import re
import zlib
from collections import Counter

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run, running
from test.rigs.service import Service, sampling
from test.rigs.tperf import BY_CPU_TIME, folded, record, tperf
from test.rigs.trace import Trace
from test.rigs.wire import field, inflated, packets_of
from test.rigs.workloads import CHAIN, compile_c, program, python_command


def as_the_importer_names(stacks):
    result = Counter()
    for stack, count in stacks.items():
        result[tuple("?" if re.search(r"\+0x[0-9a-f]+$", name) else name for name in stack)] += count
    return result


def test_counts_equal_the_trace_processors(folder):
    trace = record(folder, "sh", "-c", f"{' '.join(python_command(0.5))}; {program(folder, '-g')} inlines 100",
                   flags=("-k",))
    assert as_the_importer_names(folded(trace.path)) == trace.stacks
    trace.check_count(at_least=501)


@suites("default", "asan", only=["deflated"])
@each(plain="", deflated="compression_type: COMPRESSION_TYPE_DEFLATE", wrapped="buffers { size_kb: 128 }")
def test_traces_from_the_service(folder, extra):
    with Service(folder).start() as service, running(*python_command(60)) as python:
        scope = f"target_pid: {python.pid}"
        trace = service.watch(extra + sampling(scope, options="restart_kb=16 inline_frames=off")
                              + sampling(scope, "frequency: 300", options="restart_ms=200 inline_frames=off"),
                              python.pid, 0.7)
    assert as_the_importer_names(folded(trace.path)) == trace.stacks and trace.samples > 100


def stock_trace(has_defaults=True, has_counts=True):
    """As Perfetto's own producer writes: paths in parts, mangled names, and an empty string of id 0."""
    def string(kind, iid, text):
        return field(kind, field(1, iid) + field(2, text))

    def frame(iid, name, address):
        return field(6, field(1, iid) + field(2, name) + field(3, 1) + field(4, address))

    interned = (string(17, 2, b"usr") + string(17, 3, b"app") + string(16, 4, b"\x01\x02") + string(5, 5, b"main")
                + string(5, 6, b"_Z4worki") + field(19, field(1, 1) + field(2, 4) + field(7, 2) + field(7, 3))
                + frame(1, 5, 16) + frame(2, 6, 32) + frame(3, 0, 48)
                + field(7, field(1, 1) + field(2, 1) + field(2, 2) + field(2, 3)))
    defaults = field(59, field(12, field(1, field(2, 100) + field(4, 1))))
    packets = [field(13, 1) + field(12, string(5, 0, b"")) + defaults * has_defaults]
    for i in range(1, 4):
        sample = field(1, 0) + field(2, 9) + field(3, 9) + field(4, 1) + field(6, i * 10**7) * has_counts
        packets.append(field(8, i * 10**7) + field(13, 2) + field(12, interned) * (i == 1) + field(66, sample))
    return b"".join(field(1, packet + field(10, 2)) for packet in packets)


@suites("default")
@each(plain=lambda data: data, gzipped=gzip.compress, deflated=lambda data: field(1, field(50, zlib.compress(data))))
def test_a_trace_of_perfettos_own_producer(folder, wrap):
    (folder / "in").write_bytes(wrap(stock_trace()))
    assert Trace(folder / "in").samples == 3
    assert tperf("report", "-f", "folded", "-", input=wrap(stock_trace()), text=False).stdout \
        == b"main;work(int);app+0x30 3\n"


@suites("default")
@each(with_counts=True, without=False)
def test_samples_with_no_defaults_are_of_the_cpu_clock(folder, has_counts):
    (folder / "in").write_bytes(stock_trace(False, has_counts))
    trace = Trace(folder / "in")
    assert as_the_importer_names(folded(trace.path, "-e", trace.value("select name from perf_counter_track"))) \
        == {("main", "work(int)", "?"): trace.samples}
    assert re.search(r"^3 samples(.*\n)+100\.0% .* app\+0x30", tperf("report", trace.path).stdout)


@suites("default", "asan")
def test_text_reports(folder):
    path = record(folder, program(folder, "-g"), "inlines", 300).path
    assert re.search(r"Function\n *(9\d|100)\.\d%.* spin  \(known\)\n", tperf("report", path).stdout)
    assert re.search(r"( +)main .*\n.*\1 inlines .*\n.*\1  inlined_once",
                     tperf("report", "--tree", "--min-percent", 0, path).stdout)
    assert re.search(r"All under main > inlines > inlined_once > inlined_twice:\n.*\n.* spin ",
                     tperf("report", "--tree", path).stdout)
    assert re.search(r"Callers\n.* inlined_once .*\n\n.*Callees\n.* spin",
                     tperf("report", "--function", "inlined_twice", path).stdout)
    assert re.search(r"spin  .*frames\.h:\d+", tperf("report", "--lines", "--function", "spin", path).stdout)
    assert "inlined" not in tperf("report", "--no-inline", "-n", 0, path).stdout
    assert "'inlines'" in tperf("report", "--function", "inlinez", path, status=1).stderr


def test_pprof(folder):
    trace = record(folder, program(folder, "-g"), "inlines", 300, flags=BY_CPU_TIME)
    tperf("report", trace.path, "-o", folder / "out.pb.gz")
    pprof = next(paths.GO.glob("pkg/tool/*/pprof")), "-symbolize=none", "-top"
    rows = run(*pprof, "-sample_index=samples", folder / "out.pb.gz").stdout
    assert re.search(rf" {trace.count('inlined_twice')} +\S+ +inlined_twice \(inline\)", rows), rows
    assert re.search(r"Type: cpu-clock\n(.*\n)*.* of (29|30|31)\d\S*ms total", run(*pprof, folder / "out.pb.gz").stdout)


def test_filters(folder):
    trace = record(folder, "sh", "-c", f"{program(folder)} chain 200; sleep 0.5; "
                   f"{program(folder, source='lives.c')} brief_threads 200 1 helper")
    pid = trace.value("select pid from process where name like '%/known'")
    tid = trace.value("select tid from thread where name = 'helper'")
    middle = trace.value(f"select (max(ts) - trace_start()) / 1e6 + 200 from perf_sample join thread using (utid) "
                         f"where tid = {pid}")
    for flags, seen, unseen in [(("-p", pid), "chain", "worker"), (("-p", "liv*"), "worker", "chain"),
                                (("--to", f"{middle}ms"), "chain", "worker"),
                                (("--from", f"{middle}ms"), "worker", "chain")]:
        names = {name for stack in folded(trace.path, *flags) for name in stack}
        assert seen in names and unseen not in names, flags
    by_id, by_name = (as_the_importer_names(folded(trace.path, "--thread", which)) for which in (tid, "helper"))
    # The thread names itself just before it calls outer.
    assert by_id == trace.stacks_where(f"tid = {tid}") and by_name <= by_id
    assert not any("outer" in stack for stack in by_id - by_name)
    assert ("lives", "helper") in {stack[:2] for stack in folded(trace.path, "--group", "thread")}
    assert "cpu-clock" in tperf("report", "-e", "cycles", trace.path, status=1).stderr


@suites("default")
def test_weights(folder):
    trace = record(folder, program(folder), "chain", 300, flags=("-F", 500))
    assert folded(trace.path).total() == trace.samples
    assert 0.27e9 < folded(trace.path, "--weight", "event").total() < 0.35e9


@suites("default")
def test_a_diff(folder):
    old = record(folder, program(folder), "chain", 100, name="old").path
    new = record(folder, "sh", "-c", "./known chain 100; ./known vdso 300", flags=BY_CPU_TIME).path
    assert re.search(r"\+(29|30|31)\d ms +0\.0% +0\.0 ms +7\d\.\d% +(29|30|31)\d ms  vdso",
                     tperf("report", "--diff", old, "--sort", "total", new).stdout)
    assert re.search(r";main;vdso\S* 0 \d+\n", tperf("report", "--diff", old, "-f", "folded", new).stdout)


@suites("default")
def test_a_cut_off_trace_gives_what_it_holds(folder):
    """Samples are saved at least once a second, so some come before the last packet."""
    trace = record(folder, program(folder), "chain", 1200, flags=("--no-inline",))
    packets = packets_of(trace.path.read_bytes())
    last = max(i for i, packet in enumerate(packets) if len(inflated(packet)) > len(packet))
    (folder / "cut").write_bytes(b"".join(packets[:last + 1])[:-1])
    assert "warning: cut is cut off" in tperf("report", "cut", cwd=folder).stderr
    (folder / "before").write_bytes(b"".join(packets[:last]))
    assert 0 < folded(folder / "cut").total() == Trace(folder / "before").samples <= trace.samples


@suites("default")
@each(text=(b"hello\n", "not a Perfetto trace"), empty=(b"", "is empty"), elf=(b"\x7fELF" + bytes(99), "not a Perfetto"),
      huge_packet=(b"\n\xff\xff\xff\xff\x0f", "not a Perfetto"), other=(field(1, field(8, 1)), "no linux.perf samples"))
def test_a_file_that_is_no_profile(folder, data, message):
    (folder / "in").write_bytes(data)
    (folder / "out.html").write_text("precious")
    assert message in tperf("report", "in", "-o", "out.html", cwd=folder, status=1).stderr
    assert (folder / "out.html").read_text() == "precious"


HOSTILE = "</script><img src=x onerror=alert(1)>;\x1b[31m\n7"


def record_hostile_name(folder):
    run("objcopy", f"--redefine-sym=inner={HOSTILE}".replace("=x onerror=", " x onerror "), compile_c(folder / "known"))
    return tperf("record", "--", "./known", "chain", 200, cwd=folder).stderr


@suites("default", "asan")
def test_names_stay_text(folder):
    summary = record_hostile_name(folder)
    text, html = (tperf("report", "-n", 0, "-f", form, cwd=folder).stdout for form in ("text", "html"))
    assert "\x1b" not in summary + text + html and r"\x1b[31m\x0a7" in text and "<img" not in html
    stack = folded(folder / "tperf.pftrace").most_common(1)[0][0]
    assert stack[-len(CHAIN)] == "main" and stack[-5].endswith(r">:\x1b[31m\x0a7")
