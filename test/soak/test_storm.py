"""Traces with random configs over random work, while the service, consumers and helpers fail at random."""

import collections
import contextlib
import os
import random
import signal
import time

from test.e2e.test_faults import check_next_trace
from test.rigs.faults import idle_descriptors
from test.rigs.processes import children, paused, running
from test.rigs.service import PERFETTO, Service, sampling
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, compile_c, program

SEED, STEPS = int(os.environ.get("STORM_SEED", 1)), 2000

WORK = [f"$PWD/known {mode} 150" for mode in ("chain", "signals", "deep", "inlines", "coroutine", "kernel", "faults")] + [
    "$PWD/lives spawns 1 40 $PWD/known chain 1", "$PWD/lives brief_threads 1 50", "$PWD/lives many_threads 1 100",
    "$PWD/lives vforks 30", "$PWD/lives from_memory 0 $PWD/known chain 50", "unshare -mpf $PWD/known chain 30",
    "cp known k$$; $PWD/k$$ chain 200 & sleep 0.05; rm k$$; wait",
    "cp a.so $$.so; $PWD/lives use_a 100 0 ./$$.so & sleep 0.03; touch $$.so; wait; rm $$.so"]
OPTIONS = "inline_frames=off", "restart_ms=20", "restart_kb=1", "stack_bytes=4096"
STACKS = "", "", "kernel_frames: true", "user_frames: UNWIND_FRAME_POINTER", "user_frames: UNWIND_KERNEL_FRAME_POINTER"
FIELDS = ("max_enqueued_footprint_kb: 64", "unwind_state_clear_period_ms: 100", "ring_buffer_pages: 64",
          "ring_buffer_read_period_ms: 5", "followers { counter: SW_PAGE_FAULTS }", "max_daemon_memory_kb: 1000")
# Its producer is stopped. So each flush times out, and the service scrapes our chunks at odd moments.
SILENT_SOURCE = ('flush_timeout_ms: 25 data_source_stop_timeout_ms: 3000 '
                 'data_sources { config { name: "linux.sys_stats" } }')


def random_config(folder, dice):
    return " ".join([
        f"buffers {{ size_kb: 32768 {dice.choice(['', 'experimental_mode: TRACE_BUFFER_V2'])} }}",
        f"duration_ms: {dice.choice([1, 20, 300, 1500])}", dice.choice(["", SILENT_SOURCE]),
        dice.choice(["", "flush_period_ms: 30", "incremental_state_config { clear_period_ms: 40 }"]),
        sampling(f'target_cmdline: "{folder}/*"', f"frequency: {dice.choice([100, 500, 2000])}", dice.choice(STACKS),
                 " ".join(dice.sample(FIELDS, 2)), " ".join(dice.sample(OPTIONS, dice.randint(0, 2))))])


def check_trace(path):
    trace = Trace(path)
    assert trace.totals and trace.samples == trace.totals["written"], \
        (path.with_suffix(".txtpb").read_text(), trace.totals, trace.describe())
    trace.check_totals()
    assert trace.count("_start", "...", "chain", "...", "spin") == trace.count("_start", "...", *CHAIN), trace.describe()
    return trace.samples


def start_silent_producer(service):
    probes = service.start_probes()
    probes.send_signal(signal.SIGSTOP)
    return probes


def test_every_trace_that_ends_is_whole(folder):
    dice, figures = random.Random(SEED), collections.Counter()
    program(folder, "-g"), program(folder, "-g", source="lives.c")
    compile_c(folder / "a.so", "-shared", "-fPIC", "-g", source="plugin.c")
    with Service(folder).start() as service:
        check_next_trace(service)
        idle, probes, workers, consumers = idle_descriptors(service), start_silent_producer(service), [], {}
        for step in range(STEPS):
            assert service.producer.poll() is None, service.log()[-5000:]
            workers = [worker for worker in workers if worker.poll() is None]
            if len(workers) < 2:
                workers.append(service.enter_context(running("sh", "-c", dice.choice(WORK), cwd=folder)))
            live, throw = [consumer for consumer in consumers if consumer.poll() is None], dice.random()
            if throw < 0.2 and len(live) < 4:
                path = folder / f"{step}.pftrace"
                path.with_suffix(".txtpb").write_text(random_config(folder, dice))
                consumers[service.enter_context(running(
                    PERFETTO, "--txt", "-c", path.with_suffix(".txtpb"), "-o", path, env=service.env))] = path
            elif 0.2 < throw < 0.21 and live:
                dice.choice(live).kill()
            elif 0.3 < throw < 0.32:
                with paused(dice.choice([service.traced, service.producer]).pid):
                    time.sleep(0.3 * dice.random())
            elif 0.4 < throw < 0.42:
                for helper in children(service.producer.pid)[:1]:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(helper, dice.choice([signal.SIGKILL, signal.SIGSTOP]))
            elif throw > 0.998:
                for process in *live, probes, service.traced:
                    process.kill()
                    process.wait()
                service.start_traced()
                service.wait_for("linux.perf")
                probes = start_silent_producer(service)
            time.sleep(0.03)
        for consumer, path in consumers.items():
            if consumer.wait(30) == 0:
                figures.update(traces=1, samples=check_trace(path))
        check_next_trace(service)
        assert idle_descriptors(service) == idle and figures["traces"] > 50
    return dict(figures)
