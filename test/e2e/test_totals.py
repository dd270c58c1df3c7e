"""The totals in a trace account for every sample, at each flush as at the stop."""

from test.rigs.cases import each, suites
from test.rigs.processes import running, wait_until
from test.rigs.service import Service, sampling, source
from test.rigs.workloads import program

FLUSHES = 20
# Without the last field, the service ignores the period of flushes.
FLUSH_OFTEN = "write_into_file: true file_write_period_ms: 100 flush_period_ms: 20 write_flush_mode: WRITE_FLUSH_DISABLED"

# TSan must keep up with them, since the trace processor drops what comes several flushes late.
NAPS = "import time\nwhile True: time.sleep(0.002)"


def on_cpu(scope):
    return sampling(scope, "frequency: 4000")


def off_cpu(scope):
    return source(f"callstack_sampling {{ scope {{ {scope} }} }}", "off_cpu=on")


def with_a_full_queue(scope):
    return sampling(scope, "frequency: 4000", extra="max_enqueued_footprint_kb: 16")


@suites("races")
@suites("without-bpf", only=["on_cpu"])
@each(on_cpu=(on_cpu, "out_of_scope"), off_cpu=(off_cpu, "out_of_scope"), full_queue=(with_a_full_queue, "skipped"))
def test_every_flush_balances(folder, config, other_fate):
    """Samples go on arriving while a flush waits for the unwinder, and a wait may span many flushes."""
    with Service(folder).start() as service, running(program(folder), "kib_20") as busy, \
            running("/usr/bin/python3", "-c", NAPS) as napping, running(folder / "known", "chain"):
        with service.session(FLUSH_OFTEN + config(f"target_pid: {busy.pid} target_pid: {napping.pid}")) as session:
            wait_until(lambda: session.path.read_bytes().count(b"sample totals") >= FLUSHES, 60)
            trace = session.trace()
    trace.check_totals()
    in_scope = {figures["written"] + figures["skipped"] for _, figures in trace.all_totals}
    assert len(in_scope) >= FLUSHES / 2 and trace.totals[other_fate] > 0, trace.all_totals
    assert trace.samples == trace.totals["written"], (trace.samples, trace.totals)
    return f"{len(trace.all_totals)} totals"
