"""heapprofd under the real service, programs that carry its library, and the profiles that result."""

import contextlib
import subprocess
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from test.rigs import paths
from test.rigs.processes import running
from test.rigs.service import Service
from test.rigs.tperf import tperf
from test.rigs.trace import Trace, has_run


class Amounts(NamedTuple):
    allocated: int = 0
    kept: int = 0


def amounts(trace: Trace, *path: str, where: str = "true") -> Amounts:
    """The bytes of all stacks that have the path."""
    rows = [row for row in trace.rows(
        "select callsite_id, sum(max(size, 0)), sum(size) from heap_profile_allocation join process using (upid) "
        f"where {where} group by 1") if has_run(trace.callsites[row[0]], path)]
    return Amounts(sum(row[1] for row in rows), sum(row[2] for row in rows))


def record_heap(folder: Path, *command: object, flags: tuple[object, ...] = ("-i", 1), **options: Any) -> Trace:
    return Trace(folder / "tperf.pftrace", tperf("heap", *flags, "--", *command, cwd=folder, **options).stderr)


def heap_source(config: str) -> str:
    return f' data_sources {{ config {{ name: "android.heapprofd" heapprofd_config {{ {config} }} }} }}\n'


class Client(NamedTuple):
    """`heap serve`, which acts on letters."""
    process: "subprocess.Popen[Any]"

    def send(self, orders: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(orders.encode())

    def expect(self, orders: str) -> None:
        assert self.process.stdout
        assert b"".join(self.process.stdout.read(1) for _ in orders) == orders.encode()

    def do(self, orders: str) -> None:
        self.send(orders)
        self.expect(orders)


def own_filters() -> int:
    """How many seccomp filters the tests run under, as in a container."""
    return int(Path("/proc/self/status").read_text().partition("Seccomp_filters:")[2].split()[0])


class HeapService(Service):
    data_source = "android.heapprofd"

    def __init__(self, folder: Path, launcher: tuple[object, ...] = ()) -> None:
        super().__init__(folder, launcher=launcher, producer=paths.OUT / "heapprofd")
        self.env["TPERF_HEAP_SOCKET"] = str(folder / "run/socket")
        self.client_env = {**self.env, "LD_PRELOAD": str(paths.OUT / "libtperf_heap.so"),
                           "TPERF_HEAP_SAFE_FILTERS": str(own_filters())}

    @contextlib.contextmanager
    def client(self, *command: object) -> Iterator[Client]:
        with running(*command, "serve", env=self.client_env, cwd=self.folder, bufsize=0, stdin=subprocess.PIPE,
                     stdout=subprocess.PIPE) as process:
            Client(process).do(".")
            yield Client(process)
