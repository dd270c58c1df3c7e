"""Recordings that go on, at ten times the usual rate, over processes and libraries that come and go."""

import statistics
import time

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.processes import descriptors, running, status_number
from test.rigs.trace import Trace
from test.rigs.workloads import compile_c, program, python_command
from test.soak.test_soak import SECONDS, WORK


@each(rotating=("record", "--rotate", "2s", "--keep", 5, "-o", "out"), top=("top",))
def test_memory_and_disk_stay_level(folder, *command):
    compile_c(folder / "plugin.so", "-shared", "-fPIC", "-g", source="plugin.c")
    work = WORK.format(count=10**6, lives=program(folder, "-g", source="lives.c"), pause=0.1)
    script, figures = f"{' '.join(python_command(10**6))} & {work}", []
    with running(paths.OUT / "tperf", *command, "-F", 10000, "--", "sh", "-c", script, cwd=folder) as recorder:
        # The caches of files fill for two minutes, which must be within the first quarter.
        for _ in range(max(SECONDS // 3, 520)):
            time.sleep(1)
            figures.append((status_number(recorder.pid, "RssAnon"), len(descriptors(recorder.pid))))
            assert len(list(folder.glob("out.*"))) <= 6
        recorder.terminate()
        assert recorder.wait() == 0
    assert all(not Trace(path).problems for path in folder.glob("out.*"))
    quarter = len(figures) // 4
    early, late = ([statistics.median(kind) for kind in zip(*part)]
                   for part in (figures[quarter:2 * quarter], figures[-quarter:]))
    summary = f"KiB and descriptors: {early} in the second quarter, {late} in the last"
    assert late[0] < 1.1 * early[0] and late[1] <= early[1] + 8, summary
    return summary
