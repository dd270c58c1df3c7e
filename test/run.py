"""Runs a suite of tests: python3 -m test.run OUT_FOLDER SUITE [GLOB]... tools/test calls it."""

import fnmatch
import functools
import importlib
import os
import re
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

from test.rigs import cases, host, paths, sanitizers
from test.rigs.stalls import Stalls, TooFewSamples

# The modules of each suite.
SUITES: dict[str, list[str]] = {
    "default": ["e2e/test_*"], "unit": [], "guest": ["guest/test_*"], "html": ["ui/test_html"],
    "ui": ["ui/test_*"], "package": ["package/test_*"], "seeds": ["fuzz/test_seeds"],
    "fuzz": ["fuzz/test_search"], "soak": ["soak/test_*"], "races": ["e2e/test_*"],
    "without-bpf": ["e2e/test_*"], "runtimes": ["runtimes/test_*"], "sweeps": ["e2e/test_*"],
    "truth": ["truth/test_*"],
}

# The end-to-end tests that are too slow for the others' suites.
SWEEPS = [
    "faults.each_allocation_of_a_trace_fails_in_turn",
    "faults.a_thousand_starts_and_stops",
    "heapprofd.each_allocation_of_a_profile_fails_in_turn",
]

# The end-to-end tests of the suite "races". Between them, they take each way in which the loop thread
# and the unwinder hand work to each other, and none needs the speed of a release build.
RACES = [
    "totals.every_flush_balances",
    "python.every_caller_and_line",
    "stop.forks_execs_and_threads",
    "service.a_snapshot_has_the_samples_so_far",
    "service.it_waits_for_the_service_and_outlives_it",
    "service.a_refusal_spares_other_instances",
    "service.a_slow_unwind_stops_neither_the_rings_nor_the_answers",
    "config.clearing_the_unwinders_state",
    "config.max_enqueued_footprint",
    "faults.a_stop_that_cannot_wait_for_the_unwinder",
    "faults.a_helper_that_is_killed_costs_no_stack",
    "faults.a_consumer_that_is_killed",
    "faults.a_producer_that_is_terminated_drains",
    "processes.fork_without_exec",
    "processes.stacks_before_and_after_an_exec",
    "processes.libraries_that_take_turns_at_one_address",
    "privilege.neither_stack_bytes_nor_kernel_addresses_get_out",
    "privilege.a_jit_map_must_be_the_processs_own",
    "record.a_command_with_the_defaults",
    "record.a_signal_leaves_a_readable_trace",
    "record.off_cpu_weighs_by_time",
    "heap.libraries_in_turn_at_one_address",
    "heap.the_peak_and_dumps_in_between",
    "heapprofd.running_and_new_processes",
    "heapprofd.continuous_dumps_survive_clearing_of_state",
    "heapprofd.a_killed_process_gets_its_last_dump",
    "heapprofd.a_stop_that_cannot_wait_for_the_unwinder",
]

# Too few samples say nothing of our code if the machine was stalled, so that run is void and the test runs again.
MOST_RUNS = 4
# What these find by chance may not come again.
SEARCHES = "fuzz", "soak"


class Outcome(NamedTuple):
    name: str
    verdict: str  # ok, FAIL, skip or void.
    detail: str = ""


def run_unit_program(program: Path) -> Iterator[Outcome]:
    result = subprocess.run([program], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                            errors="replace", env={**os.environ, "CMOCKA_MESSAGE_OUTPUT": "TAP"})
    lines = re.findall(r"^(ok|not ok) \d+ - (\w+)", result.stdout, re.MULTILINE)
    for verdict, name in lines:
        is_ok = verdict == "ok"
        yield Outcome(f"{program.name}.{name}", "ok" if is_ok else "FAIL", "" if is_ok else result.stdout)
    if not lines or (result.returncode and all(verdict == "ok" for verdict, _ in lines)):
        yield Outcome(program.name, "FAIL", f"exit status {result.returncode}\n{result.stdout}")


