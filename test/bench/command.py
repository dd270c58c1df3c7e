"""What the whole of `tperf record` costs: its start, its helpers and its summary too."""

import argparse
import contextlib
import ctypes
import functools
import os
import re
import resource
import shutil
import subprocess
from pathlib import Path
from typing import Iterator

from test.bench.measure import Command, Work, noted_peak_mb, noting_peak
from test.bench.table import Figures, heading, in_turn, row, target
from test.rigs import paths
from test.rigs.processes import LIBC, run, running, wait_until

PR_SET_CHILD_SUBREAPER = 36
CEPH = paths.RIGS / "ceph"


@contextlib.contextmanager
def counting_cpu() -> Iterator[Figures]:
    """Sets "ms" to the CPU time of the processes that end inside, and of those that they leave behind."""
    def used_ms() -> float:
        return 1000 * sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def children() -> set[int]:
        return set(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))

    earlier, figures = children(), {"ms": -used_ms()}
    LIBC.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
    yield figures
    while orphans := children() - earlier:
        os.waitpid(orphans.pop(), 0)
    LIBC.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0), 0, 0, 0)
    figures["ms"] += used_ms()


def cost_of(profiler: Command, work: Work) -> tuple[float, str]:
    """Its milliseconds of CPU time, and what it printed. A shell tells how much was the work's."""
    with counting_cpu() as figures:
        log = run(*profiler, "--", "bash", "-c", '"$@"; times >used', "bash", *work.command, cwd=work.folder).stderr
    times = re.findall(r"(\d+)m([\d.]+)s", (work.folder / "used").read_text())
    return figures["ms"] - 1000 * sum(60 * int(minutes) + float(seconds) for minutes, seconds in times), log


@contextlib.contextmanager
def own_cache(folder: Path) -> Iterator[None]:
    """It starts empty."""
    usual, os.environ["XDG_CACHE_HOME"] = os.environ["XDG_CACHE_HOME"], str(folder / "own-cache")
    (folder / "own-cache").mkdir()
    yield
    os.environ["XDG_CACHE_HOME"] = usual
    shutil.rmtree(folder / "own-cache")


def under_tperf(work: Work, hz: int) -> Figures:
    with own_cache(work.folder):
        (empty_ms, _), (ms, log) = (cost_of((paths.OUT / "tperf", "record", "-F", hz), work) for _ in range(2))
    kept, lost = map(int, re.findall(r"Kept (\d+) samples and lost \D*(\d+)", log)[0])
    return {"ms": ms, "empty_ms": empty_ms, "lost": lost, "bytes": (work.folder / "tperf.pftrace").stat().st_size / kept}


def under_samply(work: Work, hz: int) -> Figures:
    """With names, as ours has. It takes a missing PMU for missing rights, unless it reads a low setting."""
    (work.folder / "one").write_text("1")
    return {"ms": cost_of(("unshare", "-m", "sh", "-c", 'mount --bind one /proc/sys/kernel/perf_event_paranoid && exec "$@"',
                           "sh", paths.RIGS / "samply/bin/samply", "record", "-s", "--unstable-presymbolicate", "-r", hz),
                          work)[0]}


def command(works: dict[str, Work], options: argparse.Namespace) -> None:
    heading("Beside samply", "Work", "Hz", "samply ms", "tperf ms", "Ratio", "Target", "With an empty cache, ms", "Ratio",
            "Target", "Bytes a sample", "Target", "Lost")
    for name in "g++", "python3", "build":
        for hz in 100, 1000, 10000:
            ours, theirs = in_turn(options.runs, ours=functools.partial(under_tperf, works[name], hz),
                                   theirs=functools.partial(under_samply, works[name], hz)).values()
            warm, empty = (ours.median(key) / theirs.median("ms") for key in ("ms", "empty_ms"))
            row(name, hz, theirs.show("ms", ".0f"), ours.show("ms", ".0f"), f"{warm:.2f}", target(warm, at_most="1/3"),
                ours.show("empty_ms", ".0f"), f"{empty:.2f}", target(empty, at_most="1/2"), f"{ours.median('bytes'):.0f}",
                target(ours.median("bytes"), at_most=60) if (name, hz) == ("g++", 1000) else "", f"{ours.sum('lost'):.0f}")


def making_a_store(folder: Path) -> Command:
    """Ceph's storage daemon, which has 381 MB of .debug_info. This opens no socket, and ends by itself."""
    shutil.rmtree(folder / "store", ignore_errors=True)
    (folder / "store").mkdir()
    libraries = ":".join(str(path) for pattern in ("lib/*-linux-gnu", "usr/lib/*-linux-gnu", "usr/lib/*-linux-gnu/ceph")
                         for path in CEPH.glob(pattern))
    return (next(CEPH.glob("lib/*-linux-gnu/ld-linux*")), "--library-path", libraries, CEPH / "usr/bin/ceph-osd", "--mkfs",
            "-c", "/dev/null", "--no-mon-config", "-i", 0, "--fsid", "11111111-1111-1111-1111-111111111111",
            "--osd-data", folder / "store", "--run-dir", folder / "store", "--bluestore-block-size", "1G",
            "--log-file", "/dev/null", "--admin-socket", "", "--keyring", "/dev/null")


def recording_of_ceph(folder: Path) -> Figures:
    """Ceph is not tperf's child, so that the peak is that of tperf or a helper."""
    path = folder / "ceph.pftrace"
    path.unlink(missing_ok=True)
    with running("sh", "-c", 'read -r _; exec "$@"', "sh", *making_a_store(folder), stdin=subprocess.PIPE) as ceph:
        record = paths.OUT / "tperf", "record", "-p", ceph.pid, "-o", path, "--symbol-dir", CEPH / "usr/lib/debug"
        with counting_cpu() as figures, running(*noting_peak(folder), *record) as recorder:
            wait_until(path.exists)
            assert ceph.stdin
            ceph.stdin.close()
            assert recorder.wait() == 0
        assert ceph.wait() == 0
    assert "BlueStore.cc:" in run(paths.OUT / "tperf", "report", "--lines", "-n", 0, path).stdout
    return {**figures, "peak_mb": noted_peak_mb(folder)}


def two_recordings_of_ceph(folder: Path) -> Figures:
    with own_cache(folder):
        return {f"{turn}_{name}": value for turn in ("first", "second") for name, value in recording_of_ceph(folder).items()}


def dwarf(works: dict[str, Work], options: argparse.Namespace) -> None:
    runs = in_turn(options.runs, all=functools.partial(two_recordings_of_ceph, works["g++"].folder))["all"]
    ratio = runs.median("second_ms") / runs.median("first_ms")
    heading("A program with 381 MB of DWARF", "Figure", "First recording", "Second", "Ratio", "Target")
    row("CPU ms", runs.show("first_ms", ".0f"), runs.show("second_ms", ".0f"), f"{ratio:.2f}", target(ratio, at_most="1/10"))
    row("Peak MB of the largest process", runs.show("first_peak_mb", ".0f"), runs.show("second_peak_mb", ".0f"), "",
        target(runs.median("first_peak_mb"), at_most=300))
