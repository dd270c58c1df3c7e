"""What it takes to read a trace, beside perf."""

import argparse
import functools
import re
from pathlib import Path

from test.bench.measure import Command, Work, noted_peak_mb, noting_peak, perf_record, timed
from test.bench.table import Figures, heading, in_turn, row
from test.rigs import paths
from test.rigs.processes import run
from test.rigs.workloads import python_command

HZ = 40000
FORMS = {"text": (), "tree": ("--tree",), "callers": ("--callers",), "by pid": ("--by", "pid"),
         "folded": ("-f", "folded"), "html": ("-f", "html"), "pprof": ("-f", "pprof")}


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


def against_perf(works: dict[str, Work], runs: int, long: Work, samples: int) -> None:
    """perf's stacks of 2 KiB are cut short, which spares it most of its work. Whole ones would fill 8 GB."""
    folder = long.folder
    heading("Reading a trace, beside perf", "Command", "Seconds", "perf", "Ratio", "Peak MB", "perf")
    run(*perf_record(HZ, 2048, "perf.data"), "--", *long.command, cwd=folder)
    theirs = int(re.findall(r"SAMPLE events: +(\d+)", run("perf", "report", "--stats", cwd=folder).stdout)[0])
    beside_perf(folder, runs, f"`report` on {samples:,} samples of python3; perf has {theirs:,}", ("report", "long"),
                ("report", "--no-inline"), theirs / samples)
    record(works["cc1plus"], "compiler", 10000)
    run("perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", 10000, "--", *works["cc1plus"].command, cwd=folder)
    hottest = run(paths.OUT / "tperf", "report", "--sort", "self", "--full-names", "compiler", cwd=folder).stdout
    name = re.findall(r"s  (\w+)(?:\(.*\))?  \(cc1plus\)", hottest)[0]
    beside_perf(folder, runs, f"`annotate {name}` on cc1plus", ("annotate", name, "compiler"), ("annotate", name))


def report(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder = works["python3"].folder
    lengths = {"short": Work(folder, tuple(python_command(2.5))), "long": Work(folder, tuple(python_command(25)))}
    samples = {name: record(work, name) for name, work in lengths.items()}
    against_perf(works, options.runs, lengths["long"], samples["long"])
    heading(f"From {samples['short']:,} to {samples['long']:,} samples of python3", "Report", "Seconds", "Times as long",
            "Peak MB", "Times as much")
    for form, flags in FORMS.items():
        short, long = in_turn(options.runs, **{
            name: functools.partial(measure, folder, (paths.OUT / "tperf", "report", *flags, name))
            for name in lengths}).values()
        row(form, long.show("wall", ".2f"), f"{long.median('wall') / short.median('wall'):.1f}",
            long.show("peak_mb", ".0f"), f"{long.median('peak_mb') / short.median('peak_mb'):.1f}")
