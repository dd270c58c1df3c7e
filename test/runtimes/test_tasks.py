"""Tasks, locks and threads' names in the versions that Debian 12 lacks."""

from test.e2e.test_tasks import (check_asyncio, check_gil, check_go_churn, check_goroutines, check_java_locks,
                                 check_python_churn, goroutines)
from test.rigs.cases import each, suites
from test.rigs.paths import NEWEST_GO
from test.runtimes.test_cpython import PYTHONS, python
from test.runtimes.test_versions import JAVAS, java

WITH_TASKS = [version for version in PYTHONS if version not in ("3.8", "3.9", "3.10")]


@suites("oldest-newest", only=["3.15"])
@each(**{version: version for version in WITH_TASKS})
def test_asyncio_tasks(folder, version):
    check_asyncio(folder, python(version))
    check_python_churn(folder, python(version))


@each(**{version: version for version in PYTHONS if not version.endswith("t")})
def test_the_gil(folder, version):
    check_gil(folder, python(version), "bpf")


def test_the_newest_gos_goroutines(folder):
    binary = goroutines(folder, "-ldflags=-s -w", root=NEWEST_GO)
    check_goroutines(folder, binary)
    check_go_churn(folder, binary)


@suites("oldest-newest", only=["25"])
@each(**{str(version): (version,) for version in JAVAS},
      **{"25-z": (25, "-XX:+UseZGC"), "25-compact": (25, "-XX:+UseCompactObjectHeaders"),
         "21-wide": (21, "-XX:-UseCompressedOops"), "21-shenandoah": (21, "-XX:+UseShenandoahGC")})
def test_javas_locks(folder, version, *flags):
    check_java_locks(folder, java(version), *flags)
