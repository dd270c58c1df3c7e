"""Debian's Python and JVM on arm64, in a guest."""

import atexit
import functools
import shutil

from test.e2e.test_java import SOURCE, check_churn
from test.e2e.test_python import SCENES, check_scenes
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.guest import Guest
from test.rigs.processes import run

JVM = "usr/lib/jvm/java-17-openjdk-arm64"


def add_runtimes(root):
    rig = paths.RIGS / "runtimes-arm64"
    for part in "usr/lib/python3.11", JVM:
        shutil.copytree(rig / part, root / part, symlinks=True, ignore=shutil.ignore_patterns("jvm.cfg", "*.jsa"))
    shutil.copy(rig / "etc/java-17-openjdk/jvm-arm64.cfg", root / JVM / "lib/jvm.cfg")
    (root / "usr/bin").mkdir()
    shutil.copy(rig / "usr/bin/python3.11", root / "usr/bin")
    for library in rig.glob("**/aarch64-linux-gnu/*.so.?"):
        shutil.copy(library, root / "lib")
    shutil.copy(SCENES, root)
    run("javac", "--release", 11, "-d", root, SOURCE)


@functools.cache
def machine():
    # A CPU that sets the access flags of pages itself. docs/reference/languages.md says what a fork lacks without that.
    booted = Guest("arm64", "max,pauth-impdef=on", add_runtimes)
    atexit.register(booted.owned.close)
    return booted


@each(bpf="bpf", stop="stop")
def test_python(folder, capture):
    log = machine().sh(f"LANG=C.UTF-8 tperf record --capture {capture} -F 200 -- /usr/bin/python3.11 -X utf8 /scenes.py 0.4")
    return check_scenes(machine().trace(), log, at_least=0.97)


@each(compiled="", interpreted="-Xint", by_c1="-XX:TieredStopAtLevel=1")
def test_java(folder, flag):
    keeps_jobs = "-XX:CompileCommand=dontinline,*::applyAsLong"
    log = machine().sh(f"tperf record -F 100 -- /{JVM}/bin/java '{keeps_jobs}' {flag} -cp / churn.Churn 15 same")
    return check_churn(machine().trace(log=log))
