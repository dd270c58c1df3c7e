"""A plain user at each level of kernel.perf_event_paranoid, and the kernel's limit on the rate."""

import re

from test.guest.test_arm64 import PLAIN
from test.guest.test_machine import NOBODY, setting
from test.rigs.cases import each
from test.rigs.guest import guest
from test.rigs.workloads import CHAIN

each_kernel = each(oldest="oldest", debian12="debian12", newest="newest")


@each_kernel
def test_each_level_gives_what_was_asked_or_refuses(folder, kernel):
    machine = guest(kernel)
    for level in range(4):
        with setting(machine, "perf_event_paranoid", level):
            for flags, needed in ("-a", 0), ("-k", 1), ("--off-cpu --capture perf", 1), ("-e page-faults", 2):
                log = machine.sh(f"{NOBODY} tperf record {flags} -o /dev/null -- true", status=int(level > needed))
                if level > needed:
                    assert "sudo sysctl kernel.perf_event_paranoid=" in log and "Kept" not in log, (level, flags, log)
                else:
                    assert ("leaves out what happened in the kernel" in log) == (level == 2), (level, flags, log)


@each(debian12="debian12")
def test_a_limit_below_our_usual_rate(folder, kernel):
    machine = guest(kernel)
    with setting(machine, "perf_cpu_time_max_percent", 25), setting(machine, "perf_event_max_sample_rate", 150):
        usual, higher = (machine.trace(log=machine.sh(f"tperf record {flags} -- known chain 600"))
                         for flags in ("", "-F 200"))
    usual.check(*CHAIN, at_least=30)
    higher.check(*CHAIN, at_least=30)
    assert usual.captures == ["bpf"] and higher.captures == ["stop"] and "over the kernel's limit of 150" in higher.log


def test_the_default_event_leaves_the_limit_alone_and_a_pmu_gets_short_copies(folder):
    """Emulation is so slow that any interrupt of the PMU lowers the limit."""
    machine = guest(*PLAIN)
    limit = "sysctl -n kernel.perf_event_max_sample_rate"
    with setting(machine, "perf_cpu_time_max_percent", 25), setting(machine, "perf_event_max_sample_rate", 100000):
        by_clock = machine.record("-- deep_stacks on_main 1000 150 1000")
        assert int(machine.sh(limit)) == 100000
        by_pmu = machine.record("-e cycles -- deep_stacks on_main 1000 150 1000")
        lowered = int(machine.sh(limit))
    by_clock.check("main", at_least=20)
    assert by_pmu.count("[truncated]") > 5 and not by_pmu.count("main", "...", "spin"), by_pmu.describe()
    assert re.search(rf"lowered.* to {lowered}\b.*max_sample_rate=100000", by_pmu.notes), by_pmu.notes
