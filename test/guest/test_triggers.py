"""The throttled RSS event: made on demand, shared, restored, and removed again."""

import re

from test.guest.test_machine import session
from test.rigs import paths
from test.rigs.guest import guest

EVENTS = "/sys/kernel/tracing/synthetic_events"
TRIGGERS = "/sys/kernel/tracing/events/kmem/rss_stat/trigger"
CONFIG = re.sub(r"(?m)^(#|buffers|duration_ms).*", "",
                (paths.ROOT / "examples/memory_growth.txtpb").read_text()).replace("my-server", "known")
FOREIGN_EVENT = "rss_stat_throttled unsigned int mm_id; unsigned int curr; int member; long size"
FOREIGN_TRIGGER = "hist:keys=mm_id,member:bucket=size/0x80000:onchange($bucket).rss_stat_throttled(mm_id,curr,member,size)"
RECORD = "tperf record -q -e synthetic:rss_stat_throttled"


def state(machine):
    return machine.sh(f"grep -hv '^#' {EVENTS} {TRIGGERS} || true")


def check_throttled(trace):
    assert 55 <= trace.count("main", "grow") <= 100 and not trace.problems, trace.describe()


def test_it_exists_only_while_an_instance_needs_it(folder):
    machine = guest("newest")
    with machine.service():
        assert not state(machine)
        trace = session(machine, CONFIG, f"""begin other '{CONFIG}'; end other
            grep -q rss_stat_throttled {TRIGGERS}; known grow 32""")
        assert not state(machine)
    check_throttled(trace)
    assert not trace.notes
    return f"{trace.count('main', 'grow')} samples for 32 MiB"


def test_two_processes_share_it(folder):
    machine = guest("newest")
    machine.sh(f"""{RECORD} -o /dev/null -- sh -c 'touch first; until [ -e second ]; do sleep 0.1; done' &
                   until [ -e first ]; do sleep 0.1; done
                   {RECORD} -- sh -c "touch second; while [ -e /proc/$!/fd/0 ]; do sleep 0.1; done; known grow 32"
                   rm first second""")
    check_throttled(machine.trace())
    assert not state(machine)


def test_the_next_start_cleans_up_after_a_kill(folder):
    machine = guest("newest")
    machine.sh(f"{RECORD} -o /dev/null -- sh -c 'kill -9 $PPID' || sleep 1")
    assert state(machine).count("rss_stat_throttled") == 2
    with machine.service():
        assert not state(machine)


def test_it_is_restored_when_traced_probes_removes_it(folder):
    machine = guest("newest")
    with machine.service():
        trace = session(machine, CONFIG, f"""echo "!$(grep hist {TRIGGERS} | sed 's/ .active.//')" >>{TRIGGERS}
            sleep 2; known grow 32""")
    check_throttled(trace)
    assert "it is back" in trace.notes and not state(machine)


def test_what_another_program_made_stays(folder):
    machine = guest("newest")
    machine.sh(f"echo '{FOREIGN_EVENT}' >>{EVENTS}; echo '{FOREIGN_TRIGGER}' >>{TRIGGERS}")
    before = state(machine)
    machine.sh(f"{RECORD} -- known grow 32")
    after = state(machine)
    machine.sh(f"echo '!{FOREIGN_TRIGGER}' >>{TRIGGERS}; echo '!{FOREIGN_EVENT}' >>{EVENTS}")
    check_throttled(machine.trace())
    assert after == before


def test_an_older_kernel_falls_back_and_says_so(folder):
    machine = guest("debian12")
    with machine.service():
        trace = session(machine, CONFIG, "known grow 8")
    assert "using kmem/rss_stat" in trace.notes and trace.count("main", "grow") > 16, trace.describe()
    assert not state(machine)
