"""tperf record, as a user runs it."""

import os
import pty
import re
import signal
import subprocess
import time

from test.e2e.test_config import WITH_TRACEFS, binary_config
from test.rigs import paths
from test.rigs.cases import CannotRun, each, suites
from test.rigs.processes import AS_NOBODY, children, let_run, run, running, wait_until, while_running
from test.rigs.rights import paranoia, with_perf_events
from test.rigs.service import stopped_target
from test.rigs.tperf import BY_CPU_TIME, as_nobody, folded, record, record_with, tperf
from test.rigs.trace import Trace
from test.rigs.wire import field
from test.rigs.workloads import CHAIN, as_traceable_nobody, program, python_command

TPERF = paths.OUT / "tperf"


@suites("asan", "races", "without-bpf")
def test_a_command_with_the_defaults(folder):
    result = tperf("record", "--", program(folder), "chain", 500, cwd=folder, umask=0)
    trace = Trace(folder / "tperf.pftrace")
    trace.check(*CHAIN, at_least=450)
    trace.check_totals(due=500)
    assert trace.path.stat().st_mode & 0o777 == 0o600 and not result.stdout
    assert f"Kept {trace.samples} samples and lost 0" in result.stderr and "tperf open tperf.pftrace" in result.stderr
    assert re.search(r"by self time:\n.*\n.* spin  \(known\)", result.stderr) and "\033" not in result.stderr


@suites("default")
def test_the_demo(folder):
    trace = record(folder, paths.OUT / "demo")
    assert min(trace.count("main", "count_by_sorting"),
               trace.count("main", "count_by_searching", "count_one_word")) > 20, trace.describe()


def test_unnamed_code_gets_its_share_and_the_cure(folder):
    log = record(folder, *python_command(0.5), flags=("--no-runtimes",)).log
    assert re.search(r"python3\.\d+\+0x[0-9a-f]+", log) and "_PyEval_EvalFrameDefault" in log
    assert re.search(r"\d+% of this is in code with no name, mostly in python3", log) and "dbgsym" in log


@suites("default", only=["whole_cpus"])
@suites("without-bpf")
@each(whole_cpus=((),), inherited=(("--inherit",),))
def test_descendants_and_no_strangers(folder, flags):
    with running(program(folder), "vdso"):
        trace = record(folder, "sh", "-c", "(./known chain 200 &) | cat", flags=flags)
    trace.check(*CHAIN, at_least=170)
    assert not trace.count("vdso")


def test_the_first_process_is_the_command_though_it_has_no_sample(folder):
    script = f"{program(folder)} chain 300; true"
    trace = record(folder, "sh", "-c", script, flags=("-e", "cpu-clock", "--period", 100_000_000))
    assert trace.column("select cmdline from process where cmdline is not null order by upid")[0] == f"sh -c {script}"


def test_without_root_it_explains_the_kernels_share(folder):
    log = run(*as_nobody(folder), "record", "-F", 1000, "--", "sh", "-c",
              f"{program(folder)} chain 300; ./known kernel 300", cwd=folder).stderr
    Trace(folder / "tperf.pftrace").check(*CHAIN, at_least=250)
    if paranoia() == 2:
        assert re.search(r"0\.[23]\d s were in the kernel.*perf_event_paranoid=1", log), log
    else:  # By stopping, or by events that see the kernel, that time is sampled.
        assert "may not sample" not in log and re.search(r"samples cover 0\.[5-7]\d s", log), log


@each(whole_cpus=(0, "--cmdline", "/no/such/program"), kernel=(1, "-k"), off_cpu=(1, "--off-cpu", "--capture", "perf"))
def test_what_takes_privileges_says_so(folder, highest_level, *flags):
    is_refused = paranoia() > highest_level
    log = run(*as_nobody(folder), "record", *flags, "--", "true", cwd=folder, status=int(is_refused)).stderr
    assert ("sudo sysctl kernel.perf_event_paranoid=" in log) == is_refused != (folder / "tperf.pftrace").exists(), log


WITHOUT_SYSFS = "unshare", "-m", "sh", "-c", 'mount -t tmpfs none /sys && exec "$@"', "sh"


@each(a_command=("--",), a_pid=("-p",), by_the_wall_clock=("--wall", "--"))
def test_without_sysfs_it_captures_by_stopping(folder, *flags):
    with running(program(folder), "chain") as target:
        words = (target.pid, *while_running(target.pid, 0.3)) if "-p" in flags else ("./known", "chain", 300)
        trace = record_with((*WITHOUT_SYSFS, TPERF), folder, *flags, *words)
    trace.check(*CHAIN, at_least=40)
    assert trace.captures == ["stop"] and "mount sysfs" in trace.log, trace.log


