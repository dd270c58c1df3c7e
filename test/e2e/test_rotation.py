"""tperf record --rotate, and tperf report --timeline."""

import re
import signal
from collections import Counter

from test.e2e.test_names import INLINED
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run, running, wait_until
from test.rigs.tperf import BY_CPU_TIME, folded, record, tperf
from test.rigs.trace import Trace
from test.rigs.workloads import program


def files_in(folder):
    return sorted(folder.glob("out.*.pftrace"))


def rotate(folder, *flags, command=("sleep", 0.55), period="200ms"):
    return tperf("record", "-o", "out.pftrace", "--rotate", period, *flags, "--", *command, cwd=folder).stderr


@suites("default", only=["by_stopping"])
@suites("without-bpf", only=["by_default"])
@each(by_default=(), inherited=BY_CPU_TIME, by_stopping=("--capture", "stop"), two_events=("-e", "cpu-clock,task-clock"))
def test_each_file_is_complete_by_itself(folder, *flags):
    log = rotate(folder, *flags, command=(program(folder, "-g"), "inlines", 1000), period="300ms")
    traces = [Trace(path) for path in files_in(folder)]
    assert len(traces) >= 4 and sum(trace.samples for trace in traces) == int(re.search(r"Kept (\d+)", log)[1])
    for trace in traces[:3]:
        assert not trace.problems and trace.count(*INLINED) > 0.9 * trace.samples, trace.describe()
        assert "warning" not in tperf("report", trace.path).stderr
        assert {stack[0] for stack in folded(trace.path, "--group", "process") if "spin" in stack} == {"known"}
    assert 0.9e9 < folded(traces[0].path, "-e", "cpu-clock", "--weight", "event", *files_in(folder)[1:]).total() < 1.1e9


@suites("default", only=["by_stopping"])
@suites("asan", only=["one_event"])
@each(one_event=(), by_stopping=("--capture", "stop"), two_events=("-e", "cpu-clock,page-faults"), wall=("--wall",))
def test_files_of_an_idle_time_add_up_with_the_others(folder, *flags):
    rotate(folder, *flags, command=("sh", "-c", f"sleep 0.5; {program(folder)} chain 250; sleep 0.5"))
    files = files_in(folder)[1:]
    each_alone = sum((folded(path, "--weight", "samples") for path in files), Counter())
    assert any("spin" in stack for stack in each_alone) and folded(files[0], "--weight", "samples", *files[1:]) == each_alone


def test_no_sample_is_lost_or_doubled(folder):
    script = "import mmap, time\nfor _ in range(500):\n  mmap.mmap(-1, 40 << 12).write(bytes(40 << 12)); time.sleep(0.001)"
    flags, command = ("-e", "page-faults", "-c", 1, "-m", "32M", "--no-runtimes"), ("/usr/bin/python3", "-c", script)
    rotate(folder, *flags, command=command, period="100ms")
    traces = [Trace(path) for path in files_in(folder)]
    for trace in traces:
        trace.check_totals()
        assert trace.samples == trace.totals["written"] == folded(trace.path, "--weight", "event").total()
    times = Counter(time for trace in traces for time, in trace.rows("select ts from perf_sample where callsite_id >= 0"))
    whole = record(folder, *command, flags=flags, name="whole")
    assert len(traces) > 4 and max(times.values()) == 1 and abs(len(times) - whole.samples) < 20 and len(times) > 20000


@each(off_cpu=("--off-cpu",), wall=("--wall",), by_stopping=("--wall", "--capture", "stop"))
def test_a_long_wait_is_in_each_file_that_it_spans(folder, *flags):
    rotate(folder, *flags, command=("sleep", 1.1), period="300ms")
    waits = [sum(weight for stack, weight in folded(path, "--group", "process").items() if stack[0] == "sleep")
             for path in files_in(folder)]
    assert len(waits) == 4 and all(waits) and 1.05e9 < sum(waits) < 1.2e9, waits
    first, *others = files_in(folder)
    assert 0.29e9 < folded(first, "-p", "sleep", "--from", "0.5s", "--to", "0.8s", *others).total() < 0.31e9
    assert re.search(r" 1 +(1\.1\d s) +\1 .*nanosleep", tperf("report", first, *others).stdout)


