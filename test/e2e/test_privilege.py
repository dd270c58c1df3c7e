"""What a profiled process cannot get the daemon to do, and what never reaches a trace."""

import os
import re
from pathlib import Path

from test.e2e.test_names import INLINED, UNNAMED, in_own_tmp, split_off
from test.rigs.cases import each
from test.rigs.processes import AS_NOBODY, children, let_run, run, running, wait_until
from test.rigs.service import Service, sampling
from test.rigs.tperf import record
from test.rigs.workloads import program

NEEDED = {"DAC_OVERRIDE": 1, "DAC_READ_SEARCH": 2, "KILL": 5, "SETGID": 6, "SETUID": 7, "IPC_LOCK": 14,
          "SYS_CHROOT": 18, "SYS_PTRACE": 19, "SYS_ADMIN": 21, "SYSLOG": 34, "PERFMON": 38, "CHECKPOINT_RESTORE": 40}


def permitted(pid):
    return int(re.search(r"CapPrm:\t(\w+)", Path(f"/proc/{pid}/status").read_text())[1], 16)


def test_the_daemon_and_its_helper_keep_only_what_they_need(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as target, \
            service.session(sampling(f"target_pid: {target.pid}")):
        helper, = wait_until(lambda: children(service.producer.pid))
        let_run(target.pid, 0.2)
        wanted = sum(1 << bit for bit in NEEDED.values()) & permitted(os.getpid())
        assert permitted(service.producer.pid) == permitted(helper) == wanted != permitted(os.getpid())


@each(readable=(0o644, INLINED), secret=(0o640, UNNAMED[:3]))
def test_a_debug_file_counts_only_if_the_process_may_read_it(folder, mode, path):
    split_off(program(folder, "-g"), folder / "known.debug", link=True).chmod(mode)
    trace = record(folder, *AS_NOBODY, "./known", "inlines", 200)
    assert trace.count(*path) > 170 and (b"inlined_twice" in trace.path.read_bytes()) == (path == INLINED)


def test_a_dwo_file_that_the_process_may_not_read(folder):
    run("gcc", "-O2", "-g", "-gsplit-dwarf", "-D_GNU_SOURCE", Path(__file__).parents[1] / "workloads/known.c",
        "-o", "known", cwd=folder)
    next(folder.glob("*.dwo")).chmod(0o600)
    trace = record(folder, *AS_NOBODY, "./known", "inlines", 200)
    assert trace.count("inlines", "spin") > 170 and b"inlined_twice" not in trace.path.read_bytes()


def test_a_link_does_not_lead_out_of_the_root(folder):
    (folder / "root").mkdir()
    outside = split_off(program(folder / "root", "-static", "-g"), folder / "known.debug", link=True)
    (folder / "root/known.debug").symlink_to(outside)
    (folder / "root/.debug").symlink_to("..")
    trace = record(folder, "chroot", "root", "/known", "chain", 200)
    assert trace.count(*UNNAMED) > 170 and not trace.count("spin")


def test_what_is_no_regular_file_is_not_even_opened(folder):
    """A writer waits in its open of a FIFO until somebody opens the other end."""
    place = split_off(program(folder, "-g"), folder / "known.debug", link=True)
    place.unlink()
    os.mkfifo(place)
    with running("sh", "-c", f": >{place}") as writer:
        assert record(folder, "./known", "chain", 200).count(*UNNAMED) > 170
        assert writer.poll() is None


@each(own=(65534, "planted"), another_users=(1, "?"))
def test_a_jit_map_must_be_the_processs_own(folder, owner, name):
    program(folder, source="odd_frames.c")
    trace = record(folder, *in_own_tmp(folder, *AS_NOBODY, "./odd_frames", "generated", 100, *["%p 8 planted\n"] * 2,
                                       before=f"install -m 666 -o {owner} /dev/null /tmp/perf-1.map"))
    trace.check("main", "generated", name, "spin")


def test_neither_stack_bytes_nor_kernel_addresses_get_out(folder):
    with Service(folder).start() as service:
        trace = service.launch("sh", "-c", f"{program(folder)} secret 200; {folder}/known kernel 200",
                               stacks="kernel_frames: true")
    data = trace.path.read_bytes()
    assert trace.count("secret", "spin") > 170 and b"swordfish" not in data + trace.log.encode()
    assert trace.count("vfs_read") > 100 and b"\xff\xff\xff\xff\x01" not in data
    assert not trace.value("select count(*) from stack_profile_mapping where start != 0 or end != 0")
