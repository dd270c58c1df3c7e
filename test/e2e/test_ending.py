"""How tperf record and tperf heap end: on signals, at their time limit, and with a command's descendants."""

import contextlib
import os
import signal
import time
from pathlib import Path
from subprocess import PIPE

from test.e2e.test_record import run_in_terminal
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.heap import amounts
from test.rigs.processes import children, paused, run, running, wait_until
from test.rigs.tperf import as_nobody, tperf
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, program

TPERF = paths.OUT / "tperf"
both_commands = each(record="record", heap="heap")


def ending(folder):
    return program(folder, source="ending.c")


def is_running(pid):
    with contextlib.suppress(OSError):
        return ") Z" not in Path(f"/proc/{pid}/stat").read_text()
    return False


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


class Run:
    """tperf in a process group of its own, over a program that prints the signals that it gets."""

    def __init__(self, folder, process):
        self.folder, self.process = folder, process

    def output(self):
        return (self.folder / "output").read_text().split()

    def log(self):
        return (self.folder / "log").read_text()

    def wait_for_log(self, words):
        wait_until(lambda: words in self.log() or self.process.poll() is not None)
        assert words in self.log(), self.log()

    def let_save(self):
        self.process.stdin.write(b"\n")

    def finish(self, status=0):
        """Returns what the program printed after its start. The trace must be whole."""
        assert self.process.wait(30) == status, self.log()
        path = self.folder / "tperf.pftrace"
        assert "was cut" not in tperf("report", path, status=None).stderr and not Trace(path).problems
        return self.output()[1:]


@contextlib.contextmanager
def started(folder, *arguments, launcher=("env", "--default-signal")):
    with open(folder / "output", "w") as output, open(folder / "log", "w") as log, \
            running(*launcher, TPERF, *arguments, cwd=folder, stdin=PIPE, stdout=output, stderr=log, bufsize=0) as process:
        wait_until(lambda: Run(folder, process).output())
        yield Run(folder, process)


@suites("default")
@both_commands
def test_after_one_ctrl_c_the_command_saves_in_peace(folder, command):
    with started(folder, command, "--kill-after", "1ms", ending(folder), "saves") as session:
        os.killpg(session.process.pid, signal.SIGINT)
        session.wait_for_log("waiting for ending to exit; a second Ctrl-C ends it")
        time.sleep(1)
        session.let_save()
        assert session.finish() == ["SIGINT", "saved"] and "the command used" not in session.log()


@suites("default")
def test_a_command_that_fails_to_save_keeps_its_status(folder):
    with started(folder, "record", ending(folder), "saves", 0, 7) as session:
        os.killpg(session.process.pid, signal.SIGINT)
        session.wait_for_log("waiting for")
        session.let_save()
        assert session.finish(status=7) == ["SIGINT", "saved"]


@suites("default", only=["heap"])
@both_commands
def test_a_second_ctrl_c_in_a_terminal_ends_it(folder, command):
    status, shown = run_in_terminal(folder, command, ending(folder), "saves",
                                    typing=[(b"ready", b"\x03"), (b"a second Ctrl-C ends it", b"\x03")])
    assert status == 0 and shown.count("SIGINT") == 2 and "killing ending" in shown and "saved" not in shown, shown
    assert shown.index("a second Ctrl-C") < shown.index("SIGTERM") < shown.index("killing"), shown


def test_ctrl_c_reaches_a_command_that_has_made_its_own_group(folder):
    with started(folder, "record", "setsid", ending(folder), "saves") as session:
        os.killpg(session.process.pid, signal.SIGINT)
        session.wait_for_log("a second Ctrl-C")
        session.let_save()
        assert session.finish() == ["SIGINT", "saved"]


def test_a_signal_to_us_and_then_to_our_group_is_one_request(folder):
    """That is what timeout(1) sends."""
    with started(folder, "record", ending(folder), "saves") as session:
        with paused(session.process.pid):
            session.process.send_signal(signal.SIGINT)
            os.killpg(session.process.pid, signal.SIGINT)
            session.process.send_signal(signal.SIGTERM)  # Two of one kind would merge.
        session.wait_for_log("waiting")
        session.let_save()
        assert session.finish()[-1] == "saved" and "killing" not in session.log()


