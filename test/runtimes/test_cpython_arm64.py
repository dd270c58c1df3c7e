"""Debian's newest Pythons on arm64, with their JIT, in a guest."""

import atexit
import functools
import shutil

from test.e2e.test_python import SCENES
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.guest import Guest
from test.rigs.heap import amounts
from test.rigs.tperf import folded
from test.runtimes.test_cpython import CAPTURES, check_jit

VERSIONS = "3.14", "3.15"
LIBRARIES = "/sid/usr/lib/aarch64-linux-gnu"


def add_pythons(root):
    shutil.copytree(paths.RIGS / "python-sid-arm64", root / "sid", symlinks=True,
                    ignore=shutil.ignore_patterns("gconv", "share"))
    shutil.copy(SCENES, root)


@functools.cache
def machine():
    booted = Guest("arm64", "max,pauth-impdef=on", add_pythons)
    atexit.register(booted.owned.close)
    return booted


def scenes(version):
    return f"{LIBRARIES}/ld-linux-aarch64.so.1 --library-path {LIBRARIES} /sid/usr/bin/python{version} -X utf8 /scenes.py"


@each(**{f"{version}-{capture}": (version, capture) for version in VERSIONS for capture in CAPTURES})
def test_its_jit(folder, version, capture):
    command = f"{scenes(version)} 0.6 generators hot_callers"
    log = machine().sh(f"PYTHON_JIT=1 tperf record --capture {capture} -F 200 -- {command}")
    return check_jit(machine().trace(), log, at_least=0.97)


@each(**{version: version for version in VERSIONS})
def test_its_jit_in_a_heap_profile(folder, version):
    machine().sh(f"PYTHON_JIT=1 tperf heap -- {scenes(version)} 0 leaks_when_hot")
    trace = machine().trace()
    kept = amounts(trace, "_start", "...", "leaks_when_hot", "...", "py::jit", "...", "leaks").kept
    assert 32 << 20 <= kept < 33 << 20, folded(trace.path).most_common(3)
