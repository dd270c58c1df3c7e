"""One run of a piece of work: alone, under a linux.perf producer, or under perf."""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from test.bench.table import Figures
from test.rigs import paths
from test.rigs.processes import children, cpu_seconds, running, status_number, words_of
from test.rigs.service import Service, sampling
from test.rigs.trace import Trace, is_marker
from test.rigs.workloads import compiler_command, program, python_command

Command = tuple[object, ...]
# A stripped program has no name for its root, so the frames next to it count too.
ROOTS = re.compile(r" (_start|__libc_start_main\w*|start_thread|_dl_start\w*)\b")


class Work(NamedTuple):
    """A work for the daemon is started by a name in `folder`, which is what a session's scope matches."""
    folder: Path
    command: Command


def linked(folder: Path, command: list[str]) -> Command:
    link = folder / Path(command[0]).name
    link.symlink_to(command[0])
    return (link, *command[1:])


def make_works(folder: Path) -> dict[str, Work]:
    """Each takes a second or two."""
    python, compiler = linked(folder, python_command(1000)), linked(folder, compiler_command(folder, 16))
    (folder / "unit.c").write_text("#include <stdio.h>\nint main(void) { return puts(\"\"); }\n")
    (folder / "Makefile").write_text(f"all: {' '.join(f'{i}.none' for i in range(60))}\n%.none:\n"
                                     "\t@gcc -O2 -c unit.c -o /dev/null\n")
    commands = {"python3": (*python, 25), "cc1plus": compiler,
                "g++": ("g++", "-O2", "-DSTAGES=10", "-c", paths.WORKLOADS / "templates.cc", "-o", "/dev/null"),
                "threads": (program(folder, source="crowd.c"), 1, 64, 1000, 250000),
                "build": ("make", f"-j{os.cpu_count()}")}
    return {name: Work(folder, command) for name, command in commands.items()}


def timed(command: Command, folder: Path) -> Figures:
    start = time.monotonic()
    with running(*command, cwd=folder) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
    assert status == 0, command
    return {"wall": time.monotonic() - start, "cpu": usage.ru_utime + usage.ru_stime}


def noting_peak(folder: Path) -> Command:
    """A wrapper. The peak that wait4 gives for our own child is never below ours."""
    return "/usr/bin/time", "-f", "%M", "-o", folder / "peak"


def noted_peak_mb(folder: Path) -> float:
    return int((folder / "peak").read_text()) / 1024


def ring_kb(pid: int, field: str) -> int:
    blocks = re.findall(rf"(?:\[perf_event\]|bpf-map)\n(?:.*\n)*?{field}: +(\d+)", Path(f"/proc/{pid}/smaps").read_text())
    return sum(int(size) for size in blocks)


def memory_of(pid: int) -> Figures:
    return {"peak_mb": (status_number(pid, "VmHWM") - ring_kb(pid, "Rss")) / 1024,
            "locked_mb_each": ring_kb(pid, "Size") / 1024 / len(os.sched_getaffinity(0)),
            "helper_mb": sum(status_number(child, "VmHWM") for child in children(pid)) / 1024}


def count_whole(trace: Trace) -> int:
    """Another producer names no root of a thread, and marks failure in its own way."""
    return sum(count for stack, count in trace.stacks.items() if not is_marker(stack[0]) and "ERROR" not in stack[0])


def under_producer(work: Work, hz: int, producer: Path | None = None, options: str = "",
                   earlier_sessions: int = 0) -> Figures:
    config = sampling(f'target_cmdline: "{work.folder}/*"', f"frequency: {hz}", options=f"inline_frames=off {options}")
    with Service(work.folder, producer=producer).start() as service:
        pid = service.producer.pid
        idle = cpu_seconds(pid)
        for _ in range(earlier_sessions):
            with service.session(config, buffer_kb=262144) as session:
                timed(work.command, work.folder)
                session.stop()
        with service.session(config, buffer_kb=262144) as session:
            before = cpu_seconds(pid)
            ran = timed(work.command, work.folder)
            busy = cpu_seconds(pid) - before + sum(cpu_seconds(child) for child in children(pid))
            memory = memory_of(pid)
            session.stop()
        service.producer.terminate()
        _, service.producer.returncode, usage = os.wait4(pid, 0)
    trace = Trace(session.path)
    samples, whole, size = max(trace.samples, 1), max(count_whole(trace), 1), session.path.stat().st_size
    lost = trace.problems.get("perf_cpu_lost_records", 0) + trace.problems.get("perf_samples_skipped_dataloss", 0)
    session.path.unlink()
    return {**memory, "us": 1e6 * (usage.ru_utime + usage.ru_stime - idle) / whole,
            "running_us": 1e6 * busy / whole, "share": 100 * busy / ran["wall"] / len(os.sched_getaffinity(0)),
            "delivered": 100 * samples / (ran["cpu"] * hz), "whole": 100 * whole / samples, "lost": lost,
            "bytes": size / samples, "all_us": 1e6 * (usage.ru_utime + usage.ru_stime), "stacks": whole}


def in_later_session(work: Work, hz: int) -> Figures:
    """What a daemon's second session adds to its first."""
    one, two = (under_producer(work, hz, earlier_sessions=count) for count in (0, 1))
    return {**two, "us": (two["all_us"] - one["all_us"]) / two["stacks"]}


def perf_record(hz: int, stack_bytes: int, output: object) -> Command:
    return ("perf", "record", "-q", "-N", "-B", "-e", "cpu-clock", "-F", hz, "-m", 4096, "-o", output,
            "--call-graph", f"dwarf,{stack_bytes}")


def recorded_by_perf(work: Work, hz: int, output: Path) -> tuple[float, float]:
    """The CPU seconds of perf and of the work. It starts the work itself, since after a shell's fork and exec it
    often fails to unwind."""
    with running(*perf_record(hz, 8192, output), "--", *work.command, cwd=work.folder) as perf:
        os.waitid(os.P_PID, perf.pid, os.WEXITED | os.WNOWAIT)
        own = cpu_seconds(perf.pid)
        _, perf.returncode, usage = os.wait4(perf.pid, 0)
    return own, usage.ru_utime + usage.ru_stime - own


def under_perf(work: Work, hz: int) -> Figures:
    """With its default copy of 8 KiB, which is its cheapest."""
    data, text = work.folder / "perf.data", work.folder / "perf.txt"
    own_seconds, work_seconds = recorded_by_perf(work, hz, data)
    with open(text, "w") as file, subprocess.Popen(
            words_of((*noting_peak(work.folder), "perf", "script", "--no-inline", "-F", "ip,sym", "-i", data)),
            stdout=file, stderr=subprocess.DEVNULL) as script:
        _, script.returncode, usage = os.wait4(script.pid, 0)
    stacks = [block for block in text.read_text(errors="replace").split("\n\n") if block.strip()]
    whole = max(sum(bool(ROOTS.search(block)) for block in stacks), 1)
    seconds, size = own_seconds + usage.ru_utime + usage.ru_stime, data.stat().st_size
    data.unlink()
    return {"sample_us": 1e6 * seconds / len(stacks), "bytes": size / len(stacks),
            "delivered": 100 * len(stacks) / (work_seconds * hz), "whole": 100 * whole / len(stacks),
            "peak_mb": noted_peak_mb(work.folder)}
