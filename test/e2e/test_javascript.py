"""Node's frames with no flag, and jitdump files."""

import itertools
import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from test.e2e.test_causes import first_row
from test.e2e.test_changing_code import check_names
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import let_run, running
from test.rigs.tperf import folded, record, record_with, tperf
from test.rigs.trace import check_enough, is_marker
from test.rigs.workloads import program

CALLS = paths.WORKLOADS / "calls.js"
SCENES = paths.WORKLOADS / "scenes.js"
CALLER_OF = {"leafA": "middleA", "leafB": "middleB", "middleA": "callerA", "middleB": "callerB",
             "callerA": "main", "callerB": "main", "main": "top-level@calls.js"}
LINES_OF = {"leafA": {4}, "leafB": {5}, "middleA": {6}, "middleB": {7}, "callerA": {10}, "callerB": {11, 12, 13, 14, 15}}
CALLING_LINES = {"callerA": {20}, "callerB": {21}, "main": {26}}
# In Maglev's code, a loop of several lines has none.
OPTIMIZED_LINES = {**CALLING_LINES, "callerA": {0, 20}, "callerB": {0, 21}}
TIERS = {"interpreted": ("--max-opt=0",), "jitless": ("--jitless",), "baseline": ("--max-opt=1",),
         "optimized": ("--no-turbo-inlining", "--no-maglev-inlining"), "inlined": ()}


def jit_files():
    return {*Path("/tmp").glob("perf*-*.map"), *Path("/tmp").glob("jit-*.dump")}


def record_tidily(folder, *command, flags=(), **options):
    """Nothing of a runtime's may be left, in /tmp or in the folder."""
    before = jit_files()
    trace = record_with((paths.OUT / "tperf",), folder, *flags, "--", *command, **options)
    assert jit_files() <= before and not list(folder.glob("*.log"))
    return trace


def frames_in(stack, file):
    """The names and lines of a stack's frames that are in the file."""
    return [(name, int(place.rpartition(":")[2])) for name, _, place in (frame.partition("  ") for frame in stack)
            if place.startswith(f"{file}:")]


def is_true(frames, calling_lines):
    """The innermost frame may have no line."""
    return frames[0][0] == "top-level@calls.js" and all(
        CALLER_OF[callee] == caller and line in calling_lines.get(callee, {line})
        and (own_line in LINES_OF.get(callee, {own_line}) or (callee, own_line) == (frames[-1][0], 0))
        for (caller, line), (callee, own_line) in zip(frames, frames[1:]) if callee in CALLER_OF)


def check_call_stacks(trace, calling_lines=OPTIMIZED_LINES):
    wrong, whole, marked = Counter(), Counter(), 0
    for stack, count in folded(trace.path, "--lines").items():
        frames = frames_in(itertools.takewhile("[inlined code]".__ne__, stack), CALLS)
        if any(is_marker(frame) or frame.startswith("[un") for frame in stack):
            marked += count * any(name in LINES_OF for name, _ in frames)
        elif frames:
            wrong[stack] = count * (not is_true(frames, calling_lines))
            whole[frames[-1][0]] += count
    assert not +wrong, trace.describe(+wrong)
    check_enough(whole["leafA"] + whole["leafB"] + whole["middleA"] + whole["middleB"], 50, trace.describe())
    assert marked < 0.1 * whole.total(), trace.describe()
    return f"{marked} of {whole.total() + marked} have a marker"


def check_calls(folder, node, *flags, capture="auto"):
    trace = record_tidily(folder, node, *flags, CALLS, 1, flags=("-F", 4000, "--capture", capture))
    is_plain = {"--max-opt=0", "--max-opt=1", "--jitless"} & {*flags}
    return check_call_stacks(trace, CALLING_LINES if is_plain else OPTIMIZED_LINES)


def check_turnover(folder, node, *flags):
    """Each function of a made script has that script's number in its name, and in its line if it has one."""
    trace = record(folder, node, "--expose-gc", "--stress-compaction", *flags, SCENES, "turnover", 1.5)
    right, wrong = 0, Counter()
    for stack, count in folded(trace.path, "--lines").items():
        found = [re.fullmatch(r"(?:outer|inner)(\d+)  /made/(\d+)\.js:(\d+)", frame) for frame in stack if "/made/" in frame
                 and not frame.startswith("top-level")]
        numbers = {int(number) for each in found if each for number in (each[1], each[2])}
        lines = {number % 7 + line for number in numbers for line in (1, 2)} | {0}
        if not all(found) or len(numbers) > 1 or any(int(each[3]) not in lines for each in found):
            wrong[stack] += count
        right += count * (len(found) == 2)
    assert not wrong, trace.describe(wrong)
    check_enough(right, 50, trace.describe())
    return f"{right} of {trace.samples} have both functions"


