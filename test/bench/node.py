"""The targets for Node, beside its own profiler and a native program."""

import argparse
import functools
import json
import shutil
from pathlib import Path

from test.bench.measure import Command, Work, linked, under_producer
from test.bench.table import Figures, heading, in_turn, row, target
from test.rigs import paths
from test.rigs.processes import run
from test.rigs.tperf import folded, tperf
from test.rigs.workloads import program

SCRIPT = paths.WORKLOADS / "descends.js"
DEPTH, SECONDS = 30, 3


def held_up(folder: Path, *launcher: object) -> Figures:
    return {"share": 100 * json.loads(run(*launcher, SCRIPT, DEPTH, 1, cwd=folder).stdout)}


def usual_depth(folder: Path, command: Command) -> int:
    tperf("record", "-q", "--no-inline", "-o", folder / "ours", "--", *command)
    return len(folded(folder / "ours").most_common(1)[0][0])


def node(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder = works["python3"].folder
    heading("Node", "Figure", "tperf", "Beside it", "Ratio", "Target")
    ours = paths.OUT / "tperf", "record", "-F", 1000, "-o", folder / "ours", "--", "node"
    held = in_turn(options.runs, alone=functools.partial(held_up, folder, "node"),
                   ours=functools.partial(held_up, folder, *ours),
                   theirs=functools.partial(held_up, folder, "node", "--cpu-prof", "--cpu-prof-name=theirs"))
    own, theirs = (held[name].median("share") - held["alone"].median("share") for name in ("ours", "theirs"))
    row("Node held up at 1 kHz beside `--cpu-prof`, % of its time", f"{own:.1f}", f"{theirs:.1f}", f"{own / theirs:.2f}",
        target(own / theirs, at_most=1))
    script = linked(folder, [str(shutil.which("node")), str(SCRIPT), str(DEPTH), str(SECONDS)])
    depth = usual_depth(folder, script)
    native = program(folder, source="descends.c"), depth, SECONDS
    cost = in_turn(options.runs, script=functools.partial(under_producer, Work(folder, script), 10000),
                   native=functools.partial(under_producer, Work(folder, native), 10000))
    ratio = cost["script"].median("running_us") / cost["native"].median("running_us")
    row(f"µs of CPU a sample at 10 kHz beside C, {depth} frames deep", cost["script"].show("running_us"),
        cost["native"].show("running_us"), f"{ratio:.2f}", target(ratio, at_most=2))
