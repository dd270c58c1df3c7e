"""What somebody who knows perf types, and the words of our errors."""

import os
import re
import shlex
from collections import Counter
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run, running, wait_until
from test.rigs.tperf import BY_CPU_TIME, folded, record, tperf
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, program


@each(g=("-g",), dwarf=("--call-graph", "dwarf,16384"), fp=("--call-graph=fp", "-F", "max"))
def test_call_graphs(folder, *flags):
    trace = record(folder, program(folder, "-fno-omit-frame-pointer"), "chain", 100, flags=flags)
    trace.check_share(*CHAIN[:4], share=0.8, at_least=50)
    assert "spin" in tperf("report", "--stdio", "--no-children", "--sort", "sym", "-i", trace.path).stdout


def test_a_count_is_a_period(folder):
    trace = record(folder, program(folder), "chain", 200, flags=("-c", 2000000, *BY_CPU_TIME))
    assert trace.samples <= 110
    trace.check_count(at_least=95)


@suites("default")
def test_a_config_may_have_a_number_for_its_name(folder):
    (folder / "100").write_text("nonsense")
    assert "100:1" in tperf("record", "-c", "100", "--txt", "--", "true", cwd=folder, status=1).stderr


def test_cpus(folder):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    script = f"taskset -c {first} {program(folder)} chain 100; taskset -c {second} ./known vdso 100"
    trace = record(folder, "sh", "-c", script, flags=("-C", second))
    assert not trace.count("chain")
    trace.check_count("vdso", at_least=50)


def test_several_events(folder):
    """At a frequency, other processes' faults lengthen the period, so a few of our own might get no sample."""
    names = "cpu-clock", "software/config=1,config1=0/", "page-faults"
    trace = record(folder, program(folder), "faults", 200, flags=("-e", ",".join(names)))
    counts = [folded(trace.path, "-e", name).total() for name in names]
    assert all(counts) and sum(counts) == trace.samples and "tperf report -e" in trace.log


@each(by_bpf="auto", by_perf="perf", by_stopping="stop")
def test_one_thread(folder, capture):
    with running(program(folder, source="faults.cc"), "threads") as target:
        tasks = Path(f"/proc/{target.pid}/task")
        wait_until(lambda: len(list(tasks.iterdir())) > 3)
        tid = max(int(task.name) for task in tasks.iterdir() if task.name != str(target.pid))
        tperf("record", "--capture", capture, "-p", tid, "-t", "300ms", cwd=folder)
        tperf("record", "--capture", capture, "-p", f"{tid},{target.pid}", "-t", "300ms", "-o", "whole", cwd=folder)
    one, whole = ({stack[0] for stack in folded(folder / name, "--group", "tid")} for name in ("tperf.pftrace", "whole"))
    assert one == {f"faults [{tid}]"} and len(whole) >= 3


def test_a_time_that_is_a_threads_id(folder):
    with running("sleep", 60) as other:
        assert f"-p {other.pid}" in tperf("record", "-t", other.pid, "--", "true", cwd=folder).stderr
        for time in f"{other.pid}s", 1:
            assert "warning" not in tperf("record", "-t", time, "--", "true", cwd=folder).stderr


def test_script_is_read_by_a_tool_for_perf(folder):
    trace = record(folder, program(folder, "-g"), "inlines", 200, flags=("-k",))
    text = tperf("script", "-i", trace.path).stdout
    lines = run("node", paths.RIGS / "readers/node_modules/stackvis/cmd/stackvis", "perf", "collapsed", input=text).stdout
    theirs = Counter({stack: int(count) for stack, count in (line.rsplit(" ", 1) for line in lines.splitlines())})
    ours = {",".join(f"known`{name}" for name in stack): count
            for stack, count in folded(trace.path).items() if "spin" in stack}
    assert ours.items() <= theirs.items() and sum(ours.values()) > 150 and theirs.total() == trace.samples, (ours, theirs)
    times = [float(time) for time in re.findall(r"^\S+ +\d+/\d+ +\[\d+\] +([\d.]+): +\d+ cpu-clock: $", text, re.MULTILINE)]
    assert times == sorted(times) and len(times) == trace.samples