def test_without_sysfs_the_other_commands_work(folder):
    def output(*arguments, **options):
        result = run(*WITHOUT_SYSFS, TPERF, *arguments, cwd=folder, **options)
        return result.stdout + result.stderr

    assert "mount sysfs" in output("record", "-e", "page-faults", "true", status=1)
    assert "Not freed" in output("heap", "-i", 1, program(folder, source="heap.c"), "exact") and "main" in output("report")
    assert re.search(r"limit +capture +only by stopping.*mount sysfs", output("doctor"))
    with running(program(folder), "chain") as target:
        let_run(target.pid, 0.05)
        assert "recurse" in output("stacks", target.pid)


def test_with_too_few_descriptors_it_captures_by_stopping(folder):
    """Events on tasks take descriptors for each thread. Those on whole CPUs do not."""
    if paranoia() not in (1, 2):
        raise CannotRun("a plain user gets events on tasks only where kernel.perf_event_paranoid is 1 or 2")
    script = f"{program(folder)} chain & for i in $(seq 100); do sleep 600 & done; wait"
    with running(*as_traceable_nobody(folder), "sh", "-c", script) as target:
        wait_until(lambda: len(children(target.pid)) == 101)
        trace = record_with(("prlimit", "--nofile=200", *as_nobody(folder)), folder, "-p", target.pid,
                            *while_running(children(target.pid)[0], 0.3))
    trace.check(*CHAIN, at_least=40)
    assert "ulimit -n" in trace.log, trace.log


@each(root=False, nobody=True)
def test_a_running_process_with_old_and_new_threads(folder, is_nobody):
    command = with_perf_events(folder) if is_nobody else (TPERF,)
    with running(*AS_NOBODY, program(folder, source="lives.c"), "brief_threads", 100, 1000) as target:
        let_run(target.pid, 0.05)
        run(*command, "record", "-p", target.pid, *while_running(target.pid, 0.5), cwd=folder)
        assert target.poll() is None
    trace = Trace(folder / "tperf.pftrace")
    trace.check("worker", *CHAIN[2:], at_least=200, root="")
    assert trace.value("select count(distinct utid) from perf_sample where callsite_id is not null") >= 3


@suites("default")
def test_it_ends_with_the_process(folder):
    with stopped_target(program(folder), "chain", 500) as pid, \
            running(TPERF, "record", "-p", pid, cwd=folder) as recorder:
        wait_until((folder / "tperf.pftrace").exists)
        os.kill(pid, signal.SIGCONT)
        assert recorder.wait(60) == 0
    Trace(folder / "tperf.pftrace").check(*CHAIN)


def test_a_pattern(folder):
    with running(program(folder), "chain") as target, running(program(folder, name="other"), "vdso"):
        trace = record(folder, *while_running(target.pid, 0.1), flags=("--cmdline", folder / "kn*"))
    assert trace.pids == {target.pid}


@suites("default", only=["signal", "true"])
@each(status=("exit 7", 7), signal=("kill -SEGV $$", 139), true=("true", 0))
def test_the_exit_status_is_the_commands(folder, script, status):
    tperf("record", "--", "sh", "-c", script, cwd=folder, status=status)
    assert not Trace(folder / "tperf.pftrace").problems


@suites("default")
def test_the_command_keeps_its_streams_and_gets_nothing_else(folder):
    script = "cat; echo err >&2; ls /proc/$$/fd; ulimit -n; exec grep -E 'Sig(Ign|Blk)' /proc/$$/status"
    ours, plain = (run("prlimit", "--nofile=777:", *prefix, "sh", "-c", script, input="in\n", cwd=folder)
                   for prefix in ((TPERF, "record", "-q", "--"), ()))
    assert (ours.stdout, ours.stderr) == (plain.stdout, "err\n")


def test_the_trace_on_standard_output(folder):
    result = tperf("record", "-o", "-", "--", "sh", "-c", f"echo noise; {program(folder)} chain 200", text=False)
    (folder / "out").write_bytes(result.stdout)
    Trace(folder / "out").check(*CHAIN)
    assert b"noise" in result.stderr


@each(obeys="", ignores="trap '' TERM;")
def test_a_command_that_we_end_is_no_failure(folder, prefix):
    trace = record(folder, "sh", "-c", f"{prefix} {program(folder)} chain & echo $! >pid; wait",
                   flags=("-t", "1s", "--kill-after", "1s"))
    trace.check(*CHAIN)
    assert trace.samples < 1150
    stat = f"/proc/{(folder / 'pid').read_text().strip()}/stat"
    wait_until(lambda: ") R" not in run("cat", stat, status=None).stdout)


