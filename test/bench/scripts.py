"""The targets for Ruby and PHP, with Ruby's beside rbspy in the same run."""

import argparse
import functools
import os
import time
from pathlib import Path

from test.bench.measure import Command, Work
from test.bench.runtimes import ours, slowdowns, spied
from test.bench.table import Figures, heading, in_turn, row, target
from test.rigs import paths
from test.rigs.processes import run, running
from test.rigs.tperf import folded
from test.rigs.workloads import composer_command, rubocop_command


def rbspy(folder: Path, *flags: object) -> Command:
    return (paths.RIGS / "rbspy/bin/rbspy", "record", "--silent", "-n", "-r", 1000, "-o", "collapsed", "-f",
            folder / "spied",
            "--raw-file", folder / "raw", *flags)


def attached_cost(folder: Path, is_ours: bool) -> Figures:
    with running(*rubocop_command(folder)) as ruby:
        time.sleep(0.2)
        with running(*(ours(folder, "-q") if is_ours else rbspy(folder)), "-p", ruby.pid) as profiler:
            ruby.wait()
            _, profiler.returncode, usage = os.wait4(profiler.pid, 0)
    samples = folded(folder / "ours").total() if is_ours else spied(folder).total()
    return {"us": 1e6 * (usage.ru_utime + usage.ru_stime) / samples}


def share_with_every_frame(folder: Path, command: list[str]) -> float:
    run(*ours(folder), "--", *command, env={**os.environ, "COMPOSER_ALLOW_SUPERUSER": "1"})
    stacks = folded(folder / "ours")
    return 100 * sum(count for stack,
                     count in stacks.items() if not any(frame.startswith("[unread") for frame in stack)) / stacks.total()


def scripts(works: dict[str, Work], options: argparse.Namespace) -> None:
    folder = works["python3"].folder
    heading("Ruby and PHP", "Figure", "tperf", "rbspy", "Ratio", "Target")
    for name, command in ("Ruby frame on RuboCop", rubocop_command(folder)), \
            ("PHP frame on Composer", composer_command(folder, 50)):
        whole = share_with_every_frame(folder, command)
        row(f"Samples with every {name}, %", f"{whole:.2f}", "", "", target(whole, at_least=99))
    cost = in_turn(options.runs, ours=functools.partial(attached_cost, folder, True),
                   theirs=functools.partial(attached_cost, folder, False))
    ratio = cost["ours"].median("us") / cost["theirs"].median("us")
    row("µs of CPU a sample of RuboCop at 1 kHz, with start and stop", cost["ours"].show("us"), cost["theirs"].show("us"),
        f"{ratio:.2f}", target(ratio, at_most=0.1))
    slowed = slowdowns(options.runs, ("/usr/bin/ruby", paths.WORKLOADS / "pauses.rb"), ours=ours(folder),
                       theirs=rbspy(folder))
    ratio = slowed["ours"] / slowed["theirs"]
    row("Ruby held up, % of its time", f"{slowed['ours']:.1f}", f"{slowed['theirs']:.1f}", f"{ratio:.2f}",
        target(ratio, at_most=0.1))