@suites("default", only=["terminate", "hang_up"])
@each(interrupt=(os.kill, signal.SIGINT), terminate=(os.kill, signal.SIGTERM), hang_up=(os.kill, signal.SIGHUP),
      terminate_the_group=(os.killpg, signal.SIGTERM))
def test_other_signals_give_the_command_one_sigterm_and_time(folder, send, number):
    with started(folder, "record", ending(folder), "saves") as session:
        send(session.process.pid, number)
        session.wait_for_log("waiting up to 15 s for ending to exit after SIGTERM")
        session.let_save()
        assert session.finish() == ["SIGTERM", "saved"]


def test_a_background_job_that_was_started_ignoring_sigint_still_ends(folder):
    with started(folder, "record", "sh", "-c", "echo ready; sleep 60", launcher=("env", "--ignore-signal=INT")) as session:
        os.killpg(session.process.pid, signal.SIGINT)
        session.finish()


def test_a_background_job_that_handles_sigint_all_the_same_gets_no_other_signal(folder):
    with started(folder, "record", ending(folder), "saves", launcher=("env", "--ignore-signal=INT")) as session:
        os.killpg(session.process.pid, signal.SIGINT)
        session.wait_for_log("a second Ctrl-C")
        session.let_save()
        assert session.finish() == ["SIGINT", "saved"]


@suites("default")
def test_after_a_hang_up_the_wait_has_a_limit(folder):
    with started(folder, "record", "--kill-after", "300ms", ending(folder), "saves") as session:
        os.killpg(session.process.pid, signal.SIGHUP)
        assert session.finish() == ["SIGHUP", "SIGTERM"] and "killing ending" in session.log()


@suites("default", only=["heap"])
@both_commands
def test_at_the_time_limit_a_program_under_a_shell_has_time_to_save(folder, command):
    """The shell dies of its SIGTERM at once."""
    with started(folder, command, "-t", "1s", "sh", "-c", f"{ending(folder)} saves; echo") as session:
        session.wait_for_log("waiting up to 15 s for sh to exit after SIGTERM")
        session.let_save()
        assert session.finish() == ["SIGTERM", "saved"] and "killing" not in session.log()


@suites("default")
def test_we_say_when_we_kill_and_leave_no_process(folder):
    with started(folder, "record", "--kill-after", "200ms", "sh", "-c", f"{ending(folder)} saves; echo") as session:
        family = descendants(session.process.pid)
        session.process.terminate()
        assert session.finish() == ["SIGTERM"]
        assert "killing sh, which still runs 0.2 s after SIGTERM; allow more time with --kill-after" in session.log()
        wait_until(lambda: not any(map(is_running, family)))


def test_a_stopped_command_can_act_on_its_sigterm(folder):
    with started(folder, "record", "sh", "-c", "trap 'echo saved; exit' TERM; echo $$; kill -STOP $$") as session:
        wait_until(lambda: ") T" in Path(f"/proc/{session.output()[0]}/stat").read_text())
        session.process.terminate()
        assert session.finish() == ["saved"]


@both_commands
def test_ctrl_c_gives_status_0_when_we_first_see_the_command_die(folder, command):
    with started(folder, command, "sh", "-c", "echo $$; exec sleep 60") as session:
        wait_until(lambda: Path(f"/proc/{session.output()[0]}/comm").read_text() == "sleep\n")
        with paused(session.process.pid):
            os.killpg(session.process.pid, signal.SIGINT)
            wait_until(lambda: not is_running(session.output()[0]))
        session.finish()


def test_ctrl_c_held_down_gives_status_0(folder):
    with started(folder, "record", "sh", "-c", "echo ready; exec sleep 60") as session:
        while session.process.poll() is None:
            os.killpg(session.process.pid, signal.SIGINT)
        session.finish()


