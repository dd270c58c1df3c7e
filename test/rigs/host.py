"""Gives the runner and all that it starts the same surroundings on every host. Nothing changes for other processes.

The kernel's own settings are out of its reach. A test that needs one of them to have some value runs in a guest."""

import contextlib
import ctypes
import os
import re
import resource
import shutil
import signal
import tempfile
from pathlib import Path
from typing import Iterator

from test.rigs.processes import run

# What would change how we, a runtime, the loader or a tool behave.
VARIABLE_PREFIXES = ("SUDO_", "DEBUGINFOD_", "PERFETTO_", "TPERF_", "SSH_", "TMUX", "TMPDIR", "NO_COLOR", "COLUMNS", "LINES",
                     "LC_", "LANG", "LD_PRELOAD", "LD_BIND_", "MALLOC_", "GLIBC_TUNABLES", "PYTHON", "NODE_OPTIONS",
                     "JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS", "DOTNET_", "GOFLAGS", "GOROOT", "GODEBUG",
                     "GOGC", "GOMAXPROCS", "MAKEFLAGS", "BASH_ENV", "XZ_", "POSIXLY_CORRECT")
UNLIMITED = resource.RLIM_INFINITY
# Soft and hard. The stack's limit is also the size of each new thread's stack.
LIMITS = {resource.RLIMIT_STACK: (8 << 20, UNLIMITED), resource.RLIMIT_NOFILE: (16384, 16384),
          resource.RLIMIT_MEMLOCK: (8 << 20, 8 << 20), resource.RLIMIT_CORE: (0, UNLIMITED), resource.RLIMIT_NICE: (0, 0),
          resource.RLIMIT_RTPRIO: (0, 0), resource.RLIMIT_NPROC: (32768, 32768),
          **dict.fromkeys((resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE, resource.RLIMIT_CPU),
                          (UNLIMITED, UNLIMITED))}
DEBUG_FOLDER = Path("/usr/lib/debug")
CLONE_NEWNS = 0x20000
# Our pool and our descriptors grow with the CPUs, and tests fill the one and count the others.
CPUS = 2
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def clear_environment() -> None:
    for name in list(os.environ):
        if name.startswith(VARIABLE_PREFIXES):
            del os.environ[name]
    os.environ["LANG"] = "C.UTF-8"


def set_limits() -> None:
    """Without the right to raise a hard limit, it comes as near as it may."""
    for kind, (soft, hard) in LIMITS.items():
        try:
            resource.setrlimit(kind, (soft, hard))
        except ValueError:
            most = resource.getrlimit(kind)[1]
            resource.setrlimit(kind, (most if soft == UNLIMITED else min(soft, most), most))


def hide_debug_files() -> None:
    """All but those of the C library, which tools/deps installs. Tests expect other programs to lack names."""
    if not DEBUG_FOLDER.is_dir() or not shutil.which("dpkg-query"):
        return
    listed = map(Path, run("dpkg-query", "-L", "libc6-dbg", status=None).stdout.splitlines())
    kept = {path: path.read_bytes() for path in listed if path.is_relative_to(DEBUG_FOLDER) and path.is_file()}
    run("mount", "-t", "tmpfs", "-o", "mode=755", "none", DEBUG_FOLDER)
    for path, content in kept.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def hide_further_cpus() -> None:
    """The tests stay on the first ones, and find no others online."""
    kept = sorted(os.sched_getaffinity(0))[:CPUS]
    if len(kept) == os.cpu_count():
        return
    os.sched_setaffinity(0, kept)
    with tempfile.NamedTemporaryFile("w") as online:
        print(*kept, sep=",", file=online, flush=True)
        os.chmod(online.name, 0o444)
        run("mount", "--bind", online.name, "/sys/devices/system/cpu/online")


def make_private_mounts() -> None:
    """Only root may, and only the suites that run as root need them."""
    if ctypes.CDLL(None).unshare(CLONE_NEWNS):
        return
    run("mount", "--make-rslave", "/")
    hide_debug_files()
    hide_further_cpus()
    if os.statvfs("/tmp").f_flag & (os.ST_NOSUID | os.ST_NOEXEC):
        run("mount", "--rbind", "/tmp", "/tmp")
        run("mount", "-o", "remount,bind,suid,exec", "/tmp")


def standardize() -> None:
    """Must come before the first thread, and before the tests are imported."""
    clear_environment()
    os.umask(0o022)
    # A shell has a job in the background ignore these.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    set_limits()
    make_private_mounts()


@contextlib.contextmanager
def empty_cache() -> Iterator[None]:
    """For one test, in place of the user's, which has our entries and a debugger's files. The first user to come gets it."""
    with tempfile.TemporaryDirectory(prefix="tperf-cache-", ignore_cleanup_errors=True) as folder:
        os.chmod(folder, 0o1777)
        former = os.environ.get("XDG_CACHE_HOME", "")
        os.environ["XDG_CACHE_HOME"] = folder
        try:
            yield
        finally:
            os.environ["XDG_CACHE_HOME"] = former
