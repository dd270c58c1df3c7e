"""An inherited clock starts its period anew in each task. The time of short tasks must count all the same."""

import re

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.rights import with_perf_events
from test.rigs.stalls import check_enough
from test.rigs.tperf import folded, record_with
from test.rigs.workloads import program

BRIEF = "[unwind failed: runs too briefly]"


@each(plain_user=with_perf_events, root=lambda folder: (paths.OUT / "tperf",))
def test_they_have_their_share_beside_a_long_one(folder, launcher):
    script = f"for i in $(seq 500); do /bin/true; done; times; {program(folder)} chain 300"
    trace = record_with(launcher(folder), folder, "--inherit", "-F", 200, "--", "bash", "-c", script)
    used = sum(60 * int(minutes) + float(seconds) for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", trace.log))
    stacks = folded(trace.path, "--weight", "event", "--group", "process")
    short = sum(weight for stack, weight in stacks.items() if stack[0] in ("true", "bash")) / 1e9
    marked_long = sum(weight for stack, weight in stacks.items() if BRIEF in stack and stack[0] not in ("true", "bash"))
    assert short < 1.15 * used + 0.02 and marked_long <= 15e6 and not trace.problems, (short, used, stacks)
    # The events are gone before a task frees its memory.
    check_enough(short, 0.6 * used, trace.log)
    return f"{short:.2f} of {used:.2f} s"
