"""The capture by stopping under Debian's own settings and Yama, on the oldest kernel, and on arm64."""

import json
import re

from test.guest.test_arm64 import PLAIN, SIGNING
from test.guest.test_machine import NOBODY, setting
from test.rigs.cases import each
from test.rigs.guest import guest
from test.rigs.workloads import CHAIN, CUT_CALLS

RECORD_AS_NOBODY = "touchy as_nobody 0 tperf record --capture stop"


@each(oldest="oldest", debian12="debian12", newest="newest")
def test_an_ordinary_user_gets_a_profile_and_a_flame_graph(folder, kernel):
    machine = guest(kernel)
    with setting(machine, "perf_event_paranoid", 3), setting(machine, "yama.ptrace_scope", 1):
        log = machine.sh(f"""rm -f tperf.pftrace
            {NOBODY} tperf record --wait -- sh -c '(known chain 600 &); known chain 600'
            {NOBODY} tperf report -o flame.html && grep -c ' spin ' flame.html; rm flame.html""")
        trace = machine.trace(log=log)
        refusals = machine.sh(f"""{NOBODY} known chain & sleep 1
            {NOBODY} tperf record -o /tmp/refused -p $! || {NOBODY} tperf stacks $! || kill $!""")
    assert trace.captures == ["stop"] and trace.count("_start", "...", *CHAIN) > 200 and log.split()[-1] == "1", log
    assert refusals.count("Yama lets a process trace only its own descendants") == 2, refusals


def test_known_stacks_on_arm64(folder):
    machine = guest(*PLAIN)
    trace = machine.trace(log=machine.sh("tperf record --capture stop -- sh -c 'known chain 600; known signals 600'"))
    trace.check_count("_start", "...", *CHAIN[2:], at_least=101)
    trace.check_count("main", "signals", "...", "second_handler", at_least=101)


@each(oldest=("oldest", "qemu64"), arm64_debian12=PLAIN, arm64_debian13=SIGNING, arm64_newest=("arm64-newest", PLAIN[1]))
def test_no_call_is_cut_short_on_other_kernels(folder, kernel, cpu):
    """On arm64, kernels differ in what they keep of a call's first argument."""
    for mode in CUT_CALLS:
        log = guest(kernel, cpu).sh(f"tperf record --capture stop -F 500 -- calls_cut {mode} 4000")
        assert re.search(r"^0 of [1-9]", log, re.MULTILINE) and int(re.search(r"Kept (\d+)", log)[1]) > 100, (mode, log)
        assert "no stacks" not in log, (mode, log)


def test_a_deadlock_on_arm64(folder):
    found = json.loads(guest(*PLAIN).sh("stuck circle 0 plain >/dev/null & sleep 2; tperf stacks --json $!; kill $!"))
    assert len(found["deadlocks"][0]) == 3, found
    assert [frame["function"] for frame in found["threads"][1]["frames"]].count("take_two") == 1, found["threads"][1]


@each(debian12=("debian12", "qemu64"), arm64=PLAIN)
def test_an_allocation_that_is_undone_at_each_stop_ends(folder, kernel, cpu):
    """These kernels give back all the pages of a posix_fallocate() when they see a signal."""
    for mode in "allocations", "pestered_allocations":
        log = guest(kernel, cpu).sh(f"timeout -s KILL 60 {RECORD_AS_NOBODY} -o /tmp/{mode} -- calls_cut {mode} 1000")
        assert re.search(r"^0 of [1-9]", log, re.MULTILINE) and int(re.search(r"Kept (\d+)", log)[1]) > 100, (mode, log)


@each(oldest=("oldest", "qemu64"), arm64=PLAIN)
def test_a_set_uid_program_has_its_rights_on_other_kernels(folder, kernel, cpu):
    for mode in 4755, 4711:
        log = guest(kernel, cpu).sh(f"""cp $(which touchy) /tmp/raised; chmod {mode} /tmp/raised
            {RECORD_AS_NOBODY} -o /tmp/{mode} -F 1000 -- touchy starts_raised 8000 /tmp/raised""")
        assert re.search(r"^0 of [1-9]", log, re.MULTILINE), (mode, log)


def test_a_core_dump_is_whole(folder):
    """This kernel ends a dump at any signal."""
    machine = guest("oldest")
    with setting(machine, "core_pattern", "/tmp/core"):
        size = machine.sh("""ulimit -c unlimited; rm -f /tmp/core*
            tperf record -q --capture stop -F 1000 -- sh -c 'x=$(yes | head -c 20000000); kill -ABRT $$' ||
            stat -c %s /tmp/core*""")
    assert int(size.split()[-1]) > 20_000_000, size
