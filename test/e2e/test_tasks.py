"""asyncio's tasks, goroutines, the owners of runtimes' locks, and threads' full names."""

import contextlib
import json
import re
import shutil

from test.e2e.test_waits import report, seconds_of
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import ready, run
from test.rigs.service import Service, sampling
from test.rigs.tperf import confined, folded, record_with, tperf
from test.rigs.workloads import as_traceable_nobody, compile_go, line_marked

DEBIAN = "/usr/bin/python3"
TPERF = paths.OUT / "tperf",


@contextlib.contextmanager
def started(*command):
    with ready(*command) as process:
        yield process.pid


def script(folder, python=DEBIAN):
    return python, shutil.copy(paths.WORKLOADS / "tasks.py", folder)


def goroutines(folder, *flags, root=paths.GO):
    return compile_go(folder / "goroutines", *flags, source="goroutines.go", root=root)


def watch(folder, pid, seconds, *flags, launcher=TPERF):
    return record_with(launcher, folder, "--wall", "-t", f"{seconds}s", "-p", pid, *flags)


def dump_of(pid, *flags):
    return json.loads(tperf("stacks", "--json", *flags, pid).stdout)


def tasks_with(dump, function):
    return [(task["count"], task["reason"], task.get("blocked_on")) for task in dump["tasks"]
            if any(frame["function"] == function for frame in task["frames"])]


def check_shares(trace, seconds, slow, quick):
    """Two tasks each spend three quarters of their time in the first."""
    long, short = seconds_of(trace, "sleep", slow), seconds_of(trace, "sleep", quick)
    assert 0.85 < (long + short) / (2 * seconds) < 1.1 and 0.55 < long / (long + short) < 0.92, (long, short)


def check_asyncio(folder, python, *flags):
    with started(*script(folder, python), "shop", 60) as pid:
        dump, text = dump_of(pid), tperf("stacks", pid).stdout
        trace = watch(folder, pid, 2, *flags)
    assert tasks_with(dump, "take_turn") == [(1, "lock", "a lock")], dump["tasks"]
    assert re.search(r"1 task: blocked on a lock\n.*acquire.*\n.*\n.*take_turn.*tasks.py:\d+\n +\[asyncio task\]", text), \
        text
    check_shares(trace, 2, "fetch_slowly", "fetch_quickly")
    assert ("[asyncio task]", "client", "fetch_slowly", "ask_bank", "sleep") in folded(trace.path)
    assert 1.8 < seconds_of(trace, "lock", "take_turn") < 2.2 and 1.8 < seconds_of(trace, "idle", "worker") < 2.2
    return trace


@suites("default", only=["by_stopping"])
@each(by_default=(), by_stopping=("--capture", "stop"))
def test_asyncio_tasks(folder, *flags):
    trace = check_asyncio(folder, DEBIAN, *flags)
    threads = re.search(r"Over all threads: .* and ([\d.]+) s waiting", trace.log)
    assert float(threads[1]) < 2.2 and re.search(r"Waits of tasks\n(.*\n)*.* lock +take_turn", trace.log), trace.log
    assert not any("[asyncio task]" in stack for stack in folded(trace.path, "--no-tasks"))
    assert not trace.problems


def test_no_tasks_leaves_them_unread(folder):
    with started(*script(folder), "shop", 60) as pid:
        assert not dump_of(pid, "--no-tasks")["tasks"]
        assert not watch(folder, pid, 0.3, "--no-tasks").count("take_turn")


def test_tasks_under_the_service(folder):
    with Service(folder).start() as service, started(goroutines(folder), "shop", "1m") as pid:
        with service.session(sampling(f"target_pid: {pid}", options="wall=on")) as session:
            run("sleep", 1)
            trace = session.trace()
    assert seconds_of(trace, "lock", "main.book") > 0.9, trace.describe()


@suites("default")
def test_a_coroutine_that_blocks_its_loop(folder):
    text = record_with(TPERF, folder, "--wall", "--", *script(folder), "careless", 1).log
    place = f"read_settings  tasks.py:{line_marked('tasks.py', 'blocks', '#')}"
    assert re.search(rf"block their event loop\n.* sleep +{place} .*\n.*from careless", text), text


def check_churn(folder, command, marker, callers):
    """`callers` has the only ones that some functions have."""
    with started(*command) as pid:
        stacks = [stack for stack in folded(watch(folder, pid, 2).path, "--frames", "language") if stack[0] == marker]
    calls = {(caller, callee) for stack in stacks for caller, callee in zip(stack, stack[1:]) if callee in callers}
    assert {callee for _, callee in calls} == callers.keys(), stacks
    assert all(caller == callers[callee] for caller, callee in calls), calls


def check_python_churn(folder, python):
    check_churn(folder, (*script(folder, python), "churn", 60), "[asyncio task]",
                {"left_leaf": "left", "right_leaf": "right"})


