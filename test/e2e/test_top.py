"""tperf top, into a pipe and in a real terminal."""

import contextlib
import os
import re
import signal
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import children, run, running, wait_until
from test.rigs.tperf import confined, tperf
from test.rigs.workloads import program


@suites("default", "asan")
def test_into_a_pipe(folder):
    with running(program(folder), "chain") as target:
        text = tperf("top", "-p", target.pid, "-t", "2200ms", cwd=folder).stdout
    assert len(re.findall(r"Second \d: \d+ samples.*\n.*Function\n *(?:9\d|100)\.\d%.* spin", text)) == 3, text
    assert "\x1b" not in text and [path.name for path in folder.iterdir()] == ["known"]


@suites("default")
def test_with_no_privilege_and_a_reader_that_leaves(folder):
    command = " ".join(map(str, (*confined(folder), "top", "--", program(folder), "no_system_calls")))
    result = run("bash", "-o", "pipefail", "-c", f"{command} | head -3", cwd=folder)
    assert " no_system_calls " in result.stdout and not result.stderr, result


@suites("default")
def test_it_makes_no_file(folder):
    assert "tperf record" in tperf("top", "-o", "out", "--", "true", status=2).stderr


class Terminal:
    """A shell in tmux, which says what its screen shows."""

    def __init__(self, folder):
        self.tmux = "tmux", "-u", "-f", "/dev/null", "-S", folder / "tmux"

    def press(self, *keys):
        run(*self.tmux, "send-keys", *keys)

    def screen(self):
        return run(*self.tmux, "capture-pane", "-p").stdout

    def wait_for(self, pattern):
        return wait_until(lambda: re.search(pattern, self.screen()))

    def ask(self, form):
        return run(*self.tmux, "display-message", "-p", form).stdout.strip()

    def modes(self):
        settings = run("stty", "-g", "-F", self.ask("#{pane_tty}")).stdout
        return settings, self.ask("#{alternate_on} #{cursor_flag} #{keypad_flag}")


@contextlib.contextmanager
def top_in_a_terminal(folder):
    """dash, unlike bash, does not mend a terminal itself."""
    terminal = Terminal(folder)
    with running(program(folder), "chain") as target:
        run(*terminal.tmux, "new-session", "-d", "-x", 90, "-y", 20, "-c", folder, "dash")
        try:
            terminal.wait_for(r"[#$]")  # Until the prompt, tmux may still be setting the terminal up.
            before = terminal.modes()
            terminal.press(f"{paths.OUT}/tperf top -p {target.pid}; echo status $?", "Enter")
            terminal.wait_for(r"Function, by self\n *(9\d|100)\.\d%.* spin")
            assert terminal.modes() != before
            yield terminal
            wait_until(lambda: terminal.modes() == before)
        finally:
            run(*terminal.tmux, "kill-server")


@suites("default")
def test_callers_sorting_and_pausing(folder):
    with top_in_a_terminal(folder) as terminal:
        terminal.press("Enter")
        terminal.wait_for(r"Callers of spin\n.* recurse")
        terminal.press("Enter")
        terminal.wait_for(r"Callers of recurse\n(.*\n)?.* inner")
        terminal.press("Left", "Left", "s", "Space")
        terminal.wait_for(r"\[Paused\](.*\n)+.*by total")
        paused = terminal.screen()
        run("sleep", 1.3)
        assert terminal.screen() == paused
        terminal.press("Space")
        run(*terminal.tmux, "resize-window", "-x", 30, "-y", 8)
        terminal.wait_for(r"^Last [2-4] s(.*\n){7}Up/Down")
        terminal.press("q")
        terminal.wait_for("status 0")


@suites("default")
def test_ctrl_z_gives_the_terminal_back_until_fg(folder):
    with top_in_a_terminal(folder) as terminal:
        taken = terminal.modes()
        terminal.press("C-z")
        terminal.wait_for("Stopped")
        assert terminal.modes()[1].startswith("0 1") and terminal.modes()[0] != taken[0]
        terminal.press("fg", "Enter")
        terminal.wait_for("Function, by self")
        assert terminal.modes() == taken
        terminal.press("q")


@each(interrupted=signal.SIGINT, ended=signal.SIGTERM, killed=signal.SIGKILL, crashed=signal.SIGSEGV)
def test_the_terminal_is_left_as_it_was(folder, number):
    with top_in_a_terminal(folder) as terminal:
        os.killpg(*children(int(terminal.ask("#{pane_pid}"))), number)


@suites("default")
def test_the_shell_outlives_a_crash_though_it_reads_before_the_terminal_is_restored(folder):
    with top_in_a_terminal(folder) as terminal:
        top, = children(int(terminal.ask("#{pane_pid}")))
        restorer, = (child for child in children(top) if b"\0top\0" in Path(f"/proc/{child}/cmdline").read_bytes())
        # A stopped process would get a hangup as an orphan. One that waits for its pipe's last writer gets none.
        with open(f"/proc/{restorer}/fd/2", "wb"):
            os.killpg(top, signal.SIGKILL)
            terminal.wait_for("status 137")
            terminal.press("echo $((6 * 7)) lives", "Enter")
            terminal.wait_for("42 lives")
