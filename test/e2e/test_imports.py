"""Other tools' formats: pprof, folded stacks, the text of `perf script`, and Perfetto's StackSample."""

import gzip
import json
import re

from test.rigs.cases import each, suites
from test.rigs.tperf import folded, record, tperf
from test.rigs.wire import field, varint
from test.rigs.workloads import program

FOLDED = "main;parse;größe 30\nmain;operator new(unsigned long) 12\nmain;parse;größe 5\nmain;step 2 3\n"
SCRIPT = """# captured on: a machine
my worker 2  4021/4023  [001] 17.250000:    1000000 cpu-clock:pppH:
\tffffffff8100 clear_page+0x10 ([kernel.kallsyms])
\t        11a0 größe+0x4 (inlined)
\t        11a0 (anonymous namespace)::parse(char const*)+0x20 (/opt/my (old)/app)
  parse.cc:12
\t        1050 main+0x9 (/opt/my (old)/app)

app  4021/4021  [000] 18.250000:    3000000 cpu-clock:pppH:
\t        2f00 [unknown] (/usr/lib/libz.so.1)
\t        1050 main+0x9 (/opt/my (old)/app)
\tffffffffffff [unknown] ([unknown])

"""
STACKS = {FOLDED: {("main", "parse", "größe"): 35, ("main", "operator new(unsigned long)"): 12, ("main", "step 2"): 3},
          SCRIPT: {("main", "(anonymous namespace)::parse(char const*)", "größe", "clear_page"): 1,
                   ("[unknown]", "main", "libz.so.1+0x2f00"): 1}}
SAVINGS = [lambda text: text.encode(), lambda text: text.encode("utf-8-sig"), lambda text: text.encode("utf-16"),
           lambda text: ("\ufeff" + text).encode("utf-16-be"), lambda text: text.replace("\n", "\r\n").encode(),
           lambda text: text.replace("\n", "\r").encode(), lambda text: text.strip().encode(),
           lambda text: f"\n\n{text}\n\n".encode(), lambda text: text.replace("\n", "  \n").encode(),
           lambda text: text.expandtabs().encode(), lambda text: gzip.compress(text.encode())]


def stacks_of(folder, contents, *flags):
    (folder / "profile").write_bytes(contents)
    return folded(folder / "profile", *flags)


def refusal_of(folder, contents, *flags):
    (folder / "profile").write_bytes(contents)
    return tperf("report", folder / "profile", *flags, status=1).stderr


@suites("default", "asan")
@each(folded=FOLDED, script=SCRIPT)
def test_text_is_read_however_it_was_saved(folder, text):
    for number, save in enumerate(SAVINGS):
        assert stacks_of(folder, save(text)) == STACKS[text], number
    many = {stack: 3000 * count for stack, count in STACKS[text].items()}
    assert stacks_of(folder, (text * 3000).replace("\n", "\r\n").encode("utf-16")) == many
    assert tperf("report", "-f", "folded", "-", input=text).stdout.count("\n") == len(many)


@suites("default")
def test_a_script_has_threads_times_and_weights(folder):
    script = SCRIPT.encode()
    assert [stack[:2] for stack in stacks_of(folder, script, "--group", "thread", "--thread", 4023)] == \
        [("my worker 2",) * 2]
    assert list(stacks_of(folder, script, "--from", "0.5s", "--weight", "event").values()) == [3000000]
    assert "größe" not in str(stacks_of(folder, script, "--no-inline"))
    rows = json.loads(tperf("report", "-f", "json", folder / "profile").stdout)["functions"]
    assert {(row["function"], row["module"]) for row in rows} >= {("clear_page", "kernel"), ("größe", "app")}


@suites("default")
@each(no_stacks=("     app  7 [000]  1.5:  250 cycles:u:   11a0 parse+0x1 (/app)\n" * 2, {("parse",): 2}),
      no_times=("app 7\n\t11a0 parse\n\t1050 main\n\napp 7\n\t1050 main\n", {("main", "parse"): 1, ("main",): 1}),
      a_tracepoint=("app 7 [000] 1.5: sched:sched_switch: prev_comm=a 1.0: b\n\t11a0 wait (/app)\n", {("wait",): 1}),
      task_events=("app 7 1.0: PERF_RECORD_COMM exec: app:7/7\napp 7 1.5: 9 cycles: \n\t11a0 f (/app)\n", {("f",): 1}),
      py_spy=("thread (0x7F0);<module> (a b.py:3);f (a b.py:9) 2\nthread (0x7F0);<module> (a b.py:4);f (a b.py:8) 1\n",
              {("thread (0x7F0)", "<module>", "f"): 3}),
      async_profiler=("java/lang/Thread.run_[j];Shop.add_[i];read_[k] 4\n",
                      {("java/lang/Thread.run", "Shop.add", "read"): 4}),
      no_frames=("a 1\n 2\n", {("a",): 1, ("[unknown]",): 2}))
def test_each_dialect(folder, text, stacks):
    assert stacks_of(folder, text.encode()) == stacks


def pprof(samples, types=((1, 2), (3, 4)), more=b""):
    """Strings come last, numbers are not packed, and no location has an address, as with some writers."""
    strings = "", "samples", "count", "cpu", "microseconds", "main", "parse", "inlined", "route", "/cart"
    return (b"".join(field(1, field(1, name) + field(2, unit)) for name, unit in types)
            + b"".join(field(2, b"".join(field(1, at) for at in stack) + field(2, b"".join(map(varint, values))) + labels)
                       for stack, values, labels in samples)
            + field(4, field(1, 90) + field(4, field(1, 5)))
            + field(4, field(1, 2**40) + field(4, field(1, 7)) + field(4, field(1, 6)))
            + b"".join(field(5, field(1, name) + field(2, name)) for name in (5, 6, 7))
            + b"".join(field(6, text.encode()) for text in strings) + more)


