"""What it takes to read a trace, beside perf."""

import argparse
import functools
import json
import re
from pathlib import Path

from test.bench.measure import Command, Work, noted_peak_mb, noting_peak, perf_record, timed
from test.bench.table import Figures, heading, in_turn, row
from test.rigs import paths
from test.rigs.processes import run
from test.rigs.workloads import compiler_command, python_command

HZ = 40000
CLICKS = "zoom", "invert", "filter", "table", "callers"
FORMS: dict[str, Command] = {
    "text": (), "tree": ("--tree",), "callers": ("--callers",), "by pid": ("--by", "pid"),
    "timeline": ("--timeline",), "folded": ("-f", "folded"), "html": ("-f", "html"), "pprof": ("-f", "pprof")}


def measure(folder: Path, command: Command) -> Figures:
    return {**timed((*noting_peak(folder), *command), folder), "peak_mb": noted_peak_mb(folder)}


def record(work: Work, name: str, hz: int = HZ) -> int:
    log = run(paths.OUT / "tperf", "record", "--no-runtimes", "-F", hz, "-o", name, "--", *work.command,
              cwd=work.folder).stderr
    return int(re.findall(r"Kept (\d+)", log)[0])


def beside_perf(folder: Path, runs: int, title: str, ours: Command, theirs: Command, scale: float = 1) -> None:
    results = in_turn(runs, ours=functools.partial(measure, folder, (paths.OUT / "tperf", *ours)),
                      perf=functools.partial(measure, folder, ("perf", *theirs, "--stdio", "-i", "perf.data")))
    row(title, *(each.show("wall", ".2f") for each in results.values()),
        f"{scale * results['ours'].median('wall') / results['perf'].median('wall'):.3f}",
        *(each.show("peak_mb", ".0f") for each in results.values()))
    (folder / "perf.data").unlink()


def against_perf(works: dict[str, Work], runs: int) -> None:
    """perf's stacks of 2 KiB are cut short, which spares it most of its work. Whole ones would fill 8 GB."""
    folder = works["python3"].folder
    long = Work(folder, tuple(python_command(25)))
    samples = record(long, "long")
    heading("Reading a trace, beside perf", "Command", "Seconds", "perf", "Ratio", "Peak MB", "perf")
    run(*perf_record(HZ, 2048, "perf.data"), "--", *long.command, cwd=folder)
    theirs = int(re.findall(r"SAMPLE events: +(\d+)", run("perf", "report", "--stats", cwd=folder).stdout)[0])
    # perf takes minutes, so once is enough.
    beside_perf(folder, 1, f"`report` on {samples:,} samples of python3; perf has {theirs:,}", ("report", "long"),
                ("report", "--no-inline"), theirs / samples)
    compiler, *arguments = works["cc1plus"].command
    command = Path(str(compiler)).resolve(), *arguments
    record(Work(folder, command), "compiler", 1000)
    run(*perf_record(1000, 8192, "perf.data"), "--", *command, cwd=folder)
    hottest = run(paths.OUT / "tperf", "report", "--sort", "self", "--full-names", "compiler", cwd=folder).stdout
    name = re.findall(r"s  (\w+)(?:\(.*\))?  \(cc1plus\)", hottest)[0]
    beside_perf(folder, runs, f"`annotate {name}` on cc1plus", ("annotate", name, "compiler"), ("annotate", name))


def growth(name: str, short: Work, long: Work, runs: int, forms: dict[str, Command]) -> None:
    counts = record(short, "short"), record(long, "long")
    for form, flags in forms.items():
        few, many = in_turn(runs, **{
            trace: functools.partial(measure, long.folder, (paths.OUT / "tperf", "report", *flags, trace))
            for trace in ("short", "long")}).values()
        row(f"{name}, {counts[1] / counts[0]:.1f} times the samples", form, f"{many.median('wall') * 1e6 / counts[1]:.2f}",
            f"{many.median('wall') / few.median('wall'):.1f}", many.show("peak_mb", ".0f"),
            f"{many.median('peak_mb') / few.median('peak_mb'):.1f}")


def report(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder, (crowd, *_) = works["threads"]
    against_perf(works, options.runs)
    heading("Growth of reports", "Work", "Report", "Seconds a million", "Times as long", "Peak MB", "Times as much")
    short, long = (Work(folder, (crowd, 1, 1, 200, rounds)) for rounds in (200000, 2000000))
    growth("Steady", short, long, options.runs, FORMS)
    growth("python3", Work(folder, tuple(python_command(2.5))), Work(folder, tuple(python_command(25))), options.runs,
           {"text": ()})


def time_page(path: Path) -> Figures:
    return dict(json.loads(run("node", paths.ROOT / "test/bench/page_times.js", path).stdout))


def page(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder = works["python3"].folder
    (folder / "long.d").mkdir()
    cases = {"cc1plus at 1 kHz": (works["cc1plus"], 1000), "python3": (Work(folder, tuple(python_command(25))), HZ),
             "cc1plus": (Work(folder, tuple(compiler_command(folder / "long.d", 90))), HZ)}
    heading("The HTML page, in Chromium", "Work", "Samples", "Page MB", "Of the trace", "Opens in ms",
            *(f"{kind.capitalize()} ms" for kind in CLICKS))
    for name, (work, hz) in cases.items():
        samples = record(work, "trace", hz)
        run(paths.OUT / "tperf", "report", "-o", "page.html", "trace", cwd=folder)
        size = (folder / "page.html").stat().st_size
        times = in_turn(options.runs, page=functools.partial(time_page, folder / "page.html"))["page"]
        row(name, f"{samples:,}", f"{size / 1e6:.1f}", f"{size / (folder / 'trace').stat().st_size:.2f}",
            *(times.show(kind, ".0f") for kind in ("open", *CLICKS)))
