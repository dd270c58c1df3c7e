"""tperf stacks."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time

from test.e2e.test_python import DEBIAN, SCENES
from test.rigs.cases import each, suites
from test.rigs.processes import run, running, status_number, wait_until
from test.rigs.tperf import confined, tperf
from test.rigs.trace import has_run
from test.rigs.workloads import CHAIN, as_traceable_nobody, program


@contextlib.contextmanager
def ready(*command, **options):
    with running(*command, stdout=subprocess.PIPE, **options) as process:
        assert process.stdout.readline() == b"ready\n"
        time.sleep(0.05)
        yield process.pid


def stuck(folder, *arguments, flags=("-g",)):
    return program(folder, *flags, source="stuck.c"), *arguments


def dump(*arguments):
    return json.loads(tperf("stacks", "--json", *arguments).stdout)


def names(thread):
    return tuple(frame["function"] for frame in reversed(thread["frames"]))


@suites("default")
@suites("asan", only=["plain"])
@each(plain=("plain", "-g"), recursive=("recursive", "-g"), robust=("robust", "-g"), with_frame_pointers=("plain", "-O0"),
      static=("plain", "-static"))
def test_a_deadlock_and_who_is_not_in_it(folder, kind, flag):
    with ready(*stuck(folder, "circle", 0, kind, flags=(flag,))) as pid:
        found, text = dump(pid), tperf("stacks", pid).stdout
    main, *circle, outsider = found["threads"]
    ids = [thread["tid"] for thread in circle]
    assert found["deadlocks"] == [ids] and [thread["waits_for"] for thread in circle] == [*ids[1:], ids[0]], found
    assert outsider["waits_for"] == ids[0] and outsider["mutex"] == circle[2]["mutex"]
    assert main["waits_for"] == outsider["tid"]
    assert all(has_run(names(thread), ("start_thread", "take_two")) for thread in circle), found
    assert text.count("take_two") == 1 and text.count("Deadlock") == 1 and f"which thread {ids[0]} holds" in text, text


def test_owners_in_a_pid_namespace(folder):
    with ready("unshare", "--pid", "--fork", "--kill-child", *stuck(folder, "circle", 0, "plain")) as outer:
        found = dump(int(run("pgrep", "-P", outer).stdout))
    assert found["deadlocks"] == [[thread["tid"] for thread in found["threads"][1:4]]]


@suites("default")
def test_a_mutex_whose_owner_has_ended(folder):
    with ready(*stuck(folder, "abandoned")) as pid:
        text = tperf("stacks", pid).stdout
    assert "that thread has ended" in text and "Deadlock" not in text
    assert re.search(r"take_one  at .*stuck.c:\d+", text), text


@suites("default")
def test_idle_threads_are_printed_once_and_never_woken(folder):
    with ready(*as_traceable_nobody(folder), *stuck(folder, "idlers", 600000, 200)) as pid:
        others = [int(tid) for tid in os.listdir(f"/proc/{pid}/task") if int(tid) != pid]
        wakings = [status_number(tid, "voluntary_ctxt_switches") for tid in others]
        text = run(*confined(folder), "stacks", pid).stdout
        main = dump(pid)["threads"][0]
        assert wakings == [status_number(tid, "voluntary_ctxt_switches") for tid in others]
    assert text.count("    idle  at") == 1 and all(str(tid) in text for tid in others) and "blocked in pause" in text, text
    assert main["state"] == "running" and has_run(names(main), ("_start", "...", "idlers", *CHAIN[1:])), main


@suites("default")
def test_python_and_what_it_reads_and_odd_names(folder):
    odd = folder / os.fsdecode(b'a"\x1b[2J\xff')
    os.mkfifo(odd)
    reads = "import sys; print('ready', flush=True); open(sys.argv[1], 'r+b', buffering=0).read(1)"
    with ready(DEBIAN, SCENES, 600, "waits") as first, ready(DEBIAN, "-c", reads, odd) as second:
        text, found = tperf("stacks", first, second, first).stdout, dump(second)
        assert "_PyEval_EvalFrameDefault" in tperf("stacks", "--frames", "all", first).stdout
    line = 1 + SCENES.read_text().splitlines().index("    time.sleep(SECONDS)")
    assert f"waits  at {SCENES}:{line}" in text and "_PyEval" not in text and text.count("Process") == 2, text
    assert "\x1b" not in text and "blocked in read on" in text and found["threads"][0]["file"].endswith('a"\x1b[2J\\xff')


@suites("default")
def test_a_stopped_process_stays_stopped(folder):
    with ready(*stuck(folder, "idlers", 600000, 0)) as pid:
        os.kill(pid, signal.SIGSTOP)
        thread = wait_until(lambda: (found := dump(pid)["threads"][0])["state"] == "stopped" and found)
        assert "spin" in names(thread) and dump(pid)["threads"] == [thread]


def test_bad_input(folder):
    assert "give its id" in tperf("stacks", status=2).stderr and "'x'" in tperf("stacks", "x", status=2).stderr
    assert "there is no process" in tperf("stacks", 2**31 - 1, status=1).stderr
    with running(shutil.which("sleep"), 600) as roots:
        assert "another user" in run(*confined(folder), "stacks", roots.pid, status=1).stderr
