"""Node's frames with no flag, and jitdump files."""

import os
import subprocess
from collections import Counter
from pathlib import Path

from test.e2e.test_causes import first_row
from test.e2e.test_changing_code import check_names
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import let_run, running
from test.rigs.tperf import folded, record, record_with, tperf
from test.rigs.trace import is_marker
from test.rigs.workloads import program

CALLS = paths.WORKLOADS / "calls.js"
CALLER_OF = {"leafA": "middleA", "leafB": "middleB", "middleA": "callerA", "middleB": "callerB",
             "callerA": "main", "callerB": "main"}
TIERS = {"interpreted": ("--max-opt=0",), "baseline": ("--max-opt=1",),
         "optimized": ("--no-turbo-inlining", "--no-maglev-inlining")}


def jit_files():
    return {*Path("/tmp").glob("perf*-*.map"), *Path("/tmp").glob("jit-*.dump")}


def record_tidily(folder, *command, flags=(), **options):
    """Nothing of a runtime's may be left, in /tmp or in the folder."""
    before = jit_files()
    trace = record_with((paths.OUT / "tperf",), folder, *flags, "--", *command, **options)
    assert jit_files() <= before and not list(folder.glob("*.log"))
    return trace


def check_calls(folder, node, *flags, capture="auto"):
    trace = record_tidily(folder, node, *flags, CALLS, 1, flags=("-F", 4000, "--capture", capture))
    wrong, named = Counter(), 0
    for stack, count in trace.stacks.items():
        if "[unknown caller]" in stack or "Builtins_InterpreterEntryTrampoline" in stack or is_marker(stack[0]):
            continue
        ours = [name for name in stack[stack.index("top-level@calls.js"):] if name in (*CALLER_OF, "main")] \
            if "top-level@calls.js" in stack else []
        wrong[stack] = count * any(CALLER_OF.get(callee) != caller for caller, callee in zip([None, *ours], ours))
        named += count * ("leafA" in ours or "leafB" in ours)
    assert not +wrong and named > 100 and trace.count("_start", "...", "main") > 0.6 * trace.samples, trace.describe(+wrong)
    return f"{trace.count('[unknown caller]')} of {trace.samples} with an unknown caller"


@suites("without-bpf", only=["optimized"])
@each(**TIERS)
def test_no_caller_is_skipped_and_no_file_is_left(folder, *flags):
    return check_calls(folder, "node", *flags)


def test_the_first_screen_names_a_package_and_not_node(folder):
    (folder / "node_modules").mkdir()
    script = folder / "node_modules/tool.js"
    script.write_text("function derive() { require('crypto').pbkdf2Sync('a', 'b', 2e6, 32, 'sha256'); }\nderive();")
    text = tperf("record", "--", "node", script, cwd=folder).stderr
    assert "derive  tool.js:1  in pbkdf2Sync" in first_row(text, "Hottest lines"), text


def test_a_node_that_starts_slowly_gets_no_warning_of_missing_names(folder):
    trace = record_tidily(folder, "sh", "-c", f"timeout 1.2 yes '#' | node --openssl-config=/dev/stdin {CALLS} 0.1")
    assert trace.count("top-level@calls.js") and "have no names" not in trace.notes, trace.describe()


def test_by_stopping(folder):
    return check_calls(folder, "node", *TIERS["optimized"], capture="stop")


def test_through_npm_with_the_users_options(folder):
    (folder / "package.json").write_text(f'{{"scripts": {{"go": "node -p process.title && node {CALLS} 1"}}}}')
    env = {**os.environ, "NODE_OPTIONS": "--title=kept", "HOME": str(folder / "home"), "npm_config_update_notifier": "false"}
    trace = record_tidily(folder, "npm", "run", "go", env=env)
    assert "\nkept\n" in trace.log, trace.log
    line = 1 + CALLS.read_text().splitlines().index("function main() {")
    assert sum(count for stack, count in folded(trace.path, "--lines").items() if f"main  {CALLS}:{line}" in stack) > 500


def test_a_map_that_the_user_asked_for_stays(folder):
    trace = record(folder, "node", "--perf-basic-prof", CALLS, 0.1)
    Path(f"/tmp/perf-{min(trace.pids)}.map").unlink()


def test_a_folder_that_cannot_be_written(folder):
    (folder / "fixed").mkdir()
    script = f"mount -t tmpfs -o ro none fixed && cd fixed && exec node {CALLS} 0.5"
    record_tidily(folder, "unshare", "-m", "sh", "-c", script).check_count("_start", "...", "main", at_least=300)


def test_a_node_that_runs_without_a_map(folder):
    with running("node", CALLS, 600, stdout=subprocess.PIPE) as node:
        let_run(node.pid, 0.6)
        assert "NODE_OPTIONS=" in tperf("record", "-p", node.pid, "-t", "300ms", cwd=folder).stderr


@suites("asan", only=["written_at_once"])
@each(written_at_once=((),), buffered=(("buffered",),))
def test_a_jitdump_has_times_moves_and_lines(folder, operands):
    trace = record(folder, program(folder, source="dumps_code.c"), "in_turns", 900, *operands)
    # While the runtime holds records back, code that was moved or whose address is used again has no name.
    check_names(trace, 0.1 if operands else 0.9, via_a="a", via_b="b", via_c="c")
    frames = {frame for stack in folded(trace.path, "--lines") if stack[-1] == "spin"
              for frame in stack if "made.src" in frame}
    assert frames == {"a  made.src:10", "b  made.src:20", "c  made.src:30"}


def test_nodes_own_jitdump(folder):
    trace = record(folder, "node", "--perf-prof", "--no-turbo-inlining", CALLS, 1)
    assert list(folder.glob("jit-*.dump")), trace.describe()
    trace.check_count("_start", "...", "main", "...", "middleB", at_least=50)