@suites("default", only=["by_stopping"])
@each(off_cpu=("--off-cpu",), wall=("--wall",), by_stopping=("--off-cpu", "--capture", "stop"))
def test_a_wait_that_outlasts_the_recording_fills_a_range(folder, *flags):
    with running("sleep", 60) as sleeper:
        tperf("record", *flags, "-t", "700ms", "-p", sleeper.pid, cwd=folder)
    assert folded(folder / "tperf.pftrace", "--from", "0.3s", "--to", "0.5s").total() == 200 * 10**6


@suites("default")
def test_only_its_own_files_are_removed(folder):
    earlier = [folder / name for name in ("out.000007.pftrace", "out.pftrace", "out.notes.pftrace")]
    for path in earlier:
        path.write_text("precious")
    script = "sleep 0.1; rm out.000008.pftrace; echo precious >out.000008.pftrace; sleep 1"
    rotate(folder, "--keep", 2, command=("sh", "-c", script))
    *others, older, newer = sorted(folder.glob("out.0*"))
    assert all(path.read_text().strip() == "precious" for path in earlier + others)
    assert [path.name for path in others] == ["out.000007.pftrace", "out.000008.pftrace"]
    assert int(newer.name.split(".")[1]) == int(older.name.split(".")[1]) + 1 >= 13 and not Trace(newer).problems


def test_a_kill_costs_less_than_a_second(folder):
    with running(paths.OUT / "tperf", "record", "-o", "out", "--rotate", "1500ms", "--", program(folder), "chain",
                 cwd=folder) as recorder:
        wait_until(lambda: len(files_in(folder)) == 2)
        run("sleep", 1.2)
        run("kill", f"-{signal.SIGKILL}", "--", -recorder.pid)
    first, second = files_in(folder)
    assert not tperf("report", first).stderr and folded(second).total() > 200


def test_a_full_disk_spares_the_earlier_files(folder):
    (folder / "small").mkdir()
    script = (f"mount -t tmpfs -o size=32k none small; {paths.OUT}/tperf record -o small/out --rotate 200ms "
              f"--inherit -- {program(folder)} chain 3000; status=$?; cp small/* .; exit $status")
    assert "No space left" in run("unshare", "-m", "sh", "-c", script, cwd=folder, status=1).stderr
    *whole, last = map(Trace, files_in(folder))
    assert len(whole) >= 2 and sum(trace.samples for trace in whole) > 200 and not last.problems
    for trace in whole[:-1]:  # The one before the last was still open too.
        assert trace.samples == trace.totals["written"] and "was cut" not in tperf("report", trace.path).stderr


@suites("default")
@each(keep_alone=(("--keep", 2), "--rotate"), a_pipe=(("--rotate", "1s", "-o", "-"), "-o"),
      fast=(("--rotate", "1ms"), "100ms"))
def test_mistakes(folder, flags, remedy):
    assert remedy in tperf("record", *flags, "--", "true", cwd=folder, status=2).stderr


def timeline(path, *flags):
    rows = [line.split() for line in tperf("report", "--timeline", *flags, path).stdout.splitlines()[4:]]
    return [(row[0], row[1], row[-2] if row[2:] else None) for row in rows]


def test_a_timeline_shows_what_to_give_from_and_to(folder):
    path = record(folder, "sh", "-c", f"{program(folder)} chain 400; sleep 0.4; ./known vdso 300").path
    rows = timeline(path)
    assert 8 <= len(rows) <= 30 and rows[1][2] == "spin" and rows[-2][2] != "spin" and None in [row[2] for row in rows]
    for (start, end, _), name in (rows[1], "chain"), (rows[-2], "vdso"):
        assert all(name in stack for stack in folded(path, "--from", start, "--to", end))
    closer = timeline(path, "--from", rows[1][0], "--to", rows[1][1])
    assert float(closer[0][0][:-1]) == float(rows[1][0][:-1]) and len(closer) > 8


def test_a_wait_fills_the_intervals_that_it_lasts(folder):
    rows = timeline(record(folder, "sleep", 0.5, flags=("--off-cpu",)).path)
    filled = [float(end[:-1]) - float(start[:-1]) for start, end, name in rows if name]
    assert len(filled) > 8 and 0.5 <= sum(filled) < 0.65, rows