def check_kinds(folder, *node):
    trace = record(folder, *node, SCENES, "kinds", 0.15)
    files = {frame.rpartition(":")[0] for stack in folded(trace.path, "--lines") for frame in stack}
    for name in "GET /cart", "größe", "\u8ba1\u7b97", "RegExp: ^(a+)+b", "inWorker", "resumed", "Shape":
        trace.check_count(name, at_least=20)
    trace.check_count("callsModule", "...", "exported", "shop::count(int)", "wasm-function[2]", at_least=20)
    trace.check_count("sorted", "...", "Builtins_ArrayPrototypeSort", "...", "compare", at_least=5)
    trace.check_count("hashed", "...", "pbkdf2Sync", at_least=20)
    assert {"joined  /a/name/that/is/\u8fde/joined.js", "sliced  /a/name/that/is/sliced.js"} <= files, files


@suites("without-bpf", only=["inlined"])
@each(**TIERS)
def test_no_caller_is_skipped_and_no_file_is_left(folder, *flags):
    return check_calls(folder, "node", *flags)


def test_the_first_screen_names_a_package_and_not_node(folder):
    (folder / "node_modules").mkdir()
    script = folder / "node_modules/tool.js"
    script.write_text("function derive() { require('crypto').pbkdf2Sync('a', 'b', 2e6, 32, 'sha256'); }\nderive();")
    text = tperf("record", "--", "node", script, cwd=folder).stderr
    assert "derive  tool.js:1  in pbkdf2Sync" in first_row(text, "Hottest lines"), text
    assert "Module._" not in text.partition("Hottest by total")[2], text


@suites("asan")
def test_a_function_that_was_collected_never_has_anothers_name(folder):
    return check_turnover(folder, "node")


def test_every_kind_of_code_and_of_name(folder):
    check_kinds(folder, "node")


def test_by_stopping(folder):
    return check_calls(folder, "node", capture="stop")


def test_through_npm_with_the_users_options(folder):
    (folder / "package.json").write_text(f'{{"scripts": {{"go": "node -p process.title && node {CALLS} 1"}}}}')
    env = {**os.environ, "NODE_OPTIONS": "--title=kept", "HOME": str(folder / "home"), "npm_config_update_notifier": "false"}
    trace = record_tidily(folder, "npm", "run", "go", env=env)
    assert "\nkept\n" in trace.log, trace.log
    check_call_stacks(trace)


def test_a_map_that_the_user_asked_for_stays(folder):
    trace = record(folder, "node", "--perf-basic-prof", CALLS, 0.1)
    Path(f"/tmp/perf-{min(trace.pids)}.map").unlink()


def test_node_has_the_environment_of_a_run_without_us(folder):
    assert tperf("record", "-q", "--", "node", "-p", "process.env.NODE_OPTIONS", cwd=folder).stdout == "undefined\n"


@each(by_its_name="node", by_another="server")
def test_a_node_that_is_already_running(folder, name):
    with running(shutil.copy(shutil.which("node"), folder / name), CALLS, 600) as node:
        let_run(node.pid, 0.4)
        return check_call_stacks(record_with((paths.OUT / "tperf",), folder, "-p", node.pid, "-t", "1s"))


def test_a_thread_that_was_blocked_before_we_came(folder):
    with running("node", SCENES, "blocked", stdout=subprocess.PIPE) as node:
        node.stdout.readline()
        assert "waitsForever" in tperf("stacks", node.pid, cwd=folder).stdout
        for view in "--wall", "--off-cpu":
            trace = record_with((paths.OUT / "tperf",), folder, view, "-p", node.pid, "-t", "300ms")
            assert trace.count("blocked", "...", "waitsForever"), trace.describe()


def test_a_heap_profile_has_the_functions_that_allocate(folder):
    tperf("heap", "-o", "heap.pftrace", "--", "node", SCENES, "buffers", 0.6, cwd=folder)
    assert any("keepsBuffers" in stack for stack in folded(folder / "heap.pftrace"))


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