def run_once(name: str, function: Callable[[Path], object], is_last: bool) -> Outcome:
    started, stalls = time.monotonic(), Stalls()
    with tempfile.TemporaryDirectory(prefix="tperf-") as folder:
        os.chmod(folder, 0o755)
        try:
            with sanitizers.watched(), stalls:
                figures = function(Path(folder))
        except sanitizers.Finding as reports:
            return Outcome(name, "FAIL", f"a sanitizer reported:\n{reports}")
        except cases.CannotRun as reason:
            return Outcome(name, "FAIL" if os.environ.get("CI") else "skip", f"cannot run: {reason}")
        except Exception as error:
            if isinstance(error, TooFewSamples) and stalls.count and not is_last:
                return Outcome(name, "void", f"the host stalled a CPU: {error!r:.300}")
            return Outcome(name, "FAIL", traceback.format_exc(limit=-3))
    return Outcome(name, "ok", f"({time.monotonic() - started:.1f} s) {figures or ''}")


def run_function(name: str, function: Callable[[Path], object], most_runs: int) -> Iterator[Outcome]:
    for number in range(1, most_runs + 1):
        outcome = run_once(name, function, number == most_runs)
        yield outcome
        if outcome.verdict != "void":
            return


def list_functions(suite: str) -> Iterator[tuple[str, Callable[[Path], object]]]:
    for pattern in SUITES[suite]:
        for path in sorted((paths.ROOT / "test").glob(f"{pattern}.py")):
            module = importlib.import_module(f"test.{path.parent.name}.{path.stem}")
            for name, function in vars(module).items():
                if not name.startswith("test_"):
                    continue
                for label, arguments in getattr(function, "variants", {"": ()}).items():
                    full = f"{path.stem[5:]}.{name[5:]}" + (f"[{label}]" if label else "")
                    yield full, functools.partial(cases.call, function, arguments)


def run_suite(suite: str, globs: list[str]) -> Iterator[Outcome]:
    def is_wanted(name: str) -> bool:
        return not globs or any(fnmatch.fnmatch(name, f"*{glob}*") for glob in globs)

    if suite in ("default", "unit"):
        for source in sorted(paths.ROOT.glob("src/**/*_unittest.c")):
            if is_wanted(source.stem):
                yield from run_unit_program(paths.OUT / "unittests" / source.stem)
    functions = {name: function for name, function in list_functions(suite) if (name in SWEEPS) == (suite == "sweeps")}
    if suite == "races":
        functions = {name: function for name, function in functions.items() if name.partition("[")[0] in RACES}
        for name in set(RACES) - {name.partition("[")[0] for name in functions}:
            yield Outcome(name, "FAIL", "there is no such test; correct RACES in test/run.py")
    if suite == "without-bpf":
        functions = {name: function for name, function in functions.items() if not name.startswith("bpf")}
    for name in filter(is_wanted, functions):
        yield from run_function(name, functions[name], 1 if suite in SEARCHES else MOST_RUNS)


def main(out: str, suite: str, *globs: str) -> int:
    host.standardize()
    paths.choose_build(Path(out))
    counts = {"ok": 0, "FAIL": 0, "skip": 0, "void": 0}
    failures = []
    for outcome in run_suite(suite, list(globs)):
        counts[outcome.verdict] += 1
        print(f"{outcome.verdict:4} {outcome.name} {outcome.detail}".rstrip(), flush=True)
        if outcome.verdict == "FAIL":
            failures.append(outcome)
    # The end of a long log is often all that is kept.
    for outcome in failures:
        cause = re.search(r"^[\w.]*(Error|Expired|TooFewSamples)\b.*", outcome.detail, re.MULTILINE)
        print(f"failed: {outcome.name} {(cause[0] if cause else outcome.detail)[:400]}")
    if counts["void"]:
        print(f"{counts['void']} runs had too few samples in a stall of the machine, and were repeated")
    if counts["skip"]:
        print(f"{counts['skip']} could not run")
    print(f"{counts['ok']} passed, {counts['FAIL']} failed")
    return int(counts["FAIL"] > 0 or counts["ok"] == 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
