"""The capture by stopping where it is weakest: programs that notice a tracer, or that make a call every few microseconds."""

import re

from test.e2e.test_stop import printed_counts
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.conditions import conditions
from test.rigs.stalls import check_enough
from test.rigs.tperf import record_with, tperf
from test.rigs.workloads import CHAIN, CUT_CALLS, program
from test.truth.judge import SHARE_POINTS, TOTAL_PERCENT

CONFINED = conditions(("confined",))
each_load = each(**{label: (condition,) for label, condition in CONFINED.items()})


def record(folder, condition, *arguments):
    with condition.load():
        return record_with(condition.tperf(folder, "record")[:-1], folder, *arguments)


@each(**{f"{mode}-{label}": (mode, condition) for mode in CUT_CALLS for label, condition in CONFINED.items()})
def test_no_call_is_cut(folder, mode, condition):
    trace = record(folder, condition, "-F", 2000, "--", program(folder, source="calls_cut.c"), mode, 2000)
    broken, calls = printed_counts(trace)
    assert not broken and calls, trace.log
    check_enough(trace.samples, 20, trace.describe())
    return f"{calls} calls, {trace.samples} samples"


def check_children(folder, condition, *operands):
    """A child is always about to end. The run is so long that chance does not decide."""
    trace = record(folder, condition, "--", program(folder, source="touchy.c"), "has_children", 60000, *operands)
    interruptions, count = printed_counts(trace)
    assert interruptions < count / 1000, trace.log
    check_enough(trace.count("has_children", "work"), 0.6 * trace.samples, trace.describe())
    return f"{interruptions} of {count}"


@each_load
def test_an_ignored_sigchld_cuts_under_one_wait_in_a_thousand(folder, condition):
    return check_children(folder, condition)


@each_load
def test_so_does_that_of_a_large_fork(folder, condition):
    return check_children(folder, condition, 16)


@each_load
def test_a_leak_check_never_fails(folder, condition):
    script = f"for i in $(seq 500); do {program(folder, '-fsanitize=address')} chain 3 || echo failed; done"
    trace = record(folder, condition, "-F", 2000, "--", "env", "ASAN_OPTIONS=detect_leaks=1", "sh", "-c", script)
    assert "failed" not in trace.log.split(), trace.log
    check_enough(trace.count(*CHAIN), 1500, trace.describe())


@each_load
def test_frequent_calls_have_the_shares_that_bpf_gives(folder, condition):
    def shares(trace):
        return {name: round(100 * trace.count(name) / trace.samples, 1)
                for name in ("after_call", "before_call", "brief_call", "long_call", "give_way")}

    command = "--", program(folder, source="touchy.c"), "calls"
    by_stopping = shares(record(folder, condition, *command, 12000))
    with condition.load():
        by_bpf = shares(record_with((paths.OUT / "tperf",), folder, "--capture", "bpf", "-o", "tperf.pftrace",
                                    *command, 4000))
    points = max(abs(by_stopping[name] - by_bpf[name]) for name in by_bpf)
    assert points <= SHARE_POINTS, (by_stopping, by_bpf)
    return f"{points:.1f} pt"


@each_load
def test_short_waits_between_long_ones_keep_their_count(folder, condition):
    trace = record(folder, condition, "--off-cpu", "--", program(folder, source="touchy.c"), "naps", 5000, 300, 10, 30000)
    text = tperf("report", trace.path).stdout
    for name in "nap", "other_nap":
        true = int(re.search(rf"^{name} (\d+)", trace.log, re.MULTILINE)[1])
        row = re.search(rf"% +[\d.]+ m?s +(\d+) .*  {name}  ", text)
        assert row and abs(int(row[1]) - true) <= true * TOTAL_PERCENT / 100, f"{name} had {true}\n{text}"
