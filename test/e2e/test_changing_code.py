"""Code that is replaced, inherited or moved has the name that was true at the sample, or none."""

import contextlib
import subprocess
from collections import Counter

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.heap import amounts, record_heap
from test.rigs.processes import children, running
from test.rigs.tperf import folded, record, tperf
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, program

PYTHON = paths.RIGS / "bin/python3.13", "-X", "perf", paths.WORKLOADS / "forks.py"


def with_own_tmp(folder, *command):
    """The command's maps go to our folder `tmp`. It ends when all its descendants have."""
    (folder / "tmp").mkdir()
    # The project itself may lie in /tmp.
    keep = f"mount -m --rbind '{paths.ROOT}' '.{paths.ROOT}' && " if paths.ROOT.is_relative_to("/tmp") else ""
    return "unshare", "-m", "sh", "-c", keep + 'mount --rbind tmp /tmp && "$@" | cat', "sh", *command


@contextlib.contextmanager
def ready(folder, *command):
    with running(*command, cwd=folder, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process.pid


def youngest(pid):
    below = children(pid)
    return youngest(below[0]) if below else pid


def attach(folder, pid):
    log = tperf("record", "-p", pid, "-t", "700ms", "-F", 4000, cwd=folder).stderr
    return Trace(folder / "tperf.pftrace", log)


def names_under(stacks, caller):
    names = Counter()
    for stack, count in stacks.items():
        if caller in stack and stack[-1] == "spin":
            names[stack[stack.index(caller) + 1].replace("[jit]", "?")] += count
    return names


def check_names(trace, share, **right_names):
    """In the trace processor and in our report, no name is wrong, and a share of them is there."""
    for stacks in trace.stacks, folded(trace.path):
        for caller, right in right_names.items():
            names = names_under(stacks, caller)
            assert set(names) <= {right, "?"} and names and names[right] >= share * names.total(), (caller, names)
    assert not trace.problems


def recompile(folder, *arguments):
    program(folder, source="recompiles.c")
    return record(folder, *with_own_tmp(folder, "./recompiles", *arguments))


def test_functions_that_take_turns_at_one_address(folder):
    check_names(recompile(folder, "in_turns", 900), 0.6, via_a="a", via_b="b")


@each(kept="kept", emptied="emptied", deleted="deleted", replaced="replaced")
def test_a_function_is_replaced_whatever_becomes_of_the_map(folder, fate):
    check_names(recompile(folder, "once", 500, fate), 0.4, via_a="a", via_b="b")


def test_a_map_written_at_exit_names_only_what_had_one_name(folder):
    check_names(recompile(folder, "named_at_exit", 100), 1, via_a="?", via_b="?", via_c="c")


def test_a_map_that_keeps_up_does_not_name_earlier_code(folder):
    check_names(recompile(folder, "unnamed_first", 150), 0.9, via_nothing="?", via_a="a")


@suites("asan")
def test_a_grandchild_has_the_names_of_each_fork_and_no_later_ones(folder):
    check_names(recompile(folder, "forks", 100), 1, via_a="a", via_c="c", via_nothing="?")


def test_attaching_to_a_grandchild_gives_only_names_from_before_a_fork(folder):
    """The first parent's map has grown since, so nothing says when its early lines were written."""
    program(folder, source="recompiles.c")
    with ready(folder, *with_own_tmp(folder, "./recompiles", "forks", 5, 600)) as pid:
        trace = attach(folder, youngest(pid))
    check_names(trace, 1, via_c="c", via_nothing="?")
    check_names(trace, 0, via_a="a")


@each(reaped="reaped", zombie="zombie", ignored="ignored", reaped_below="reaped_below")
def test_an_orphan_gets_no_names_from_the_ancestor_that_adopted_it(folder, fate):
    program(folder, source="recompiles.c")
    with running(*with_own_tmp(folder, "./recompiles", "adopts", 5, fate), cwd=folder,
                 stdout=subprocess.PIPE) as process:
        check_names(attach(folder, int(process.stdout.readline())), 0, via_b="b")


def check_python_callers(trace):
    parent, child, work = (f"py::{name}:{PYTHON[-1]}" for name in ("in_parent", "in_child", "work"))
    assert trace.count("_start", "...", parent, "...", child, "...", work) > 0.95 * trace.count(work) > 50, \
        trace.describe()


def test_python_workers_have_the_callers_from_before_their_forks(folder):
    check_python_callers(record(folder, *with_own_tmp(folder, *PYTHON, 0.3)))


def test_attaching_to_a_python_worker(folder):
    with ready(folder, *with_own_tmp(folder, *PYTHON, 600)) as pid:
        check_python_callers(attach(folder, youngest(pid)))


WAYS = {way: way for way in ("anonymous", "memory_file", "with_data", "libraries")}


@each(**WAYS)
def test_attaching_after_code_was_moved(folder, way):
    with ready(folder, program(folder, "-g", source="moves_code.c"), way) as pid:
        trace = attach(folder, pid)
    trace.check("__libc_start_main", "...", "main", way, "move_all", "patched", *CHAIN[1:])
    assert trace.value("select count(*) from stack_profile_symbol where source_file like '%moves_code.c'")


@each(**WAYS)
def test_code_that_is_moved_while_we_record(folder, way):
    trace = record(folder, program(folder, "-g", source="moves_code.c"), way, 600)
    trace.check("main", way, "move_all", "patched", *CHAIN[1:])


def test_moved_code_of_a_program_that_was_deleted(folder):
    binary = program(folder, "-g", source="moves_code.c")
    with ready(folder, binary, "anonymous") as pid:
        binary.unlink()
        attach(folder, pid).check("main", "anonymous", "move_all", "patched", *CHAIN[1:])


def test_a_moved_function_that_differs_from_the_file_has_no_name(folder):
    with ready(folder, program(folder, "-fno-omit-frame-pointer", source="moves_code.c"), "anonymous", 600000,
               "patch") as pid:
        trace = attach(folder, pid)
    assert trace.count("?", *CHAIN[1:]) == trace.count("spin") > 50 and not trace.count("patched"), trace.describe()


@each(generated="other_code", of_a_file="other_file", after_a_while="late_file", in_children="in_children")
def test_code_that_mremap_puts_in_a_files_place(folder, way):
    trace = record(folder, program(folder, "-fno-omit-frame-pointer", source="moves_code.c"), way, 400)
    assert not trace.count("never_runs"), trace.describe()
    trace.check_count("main", way, "...", "?", at_least=50)


def test_an_allocation_by_code_that_mremap_put_in_a_files_place(folder):
    trace = record_heap(folder, program(folder, "-fno-omit-frame-pointer", source="moves_code.c"), "other_allocator")
    assert not amounts(trace, "never_runs").kept and amounts(trace, "main", "other_allocator", "?").kept == 1000
