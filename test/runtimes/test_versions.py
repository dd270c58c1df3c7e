"""The versions of each runtime that Debian 12 lacks."""

import os
import shutil
from collections import Counter

from test.e2e.test_java import MODES, check_java, check_late_looks
from test.e2e.test_javascript import record_tidily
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


@suites("oldest-newest")
def test_dotnet(folder):
    root = paths.RIGS / "dotnet/lib/dotnet"
    env = {**os.environ, "HOME": str(folder / "home"), "DOTNET_ROOT": str(root), "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
           "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_EnableDiagnostics_IPC": "0"}
    libraries = next(root.glob("shared/Microsoft.NETCore.App/*"))
    references = [f"-r:{libraries}/System.{name}.dll" for name in ("Private.CoreLib", "Runtime")]
    run(root / "dotnet", next(root.glob("sdk/*/Roslyn/bincore/csc.dll")), "-optimize", "-out:hot.dll", *references,
        shutil.copy(paths.WORKLOADS / "Hot.cs", folder), cwd=folder, env=env)
    (folder / "hot.runtimeconfig.json").write_text(
        f'{{"runtimeOptions": {{"framework": {{"name": "Microsoft.NETCore.App", "version": "{libraries.name}"}}}}}}')
    trace = record_tidily(folder, root / "dotnet", "hot.dll", env=env)
    hot = {stack: count for stack, count in trace.stacks.items() if "Hot::Inner" in stack[-1]}
    wrong = Counter({stack: count for stack, count in hot.items()
                     if "Hot::Outer" not in stack[-2] or stack[1] != "__libc_start_main"})
    assert sum(hot.values()) > 500 and not wrong, trace.describe(wrong)
