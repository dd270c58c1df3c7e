"""Why threads wait, who ends their waits, and which stretches and waits are the slowest."""

import re

from test.e2e.test_config import WITH_TRACEFS
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.service import Service
from test.rigs.stalls import check_enough
from test.rigs.tperf import confined, folded, record, record_with, tperf
from test.rigs.workloads import line_marked, program

EACH_CAPTURE = {capture: capture for capture in ("bpf", "perf", "stop")}
REASONS = {"on_lock": "lock", "on_socket": "network", "on_timer": "sleep"}


def waiters(folder, *flags):
    return program(folder, "-g", *flags, source="waiters.c")


def report(trace, *flags, **options):
    return tperf("report", *flags, trace.path, **options).stdout


def seconds_of(trace, *frames, flags=()):
    """The first of the frames may be a reason."""
    stacks = folded(trace.path, "--group", "reason", *flags)
    return sum(weight for stack, weight in stacks.items() if set(frames) <= set(stack)) / 1e9


def printed_seconds(trace):
    return {name: int(us) / 1e6 for name, us in re.findall(r"^(\w+) (\d+)$", trace.log, re.MULTILINE)}


def check_reasons(trace):
    """A wait may end with some time in the run queue."""
    for function, reason in REASONS.items():
        right = seconds_of(trace, reason, function)
        others = seconds_of(trace, function) - right - \
            sum(seconds_of(trace, part, function) for part in ("running", "run queue"))
        assert right > 0.15 and others < 1e-6, (function, right, others, report(trace))
    assert seconds_of(trace, "idle", "pool_worker") > 0.99 * seconds_of(trace, "pool_worker") > 4, report(trace)


@suites("default", only=["confined"])
@each(**EACH_CAPTURE, confined="confined", linked_statically=("bpf", "-static"))
def test_each_wait_has_its_reason(folder, capture, *flags):
    launcher = confined(folder) if capture == "confined" else (paths.OUT / "tperf",)
    trace = record_with(launcher, folder, "--wall", "--capture", capture.replace("confined", "auto"), "--",
                        waiters(folder, *flags), "reasons", 800)
    check_reasons(trace)
    assert not trace.problems
    first_row = re.search(r"Waits for locks\n(.*)", trace.log)[1]
    assert f"on_lock  waiters.c:{line_marked('waiters.c', 'lock')}  in pthread_mutex_lock" in first_row, trace.log
    assert re.search(r"^Idle.* on 8 threads, as in pool_worker", trace.log, re.MULTILINE), trace.log
    assert ("woken by hold_ledger" if capture == "bpf" else "CAP_BPF") in trace.log, trace.log


def test_under_the_service_too(folder):
    with Service(folder).start() as service:
        trace = service.launch(waiters(folder), "reasons", 800, options="wall=on")
    check_reasons(trace)
    assert seconds_of(trace, "hold_ledger", flags=("--wakers", "--function", "on_lock")) > 0.15


@each(bpf="bpf", perf="perf")
def test_a_wait_for_a_disk(folder, capture):
    """The checkout is on one, and the temporary folder need not be."""
    place = paths.ROOT / "out"
    trace = record(folder, "env", "-C", place, waiters(folder), "reasons", 500, flags=("--off-cpu", "--capture", capture))
    (place / "written").unlink()
    assert seconds_of(trace, "disk", "on_disk") > \
        0.8 * (seconds_of(trace, "on_disk") - seconds_of(trace, "run queue", "on_disk")) > 0


@each(**EACH_CAPTURE)
def test_waiting_for_a_cpu_is_a_wait_of_its_own(folder, capture):
    script = f"for i in 1 2; do {program(folder)} chain 400 & done; wait"
    trace = record(folder, "taskset", "-c", 0, "sh", "-c", script, flags=("--off-cpu", "--capture", capture))
    assert seconds_of(trace, "run queue", "spin") == seconds_of(trace, "spin") > 0.6, report(trace)


@each(**EACH_CAPTURE)
def test_sql_weighs_each_reason_as_we_do(folder, capture):
    trace = record(folder, waiters(folder), "reasons", 500, flags=("--wall", "--capture", capture))
    query = re.search(r"```sql\n(.*?)```", (paths.ROOT / "docs/guide.md").read_text(), re.DOTALL)[1]
    sums = {}
    for reason, _, seconds in trace.rows(query):
        sums[reason] = sums.get(reason, 0) + seconds
    for reason in "lock", "network", "sleep", "idle":
        assert abs(sums[reason] - seconds_of(trace, reason)) < 1e-3, (reason, sums)
    steps = "select value - lag(value) over (partition by track_id order by id) as step from counter"
    assert not trace.value(f"select count(*) from ({steps}) where step < 0")


@suites("default")
def test_callers_that_share_a_wrapper_stay_apart(folder):
    text = record(folder, waiters(folder), "wrapper", 600, flags=("--off-cpu",)).log
    assert re.search(r"sleep +back_off .* on 4 threads\n.* from load_orders .*\n.* from load_user ", text), text


