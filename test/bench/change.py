"""The gate's verdicts, a minute out of a day, pushing, and reading pprof."""

import argparse
import functools
import json
import os
from pathlib import Path

from test.bench.command import cost_of
from test.bench.measure import Work, timed
from test.bench.reports import long_trace_of_python
from test.bench.table import heading, in_turn, row, target
from test.rigs import paths
from test.rigs.processes import run
from test.rigs.receivers import collector
from test.rigs.wire import contents_of, field, packets_of
from test.rigs.workloads import python_command

TPERF = paths.OUT / "tperf"
TRIALS, RUNS, FILES_A_DAY, FILE_SECONDS = 20, 5, 288, 300
# A fixed amount of work, of which `render` has a half.
SERVER = """
import sys
def parse(): return sum([number * number % 7 for number in range(1000)])
def render(count):
    total = 0
    for number in range(count): total += number * number % 7
for _ in range(3000): parse(), render(int(sys.argv[1]))
"""


def gate_trials(folder: Path) -> None:
    """The extra rounds add a tenth to the whole, as a first recording measures it."""
    def record(name: str, count: float) -> None:
        run(TPERF, "record", "-q", "-o", name, "--", "/usr/bin/python3", "-Sc", SERVER, round(count), cwd=folder)

    def verdict(side: str) -> tuple[int, list[str]]:
        result = run(TPERF, "diff", "--fail-above", "5%", "-f", "json", "--old", *folder.glob("old.?"), "--new",
                     *folder.glob(f"{side}.?"), status=None)
        return result.returncode, [each["function"] for each in json.loads(result.stdout)["regressions"][:1]]

    record("first", 1000)
    first = json.loads(run(TPERF, "report", "-f", "json", folder / "first").stdout)
    share = next(each["total"] for each in first["functions"] if each["function"] == "render") / first["profile"]["total"]
    caught = failed = unclear = 0
    for _ in range(TRIALS):
        for number in range(RUNS):
            for side, count in ("old", 1000), ("same", 1000), ("slow", 1000 * (1 + 0.1 / share)):
                record(f"{side}.{number}", count)
        caught += verdict("slow") == (3, ["render"])
        failed += (status := verdict("same")[0]) == 3
        unclear += status == 4
    heading("The gate", f"Of {TRIALS} trials", "Count", "Target")
    row("A planted 10% fails, and its function is named first", caught, target(caught, at_least=TRIALS - 1))
    row("Equal runs fail", failed, target(failed, at_most=1))
    row("Equal runs are unclear", unclear, "")


def make_day(work: Work) -> Path:
    """Copies of one file that has as many samples as five minutes at 49 Hz, each with a later real time."""
    run(TPERF, "record", "-q", "-F", 7350, "-o", "part", "--", *work.command, cwd=work.folder)
    packets, day = packets_of((work.folder / "part").read_bytes()), work.folder / "day"
    day.mkdir()
    boot_ns = boot_time_of(packets[1])
    for number in range(FILES_A_DAY):
        real_ns = (1800000000 + number * FILE_SECONDS) * 10**9
        clocks = field(1, field(1, 6) + field(2, boot_ns)) + field(1, field(1, 1) + field(2, real_ns))
        (day / f"day.{number + 1:06}.pftrace").write_bytes(b"".join([packets[0], field(1, field(6, clocks)), *packets[1:]]))
    return day


def boot_time_of(packet: bytes) -> int:
    """It is the first reading of a packet that has a snapshot of the clocks."""
    digits = contents_of(packets_of(contents_of(contents_of(packet))[:-2])[0])[3:]
    return sum((byte & 127) << 7 * i for i, byte in enumerate(digits))


def compare(folder: Path, runs: int, title: str, figure: str, bound: str, ours: tuple[object, ...],
            theirs: tuple[object, ...]) -> None:
    results = in_turn(runs, ours=functools.partial(timed, ours, folder), theirs=functools.partial(timed, theirs, folder))
    ratio = results["ours"].median(figure) / results["theirs"].median(figure)
    row(title, *(each.show(figure, ".3f") for each in results.values()), f"{ratio:.3f}", target(ratio, at_most=bound))


def change(works: dict[str, Work], options: argparse.Namespace) -> None:
    work = Work(works["python3"].folder, tuple(python_command(2)))
    folder, day = work.folder, make_day(work)
    gate_trials(folder)
    heading("Days, servers and pprof", "Seconds", "tperf", "Beside it", "Ratio", "Target")
    minute = "--from", f"@{1800000000 + 100 * FILE_SECONDS - 30}", "--to", f"@{1800000000 + 100 * FILE_SECONDS + 30}"
    compare(folder, options.runs, f"A minute out of {FILES_A_DAY} files, beside all of them", "wall", "1/50",
            (TPERF, "report", *minute, day), (TPERF, "report", day))
    recording = in_turn(options.runs, own=lambda: {
        "cpu": cost_of((TPERF, "record", "-q", "-F", 7350, "-o", "part"), work)[0] / 1000})["own"]
    with collector(folder) as server:
        pushing = in_turn(options.runs,
                          own=functools.partial(timed, (TPERF, "push", "--to", server.url, "part"), folder))["own"]
    ratio = pushing.median("cpu") / recording.median("cpu")
    row("CPU of pushing a file, beside recording it", pushing.show("cpu", ".3f"), recording.show("cpu", ".3f"),
        f"{ratio:.3f}",
        target(ratio, at_most="1/2"))
    long_trace_of_python(folder)
    run(TPERF, "report", "-o", "long.pb.gz", "python3.long", cwd=folder)
    compare(folder, options.runs,
            f"`report` on {os.path.getsize(folder / 'long.pb.gz') / 1e6:.1f} MB of pprof, beside `pprof -top`",
            "wall", "1/3", (TPERF, "report", "long.pb.gz"),
            (next(paths.GO.glob("pkg/tool/*/pprof")), "-top", "-symbolize=none", "long.pb.gz"))
