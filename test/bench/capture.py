"""The targets of the capture by BPF, each beside perf in the same run."""

import argparse
import functools
import statistics

from test.bench.measure import Work, perf_record, under_perf, under_producer
from test.bench.table import Figures, heading, in_turn, row, target
from test.rigs.processes import run
from test.rigs.service import Service, sampling
from test.rigs.workloads import program


def interruptions(work: Work, service: Service) -> Figures:
    """The median pause of a spinning thread at 10 kHz, in microseconds, beyond that of a sample with no stack."""
    def pause_us(*wrapper: object) -> float:
        return int(run(*wrapper, *work.command).stdout) / 1000

    def under_us(scope: object) -> float:
        with service.session(sampling(f'target_cmdline: "{scope}"', "frequency: 10000", options="capture=bpf")):
            return pause_us()

    with_stacks = perf_record(10000, 65528, "/dev/null")
    bare = pause_us(*with_stacks[:-2], "--")
    return {"target": under_us(work.command[0]) - bare, "bystander": under_us("absent") - bare,
            "perf": pause_us(*with_stacks, "--") - bare}


def capture(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder = works["python3"].folder
    heading("Capture by BPF", "Figure", "tperf", "perf", "Ratio", "Target")
    with Service(folder).start() as service:
        spinning = Work(folder, (program(folder, source="pauses.c"), 10, 400))
        pauses = in_turn(2 * options.runs + 1, all=functools.partial(interruptions, spinning, service))["all"]
    for title, name, bound in ("the target, under 10 KB of stack", "target", 0.5), ("a bystander", "bystander", 0.1):
        ratio = statistics.median(figures[name] / figures["perf"] for figures in pauses.all)
        row(f"µs added to an interruption of {title}", f"{pauses.median(name):.1f}", f"{pauses.median('perf'):.1f}",
            f"{ratio:.2f}", target(ratio, at_most=bound))
    deep = Work(folder, (program(folder, source="deep_stacks.c"), "on_thread", 3000, 200, 1000))
    runs = in_turn(options.runs, ours=functools.partial(under_producer, deep, 1000, options="capture=bpf"),
                   perf=functools.partial(under_perf, deep, 1000),
                   crowd=functools.partial(under_producer, works["threads"], 10000, options="capture=bpf"))
    locked = runs["ours"].median("locked_mb_each")
    row("MiB locked for each CPU at 1 kHz", f"{locked:.1f}", "16", "", target(locked, at_most=4))
    row("Whole stacks under 200 KiB of frames, %", *(runs[name].show("whole", ".2f") for name in ("ours", "perf")), "",
        target(runs["ours"].median("whole"), at_least=99.9))
    for title, name in ("under 200 KiB of frames at 1 kHz", "ours"), ("at 10 kHz with 64 busy threads", "crowd"):
        row(f"Samples lost {title}, in all runs", f"{runs[name].sum('lost'):.0f}", "", "",
            target(runs[name].sum("lost"), at_most=0))