def run_in_terminal(folder, *arguments, typing=(), **environment):
    """`typing` lists pairs: what to wait for, and the keys to press then."""
    typing = list(typing)
    near, far = pty.openpty()
    with running("env", "--default-signal", "setsid", "-wc", TPERF, *arguments, stdin=far, stdout=far, stderr=far,
                 cwd=folder, env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}) as process:
        os.close(far)
        shown = b""
        with open(near, "r+b", buffering=0) as terminal:
            try:
                while True:
                    shown += terminal.read(4096)
                    if typing and typing[0][0] in shown:
                        terminal.write(typing.pop(0)[1])
            except OSError:
                return process.wait(), shown.decode()


def test_a_terminal_shows_progress_and_ctrl_c_finishes_the_trace(folder):
    """The command says when it has run enough. Which times the progress shows depends on the load."""
    script = f"{program(folder)} chain 600; echo enough; exec ./known chain"
    status, shown = run_in_terminal(folder, "record", "--", "sh", "-c", script, typing=[(b"enough", b"\x03")])
    assert status == 0 and re.search(r"\d\.\d s, [1-9]\d+ samples, 0 lost\r", shown) and "\033[1m" in shown, shown
    Trace(folder / "tperf.pftrace").check(*CHAIN)
    assert not re.search("\033\\[\\d+m", run_in_terminal(folder, "report", NO_COLOR="1")[1])
    assert run_in_terminal(folder, "record", "-o", "-", "--", "true")[0] == 1


@suites("races")
@each(terminated=(signal.SIGTERM, 0), killed=(signal.SIGKILL, -9))
def test_a_signal_leaves_a_readable_trace(folder, number, status):
    with running(program(folder), "chain") as target, \
            running(TPERF, "record", "-p", target.pid, cwd=folder) as recorder:
        wait_until(lambda: children(recorder.pid))
        let_run(target.pid, 0.5)
        time.sleep(number == signal.SIGKILL)  # That may cost the last second.
        recorder.send_signal(number)
        assert recorder.wait(30) == status
    Trace(folder / "tperf.pftrace").check(*CHAIN, at_least=350)


@suites("default", only=["missing", "not_a_program", "no_process", "event", "flag", "time", "nothing", "config"])
@each(missing=(("--", "no-such-program"), 127, "No such file"), not_a_program=(("--", "/"), 127, "denied"),
      no_process=(("-p", 2147483647), 1, "no process"), event=(("-e", "page-fault", "true"), 2, "page-faults"),
      rate=(("-F", 900000000, "true"), 1, "max_sample_rate"), flag=(("--ofcpu", "true"), 2, "--off-cpu"),
      time=(("-t", "soon", "true"), 2, "10s"), nothing=((), 2, "after --"),
      config=(("-c", "absent", "true"), 1, "absent"))
def test_a_run_that_fails_to_start_destroys_nothing(folder, arguments, status, words):
    (folder / "tperf.pftrace").write_text("precious")
    assert words in tperf("record", *arguments, cwd=folder, status=status).stderr
    assert [path.read_text() for path in folder.iterdir()] == ["precious"]


def test_a_full_disk_leaves_a_readable_trace(folder):
    (folder / "disk").mkdir()
    result = run("unshare", "-m", "sh", "-c", f"mount -t tmpfs -o size=16k none disk; {TPERF} record -o disk/out -- "
                 f"{program(folder)} chain 2400; status=$?; cp disk/out .; exit $status", cwd=folder, status=1)
    assert "No space left" in result.stderr and "lack of time" not in result.stderr
    Trace(folder / "out").check(*CHAIN)
    warning = tperf("report", folder / "out").stderr
    assert "was cut before the end of its recording" in warning and "cut off" not in warning


@each(root=False, nobody=True)
def test_an_event_with_a_period_and_a_follower(folder, is_nobody):
    run(*(with_perf_events(folder) if is_nobody else [TPERF]), "record", "-e", "page-faults", "--period", 100,
        "--follower", "minor-faults", "--", program(folder), "grow", 100, cwd=folder)
    for event in "page-faults", "minor-faults":
        weights = folded(folder / "tperf.pftrace", "--weight", "event", "-e", event)
        assert abs(weights.total() - 25600) < 1500 and weights.most_common(1)[0][0][-1] == "grow", weights


def test_a_tracepoint(folder):
    run(*WITH_TRACEFS, TPERF, "record", "-e", "raw_syscalls:sys_enter", "--filter", "id == 110", "--",
        program(folder), "ask_parent", 100, cwd=folder)
    assert Trace(folder / "tperf.pftrace").count("main", "ask_parent", "getppid") == 100


@each(fp=(("--unwind", "fp"), CHAIN), kernel_fp=(("--unwind", "kernel-fp"), CHAIN),
      small=(("--stack-bytes", "4K", "-m", "1M"), ("_start", "...", *CHAIN)))
def test_stack_flags(folder, flags, path):
    record(folder, program(folder, "-fno-omit-frame-pointer"), "chain", 200, flags=flags).check_count(*path, at_least=170)


