"""Starts processes, and ends only those that it started."""

import contextlib
import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Callable, Iterator, TypeVar

from test.rigs import sanitizers

Value = TypeVar("Value")

AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
CAP_SETUID = 7
PR_SET_PTRACER = 0x59616d61
LIBC = ctypes.CDLL(None)


def has_root() -> bool:
    """The default suite has not, whoever starts it."""
    capabilities = Path("/proc/self/status").read_text().partition("CapEff:")[2].split()[0]
    return bool(int(capabilities, 16) >> CAP_SETUID & 1)


# With Debian's limit on locked memory.
AS_PLAIN_USER = ("prlimit", f"--memlock={8 << 20}", *AS_NOBODY) if has_root() else ()


def let_the_runners_descendants_trace() -> None:
    """Yama would let only a process's ancestors. This lasts through an exec, but a child does not inherit it."""
    LIBC.prctl(PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)


def words_of(command: tuple[object, ...]) -> list[str]:
    return [str(word) for word in command]


def keep_from_users_cache(options: dict[str, Any]) -> None:
    """Root has a cache even in an environment that names none."""
    if options.get("env") is not None and {"XDG_CACHE_HOME", "HOME"}.isdisjoint(options["env"]):
        options["env"] = {"TPERF_CACHE": "off", **options["env"]}


def run(*command: object, status: int | None = 0, **options: Any) -> "subprocess.CompletedProcess[Any]":
    """Fails unless the command exits with `status`. None allows any."""
    options.setdefault("timeout", 180)
    keep_from_users_cache(options)
    if options.get("text", True):
        options["errors"] = "backslashreplace"
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(words_of(command), capture_output=True, **options)
    if status is not None and result.returncode != status:
        raise AssertionError(f"{words_of(command)} exited with {result.returncode}:\n{result.stderr[-3000:]}")
    return result


@contextlib.contextmanager
def running(*command: object, **options: Any) -> Iterator["subprocess.Popen[Any]"]:
    keep_from_users_cache(options)
    quiet: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(words_of(command), start_new_session=True, **{**quiet, **options},
                          preexec_fn=None if AS_PLAIN_USER else let_the_runners_descendants_trace) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def ready(*command: object, **options: Any) -> Iterator["subprocess.Popen[Any]"]:
    """For a program that prints a line when it has started. Its input and output are pipes of text."""
    with running(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options) as process:
        assert process.stdout
        process.stdout.readline()
        yield process


@contextlib.contextmanager
def paused(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def wait_until(condition: Callable[[], Value], seconds: float = 20) -> Value:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s")
        time.sleep(0.01)
    return value


def cpu_seconds(pid: int) -> float:
    """Of a running process, with its threads that have ended."""
    return time.clock_gettime((~pid << 3) | 2)


def let_run(pid: int, seconds: float) -> None:
    """Waits until a process has used so much more CPU time."""
    end = cpu_seconds(pid) + seconds
    wait_until(lambda: cpu_seconds(pid) >= end, 20 + 10 * seconds)


def while_running(pid: int, seconds: float) -> tuple[str, ...]:
    """A command that does what let_run does, for the length of a recording."""
    used = f"time.clock_gettime({(~pid << 3) | 2})"
    return "/usr/bin/python3", "-c", f"import time\nend = {used} + {seconds}\nwhile {used} < end: time.sleep(0.01)"


def status_number(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def descriptors(pid: int) -> list[str]:
    """What each open descriptor leads to, but for a sanitizer's log."""
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            targets.append(os.readlink(link))
    return [target for target in targets if sanitizers.FOLDER_PREFIX not in target]


def children(pid: int) -> list[int]:
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            found += [int(word) for word in (task / "children").read_text().split()]
    return found
