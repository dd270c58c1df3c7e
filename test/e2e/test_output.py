"""What tperf writes: files that appear whole or not at all, traces that say if they were cut, and safe text."""

import gzip
import os
import signal
import sys
import unicodedata
from subprocess import PIPE

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import let_run, run, running, wait_until
from test.rigs.service import PERFETTO, Service, sampling
from test.rigs.tperf import folded, record, tperf
from test.rigs.trace import Trace
from test.rigs.wire import inflated, packets_of
from test.rigs.workloads import program

TPERF = paths.OUT / "tperf"
CUT = "was cut before the end of its recording"

# A file with no name is linked through /proc. Without that, we do as on a file system that has none.
WITHOUT_PROC_FD = "unshare", "-m", "sh", "-c", 'mount -t tmpfs none /proc/$$/fd && exec "$@"', "sh"


def place_with_old_file(folder):
    (folder / "place").mkdir()
    (folder / "place/out").write_text("precious")
    return folder / "place"


def contents(place):
    return {path.name: path.read_bytes() for path in place.iterdir()}


@suites("default", only=["nameless_SIGINT", "nameless_SIGKILL"])
@each(**{f"{how}_{number.name}": (launcher, number) for number in (signal.SIGINT, signal.SIGKILL)
         for how, launcher in (("nameless", ()), ("named", WITHOUT_PROC_FD))})
def test_an_interrupted_symbolize_leaves_nothing(folder, launcher, number):
    place = place_with_old_file(folder)
    with running("env", "--default-signal", *launcher, TPERF, "symbolize", "-", "-o", place / "out", stdin=PIPE) as process:
        process.stdin.write(record(folder, "true").path.read_bytes() * 2000)
        assert len(contents(place)) == (2 if launcher else 1)
        os.killpg(process.pid, number)
        assert process.wait(30) == -number
    wait_until(lambda: len(list(place.iterdir())) == 1)
    assert contents(place) == {"out": b"precious"}


@each(report=("report", "-f", "html", "in.pftrace"), record=("record", "true"), heap=("heap", "true"))
def test_a_kill_just_before_the_file_gets_its_name_leaves_nothing(folder, command, *arguments):
    """The kernel kills us, by a filter on system calls that we inherit."""
    place = place_with_old_file(folder)
    record(folder, program(folder), "chain", 50, name="in")
    run(program(folder, source="dies_at_naming.c"), TPERF, command, "-o", place / "out", *arguments, cwd=folder,
        status=-signal.SIGSYS)
    assert contents(place) == {"out": b"precious"}


@suites("default", only=["nameless"])
@each(nameless=((),), named=(WITHOUT_PROC_FD,))
def test_a_file_is_made_or_replaced_and_nothing_else_stays(folder, launcher):
    place, trace = place_with_old_file(folder), record(folder, program(folder), "chain", 50)
    (folder / "link").symlink_to("place/out")
    for name in "link", "place/new":
        run(*launcher, TPERF, "report", trace.path, "-o", name, cwd=folder, umask=0o027)
    text = tperf("report", trace.path, text=False).stdout
    assert contents(place) == {"out": text, "new": text} and (place / "new").stat().st_mode & 0o777 == 0o640
    assert "No such file" in run(*launcher, TPERF, "report", trace.path, "-o", "absent/out", cwd=folder, status=1).stderr


def warning_for(folder, data):
    (folder / "copy").write_bytes(data)
    return tperf("report", folder / "copy", status=None).stderr


def test_a_killed_recording_is_reported_as_cut(folder):
    with running(program(folder), "chain") as target, running(TPERF, "record", "-p", target.pid, cwd=folder) as recorder:
        wait_until((folder / "tperf.pftrace").exists)
        wait_until(lambda: b"recurse" in inflated((folder / "tperf.pftrace").read_bytes()))
        os.kill(recorder.pid, signal.SIGSTOP)  # Not in the middle of a write.
        wait_until(lambda: ") T" in run("cat", f"/proc/{recorder.pid}/stat").stdout)
    result = tperf("report", cwd=folder)
    assert CUT in result.stderr and "spin" in result.stdout
    tperf("symbolize", "-o", "named", cwd=folder)
    assert CUT in tperf("report", "named", cwd=folder).stderr


