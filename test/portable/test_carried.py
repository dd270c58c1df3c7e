"""The heap library that the static build carries, and the programs that outlive it."""

import os
import re
import signal
from pathlib import Path

from test.e2e.test_heap import check_exact
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.heap import amounts, record_heap
from test.rigs.processes import children, run, running, wait_until
from test.rigs.tperf import as_nobody
from test.rigs.trace import Trace
from test.rigs.workloads import program

WAYS = "execve execv execvp execvpe execl execlp execle fexecve execveat posix_spawn posix_spawnp".split()


def keeper_of(pid):
    return next((child for child in children(pid) if Path(f"/proc/{child}/comm").read_text() == "library-keeper\n"), None)


def test_a_plain_user_gets_a_whole_profile_and_no_file(folder):
    heap = program(folder, source="heap.c")
    run(*as_nobody(folder), "heap", "-i", 1, "--", "sh", "-c", f"{heap} exact; :", cwd=folder)
    check_exact(Trace(folder / "tperf.pftrace"))
    assert {path.name for path in folder.iterdir()} == {"heap", "tperf", "tperf.pftrace"}


def test_each_way_through_libc_passes_it_on_beside_other_libraries(folder):
    starts = program(folder, source="starts.c")
    for how in WAYS:
        result = run(paths.OUT / "tperf", "heap", "-i", 1, "--", starts, how, starts, cwd=folder,
                     env={**os.environ, "LD_PRELOAD": "libm.so.6"})
        allocated = amounts(Trace(folder / "tperf.pftrace"), "main").allocated
        assert result.stdout == "done with libm\n" and allocated >= 11e6, (how, result)


def test_so_do_system_and_a_shell_that_adds_libraries(folder):
    starts = program(folder, source="starts.c")
    command = f"LD_PRELOAD=libm.so.6:$LD_PRELOAD:libm.so.6 {starts}"
    trace = record_heap(folder, "/usr/bin/python3", "-c", f"import os; os.system('{command}')")
    assert amounts(trace, "main", where="process.name like '%starts'").allocated >= 11e6, trace.log


@each(by_libc=((), "execv"), by_a_bare_call=((), "syscall"), from_a_static_program=(("-static",), "execv"))
def test_a_descendant_that_outlives_us_and_our_keeper_runs_programs_as_usual(folder, flags, how):
    """Another process has the keeper's pid by then, with another library under each descriptor."""
    (folder / "other.c").write_text('#include <stdio.h>\n__attribute__((constructor)) void say(void) { puts("other"); }')
    run("gcc", "-shared", "-fPIC", "other.c", "-o", "other.so", cwd=folder)
    starts = program(folder, source="starts.c")
    parent = program(folder, *flags, source="starts.c", name="parent")
    os.mkfifo(folder / "go")
    (folder / "script").write_text(f"""
        {paths.OUT}/tperf heap -q -- sh -c '(read -r _ <go; {parent} {how} {starts}; : >ended) >said 2>&1 &'
        keeper=$(pgrep library-keeper); kill -9 $keeper; while [ -e /proc/$keeper ]; do sleep 0.01; done
        echo $((keeper - 1)) >/proc/sys/kernel/ns_last_pid
        (for fd in $(seq 3 30); do eval "exec $fd<other.so"; done; : >ready; sleep 60) &
        [ $! = $keeper ] || exit 3
        until [ -e ready ]; do sleep 0.01; done; echo >go; until [ -e ended ]; do sleep 0.01; done""")
    run("unshare", "--pid", "--fork", "--mount-proc", "bash", "script", cwd=folder, timeout=30)
    assert (folder / "said").read_text() == "done\n"


def test_programs_that_start_while_we_are_killed(folder):
    loop = "exec 2>errors; : >began; until [ -e stop ]; do /bin/true & /bin/true & /bin/true; wait; done; : >ended"
    with running(paths.OUT / "tperf", "heap", "-q", "--", "sh", "-c", loop, cwd=folder) as tperf:
        wait_until((folder / "began").exists)
        keeper = keeper_of(tperf.pid)
        os.kill(tperf.pid, signal.SIGKILL)
        status = Path(f"/proc/{keeper}/status")
        wait_until(lambda: not re.search(r"State:\s[^Z]", run("cat", status, status=None).stdout))
        (folder / "stop").touch()
        wait_until((folder / "ended").exists)
    assert keeper and not (folder / "errors").read_text()


def test_another_user_is_left_out_with_a_note(folder):
    starts = program(folder, source="starts.c")
    for how in "as_nobody", "system_as_nobody", "popen_as_nobody":
        result = run(paths.OUT / "tperf", "heap", "--", starts, how, starts, cwd=folder)
        assert result.stdout == "done\n" and "ld.so" not in result.stderr and "has another user" in result.stderr, result


def test_the_children_of_a_static_program_are_left_out_with_a_note(folder):
    parent = program(folder, "-static", source="starts.c", name="parent")
    result = run(paths.OUT / "tperf", "heap", "--", "env", parent, "execv", program(folder, source="starts.c"), cwd=folder)
    assert result.stdout == "done\n" and re.search("parent.*does not pass through libc", result.stderr), result


def test_it_needs_no_newer_glibc_than_2_28(folder):
    needs = run("readelf", "--version-info", paths.OUT / "libtperf_heap.so").stdout
    assert re.findall(r"File: (\S+)", needs) == ["libc.so.6"]
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28
