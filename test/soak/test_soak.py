"""Overlapping traces over short processes and changing libraries, for a long time."""

import collections
import contextlib
import os
import statistics
import time

from test.e2e.test_faults import check_next_trace
from test.rigs.cases import CannotRun
from test.rigs.faults import idle_descriptors
from test.rigs.processes import running
from test.rigs.service import Service, sampling
from test.rigs.workloads import compile_c, program

WHOLE_SECONDS = 1800
SECONDS = int(os.environ.get("SOAK_SECONDS", WHOLE_SECONDS))
PROCESSES = 50000 * SECONDS // WHOLE_SECONDS
ROUNDS = SECONDS // 20

# Each library is a new file. Each turn runs 20 processes in scope.
WORK = 'for i in $(seq {count}); do cp plugin.so $i.so; {lives} spawns 0 19 {lives} use_a 4 0 ./$i.so; ' \
       'rm $i.so; sleep {pause}; done'


def test_memory_and_descriptors_stay_level(folder):
    compile_c(folder / "plugin.so", "-shared", "-fPIC", "-g", source="plugin.c")
    lives = program(folder, "-g", source="lives.c")
    script = WORK.format(count=PROCESSES // 20 // ROUNDS + 1, lives=lives, pause=0.4)
    config = sampling(f'target_cmdline: "{folder}/*"', "frequency: 500", "kernel_frames: true")
    memory_kb, totals = [], collections.Counter()
    with Service(folder).start() as service:
        check_next_trace(service)
        idle, open_sessions = idle_descriptors(service), collections.deque()

        def finish_oldest():
            owner, session = open_sessions.popleft()
            with owner:
                trace = session.trace()
            trace.check_totals()
            assert trace.samples == trace.totals["written"] and trace.count("entry_a", "spin") > 0, trace.describe()
            totals.update(trace.totals)
            trace.path.unlink()

        for _ in range(ROUNDS):
            end = time.monotonic() + SECONDS / ROUNDS
            owner = service.enter_context(contextlib.ExitStack())
            open_sessions.append((owner, owner.enter_context(service.session(config, buffer_kb=16384))))
            with running("sh", "-ec", script, cwd=folder) as work:
                while work.poll() is None:
                    memory_kb.append((service.own_memory_kb(), service.memory_kb()))
                    time.sleep(0.25)
                assert work.returncode == 0
            if len(open_sessions) == 3:
                finish_oldest()
            time.sleep(max(0, end - time.monotonic()))
        while open_sessions:
            finish_oldest()
        assert idle_descriptors(service) == idle
    sixth = len(memory_kb) // 6
    early, late = ([statistics.median(kind) for kind in zip(*part)]
                   for part in (memory_kb[sixth:2 * sixth], memory_kb[-sixth:]))
    figures = f"own and resident KiB: {early} after the first sixth, {late} in the last; {dict(totals)}"
    if SECONDS < WHOLE_SECONDS:
        raise CannotRun(f"memory is judged only in a run of {WHOLE_SECONDS} s; {figures}")
    assert all(after < 1.05 * before for before, after in zip(early, late)), figures
    return figures