@suites("default")
@each(record="record", heap="heap")
def test_a_trace_that_ends_after_any_packet_but_its_last_is_cut(folder, command):
    tperf(command, "/usr/bin/python3", "-c", "", cwd=folder)
    trace, whole = Trace(folder / "tperf.pftrace"), (folder / "tperf.pftrace").read_bytes()
    assert not trace.problems and trace.value(
        "select extract_metadata('tracing_started_ns') < extract_metadata('tracing_disabled_ns')")
    packets = packets_of(inflated(whole))
    for count in 1, 2, len(packets) // 2, len(packets) - 1:
        assert CUT in warning_for(folder, b"".join(packets[:count])), count
    cut = b"".join(packets[:-1])
    assert CUT in warning_for(folder, b"".join(packets_of(whole)[:-1]))
    assert all(CUT in warning_for(folder, data) for data in (gzip.compress(cut), cut + whole, whole + cut))
    tperf("symbolize", "-o", "named", cwd=folder)
    from_before_the_marks = b"".join(packets[1:-1])
    for data in whole, whole + whole, (folder / "named").read_bytes(), from_before_the_marks:
        assert "cut" not in warning_for(folder, data)


@suites("default")
def test_the_services_traces_and_snapshots_are_not_cut(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as target, \
            service.session('unique_session_name: "long"' + sampling(f"target_pid: {target.pid}")) as session:
        let_run(target.pid, 0.1)
        run(PERFETTO, "--clone-by-name", "long", "-o", folder / "clone", env=service.env)
    assert "cut" not in tperf("report", session.path).stderr + tperf("report", folder / "clone").stderr


PRINTERS = [("--version",), ("--help",), ("record", "--help"), ("list",), ("doctor",), ("report",),
            ("symbolize", "-o", "-"), ("record", "-o", "-", "touch", "ran"), ("heap", "-o", "-", "touch", "ran"),
            ("open", "-n", "--port", 0)]


@each(closed=(">&-", "the standard output is closed"), full=(">/dev/full", "No space left"))
def test_output_that_cannot_be_written_is_an_error(folder, redirection, words):
    record(folder, program(folder), "chain", 50, name="tperf")
    shell = "sh", "-c", f'exec "$@" {redirection}', "sh"
    environment = {**os.environ, "PERFETTO_PRODUCER_SOCK_NAME": f"{folder}/absent"}
    for arguments in PRINTERS:
        log = run(*shell, TPERF, *arguments, cwd=folder, status=1, env=environment, timeout=30).stderr
        assert log.count(words) == 1, (arguments, log)
    assert not (folder / "ran").exists()
    for daemon in "traced_perf", "heapprofd":
        assert "cannot write" in run(*shell, paths.OUT / daemon, "--version", status=1).stderr
    for arguments in ("report", "-o", "text"), ("symbolize",), ("record", "true"):
        run(*shell, TPERF, *arguments, cwd=folder)


def characters_of(*categories):
    return "".join(chr(code) for code in range(1, sys.maxunicode) if unicodedata.category(chr(code)) in categories)


@suites("default")
def test_no_format_control_in_a_name_is_printed_raw(folder):
    hidden, visible = characters_of("Cf", "Zl", "Zp") + "\u3164\u034f", "שלום_é\u0301_漢_❤\ufe0f"
    run("objcopy", f"--redefine-sym=spin=\u202e{visible}{hidden}", program(folder, "-g", name="a\u202eb"))
    trace = record(folder, "./a\u202eb", "chain", 100, flags=("--no-inline",), name="c\u2066d")
    texts = [trace.log]
    for flags in ((), ("--tree", "--group", "process"), ("--tree", "--group", "thread"), ("--function", "recurse"),
                  ("--diff", trace.path), ("-f", "folded"), ("--function", visible), ("-e", "\u200f")):
        result = tperf("report", *flags, trace.path, status=None)
        texts.append(result.stdout + result.stderr)
    assert not set("".join(texts)) & set(hidden)
    escaped = "".join(f"\\x{byte:02x}" for byte in hidden.encode())
    assert folded(trace.path).most_common(1)[0][0][-1] == f"\\xe2\\x80\\xae{visible}{escaped}"
