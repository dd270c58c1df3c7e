"""The .deb and tools/install. What they install runs where the build is out of sight."""

import os
import re

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.heap import HeapService, amounts, heap_source
from test.rigs.processes import AS_NOBODY, run
from test.rigs.service import Service
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, program

# The tests run as root, and the build's folder must stay its owner's.
AS_OWNER = "setpriv", f"--reuid={paths.ROOT.stat().st_uid}", f"--regid={paths.ROOT.stat().st_gid}", "--keep-groups"
WITHOUT_CHECKOUT = ("unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', paths.ROOT)


def unpack(folder, *architecture):
    package = paths.ROOT / run(*AS_OWNER, paths.ROOT / "tools/package", *architecture, timeout=600).stdout.strip()
    run("lintian", "--fail-on", "error", package)
    run("dpkg-deb", "-x", package, folder / "root")
    return package, folder / "root/usr"


def check_programs(folder, prefix):
    tperf = (*WITHOUT_CHECKOUT, prefix / "bin/tperf")
    run(*tperf, "record", "--", program(folder), "chain", 200, cwd=folder)
    Trace(folder / "tperf.pftrace").check(*CHAIN)
    assert "spin" in run(*tperf, "report", "-f", "html", cwd=folder).stdout
    run(*tperf, "heap", "-i", 1, program(folder, source="heap.c"), "exact", cwd=folder)
    assert amounts(Trace(folder / "tperf.pftrace"), "_start", "...", "by_malloc").kept == 101
    with Service(folder, launcher=WITHOUT_CHECKOUT, producer=prefix / "sbin/traced_perf").start() as service:
        service.launch(folder / "known", "chain", 200).check(*CHAIN)
    manuals = {**os.environ, "MANPATH": str(prefix / "share/man")}
    for page, text in ("tperf-record", "--off-cpu"), ("tperf-heap", "--peak"), ("traced_perf", "linux.perf"):
        assert text in run("man", page, env=manuals).stdout


def test_the_deb(folder):
    package, prefix = unpack(folder)
    check_programs(folder, prefix)
    assert "libuv1" in run("dpkg-deb", "-f", package, "Depends").stdout
    assert "traced-perf.service" in run("dpkg-deb", "-I", package, "postinst").stdout
    ours = {path.relative_to(prefix) for path in prefix.rglob("*") if path.is_file()}
    assert not [path for path in ours if (paths.RIGS / "perfetto/usr" / path).exists()]
    unpacked = unpack_tar(folder, package)
    run("./link", cwd=unpacked / "relink")
    for tperf in unpacked / "tperf", unpacked / "relink/tperf_static":
        run(*WITHOUT_CHECKOUT, tperf, "record", "--", folder / "known", "chain", 200, cwd=folder)
        Trace(folder / "tperf.pftrace").check(*CHAIN)


def unpack_tar(folder, package):
    """tools/package has just made it beside the package."""
    _, version, architecture = package.stem.split("_")
    name = f"tperf-{version}-linux-{architecture}"
    run("sha256sum", "--check", f"{name}.tar.gz.sha256", cwd=package.parent)
    run("tar", "-C", folder, "-xf", package.parent / f"{name}.tar.gz")
    linked = set(re.findall(r" -l(\S+)", (folder / name / "relink/link").read_text())) - {"m", "resolv", "unwind-generic"}
    notices = [path.name for path in (folder / name / "licences").iterdir()]
    assert len(linked) > 15 and all(any(re.match(rf"lib{re.escape(each)}\d*-dev|{each}lib", notice) for notice in notices)
                                    for each in linked), (linked, notices)
    assert (folder / name / "tperf").stat().st_size <= 10e6
    return folder / name


def test_the_deb_for_arm64(folder):
    package, prefix = unpack(folder, "arm64")
    assert run("dpkg-deb", "-f", package, "Architecture").stdout == "arm64\n"
    for name in "bin/tperf", "sbin/traced_perf", "sbin/heapprofd", "lib/tperf/libtperf_heap.so":
        assert "AArch64" in run("readelf", "-h", prefix / name).stdout
    assert "AArch64" in run("readelf", "-h", unpack_tar(folder, package) / "tperf").stdout


def test_an_installation_and_its_units(folder):
    prefix = folder / "my prefix"
    folder.chmod(0o777)
    run(*AS_OWNER, paths.ROOT / "tools/install", "--prefix", prefix.name, cwd=folder, timeout=600)
    check_programs(folder, prefix)
    for unit in "traced-perf", "heapprofd":
        checked = run("systemd-analyze", "verify", "--man=no", prefix / f"lib/systemd/system/{unit}.service")
        assert unit not in checked.stderr, checked.stderr
    assert "prefix is missing" in run(paths.ROOT / "tools/install", "--prefix", status=2).stderr


def test_the_capabilities_of_heapprofds_unit_are_enough(folder):
    unit = (paths.ROOT / "debian/tperf.heapprofd.service").read_text()
    names = ",+".join(re.findall(r"\bcap_(\w+)", unit.lower()))
    with HeapService(folder, launcher=("setpriv", "--no-new-privs", f"--bounding-set=-all,+{names}")) as service:
        service.client_env["LD_PRELOAD"] = str(folder / "library.so")
        run("cp", paths.OUT / "libtperf_heap.so", folder / "library.so")
        with service.client(*AS_NOBODY, program(folder, "-g", source="heap.c")) as client, \
                service.start().session(heap_source(f"pid: {client.process.pid} sampling_interval_bytes: 1")) as session:
            client.do("1")
            trace = session.trace()
    assert amounts(trace, "_start", "...", "serve", "first").kept == 1000 and not trace.notes, trace.notes


@each(commands=("re", ["record", "report"]), flags=("record --of", ["--off-cpu"]), values=("report -f p", ["pprof"]),
      new_command=("ann", ["annotate"]), rows=("diff --by p", ["pid", "process"]),
      source=("annotate --so", ["--source-dir"]),
      events=("record -e page-f", ["page-faults"]), command=("heap -- dpkg-qu", ["dpkg-query"]))
def test_completion(folder, line, expected):
    script = (f". {paths.ROOT}/src/cli/completion.bash; COMP_WORDS=(tperf {line}); COMP_CWORD={len(line.split())}; "
              f'_tperf {paths.OUT}/tperf; echo "${{COMPREPLY[@]}}"')
    assert sorted(set(run("bash", "-c", script).stdout.split())) == expected