def test_a_waker_in_another_process(folder):
    trace = record(folder, waiters(folder), "relay", 1000, flags=("--off-cpu",))
    chosen = "--wakers", "--function", "wait_for_jobs"
    long, short = (seconds_of(trace, name, flags=chosen) for name in ("after_long_job", "after_short_job"))
    assert 0.76 < long < 0.95 and 0.17 < short < 0.3 and not seconds_of(trace, "[timer]", flags=chosen), (long, short)
    assert seconds_of(trace, "sleep", "[timer]", flags=("--wakers",)) > 0.95
    sleeper = max(trace.pids)
    assert {stack[-1] for stack in folded(trace.path, "--wakers", "--thread", sleeper) if "main" not in stack} == {"[timer]"}
    assert "after_long_job" in report(trace, "--wakers", "--tree")
    assert "no stack has" in tperf("report", "--wakers", "--function", "nobody", trace.path, status=1).stderr


def test_a_waker_out_of_scope_gives_no_stack(folder):
    script = f"{waiters(folder)} relay 3000 & echo $! >waiter; sleep 0.1; exec {paths.OUT}/tperf record --off-cpu -t 1s " \
             "--no-descendants -o out.pftrace -p $(cat waiter)"
    tperf("record", "-q", "-o", "outer.pftrace", "--wait", "--", "sh", "-c", script, cwd=folder)
    stacks = folded(folder / "out.pftrace", "--wakers")
    assert stacks[("[thread out of scope]",)] > 0.7e9 and all(len(stack) == 1 for stack in stacks), stacks
    assert not any("after_long_job" in stack for stack in folded(folder / "out.pftrace", "--weight", "samples"))


@suites("default")
def test_without_wake_ups_the_report_says_what_they_take(folder):
    trace = record(folder, waiters(folder), "relay", 200, flags=("--off-cpu", "--capture", "stop"))
    assert "CAP_BPF" in tperf("report", "--wakers", trace.path).stderr
    plain = record(folder, program(folder), "chain", 20)
    for flag in "--wakers", "--slowest":
        assert "record it with --wall" in tperf("report", flag, plain.path, status=1).stderr


@suites("default", only=["stop"])
@each(**EACH_CAPTURE)
def test_the_slowest_stretches_and_waits(folder, capture):
    trace = record(folder, waiters(folder), "requests", flags=("--wall", "--capture", capture, "-F", 1000))
    stretches, waits = report(trace, "--slowest").split("Longest waits")
    rows = re.findall(r"^ *([\d.]+)s +([\d.]+) ms  waiters \[\d+\] \(main\) .*slow_request", stretches, re.MULTILINE)
    assert len(rows) == 3 and all(float(ms) > 35 for _, ms in rows), stretches
    for start, _ in rows:
        inside = folded(trace.path, "--from", f"{float(start) + 0.005}s", "--to", f"{float(start) + 0.03}s", "-e", "on-cpu")
        assert inside and all("slow_request" in stack for stack in inside), (start, inside)
    assert 77 < float(re.search(r"([\d.]+) ms .* sleep: pause_between", waits)[1]) < 150 and "pool_worker" not in waits, \
        waits
    assert re.search(r"Stretches of work that stand far out.*slow_request", trace.log), trace.log
    assert re.search(r"Waits that stand far out.*pause_between", trace.log), trace.log


def test_a_timeline_skips_idle_threads_and_takes_a_function(folder):
    trace = record(folder, waiters(folder), "requests", flags=("--wall",))
    text = report(trace, "--timeline")
    assert "pause_between" in text and not re.search("pool_worker|futex|nanosleep", text), text
    rows = re.findall(r"s +([\d.]+) ms ", report(trace, "--timeline", "--function", "slow_request"))
    assert 3 <= len(rows) <= 9 and 100 < sum(map(float, rows)) < 200, rows


def test_a_thread_that_switches_often_has_few_samples_and_true_totals(folder):
    trace = record_with((paths.OUT / "tperf",), folder, "--off-cpu", "--capture", "bpf", "--", "taskset", "-c", 0,
                        waiters(folder), "rally", 2000)
    true = printed_seconds(trace)
    ours, theirs = seconds_of(trace, "rally"), true["await_quick"] + true["await_slow"]
    assert 0.9 < ours / theirs < 1.1, (ours, theirs)
    check_enough(true["waits"] * 1e6, 14000, trace.log)
    assert trace.samples < 14000, trace.log


@suites("default")
def test_a_cpu_profile_of_a_target_that_mostly_waits_says_so(folder):
    text = record(folder, "sh", "-c", f"{program(folder)} chain 50; sleep 0.5").log
    assert re.search(r"mostly waited: it ran for .* --wall", text), text


def test_a_tracepoints_fields(folder):
    trace = record_with((*WITH_TRACEFS, paths.OUT / "tperf"), folder, "-e", "syscalls:sys_enter_write", "--",
                        "dd", "if=/dev/zero", "of=/dev/null", "bs=1234", "count=3")
    lines = re.findall(r"syscalls:sys_enter_write: .*\bfd=1 buf=0x[0-9a-f]+ count=1234\b",
                       tperf("script", trace.path).stdout)
    in_trace = trace.value("select count(*) from slice join perf_sample using (ts) "
                           "where category = 'tracepoint' and extract_arg(arg_set_id, 'debug.count') = 1234")
    assert len(lines) == in_trace == 3 and not trace.problems, (lines, in_trace)
