"""The versions and builds of CPython that Debian 12 lacks."""

import os
from collections import Counter
from unittest import mock

from test.e2e.test_python import (DEBIAN, SCENES, TPERF, check_greenlets, check_heap, check_heap_of_a_greenlet,
                                  check_no_robust_list, check_python, check_scenes, python_frames)
from test.e2e.test_saved_memory import check_saved_python
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run
from test.rigs.tperf import folded, record, record_with
from test.rigs.trace import is_marker
from test.rigs.workloads import with_moved_code

PYTHONS = "3.8", "3.9", "3.10", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"
CAPTURES = "bpf", "stop"


def python(version):
    return paths.RIGS / f"python{version}/bin/python3"


def at_home_of(version):
    """The environment for a copy of its program."""
    home = python(version).parents[1]
    return mock.patch.dict(os.environ, PYTHONHOME=str(home), LD_LIBRARY_PATH=str(home / "lib"))


@suites("oldest-newest", only=["3.8-bpf", "3.8-stop", "3.15-bpf", "3.15-stop", "3.14t-bpf"])
@each(**{f"{version}-{capture}": (version, capture) for version in PYTHONS for capture in CAPTURES})
def test_python(folder, version, capture):
    return check_python(folder, python(version), capture)


@suites("oldest-newest", only=["3.8", "3.15"])
@each(**{version: version for version in PYTHONS if not version.endswith("t")})
def test_python_in_a_heap_profile(folder, version):
    check_heap(folder, python(version))


@each(**{version: version for version in ("3.8", "3.10", "3.15")})
def test_a_stripped_python(folder, version):
    stripped = folder / "python3"
    run("strip", "-o", stripped, python(version))
    with at_home_of(version):
        return check_python(folder, stripped)


@suites("oldest-newest", only=["3.8", "3.15"])
@each(**{version: version for version in PYTHONS})
def test_pythons_saved_memory(folder, version):
    return check_saved_python(python(version))


def test_the_layouts_are_those_of_the_headers(folder):
    pythons = [DEBIAN if minor == 11 else python(f"3.{minor}") for minor in range(8, 16)]
    known = paths.ROOT / "src/profiling/runtimes/python/known_layouts.inc"
    assert run(paths.ROOT / "tools/python-layouts", *pythons).stdout == known.read_text()


def test_an_unknown_python(folder):
    trace = record(folder, python("3.7"), SCENES, 0.2, "methods")
    assert trace.notes.count("Python 3.7 have only native frames") == 1
    assert trace.count("_start", "...", "_PyEval_EvalFrameDefault")


def later_version(table):
    table[10] += 1


def longer_table(table):
    """As a preview has, with one more field among those of a frame."""
    table[368:] = table[360:-8]


@each(later_version=(later_version, "Python 3.16 have only native frames; we read those of 3.8 to 3.15"),
      longer_table=(longer_table, "its structures differ"))
def test_an_unknown_table_of_offsets_gives_no_frames(folder, change, note):
    program = bytearray(python("3.15").read_bytes())
    start = program.index(b"xdebugpy" + bytes([0xf0]))
    table = program[start:start + 800]
    change(table)
    program[start:start + 800] = table
    (folder / "python3").write_bytes(program)
    (folder / "python3").chmod(0o755)
    with at_home_of("3.15"):
        trace = record(folder, folder / "python3", SCENES, 0.1, "methods")
    assert trace.notes.count(note) == 1 and not trace.count("burn"), trace.describe()
    assert trace.count("_start", "...", "_PyEval_EvalFrameDefault")


JIT_SCENES = "methods", "through_c", "generators", "coroutines", "threads", "reused", "hot_callers"


def check_jit(trace, printed, at_least=0.99):
    broken = Counter({stack: count for stack, count in trace.stacks.items()
                      if "py::jit" in stack and is_marker(stack[0]) or "[unknown caller]" in stack})
    assert trace.count("py::jit", "...", "py::jit", "...", "leaf"), trace.describe()
    assert not broken, trace.describe(broken)
    # There, the frame's own line is that of an earlier call.
    innermost = {python_frames(stack)[-1] for stack in folded(trace.path, "--lines") if stack[-1].startswith("py::jit")}
    assert "burn:0" in innermost and all(name.endswith((":0", "frames]")) for name in innermost), innermost
    return check_scenes(trace, printed, at_least)


@suites("oldest-newest", only=["3.14-bpf", "3.15-bpf", "3.15-stop"])
@each(**{f"{version}-{capture}": (version, capture) for version in ("3.13", "3.14", "3.15") for capture in CAPTURES})
def test_its_jit(folder, version, capture):
    trace = record_with(TPERF, folder, "--capture", capture, "-F", 1000, "--", "env", "PYTHON_JIT=1", python(version),
                        SCENES, 0.04, *JIT_SCENES)
    return check_jit(trace, trace.log)


@each(**{version: version for version in ("3.14", "3.15")})
def test_its_jit_under_a_loop_that_was_moved(folder, version):
    trace = record_with(TPERF, folder, "-F", 1000, "--", *with_moved_code(folder), "PYTHON_JIT=1", python(version),
                        SCENES, 0.04, *JIT_SCENES)
    return check_jit(trace, trace.log)


@each(**{version: version for version in ("3.14", "3.15")})
def test_its_jit_in_a_heap_profile(folder, version):
    with mock.patch.dict(os.environ, PYTHON_JIT="1"):
        check_heap(folder, python(version), "leaks_when_hot")
    assert any("py::jit" in stack and "leaks" in stack for stack in folded(folder / "tperf.pftrace"))


@each(**{version: version for version in ("3.14", "3.15")})
def test_the_jit_of_debians_stripped_build(folder, version):
    rig = paths.RIGS / f"python-sid-{run('dpkg', '--print-architecture').stdout.strip()}"
    loader = next(rig.glob("usr/lib/*-linux-gnu/ld-linux*"))
    trace = record_with(TPERF, folder, "--capture", "bpf", "-F", 1000, "--", "env", "PYTHON_JIT=1", loader, "--library-path",
                        loader.parent, rig / f"usr/bin/python{version}", SCENES, 0.04, *JIT_SCENES)
    return check_jit(trace, trace.log)


GEVENTS = {f"3.{minor}": paths.RIGS / f"gevent3.{minor}/bin/python3" for minor in (8, 10, 11, 12, 13, 14)}


@each(**{f"{version}-{capture}": (path, capture) for version, path in GEVENTS.items() for capture in CAPTURES})
def test_greenlets(folder, path, capture):
    return check_greenlets(folder, path, capture)


@each(**GEVENTS)
def test_a_greenlet_in_a_heap_profile(folder, path):
    check_heap_of_a_greenlet(folder, path)


@each(**{version: version for version in ("3.8", "3.15")})
def test_a_blocked_thread_with_no_robust_list(folder, version):
    check_no_robust_list(folder, python(version), "--off-cpu")
