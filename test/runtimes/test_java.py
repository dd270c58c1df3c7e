"""Inlined methods and stubs in each HotSpot, under each collector."""

from test.e2e.test_java import check_declined, check_exact, check_java, check_stubs, check_whole
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run
from test.rigs.tperf import record
from test.runtimes.test_versions import JAVAS, java

EXPERIMENTAL = "-XX:+UnlockExperimentalVMOptions"
COLLECTORS = "G1", "Parallel", "Serial", "Z", "Shenandoah"
EACH_JAVA = {str(version): version for version in JAVAS}


@suites("oldest-newest", only=["11", "25"])
@each(**EACH_JAVA)
def test_exact_inlined_methods(folder, version):
    return check_exact(folder, java(version))


@each(**EACH_JAVA)
def test_no_bystander_without_the_flag(folder, version):
    check_declined(folder, java(version))


# This build of 11 has no Shenandoah.
@each(**{f"{version}-{name}": (version, EXPERIMENTAL, f"-XX:+Use{name}GC") for version in ("debian", *JAVAS)
         for name in COLLECTORS if (version, name) != (11, "Shenandoah")},
      **{f"{version}-c1": (version, "-XX:TieredStopAtLevel=3") for version in JAVAS},
      **{"21-generational": (21, "-XX:+UseZGC", "-XX:+ZGenerational"),
         "11-graal": (11, EXPERIMENTAL, "-XX:+UseJVMCICompiler")})
def test_stubs(folder, version, *flags):
    return check_stubs(folder, "java" if version == "debian" else java(version), *flags)


@each(**{str(version): version for version in JAVAS if version >= 25})
def test_upcalls(folder, version):
    run(paths.RIGS / "java25/bin/javac", "-d", folder, paths.WORKLOADS / "Upcalls.java")
    trace = record(folder, java(version), "-XX:-UsePerfData", "--enable-native-access=ALL-UNNAMED", "-cp", folder,
                   "Upcalls", 1.5, flags=("-F", 3000))
    trace.check_count("Upcalls.main", "...", "upcall_stub", at_least=200)
    return check_whole(trace, "Upcalls.main")


@each(**{f"{version}-{name}": (version, flag) for version in JAVAS if version >= 21
         for name, flag in (("G1", "-XX:+ExplicitGCInvokesConcurrent"), ("Z", "-XX:+UseZGC"))})
def test_classes_that_are_unloaded_concurrently(folder, version, flag):
    return check_java(folder, java(version), "unloads", "-Xmx100m", flag)