PPROF = pprof([((2**40, 90), (3, 30), field(3, field(1, 8) + field(2, 9))), ((90,), (1, 10), b"")])


@suites("default", "asan")
def test_pprof_has_inlined_functions_units_and_labels(folder):
    assert stacks_of(folder, PPROF) == stacks_of(folder, gzip.compress(PPROF)) == \
        {("main", "parse", "inlined"): 3, ("main",): 1}
    assert stacks_of(folder, PPROF, "--weight", "event", "--no-inline", "--label", "route=/cart") == \
        {("main", "parse"): 30000}
    assert tperf("report", folder / "profile").stdout.startswith("4 samples, 0.0 ms of cpu-clock")


def stack_samples():
    counter = field(2, b"wall") + field(3, 1) + field(5, 1000)
    interned = (field(48, field(1, 1) + field(2, 7) + field(3, 8)) +
                field(50, field(1, 4) + field(2, b"bytes") + field(3, 4))
                + field(5, field(1, 1) + field(2, b"native")) + field(6, field(1, 1) + field(2, 1))
                + field(7, field(1, 1) + field(2, 1)))
    inline = b"".join(field(1, field(1, name) + field(2, b"a.py") + field(3, 5)) for name in (b"main", b"parse"))
    packets = (field(13, 1) + field(59, field(100, field(2, counter))) + field(12, interned),
               field(2, field(1, field(1, 7) + field(3, b"app")) + field(2, field(1, 8) + field(2, b"pool") + field(3, 7))),
               field(8, 10**9) +
               field(135, field(2, 1) + field(6, 1) + field(11, 2) + field(13, b"\4") + field(14, b"\x40")),
               field(8, 3 * 10**9) + field(135, field(1, field(3, 8)) + field(5, inline) + field(11, 5)))
    return b"".join(field(1, packet + field(10, 2)) for packet in packets)


@suites("default", "asan")
def test_stack_samples_are_read(folder):
    trace = stack_samples()
    assert stacks_of(folder, trace, "--weight", "event", "--group", "thread") == \
        {("app", "pool", "native"): 2000, ("app", "pool", "main", "parse"): 5000}
    assert stacks_of(folder, trace, "--weight", "event", "-e", "bytes") == {("native",): 64}
    assert stacks_of(folder, trace, "--from", "1s") == {("main", "parse"): 1}


@suites("default")
@each(cpu=("record",), heap=("heap", "-i", 1))
def test_what_we_write_is_read_back(folder, *command):
    trace = folder / "trace"
    tperf(*command, "-q", "-o", trace, "--", "/usr/bin/python3", "-Sc", "kept = [str(i) * 300 for i in range(9000)]")
    for name in "out.pb.gz", "out.folded":
        tperf("report", trace, "-o", folder / name)
        assert folded(folder / name) == folded(trace) and folded(trace), name
        tperf("report", folder / name, "-o", folder / "page.html")
    for name in "out.pb.gz", *(("out.folded",) if command == ("record",) else ()):
        for sides in (trace, folder / name), (folder / name, trace):
            answer = json.loads(tperf("diff", "-f", "json", *sides).stdout)
            assert answer["old"]["total"] == answer["new"]["total"] and not answer["regressions"], (sides, answer)


@suites("default")
def test_our_script_is_read_back(folder):
    trace = record(folder, program(folder, "-g"), "inlines", 200)
    script = tperf("script", trace.path).stdout.encode()
    assert {stack: weight for stack,
            weight in stacks_of(folder, script, "--weight", "event").items() if "main" in stack} == \
        {stack: weight for stack, weight in folded(trace.path, "--weight", "event").items() if "main" in stack} != {}


@suites("default")
@each(perf_data=(b"PERFILE2" + bytes(96), "perf script -i .*profile | tperf report -"),
      prose=(b"Dear reader,\n", "folded stacks"),
      no_count=(b"a;b 1\na;c\na;d 2\n", "line 2 .* count"), a_diff=(b"a 1 2\nb 3 4\nc 5 6\n", "two counts"),
      a_warning_inside=(SCRIPT.encode() + b"Warning: 3 lost\n" + SCRIPT.encode(), "line 14 .* neither"),
      cut_pprof=(gzip.compress(PPROF)[:-12], "cut off|not a Perfetto"),
      lost_location=(pprof([((5,), (1, 1), b"")]), "damaged"),
      negative=(pprof([((90,), (1, 2**64 - 1), b"")]), "negative"), too_deep=(b"a;" * 70000 + b"b 1\n", "65536 frames"))
def test_bad_input_is_named(folder, contents, message):
    assert re.search(message, refusal := refusal_of(folder, contents)), refusal


@suites("default")
def test_sums_have_no_times(folder):
    for contents in PPROF, FOLDED.encode():
        for flags in ("--timeline",), ("--from", "1s"):
            assert "not the time of each sample" in refusal_of(folder, contents, *flags)


@each(line=(b"a;b 1\n", b"c", "over 16 MiB"), pprof=(PPROF, field(6, b"x" * 1020), "over 512 MiB"))
def test_input_past_a_limit_is_refused(folder, start, filling, message):
    block = gzip.compress(filling * (2**24 // len(filling)))
    assert message in refusal_of(folder, gzip.compress(start) + block * 4000)