@suites("asan", only=["inherited"])
@suites("races", "without-bpf")
@each(whole_cpus=((),), inherited=(("--inherit",),))
def test_off_cpu_weighs_by_time(folder, flags):
    trace = record(folder, program(folder), "waits", 500, flags=("--off-cpu", *flags))
    assert (trace.count("main", "waits", "waits_once"), trace.count("main", "waits", "waits_often")) == (1, 50)
    once, often = (sum(weight for stack, weight in folded(trace.path).items() if name in stack)
                   for name in ("waits_once", "waits_often"))
    assert 0.49e9 < once < 0.7e9 and 0.05e9 < often < 0.45e9 and not trace.problems, (once, often)
    trace.check_totals()


def test_off_cpu_counts_a_wait_that_outlasts_the_trace_and_a_preemption_as_queued(folder):
    trace = record(folder, "taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c",
                   f"{program(folder)} chain & ./known chain & ./known waits 60000", flags=("--off-cpu", "-t", "600ms"))
    reasons = {stack[0] for stack in folded(trace.path, "--group", "reason") if "spin" in stack}
    assert trace.count("waits_once") == 1 and reasons == {"run queue"}, (reasons, trace.describe())
    assert 0.4e9 < max(weight for stack, weight in folded(trace.path).items() if "waits_once" in stack) < 0.9e9


CONFIG = """# A comment, with ünïcode.
buffers: { size_kb: 0x1000 fill_policy: DISCARD }
write_into_file: true
data_sources { config { name: "linux.ftrace" ftrace_config { ftrace_events: ["a", 'b'] x: -1.5e3 } } }
data_sources: [{ config < name: "linux." 'p\\x65rf'; perf_event_config {
  timebase { frequency: 500, }
  callstack_sampling { scope { target_cmdline: "something-else" } }
} > }]"""


@suites("asan", only=["utf_16"])
@each(clean=CONFIG.encode(), windows=CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
      old_mac=CONFIG.replace("\n", "\r").encode(), utf_16=CONFIG.encode("utf-16"),
      utf_16_big_endian=f"\ufeff{CONFIG}".encode("utf-16-be"), latin_1=CONFIG.encode("latin-1"))
def test_a_text_config_as_editors_save_it(folder, data):
    (folder / "my config").write_bytes(data)
    trace = record(folder, program(folder), "chain", 300, flags=("--txt", "-c", "my config", *BY_CPU_TIME))
    trace.check(*CHAIN, at_least=130)
    assert trace.samples < 180 and "skipping the data source 'linux.ftrace'" in trace.log


def test_a_binary_config_on_stdin_sets_the_scope_and_the_time(folder):
    with running(program(folder), "chain") as target:
        tperf("record", "-c", "-", cwd=folder, text=False,
              input=binary_config(field(15, field(2, 1000)) + field(16, field(1, field(1, target.pid)))))
    Trace(folder / "tperf.pftrace").check(*CHAIN)


@suites("default")
@suites("asan", only=["misspelt"])
@each(misspelt=("buffers {\n  sise_kb: 1 }", "c:2:3: BufferConfig has no field 'sise_kb'; did you mean 'size_kb'?"),
      unclosed=("\tbuffers {", "c:1:10: this '{' is never closed"), huge=("#" * (2 << 20), "over 1 MiB"),
      deep=("producers {" * 1000, "nest over 64"), no_source=("duration_ms: 1", "no data source named linux.perf"))
def test_a_bad_config(folder, text, message):
    (folder / "c").write_text(text)
    assert message in tperf("record", "--txt", "-c", "c", "--", "true", cwd=folder, status=1).stderr


@suites("default")
def test_an_endless_config_and_one_that_lacks_txt(folder):
    assert "over 1 MiB" in tperf("record", "-c", "/dev/zero", "true", cwd=folder, status=1).stderr
    assert "add --txt" in tperf("record", "-c", paths.ROOT / "examples/cpu.txtpb", "true", cwd=folder, status=1).stderr


@suites("default")
def test_help_and_version(folder):
    assert tperf("--version").stdout.startswith("tperf 0.")
    manual = (paths.ROOT / "docs/reference/cli.md").read_text()
    for command in re.findall(r"^  (\w+)  ", tperf("--help").stdout, re.MULTILINE):
        text = tperf(command, "--help").stdout
        assert "Example" in text and f"## tperf {command}" in manual
        assert not [flag for flag in re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", text, re.MULTILINE) if flag not in manual]
    assert "'record'" in tperf("recrod", status=2).stderr
    assert subprocess.run(["sh", "-c", f"{TPERF} record -o {folder}/out true <&- >&- 2>&-"]).returncode == 0
    assert not Trace(folder / "out").problems