def test_tasks_that_keep_changing_get_no_wrong_chain(folder):
    check_python_churn(folder, DEBIAN)


def check_goroutines(folder, binary, launcher=TPERF, starter=()):
    with started(*starter, binary, "shop", "1m") as pid:
        dump = json.loads(run(*launcher, "stacks", "--json", pid).stdout)
        trace = watch(folder, pid, 2, launcher=launcher)
    assert tasks_with(dump, "main.publish") == [(3, "other", "chan send")], dump["tasks"]
    assert tasks_with(dump, "main.book") == [(1, "lock", "sync.Mutex.Lock")], dump["tasks"]
    assert not tasks_with(dump, "runtime.bgsweep")
    check_shares(trace, 2, "main.napLong", "main.napBriefly")
    assert 5.5 < seconds_of(trace, "[goroutine]", "main.publish") < 6.5
    assert re.search(r"lock +main.book  goroutines.go:\d+", trace.log), trace.log


@each(plain=(), stripped=("-ldflags=-s -w",), pie=("-buildmode=pie",))
def test_goroutines(folder, *flags):
    check_goroutines(folder, goroutines(folder, *flags))


def test_goroutines_as_a_confined_user(folder):
    check_goroutines(folder, goroutines(folder, "-ldflags=-linkmode=external"), confined(folder),
                     as_traceable_nobody(folder))


def check_go_churn(folder, binary):
    check_churn(folder, (binary, "churn", "1m"), "[goroutine]",
                {"main.leftLeaf": "main.left", "main.rightLeaf": "main.right"})


def test_goroutines_that_keep_changing_get_no_wrong_stack(folder):
    check_go_churn(folder, goroutines(folder))


def test_thousands_of_tasks_are_all_counted(folder):
    for command, function in ((*script(folder), "parked", 60), "take_turn"), \
            ((goroutines(folder), "parked", "1m"), "main.publish"):
        with started(*command, 10000) as pid:
            assert sum(count for count, *_ in tasks_with(dump_of(pid), function)) == 10000
            assert 9000 < seconds_of(watch(folder, pid, 1), function) < 11500


def check_gil(folder, python, capture):
    with started(*script(folder, python), "gil", 60) as pid:
        dumps = [dump_of(pid)["threads"] for _ in range(8)]
        trace = watch(folder, pid, 1, "--capture", capture)
    tids = {thread["name"].partition(" ")[0]: thread["tid"] for threads in dumps for thread in threads}
    assert "poll for the nightly report é" in {thread["name"] for thread in dumps[-1]}, dumps[-1]
    waits = {(thread["tid"], thread["waits_for"]) for threads in dumps for thread in threads
             if thread.get("lock") == "the interpreter lock"}
    assert (tids["poll"], tids["crunch"]) in waits, dumps
    assert seconds_of(trace, "interpreter lock", "poll") > 0.5, report(trace)
    assert re.search(r"poll .* for the interpreter lock  on poll for the nightly report é\n.*held by crunch", trace.log), \
        trace.log


@each(bpf="bpf", stop="stop")
def test_the_gil_and_its_holder(folder, capture):
    check_gil(folder, DEBIAN, capture)


def check_java_locks(folder, java, *flags):
    """Returns the names of the threads in deadlocks."""
    run("javac", "--release", 11, "-d", folder, paths.WORKLOADS / "Locks.java")
    with started(java, *flags, "-cp", folder, "Locks") as pid:
        dump, text = dump_of(pid), tperf("stacks", pid).stdout
        trace = watch(folder, pid, 0.5)
        theirs = run("jstack", "-J-Dfile.encoding=UTF-8", pid).stdout if java == "java" else None
    names = {thread["tid"]: thread["name"] for thread in dump["threads"]}
    circles = sorted(sorted(names[tid] for tid in circle) for circle in dump["deadlocks"])
    assert circles == [["monthly statement 连", "monthly statement, again"],
                       ["transfer from the left account", "transfer from the right account"]], circles
    if theirs:
        assert {name for circle in circles for name in circle} == set(re.findall(r'which is held by "(.*)"', theirs)), theirs
    assert re.search(r"\(a bystander of the transfer\): .* monitor of a java.lang.Object, which thread \d+ "
                     r"\(transfer from the left account\) holds", text), text
    assert re.search(r"statement, again\): .*ReentrantLock.* holds", text), text
    assert re.search(r"Waits for locks\n.*Locks.enterBoth  Locks.java:\d+ .* on 3 threads", trace.log), trace.log
    assert seconds_of(trace, "lock", "Locks.enterThenLock") > 0.4 and \
        "the left account" in report(trace, "--by", "thread", "-n", 0)
    assert seconds_of(trace, "idle", "java.util.concurrent.ThreadPoolExecutor.getTask") > 0.4


def test_javas_deadlocks_are_those_of_jstack(folder):
    check_java_locks(folder, "java")
