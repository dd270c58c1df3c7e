"""Runs a suite of tests: python3 -m test.run OUT_FOLDER SUITE [GLOB]... tools/test calls it.

python3 -m test.run --suite-for GLOB... tells tools/test whether those tests need the rights and packages of "all"."""

import fnmatch
import functools
import importlib
import itertools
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

END_TO_END = "e2e/test_*"
# The modules of each suite.
SUITES: dict[str, list[str]] = {
    **dict.fromkeys(("default", "all", "asan", "races", "without-bpf", "sweeps"), [END_TO_END]),
    **dict.fromkeys(("runtimes", "oldest-newest"), ["runtimes/test_*"]),
    "unit": [], "guest": ["guest/test_*"], "html": ["ui/test_html"], "ui": ["ui/test_*"], "package": ["package/test_*"],
    "seeds": ["fuzz/test_seeds"], "fuzz": ["fuzz/test_search"], "soak": ["soak/test_*"], "truth": ["truth/test_*"],
    "portable": ["portable/test_*"], "others": ["others/test_*"],
}
# These take only the tests that `cases.suites` puts into them.
MARKED_SUITES = "default", "asan", "races", "without-bpf", "sweeps", "oldest-newest"

# Too few samples say nothing of our code if the machine was stalled, so that run is void and the test runs again.
MOST_RUNS = 4
# What these find by chance may not come again.
SEARCHES = "fuzz", "soak"


class Test(NamedTuple):
    name: str
    function: Callable[[Path], object] | None  # None for a program of unit tests.
    suites: set[str]


class Outcome(NamedTuple):
    name: str
    verdict: str  # ok, FAIL, skip or void.
    detail: str = ""


def run_unit_program(program: Path) -> Iterator[Outcome]:
    with host.empty_cache():
        result = subprocess.run([program], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                                errors="replace", env={**os.environ, "CMOCKA_MESSAGE_OUTPUT": "TAP"})
    lines = re.findall(r"^(ok|not ok) \d+ - (\w+)", result.stdout, re.MULTILINE)
    for verdict, name in lines:
        is_ok = verdict == "ok"
        yield Outcome(f"{program.name}.{name}", "ok" if is_ok else "FAIL", "" if is_ok else result.stdout)
    is_whole = lines and f"1..{len(lines)}" in result.stdout.splitlines()  # A skipped test has no such line.
    if not is_whole or (result.returncode and all(verdict == "ok" for verdict, _ in lines)):
        yield Outcome(program.name, "FAIL", f"exit status {result.returncode}\n{result.stdout}")


def run_once(name: str, function: Callable[[Path], object], is_last: bool) -> Outcome:
    started, stalls = time.monotonic(), Stalls()
    with tempfile.TemporaryDirectory(prefix="tperf-") as folder, host.empty_cache():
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
                return Outcome(name, "void", f"the host stalled a CPU, or the kernel moved pages: {error!r:.300}")
            return Outcome(name, "FAIL", traceback.format_exc(limit=-3))
    return Outcome(name, "ok", f"({time.monotonic() - started:.1f} s) {figures or ''}")


def run_function(name: str, function: Callable[[Path], object], most_runs: int) -> Iterator[Outcome]:
    for number in range(1, most_runs + 1):
        outcome = run_once(name, function, number == most_runs)
        yield outcome
        if outcome.verdict != "void":
            return


def list_functions(pattern: str) -> Iterator[Test]:
    for path in sorted((paths.ROOT / "test").glob(f"{pattern}.py")):
        module = importlib.import_module(f"test.{path.parent.name}.{path.stem}")
        for name, function in vars(module).items():
            if not name.startswith("test_"):
                continue
            name = f"{path.stem[5:]}.{name[5:]}"
            variants, marks = getattr(function, "variants", {"": ()}), getattr(function, "suites", {})
            for suite, labels in marks.items():
                if suite not in MARKED_SUITES or set(labels) - set(variants):
                    sys.exit(f"{name} is marked for a suite or a variant that does not exist: {suite} {labels}")
            for label, arguments in variants.items():
                yield Test(f"{name}[{label}]" if label else name, functools.partial(cases.call, function, arguments),
                           {suite for suite, labels in marks.items() if not labels or label in labels})


def list_unit_programs() -> Iterator[Test]:
    for source in sorted(paths.ROOT.glob("src/**/*_unittest.c")):
        yield Test(source.stem, None, {"default"})


def matches(test: Test, glob: str) -> bool:
    return fnmatch.fnmatch(test.name, f"*{glob}*")


def keep_outer_variants(tests: list[Test]) -> list[Test]:
    """The first and the last of each test."""
    groups = [list(group) for _, group in itertools.groupby(tests, lambda test: test.name.partition("[")[0])]
    return [test for group in groups for test in group[:1] + group[1:][-1:]]


def choose_tests(suite: str, globs: tuple[str, ...]) -> list[Test]:
    """A glob also finds the tests of the suite's modules that are marked for other suites, or for none."""
    tests = [test for pattern in SUITES[suite] for test in list_functions(pattern)
             if ("sweeps" in test.suites) == (suite == "sweeps")]
    if suite in ("default", "all", "unit"):
        tests = [*list_unit_programs(), *tests]
    if suite == "without-bpf":
        tests = [test for test in tests if not test.name.startswith("bpf")]
    for glob in globs:
        if not any(matches(test, glob) for test in tests):
            sys.exit(f"no test matches '{glob}'; tools/test --help lists the suites")
    if globs:
        return [test for test in tests if any(matches(test, glob) for glob in globs)]
    if suite == "all":
        tests = [test for test in tests if "default" not in test.suites]
        return keep_outer_variants(tests) if os.environ.get("TWO_VARIANTS") else tests
    return [test for test in tests if suite in test.suites or suite not in MARKED_SUITES]


def run_suite(suite: str, globs: tuple[str, ...]) -> Iterator[Outcome]:
    for test in choose_tests(suite, globs):
        if test.function:
            yield from run_function(test.name, test.function, 1 if suite in SEARCHES else MOST_RUNS)
        else:
            yield from run_unit_program(paths.OUT / "unittests" / test.name)


def print_suite_for(*globs: str) -> int:
    """The default suite, if it has every test that the globs find."""
    print("default" if all("default" in test.suites for test in choose_tests("default", globs)) else "all")
    return 0


def main(out: str, suite: str, *globs: str) -> int:
    host.standardize()
    paths.choose_build(Path(out))
    started = time.monotonic()
    counts = {"ok": 0, "FAIL": 0, "skip": 0, "void": 0}
    failures = []
    for outcome in run_suite(suite, globs):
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
    print(f"The suite {suite} took {time.monotonic() - started:.0f} s")
    print(f"{counts['ok']} passed, {counts['FAIL']} failed")
    return int(counts["FAIL"] > 0 or counts["ok"] == 0)


if __name__ == "__main__":
    sys.exit(print_suite_for(*sys.argv[2:]) if sys.argv[1] == "--suite-for" else main(*sys.argv[1:]))