@suites("default")
def test_a_command_that_dies_of_its_own_sigint_has_failed(folder):
    run("env", "--default-signal", TPERF, "record", "sh", "-c", "kill -INT $$", cwd=folder, status=130)


def launcher_for(folder, is_nobody):
    if not is_nobody:
        return (TPERF,)
    run("cp", paths.OUT / "libtperf_heap.so", folder)
    return as_nobody(folder)


USERS_AND_COMMANDS = {"record": ("record", False), "record_as_nobody": ("record", True),
                      "heap": ("heap", False), "heap_as_nobody": ("heap", True)}


@suites("default", only=["record_as_nobody", "heap_as_nobody"])
@each(**USERS_AND_COMMANDS)
def test_the_summary_offers_wait_just_when_something_is_left_running(folder, command, is_nobody):
    launcher = launcher_for(folder, is_nobody)
    for words in (ending(folder), "daemon_serves", 0), ("sh", "-c", "exec 3<&0; cat <&3 2>&- & exit 3"):
        with running(*launcher, command, *words, cwd=folder, stdin=PIPE, stderr=PIPE, text=True) as process:
            assert process.wait(30) == 3
            process.stdin.close()
            log = process.stderr.read()
        assert "--wait" in log, log
    assert "--wait" not in run(*launcher, command, "sh", "-c", "true & true | cat; wait", cwd=folder).stderr


@suites("default", only=["record_as_nobody", "heap_as_nobody"])
@each(**USERS_AND_COMMANDS)
def test_wait_records_a_daemon_to_its_end(folder, command, is_nobody):
    flags = ("-i", 1) if command == "heap" else ("-F", 1000)  # Also where the host leaves nobody only the stops.
    log = run(*launcher_for(folder, is_nobody), command, "--wait", *flags, ending(folder), "daemon_serves", 200,
              cwd=folder, status=3).stderr
    trace = Trace(folder / "tperf.pftrace")
    if command == "heap":
        assert amounts(trace, "_start", "...", "daemon_serves", "serve").kept == 12345
    else:
        trace.check("daemon_serves", "serve", *CHAIN[1:], at_least=170)
        assert "the command used 0.2" in log, log
    assert "--wait" not in log


@each(time_limit=(("-t", "1s"), 0), ctrl_c=((), signal.SIGINT))
def test_with_wait_a_daemon_is_ended_like_the_command(folder, flags, number):
    """Ctrl-C does not reach it."""
    with started(folder, "record", "--wait", *flags, ending(folder), "daemon_saves") as session:
        os.killpg(session.process.pid, number)
        session.wait_for_log("after SIGTERM")
        session.let_save()
        assert session.finish() == ["SIGTERM", "saved"]


@both_commands
def test_without_wait_an_orphan_gets_the_parent_that_it_would_without_us(folder, command):
    assert tperf(command, ending(folder), "orphan", cwd=folder).stdout == run(folder / "ending", "orphan").stdout != ""


def test_wait_changes_nothing_else_that_the_command_sees(folder):
    script = "cat; ls /proc/$$/fd; grep -E 'Sig(Ign|Blk)' /proc/$$/status"
    ours, plain = (run("env", "--ignore-signal=CHLD", *prefix, "bash", "-c", script, input="in\n", cwd=folder).stdout
                   for prefix in ((TPERF, "record", "--wait"), ()))
    assert ours == plain
    assert "No such file" in tperf("record", "--wait", "absent", cwd=folder, status=127).stderr
    assert "for a command" in tperf("record", "--wait", "-p", os.getpid(), cwd=folder, status=2).stderr


def test_wait_does_not_wait_for_a_child_that_we_inherited(folder):
    with running("sh", "-c", f"sleep 60 & echo $!; exec {TPERF} record --wait true", cwd=folder, stdout=PIPE) as process:
        stranger = int(process.stdout.readline())
        try:
            assert process.wait(30) == 0 and is_running(stranger)
        finally:
            os.kill(stranger, signal.SIGKILL)
