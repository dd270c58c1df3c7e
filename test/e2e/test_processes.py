"""Stacks stay right through everything that a process does in its life."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from test.rigs.cases import each, suites
from test.rigs.processes import AS_NOBODY, children, let_run, run, running, wait_until, while_running
from test.rigs.rights import with_perf_events
from test.rigs.service import Service, sampling, stopped_target, measured
from test.rigs.stalls import check_enough
from test.rigs.tperf import record
from test.rigs.trace import Trace, is_marker
from test.rigs.workloads import CHAIN, compile_c, program

TAIL = CHAIN[2:]

# On a busy machine, brief tasks start at the scheduler's ticks, and so fall into step with 1 kHz.
OUT_OF_STEP_HZ = 3700
OUT_OF_STEP = f"frequency: {OUT_OF_STEP_HZ}"


def lives(folder):
    return program(folder, source="lives.c")


def launch(folder, *command, **options):
    with Service(folder).start() as service:
        return service.launch(*command, **options)


@suites("races", "without-bpf")
def test_fork_without_exec(folder):
    launch(folder, lives(folder), "forks", 300).check("main", "forks", "in_child", *TAIL, at_least=250)


def test_vfork(folder):
    trace = launch(folder, lives(folder), "vforks", 200)
    trace.check("main", "vforks", "...", *TAIL)
    trace.check_count("vforks", "in_child", "outer", at_least=170)
    trace.check_count("vforks", "in_parent", "outer", at_least=170)


@suites("asan", "races", "without-bpf")
def test_stacks_before_and_after_an_exec(folder):
    trace = launch(folder, lives(folder), "execs", 200, program(folder), "ends_in_call", 200)
    trace.check("main", "...", "spin")
    trace.check_count("main", "execs", "in_parent", *TAIL, at_least=170)
    trace.check_count("main", "ends_in_call", "never_returns", "spin", at_least=170)


@each(dwarf="UNWIND_DWARF", frame_pointers="UNWIND_FRAME_POINTER", the_kernels="UNWIND_KERNEL_FRAME_POINTER")
def test_the_old_programs_address_gets_no_name_from_the_new_one(folder, mode):
    """Both lie at fixed addresses. The kernel faults as it writes the arguments, with the old registers in place."""
    spawner = program(folder, "-static", "-w", source="lives.c", name="spawner")
    execve = int(re.search(r"(\w+) T __execve\n", run("nm", spawner).stdout)[1], 16)
    trace = launch(folder, spawner, "spawns", 0, 50, program(folder, "-static", "-fno-omit-frame-pointer"), "chain", 0,
                   timebase="counter: SW_PAGE_FAULTS period: 1", stacks=f"user_frames: {mode}",
                   extra="ring_buffer_pages: 8192")
    addresses = trace.column("select rel_pc from stack_profile_frame f join stack_profile_mapping m on m.id = mapping "
                             "where m.name like '%/known'")
    assert min(addresses) < execve < max(addresses) and trace.count("[exec]") > 20, trace.describe()
    assert not [address for address in addresses if 0 <= address - execve < 16], trace.describe()


@each(out_of_scope=("lives", "in_parent", "never_returns"), into_scope=("known", "never_returns", "in_parent"))
def test_scope_is_judged_again_at_exec(folder, wanted, seen, unseen):
    with Service(folder).start() as service:
        with service.session(sampling(f'target_cmdline: "{folder}/{wanted}"')) as session:
            run(lives(folder), "execs", 200, program(folder), "ends_in_call", 200)
            trace = session.trace()
    assert not trace.count(unseen), trace.describe()
    trace.check_count(seen, at_least=170)


def test_a_pid_that_is_used_again(folder):
    trace = launch(folder, lives(folder), "reuses_pid", 0, program(folder), lives(folder).with_name("lives"))
    trace.check("main", "...", *TAIL)
    trace.check_count(*CHAIN, at_least=70)
    trace.check_count("main", "forks", "in_child", at_least=70)


def test_threads_that_live_a_millisecond(folder):
    trace = launch(folder, lives(folder), "brief_threads", 1, 400, timebase=OUT_OF_STEP)
    trace.check("worker", *TAIL, at_least=1110, root="")
    assert not any(is_marker(stack[0]) for stack in trace.stacks if "spin" in stack)


@each(before_the_trace=True, during_it=False)
def test_a_main_thread_that_has_exited(folder, is_before):
    command = lives(folder), "many_threads", 60000 if is_before else 300, 1
    with Service(folder).start() as service:
        if is_before:
            with running(*command) as target:
                let_run(target.pid, 0.05)
                trace = service.watch(sampling(f'target_cmdline: "{command[0]}"'), target.pid)
        else:
            trace = service.launch(*command)
    trace.check("worker", *TAIL, at_least=250, root="")


def check_brief_processes(trace, seconds):
    """Outside exec and exit, 99% are whole, and the others say that they are not."""
    counted = {stack: count for stack, count in trace.stacks.items()
               if stack[0] not in ("[exec]", "[unwind failed: exiting]")}
    whole = sum(count for stack, count in counted.items() if not is_marker(stack[0]))
    assert whole >= 0.99 * sum(counted.values()), trace.describe()
    marked = sum(count for stack, count in trace.stacks.items() if is_marker(stack[0]))
    assert marked == trace.value("select count(unwind_error) from perf_sample")
    check_enough(trace.count("_start", "...", *CHAIN), 0.9 * OUT_OF_STEP_HZ * seconds, trace.describe())
    return f"{whole / sum(counted.values()):.2%} whole"


def test_a_thousand_processes_of_five_milliseconds(folder):
    trace = launch(folder, lives(folder), "spawns", 0, 1000, program(folder), "chain", 5, timebase=OUT_OF_STEP)
    return check_brief_processes(trace, 5)


@suites("races", "without-bpf")
def test_libraries_that_take_turns_at_one_address(folder):
    libraries = [compile_c(folder / f"{name}.so", "-shared", "-fPIC", f"-DENTRY=entry_{name}",
                           f"-DFRAME_BYTES={size}", source="plugin.c") for name, size in (("a", 40), ("b", 104))]
    trace = launch(folder, lives(folder), "plugins", 5, 40, *libraries)
    counts = [trace.count("main", "plugins", f"use_{name}", "use_plugin", f"entry_{name}", "spin") for name in "ab"]
    assert sum(counts) == trace.count("spin"), trace.describe()
    check_enough(min(counts), 150, trace.describe())


def replace_file(path):
    os.replace(program(path.parent, source="lives.c"), path)


@each(deleted=os.unlink, replaced=replace_file, renamed=lambda path: path.rename(f"{path}.old"))
def test_a_binary_that_changed_on_disk(folder, change):
    with Service(folder).start() as service, running(program(folder), "chain") as target:
        let_run(target.pid, 0.02)
        change(folder / "known")
        service.watch(sampling(f"target_pid: {target.pid}"), target.pid).check(*CHAIN)


def test_a_deleted_binary_without_root(folder):
    with running(*AS_NOBODY, program(folder), "chain") as target:
        let_run(target.pid, 0.05)
        (folder / "known").unlink()
        run(*with_perf_events(folder), "record", "-p", target.pid, *while_running(target.pid, 0.2), cwd=folder)
    Trace(folder / "tperf.pftrace").check(*CHAIN)


def test_a_binary_that_is_rebuilt_between_runs(folder):
    script = f"./a chain 150; cat {lives(folder)} >a; ./a forks 150"
    trace = record(folder, "sh", "-c", script.replace("./a chain", f"cp {program(folder)} a; ./a chain")
                   .replace("; cat", "; sleep 0.3; cat"))
    trace.check_count(*CHAIN, at_least=120)
    trace.check_count("main", "forks", "in_child", at_least=120)


def test_a_binary_that_never_had_a_path(folder):
    launch(folder, lives(folder), "from_memory", 0, program(folder), "chain", 300).check(*CHAIN)


CONTAINERS = {
    "mount_namespace": ("-m", "mount --bind inside host && exec {run} $PWD/host/app {mode}"),
    "pid_namespace": ("-mpf", "mount --bind inside host && exec {run} $PWD/host/app {mode}"),
    "changed_root": ("-m", "mkdir -p root$PWD/host && cp static root$PWD/host/app && cp spawner root && "
                           "exec chroot root {run} $PWD/host/app {mode}"),
    "overlay": ("-mpf", "mount -t tmpfs none work && mkdir work/up work/work && mount -t overlay none "
                        "-o lowerdir=inside,upperdir=work/up,workdir=work/work host && "
                        "exec {run} $PWD/host/app {mode}"),
}


def prepare_container(folder):
    """The host has another program at the same path."""
    for name in "inside", "host", "work":
        (folder / name).mkdir()
    program(folder / "inside", name="app")
    program(folder / "host", source="neighbours.c", name="app")
    program(folder, "-static", name="static")
    program(folder, "-static", "-w", source="lives.c", name="spawner")


def find_program(name, pid):
    """That process or a child of it."""
    for each_pid in pid, *children(pid):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{each_pid}/comm").read_text() == f"{name}\n":
                return each_pid
    return None


@suites("without-bpf", only=["pid_namespace"])
@each(**CONTAINERS)
def test_a_process_in_a_container(folder, flags, script):
    prepare_container(folder)
    with Service(folder).start() as service, running(
            "unshare", flags, "sh", "-c", script.format(run="", mode="chain"), cwd=folder) as launcher:
        app = wait_until(lambda: find_program("app", launcher.pid))
        service.launch(*while_running(app, 0.2)).check(*CHAIN)


@each(**CONTAINERS)
def test_brief_processes_in_a_container(folder, flags, script):
    prepare_container(folder)
    trace = launch(folder, "unshare", flags, "sh", "-c", script.format(run="./spawner spawns 0 100", mode="chain 5"),
                   timebase=OUT_OF_STEP)
    return check_brief_processes(trace, 0.5)


def test_names_with_any_bytes(folder):
    path = os.fsdecode(bytes(folder) + b"/a b\n\xff;\xe2\x82\xac\x1b")
    shutil.copy(lives(folder), path)
    with Service(folder).start() as service, stopped_target(path, "brief_threads", 9000, 1, "t\udcfe\n)") as pid:
        with service.session(sampling(f"target_pid: {pid}")) as session:
            with measured(pid):
                let_run(pid, 0.3)
            trace = session.trace()
    trace.check("worker", *TAIL, root="")
    assert trace.value(f"select name from process where pid = {pid}") == f"{folder}/a b\n\\xff;€\x1b"
    assert "t\\xfe\n)" in trace.column("select name from thread")
