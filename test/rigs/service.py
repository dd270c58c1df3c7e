"""Perfetto's real service on private sockets, with our producer connected."""

import contextlib
import itertools
import os
import signal
import subprocess
from pathlib import Path
from socket import create_server
from typing import Any, Iterator, Literal, TypeVar

from test.rigs import paths
from test.rigs.processes import cpu_seconds, descriptors, has_root, let_run, run, running, status_number, wait_until
from test.rigs.stalls import TooFewSamples
from test.rigs.trace import Trace

PERFETTO = paths.perfetto_program("perfetto")
AnyService = TypeVar("AnyService", bound="Service")


def free_port() -> int:
    with create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def source(config: str, options: str = "") -> str:
    """A linux.perf data source, from the fields of its perf_event_config and our own options."""
    return (f' data_sources {{ config {{ name: "linux.perf" legacy_config: "{options}" '
            f"perf_event_config {{ {config} }} }} }}\n")


def sampling(scope: str, timebase: str = "frequency: 1000", stacks: str = "", extra: str = "",
             options: str = "") -> str:
    """Without root, the daemon can capture only by stopping, and must be asked to."""
    if not has_root() and "capture=" not in options:
        options += " capture=stop"
    return source(f"timebase {{ {timebase} }} callstack_sampling {{ scope {{ {scope} }} {stacks} }} {extra}",
                  options)


FINE_HZ = 2000


def fine_sampling(pid: int, extra: str = "") -> str:
    """For a test that counts what was still in the rings: a second of samples fills a seventh of one.

    At a low rate, the count of a process that shares its CPU is a matter of chance."""
    return sampling(f"target_pid: {pid}", f"frequency: {FINE_HZ}", extra=f"ring_buffer_pages: 8192 {extra}",
                    options="stack_bytes=2048")


class Session:
    def __init__(self, service: "Service", consumer: "subprocess.Popen[Any]", path: Path) -> None:
        self.service, self.consumer, self.path = service, consumer, path

    def stop(self) -> None:
        self.consumer.send_signal(signal.SIGINT)
        self.consumer.wait(60)

    def trace(self) -> Trace:
        self.stop()
        return Trace(self.path, self.service.log())


class Service(contextlib.ExitStack):
    """`launcher` is a command that runs the producer."""

    data_source = "linux.perf"

    def __init__(self, folder: Path, socket: str = "", launcher: tuple[object, ...] = (),
                 producer: Path | None = None) -> None:
        super().__init__()
        self.folder, self.launcher, self.program = folder, launcher, producer or paths.OUT / "traced_perf"
        self.env = {**os.environ, "PERFETTO_CONSUMER_SOCK_NAME": str(folder / "consumer"),
                    "PERFETTO_PRODUCER_SOCK_NAME": socket or str(folder / "producer")}
        self.numbers = itertools.count()

    def start(self: AnyService) -> AnyService:
        try:
            self.start_traced()
            self.start_producer()
            self.wait_for(self.data_source)
        except BaseException as failure:
            self.__exit__(failure)
            raise
        return self

    def start_traced(self) -> None:
        self.traced = self.enter_context(running(paths.perfetto_program("traced"), env=self.env))

    def start_probes(self) -> "subprocess.Popen[Any]":
        """Perfetto's traced_probes, with the machine's tracefs out of its reach."""
        probes = self.enter_context(running("unshare", "-m", "sh", "-c", 'mount -t tmpfs none /sys/kernel && exec "$0"',
                                            paths.perfetto_program("traced_probes"), env=self.env))
        self.wait_for("linux.sys_stats")
        return probes

    def start_producer(self) -> None:
        with open(self.folder / "producer.log", "ab") as log:
            self.producer = self.enter_context(running(*self.launcher, self.program, env=self.env, stderr=log))

    def __exit__(self, *failure: Any) -> Literal[False]:
        """A producer that still runs must end cleanly, which under a sanitizer means with no finding.

        Too few samples may come of its crash, and must not hide that."""
        try:
            if failure[0] in (None, TooFewSamples) and self.producer.returncode is None and self.program.parent == paths.OUT:
                self.producer.terminate()
                assert self.producer.wait(30) == 0, self.log()
        finally:
            super().__exit__(None, None, None)
        return False

    def query(self) -> str:
        return str(run(PERFETTO, "--query", env=self.env, status=None).stdout)

    def wait_for(self, data_source: str) -> None:
        wait_until(lambda: data_source in self.query())

    def log(self) -> str:
        return (self.folder / "producer.log").read_text(errors="replace")

    def event_count(self) -> int:
        return descriptors(self.producer.pid).count("anon_inode:[perf_event]")

    def memory_kb(self) -> int:
        return status_number(self.producer.pid, "VmRSS")

    def own_memory_kb(self) -> int:
        """Without pages of files, which the kernel takes and brings back as it likes."""
        return sum(status_number(self.producer.pid, kind) for kind in ("RssAnon", "RssShmem"))

    @contextlib.contextmanager
    def session(self, config: str, *flags: object, buffer_kb: int = 65536) -> Iterator[Session]:
        """The block starts when every data source has."""
        name = self.folder / f"session{next(self.numbers)}"
        name.with_suffix(".txtpb").write_text(
            config if "buffers" in config else f"buffers {{ size_kb: {buffer_kb} }}\n{config}")
        ready, notifier = os.pipe()
        with running(PERFETTO, "--txt", "-c", name.with_suffix(".txtpb"), "-o", name.with_suffix(".pftrace"),
                     "--notify-fd", notifier, *flags, env=self.env, pass_fds=[notifier]) as consumer:
            os.close(notifier)
            with open(ready, "rb") as pipe:
                assert pipe.read(1) == b"\0", f"the session did not start:\n{config}\n{self.log()}"
            session = Session(self, consumer, name.with_suffix(".pftrace"))
            yield session
            if consumer.poll() is None:
                session.stop()

    def watch(self, config: str, pid: int, seconds: float = 0.3) -> Trace:
        """Records while a running process uses so much CPU time."""
        with self.session(config) as session:
            let_run(pid, seconds)
            return session.trace()

    def launch(self, *command: object, **options: Any) -> Trace:
        """Records the programs in our folder, while a command runs."""
        with self.session(sampling(f'target_cmdline: "{self.folder}/*"', **options)) as session:
            run(*command, cwd=self.folder)
            return session.trace()


@contextlib.contextmanager
def measured(pid: int) -> Iterator[list[float]]:
    """Lets a stopped process run during the block. The list then holds the CPU time that it used."""
    used = [cpu_seconds(pid)]
    os.kill(pid, signal.SIGCONT)
    yield used
    os.kill(pid, signal.SIGSTOP)
    used[0] = cpu_seconds(pid) - used[0]


@contextlib.contextmanager
def stopped_target(*command: object, **options: Any) -> Iterator[int]:
    """A process that is past its start, and stopped."""
    with running(*command, **options) as target:
        let_run(target.pid, 0.02)
        target.send_signal(signal.SIGSTOP)
        yield target.pid
