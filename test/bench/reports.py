"""What it takes to read a trace, beside perf."""

import argparse
import functools
import json
import re
from pathlib import Path

from test.bench.measure import Command, Work, noted_peak_mb, noting_peak, perf_record, timed
from test.bench.table import Figures, heading, in_turn, row, target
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


@functools.cache
def long_trace_of_python(folder: Path) -> int:
    """Makes python3.long, and returns its count of samples, which is a million."""
    return record(Work(folder, tuple(python_command(25))), "python3.long")


def beside_perf(folder: Path, runs: int, title: str, ours: Command, theirs: Command, scale: float = 1) -> None:
    results = in_turn(runs, ours=functools.partial(measure, folder, (paths.OUT / "tperf", *ours)),
                      perf=functools.partial(measure, folder, ("perf", *theirs, "--stdio", "-i", "perf.data")))
    row(title, *(each.show("wall", ".2f") for each in results.values()),
        f"{scale * results['ours'].median('wall') / results['perf'].median('wall'):.3f}",
        *(each.show("peak_mb", ".0f") for each in results.values()))
    (folder / "perf.data").unlink()


def against_perf(works: dict[str, Work], runs: int) -> int:
    """perf's stacks of 2 KiB are cut short, which spares it most of its work. Returns the count of python3.short."""
    folder = works["python3"].folder
    short = Work(folder, tuple(python_command(2.5)))
    samples = record(short, "python3.short")
    heading("Reading a trace, beside perf", "Command", "Seconds", "perf", "Ratio", "Peak MB", "perf")
    run(*perf_record(HZ, 2048, "perf.data"), "--", *short.command, cwd=folder)
    theirs = int(re.findall(r"SAMPLE events: +(\d+)", run("perf", "report", "--stats", cwd=folder).stdout)[0])
    # perf is slow, so once is enough.
    beside_perf(folder, 1, f"`report` on {samples:,} samples of python3; perf has {theirs:,}", ("report", "python3.short"),
                ("report", "--no-inline"), theirs / samples)
    compiler, *arguments = works["cc1plus"].command
    command = Path(str(compiler)).resolve(), *arguments
    record(Work(folder, command), "compiler", 1000)
    run(*perf_record(1000, 8192, "perf.data"), "--", *command, cwd=folder)
    hottest = run(paths.OUT / "tperf", "report", "--sort", "self", "--full-names", "compiler", cwd=folder).stdout
    name = re.findall(r"s  (\w+)(?:\(.*\))?  \(cc1plus\)", hottest)[0]
    beside_perf(folder, runs, f"`annotate {name}` on cc1plus", ("annotate", name, "compiler"), ("annotate", name))
    return samples


def growth(name: str, folder: Path, counts: tuple[int, int], runs: int, forms: dict[str, Command]) -> None:
    """Of the traces NAME.short and NAME.long."""
    for form, flags in forms.items():
        few, many = in_turn(runs, **{
            trace: functools.partial(measure, folder, (paths.OUT / "tperf", "report", *flags, f"{name}.{trace}"))
            for trace in ("short", "long")}).values()
        row(f"{name}, {counts[1] / counts[0]:.1f} times the samples", form, f"{many.median('wall') * 1e6 / counts[1]:.2f}",
            f"{many.median('wall') / few.median('wall'):.1f}", many.show("peak_mb", ".0f"),
            f"{many.median('peak_mb') / few.median('peak_mb'):.1f}")


def report(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder, (crowd, *_) = works["threads"]
    short_of_python = against_perf(works, options.runs)
    heading("Growth of reports", "Work", "Report", "Seconds a million", "Times as long", "Peak MB", "Times as much")
    short, long = (record(Work(folder, (crowd, 1, 2, 200, rounds)), f"steady.{length}")
                   for length, rounds in (("short", 200000), ("long", 2000000)))
    growth("steady", folder, (short, long), options.runs, FORMS)
    growth("python3", folder, (short_of_python, long_trace_of_python(folder)), options.runs, {"text": ()})


def time_page(path: Path) -> Figures:
    return dict(json.loads(run("node", paths.ROOT / "test/bench/page_times.js", path).stdout))


def page(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder = works["python3"].folder
    (folder / "long.d").mkdir()
    traces = {"cc1plus.short": record(works["cc1plus"], "cc1plus.short", 1000),
              "cc1plus.long": record(Work(folder, tuple(compiler_command(folder / "long.d", 90))), "cc1plus.long"),
              "python3.long": long_trace_of_python(folder)}
    heading("The page, in Chromium", "Work", "Samples", "Page MB", "Bytes a sample", "Target", "Opens in ms",
            *(f"{kind.capitalize()} ms" for kind in CLICKS))
    for name, samples in traces.items():
        run(paths.OUT / "tperf", "report", "-o", "page.html", name, cwd=folder)
        size = (folder / "page.html").stat().st_size
        times = in_turn(options.runs, page=functools.partial(time_page, folder / "page.html"))["page"]
        row(name.partition(".")[0], f"{samples:,}", f"{size / 1e6:.1f}", f"{size / samples:.0f}",
            target(size / samples, at_most=90), *(times.show(kind, ".0f") for kind in ("open", *CLICKS)))
