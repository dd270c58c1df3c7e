"""The events that can be sampled, and what their counts mean."""

import os

from test.rigs.cases import CannotRun, each
from test.rigs.host import KERNEL
from test.rigs.processes import run, running
from test.rigs.service import Service, sampling, source
from test.rigs.tperf import folded, record, tperf
from test.rigs.workloads import CHAIN, program


def test_a_hardware_event_may_have_its_name_in_libpfm(folder):
    """Without a PMU the kernel refuses the event, which is not the same as refusing its name."""
    known, unknown = (tperf("record", "-o", folder / "out", "-e", name, "--", "true", status=None)
                      for name in ("L1-dcache-load-misses", "L9-dcache-load-misses"))
    assert known.returncode == 0 or (known.returncode == 1 and "PMU lacks" in known.stderr), known.stderr
    assert unknown.returncode == 2 and "there is no event" in unknown.stderr


@each(inherited=("--inherit", "--unwind", "fp"), on_whole_cpus=("--unwind", "fp"))
def test_a_period_below_the_timers_floor_gives_the_true_time(folder, *flags):
    trace = record(folder, program(folder), "chain", 300, flags=("--period", 1000, *flags))
    assert "every 10000 ns" in trace.notes and "every 10000 ns" in trace.log, trace.log
    counted = trace.value("select sum(most) from (select max(value) as most from counter group by track_id)")
    assert counted >= 10000 * trace.totals["written"] > 0
    weights, samples = (folded(trace.path, "--weight", kind).total() for kind in ("event", "samples"))
    assert weights >= 9000 * samples, (weights, samples)
    if "--inherit" not in flags or KERNEL >= (6, 12):
        assert 240e6 < weights < 400e6, (weights, samples, trace.log)  # However many periods the timer missed.
    else:  # The kernel gives no count with the sample, so each weighs one period.
        assert weights == 10000 * samples < 400e6, (weights, samples, trace.log)


def totals_by_cpu(trace, name):
    return dict(trace.rows("select cpu, max(value) from counter c join perf_counter_track t on t.id = track_id "
                           f"where name = '{name}' group by cpu"))


def test_a_follower_with_no_event_and_an_empty_pmu_name_are_as_in_perfetto(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        trace = service.watch(sampling(f"target_pid: {target.pid}", extra='followers { name: "clock" }',
                                       timebase='frequency: 1000 raw_event { type: 1 pmu_name: "" }'), target.pid)
    trace.check(*CHAIN)
    assert sum(totals_by_cpu(trace, "clock").values()) > 0.25e9 and not trace.notes


def test_a_pmus_event_is_opened_on_the_cpus_that_sysfs_lists(folder):
    """We have no hybrid CPU, so sysfs claims that the software events are a PMU of the last CPU alone."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise CannotRun("it needs two CPUs")
    run("mkdir", "-p", folder / "devices/big")
    (folder / "devices/big/type").write_text("1\n")
    (folder / "devices/big/cpus").write_text(f"{cpus[-1]}\n")
    launcher = "unshare", "-m", "sh", "-c", f'mount --bind {folder}/devices /sys/bus/event_source/devices && exec "$0"'
    big = 'raw_event { pmu_name: "big" config: 0 }'
    with Service(folder, launcher=launcher).start() as service, running(program(folder), "chain") as target:
        trace = service.watch(source(f'timebase {{ poll_period_ms: 10 name: "timebase" {big} }}') + source(
            f'timebase {{ poll_period_ms: 10 }} followers {{ name: "some" {big} }} followers {{ name: "all" }}'),
            target.pid, 0.1)
    assert list(totals_by_cpu(trace, "timebase")) == cpus[-1:], trace.notes
    assert [cpu for cpu, total in totals_by_cpu(trace, "some").items() if total] == cpus[-1:]
    assert all(totals_by_cpu(trace, "all")[cpu] > 0.05e9 for cpu in cpus)