@suites("default")
def test_version(folder):
    assert tperf("version").stdout == tperf("--version").stdout != ""


@each(rate=(("-F", 999999999), "-F is 999999999"), tracepoint=(("-e", "sched:"), "-e sched:"),
      follower=(("--follower", "none/config=1/"), "--follower none/config=1/"), cpus=(("-C", 4000), "-C leaves"))
def test_errors_have_the_users_words(folder, flags, words):
    message = tperf("record", *flags, "--", "true", cwd=folder, status=1).stderr
    assert words in message and not re.search(r"timebase|followers\[|SW_|target_cpu|raw_event", message), message


@suites("default")
def test_a_suggestion_is_near_or_absent(folder):
    for words, near in ((("record", "--of-cpu"), "--off-cpu"), (("reprot",), "report"),
                        (("record", "-e", "page-fault"), "page-faults"), (("record", "--branch-any"), None),
                        (("sched",), None), (("record", "-e", "wizardry"), None)):
        assert re.findall(r"did you mean '(.*)'\?", tperf(*words, status=2).stderr) == [near] * bool(near), words


@suites("default")
def test_an_idle_target_points_to_the_wall_clock(folder):
    assert "--wall" in record(folder, "sleep", 0.3).log
    assert "--wall" not in record(folder, program(folder), "chain", 300).log
    assert Trace(record(folder, "sleep", 0.3, flags=("--wall",)).path).samples


def test_a_flag_may_be_shortened_while_no_other_starts_alike(folder):
    record(folder, program(folder), "chain", 50, flags=("--capt", "perf"))
    assert "there is no option --no" in tperf("record", "--no", "--", "true", cwd=folder, status=2).stderr


def test_the_code_and_the_helps_have_the_same_flags(folder):
    code = "".join(path.read_text() for path in (paths.ROOT / "src/cli").rglob("*.c"))
    commands = re.findall(r"^  (\w+)  ", tperf("--help").stdout, re.MULTILINE)
    helps = "".join(tperf(command, "--help").stdout for command in commands if command != "daemon")  # It has getopt's.
    listed = set(re.findall(r"^(?:  -\w, | {6})--([a-z-]+)", helps, re.MULTILINE))
    assert set(re.findall(r'arguments_is\(&?arguments,\s+"(.*?)"', code)) == listed - {"stdio"}  # That one does nothing.


def commands_in_messages():
    """Each `tperf …` in the strings of the product, and each example of a help."""
    for path in (paths.ROOT / "src").rglob("*.[ch]"):
        code = re.sub(r'"\s*\\?\n\s*"', "", re.sub(r"^\s*//.*", "", path.read_text(), flags=re.MULTILINE))
        yield from re.findall(r"`tperf ([^`%]*)`", code)
        yield from re.findall(r"\\n  (?:sudo )?tperf ([^\\>]*)", code)


@suites("default")
def test_every_command_that_a_message_suggests_is_accepted(folder):
    commands = {text for text in commands_in_messages() if "COMMAND" not in text}
    (folder / "build/debug").mkdir(parents=True)
    for text in commands:
        # The help is printed once all that comes before it has been accepted.
        words = shlex.split(re.sub(" --( .*|$)", "", text))
        assert "Usage: tperf" in tperf(*words, "--help", cwd=folder).stdout, text
    assert len(commands) > 20
    summary = record(folder, program(folder), "chain", 50, name="it's a $name").log
    for line in re.findall(r":  +tperf (report .*)", summary):
        run("sh", "-c", f"{paths.OUT}/tperf {line}", cwd=folder)
    assert (folder / "flame.html").exists()
