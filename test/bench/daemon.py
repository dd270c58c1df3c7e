"""What traced_perf costs under the service, beside perf and any other producer."""

import argparse
import functools
from typing import Callable

from test.bench.measure import Work, in_later_session, under_perf, under_producer
from test.bench.table import Figures, heading, in_turn, row, target

# By work and rate. The other rates and works are in the table of the whole command.
TARGETS = {("python3", 100): "1/50", ("cc1plus", 100): "1/13", ("python3", 10000): "1/15", ("cc1plus", 10000): "1/15"}


def daemon(works: dict[str, Work], options: argparse.Namespace) -> None:
    heading("Beside perf", "Work", "Hz", "Profiler", "µs a sample", "Of perf's", "Target", "Delivered %", "Whole %",
            "Peak MB", "Bytes a sample")
    for name, hz in TARGETS:
        work, is_fast = works[name], hz > 100
        measures: dict[str, Callable[[], Figures]] = {
            "tperf": functools.partial(under_producer, work, hz),
            **{str(path): functools.partial(under_producer, work, hz, path.resolve()) for path in options.producer},
            "perf": functools.partial(under_perf, work, hz)}
        if not is_fast:
            measures["tperf, a later session"] = functools.partial(in_later_session, work, hz)
        if (name, hz) == ("python3", 10000):
            measures["tperf, by perf's copy"] = functools.partial(under_producer, work, hz, options="capture=perf")
        results = in_turn(options.runs, **measures)
        for profiler, runs in results.items():
            cost = "sample_us" if profiler == "perf" else "running_us" if is_fast else "us"
            share = runs.median(cost) / results["perf"].median("sample_us")
            row(name, hz, profiler, runs.show(cost), "" if profiler == "perf" else f"1/{1 / share:.1f}",
                target(share, at_most=TARGETS[name, hz]) if profiler in ("tperf", "tperf, a later session") else "",
                runs.show("delivered", ".0f"),
                runs.show("whole"), runs.show("peak_mb", ".0f"), f"{runs.median('bytes'):.0f}")
