"""The targets for Python and Java, each beside a peer in the same run."""

import argparse
import functools
import json
import os
import re
import time
import zipfile
from collections import Counter
from pathlib import Path

from test.bench.measure import Command, Work, under_producer
from test.bench.table import Figures, heading, in_turn, row, target
from test.rigs import paths
from test.rigs.processes import run, running
from test.rigs.tperf import folded, tperf
from test.rigs.trace import is_marker

PY_SPY = paths.RIGS / "peers/bin/py-spy"
PYTHON = "/usr/bin/python3"


def py_spy(folder: Path, *flags: object) -> Command:
    return PY_SPY, "record", "-r", 1000, "-f", "raw", "-o", folder / "spied", *flags


def ours(folder: Path, *flags: object) -> Command:
    return paths.OUT / "tperf", "record", "-o", folder / "ours", *flags


def spied(folder: Path) -> Counter[str]:
    lines = (line.rpartition(" ") for line in (folder / "spied").read_text().splitlines())
    return Counter({stack: int(count) for stack, _, count in lines})


def held_up(*command: object) -> Figures:
    """The percentage of a spinning program's time."""
    printed = run(*command, 1, status=None).stdout
    return {"share": 100 * float(re.findall(r"^[\d.e-]+$", printed, re.MULTILINE)[0])}


def slowdowns(runs: int, program: Command = (PYTHON, paths.WORKLOADS / "pauses.py"), **wrappers: Command) -> dict[str,
                                                                                                                  float]:
    results = in_turn(runs, alone=functools.partial(held_up, *program),
                      **{name: functools.partial(held_up, *wrapper, "--", *program) for name, wrapper in wrappers.items()})
    return {name: results[name].median("share") - results["alone"].median("share") for name in wrappers}


def tokenizing() -> Command:
    """A real program: the standard library's checker of indentation, over a part of that library."""
    return PYTHON, "-m", "tabnanny", *(f"/usr/lib/python3.11/{name}" for name in ("asyncio", "email", "unittest", "xml") * 3)


def attached_cost(folder: Path, is_ours: bool) -> Figures:
    with running(*tokenizing()) as python:
        time.sleep(0.1)
        command = ours(folder, "--no-inline") if is_ours else py_spy(folder, "--native")
        with running(*command, "-p", python.pid) as profiler:
            python.wait()
            _, profiler.returncode, usage = os.wait4(profiler.pid, 0)
    samples = folded(folder / "ours").total() if is_ours else spied(folder).total()
    return {"us": 1e6 * (usage.ru_utime + usage.ru_stime) / samples}


def compare(title: str, peer: str, own: Counter[str], theirs: Counter[str]) -> None:
    heading(title, "Function", "tperf %", f"{peer} %")
    for name in dict.fromkeys(name for counts in (own, theirs) for name, _ in counts.most_common(4)):
        row(f"`{name}`", *(f"{100 * counts[name] / counts.total():.1f}" for counts in (own, theirs)))


def share_of_whole(path: Path, is_in_language: str) -> tuple[float, Counter[str]]:
    """Of the samples that have such a frame or a marker for one: those with no marker, and the innermost frames."""
    leaves: Counter[str] = Counter()
    marked = 0
    for stack, count in folded(path, "--lines").items():
        frames = [frame for frame in stack if re.search(is_in_language, frame)]
        if any(frame.startswith("[unread") for frame in stack) or (frames and is_marker(stack[0])):
            marked += count
        elif frames:
            leaves[frames[-1].partition("  ")[0]] += count
    return 100 * leaves.total() / (leaves.total() + marked), leaves


def compiling(folder: Path) -> Command:
    """javac, on its own source."""
    java = paths.RIGS / "peers/lib/jvm"
    with zipfile.ZipFile(java / "lib/src.zip") as archive:
        names = [name for name in archive.namelist() if name.startswith("jdk.compiler/") and name.endswith(".java")]
        archive.extractall(folder, names)
    (folder / "sources").write_text("\n".join(str(folder / name) for name in names))
    (folder / "javac").symlink_to(java / "bin/javac")
    return (folder / "javac", "-J-XX:-UsePerfData", "-nowarn", "-d", folder / "classes", "--patch-module",
            f"jdk.compiler={folder}/jdk.compiler", f"@{folder}/sources")


def by_flight_recorder(folder: Path, command: Command) -> Counter[str]:
    run(command[0], f"-J-XX:StartFlightRecording=settings=profile,filename={folder}/flight.jfr", *command[1:])
    printed = run(paths.RIGS / "peers/lib/jvm/bin/jfr", "print", "--json", "--stack-depth", 1,
                  "--events", "jdk.ExecutionSample",
                  folder / "flight.jfr").stdout
    methods = (event["values"]["stackTrace"]["frames"][0]["method"] for event in json.loads(printed)["recording"]["events"])
    return Counter(f"{method['type']['name'].replace('/', '.')}.{method['name']}" for method in methods)


def runtimes(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder = works["python3"].folder
    heading("Python and Java", "Figure", "tperf", "py-spy", "Ratio", "Target")
    cost = in_turn(options.runs, ours=functools.partial(attached_cost, folder, True),
                   theirs=functools.partial(attached_cost, folder, False))
    row("µs of CPU a sample of Python at 1 kHz, with start and stop", cost["ours"].show("us"), cost["theirs"].show("us"),
        f"1/{cost['theirs'].median('us') / cost['ours'].median('us'):.1f}",
        target(cost["ours"].median("us") / cost["theirs"].median("us"), at_most="1/10"))
    slowed = slowdowns(options.runs, ours=ours(folder, "--capture", "bpf"), theirs=py_spy(folder, "--native"))
    row("Python held up, % of its time", f"{slowed['ours']:.1f}", f"{slowed['theirs']:.1f}",
        f"{slowed['ours'] / slowed['theirs']:.2f}", target(slowed["ours"] / slowed["theirs"], at_most=0.1))
    run(*ours(folder), "--", *tokenizing())
    whole, python_leaves = share_of_whole(folder / "ours", r"\.py:\d+$|  <.*>:\d+$")
    row("Samples with every Python frame, %", f"{whole:.2f}", "", "", target(whole, at_least=99))
    javac = compiling(folder)
    tperf("record", "-o", folder / "ours", "--", *javac)
    whole, java_leaves = share_of_whole(folder / "ours", r"\.java:\d+$")
    row("Samples with every Java frame on javac, %", f"{whole:.2f}", "", "", target(whole, at_least=97))
    memory = under_producer(Work(folder, javac), 1000)
    peak_mb = memory["peak_mb"] + memory["helper_mb"]
    row("Peak MB on javac, with the helper", f"{peak_mb:.0f}", "", "", target(peak_mb, at_most=96))

    run(*py_spy(folder), "--", *tokenizing(), status=None)
    theirs: Counter[str] = Counter()
    for stack, count in spied(folder).items():
        theirs[stack.rpartition(";")[2].partition(" (")[0]] += count
    plain: Counter[str] = Counter()
    for name, count in python_leaves.items():
        plain[name.rpartition(".")[2]] += count
    compare("The hottest Python functions", "py-spy", plain, theirs)
    compare("The hottest Java methods", "Flight Recorder", java_leaves, by_flight_recorder(folder, javac))
