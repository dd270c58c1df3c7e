"""The versions of each runtime that Debian 12 lacks."""

from test.e2e.test_java import MODES, check_java, check_late_looks
from test.e2e.test_saved_memory import JAVA_TIERS, check_saved_java
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run
from test.rigs.tperf import record

JAVAS = 11, 21, 25, 26, 27


def java(version):
    return paths.RIGS / (f"bin/java{version}" if version > 25 else f"java{version}/bin/java")


@suites("oldest-newest", only=["11-compiled", "11-interpreted", "25-compiled", "25-interpreted"])
@each(**{f"{version}-{name}": (version, *mode) for version in JAVAS for name, mode in MODES.items()})
def test_java(folder, version, *mode):
    return check_java(folder, java(version), *mode)


@each(**{str(version): version for version in JAVAS})
def test_a_java_class_that_returns_to_its_old_address(folder, version):
    return check_late_looks(folder, java(version))


@each(**{str(version): version for version in (21, 25)})
def test_virtual_threads(folder, version):
    tools = paths.RIGS / f"java{version}/bin"
    run(tools / "javac", "-d", folder, paths.WORKLOADS / "Virtual.java")
    trace = record(folder, tools / "java", "-XX:-UsePerfData", "-cp", folder, "Virtual")
    burning = {stack: count for stack, count in trace.stacks.items() if stack[-1].startswith("Virtual.burn")}
    assert sum(burning.values()) > 500, trace.describe()
    for stack in burning:
        assert stack[0] in ("[unwind failed: parked frames]", "clone3"), stack
        assert [name for name in stack if name.startswith("Virtual.via")] == [stack[-1].replace("burn", "via")], stack


@each(**{f"{version}-{name}": (version, *tier) for version in JAVAS for name, tier in JAVA_TIERS.items()})
def test_javas_saved_memory(folder, version, *tier):
    check_saved_java(folder, java(version), *tier)


def test_an_unknown_java(folder):
    run("javac", "--release", 8, "-d", folder, paths.WORKLOADS / "Hot.java")
    trace = record(folder, paths.RIGS / "java8/bin/java", "-XX:-UsePerfData", "-cp", folder, "Hot")
    assert trace.notes.count("Java 8 have only native frames") == 1 and trace.samples > 100, trace.describe()
