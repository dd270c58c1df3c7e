"""What this machine lets a plain user do with perf events. Tests may not change that, so they expect what it gives.
The guests have each level."""

import functools
import platform
from pathlib import Path

from test.rigs import paths
from test.rigs.processes import AS_PLAIN_USER, run
from test.rigs.tperf import as_nobody

# Opens the event "dummy" on itself, disabled and outside the kernel.
OPENS_AN_EVENT = """import ctypes, struct, sys
attr = struct.pack("IIQ24xQ16x", 1, 64, 9, 0b1100001)
sys.exit(ctypes.CDLL(None).syscall(int(sys.argv[1]), attr, 0, -1, -1, 0) < 0)"""


@functools.cache
def paranoia() -> int:
    """kernel.perf_event_paranoid as it works: Debian's kernels have a level 3, which others take for 2."""
    call = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    if run(*AS_PLAIN_USER, "/usr/bin/python3", "-c", OPENS_AN_EVENT, call, status=None, cwd="/").returncode:
        return 3
    return min(int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()), 2)


def with_perf_events(folder: Path) -> tuple[object, ...]:
    """The command for tperf as another user than root, who has perf events and no BPF."""
    *launcher, tperf = as_nobody(folder)
    if paranoia() < 3:
        return *launcher, tperf
    return paths.OUT / "without_bpf", *launcher, "--inh-caps=+sys_admin", "--ambient-caps=+sys_admin", tperf
