"""Every program of ours under a hard `ulimit -s 64`."""

import re

from test.rigs import paths
from test.rigs.cases import suites
from test.rigs.heap import HeapService, amounts, heap_source
from test.rigs.processes import let_run, run, running
from test.rigs.service import Service
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, program

LIMITED = "prlimit", f"--stack={64 * 1024}"


def limited(folder, *arguments):
    result = run(*LIMITED, paths.OUT / "tperf", *arguments, cwd=folder)
    return result.stdout + result.stderr


def test_each_command(folder):
    known = program(folder, "-g")
    for capture in "auto", "perf", "stop":
        log = limited(folder, "record", "--capture", capture, "sh", "-c", f"ulimit -s; ulimit -Hs; {known} chain 200")
        assert log.startswith("64\n64\n") and re.search(r"frames\.h:\d+", log), log
        Trace(folder / "tperf.pftrace").check(*CHAIN, at_least=20)
    for command in (("report", "--tree"), ("report", "-f", "folded"), ("script",), ("annotate", "spin"),
                    ("top", "-t", "1200ms", known, "chain")):
        assert "spin" in limited(folder, *command)
    for command in (("report", "-o", "page.html"), ("report", "-o", "cpu.pprof"), ("diff", "tperf.pftrace"), ("symbolize",),
                    ("list",), ("doctor",)):
        limited(folder, *command)
    with running(known, "chain") as target:
        let_run(target.pid, 0.05)
        assert "recurse" in limited(folder, "stacks", target.pid)
    limited(folder, "heap", "-i", 1, program(folder, "-g", source="heap.c"), "exact")
    assert amounts(Trace(folder / "tperf.pftrace"), "main", "...", "by_malloc").kept == 101


def test_traced_perf(folder):
    with Service(folder, launcher=LIMITED).start() as service:
        service.launch(program(folder, "-g"), "chain", 200).check(*CHAIN)


@suites("default")
def test_heapprofd(folder):
    with HeapService(folder, launcher=LIMITED).start() as service, \
            service.client(program(folder, "-g", source="heap.c")) as client, \
            service.session(heap_source(f"pid: {client.process.pid} sampling_interval_bytes: 1")) as session:
        client.do("1")
        assert amounts(session.trace(), "main", "...", "first").allocated
