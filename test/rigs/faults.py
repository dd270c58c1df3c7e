"""Checks and faults that the tests of both daemons use."""

import mmap
import struct
import time
from pathlib import Path
from typing import Callable

from test.rigs.processes import children, descriptors, wait_until
from test.rigs.service import Service
from test.rigs.workloads import compile_c


def idle_descriptors(service: Service) -> int:
    """Beside those of the one sampler that traced_perf may keep for its next session."""
    wait_until(lambda: not service.event_count() and not children(service.producer.pid))
    time.sleep(0.2)
    names = descriptors(service.producer.pid)
    of_bpf = [name for name in names if name.startswith(("anon_inode:bpf", "anon_inode:btf"))]
    assert of_bpf.count("anon_inode:bpf-prog") <= 1 and len(of_bpf) <= 10, of_bpf
    return len(names) - len(of_bpf)


def with_failing_malloc(folder: Path) -> tuple[object, ...]:
    """A launcher for the producer."""
    (folder / "count").write_bytes(bytes(8))
    library = compile_c(folder / "failing.so", "-shared", "-fPIC", source="failing_malloc.c")
    return "env", f"LD_PRELOAD={library}", f"FAILING_MALLOC={folder}/count"


def fail_each_allocation(service: Service, action: Callable[[], object], at_least: int) -> int:
    """Repeats the action until the allocation that is to fail lies beyond it, and returns how often."""
    with open(service.folder / "count", "r+b") as file, mmap.mmap(file.fileno(), 8) as count:
        nth, is_beyond = 0, False
        while not is_beyond or nth <= at_least:
            nth += 1
            count[:] = struct.pack("q", nth)
            action()
            is_beyond = struct.unpack("q", count)[0] > 0
            count[:] = bytes(8)
            assert service.producer.poll() is None, f"allocation {nth}\n{service.log()[-500:]}"
            service.wait_for(service.data_source)
    return nth
