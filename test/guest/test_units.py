"""The packaged units under a running systemd, beside Debian's own unit for the service."""

import shutil

from test.e2e.test_names import INLINED
from test.guest.test_machine import NOBODY
from test.rigs import paths
from test.rigs.cases import each
from test.rigs.guest import Guest, add_with_libraries, slowly
from test.rigs.heap import amounts, heap_source
from test.rigs.processes import run
from test.rigs.workloads import CHAIN, compile_c

UNITS = "traced-perf", "heapprofd"

# A filtered call would fail quietly. Here it kills, and the kernel logs that.
STRICTER = "[Service]\nSystemCallErrorNumber=kill\nStandardError=append:/run/daemons.log\n"
FILTERED = "type=1326"


def install(root):
    units = root / "etc/systemd/system"
    for name in units, root / "usr/sbin", root / "home/user":
        name.mkdir(parents=True)
    for program in "/lib/systemd/systemd", "/bin/systemctl", paths.OUT / "heapprofd", paths.OUT / "libtperf_heap.so":
        add_with_libraries(root, program)
    for name in "traced", "traced_perf", "heapprofd":
        (root / "usr/sbin" / name).symlink_to(f"/opt/{name}")
    shutil.copy(paths.RIGS / "perfetto/usr/lib/systemd/system/traced.service", units)
    (root / "usr/bin").mkdir(exist_ok=True)
    add_with_libraries(root, "/usr/bin/find")
    for name in "tperf", "find":
        (root / "usr/bin" / name).symlink_to(f"/opt/{name}")
    for name in *UNITS, "tperf-record":
        shutil.copy(paths.ROOT / f"debian/tperf.{name}.service", units / f"{name}.service")
        (units / f"{name}.service.d").mkdir()
        (units / f"{name}.service.d/test.conf").write_text(STRICTER)
    for name in "idle", "sysinit":
        (units / f"{name}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    (root / "etc/group").write_text("root:x:0:\nperfetto:x:500:\ntperf:x:501:\n")
    (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
    for name in "known", "heap":
        compile_c(root / "home/user" / name, "-g", source=f"{name}.c")
    run("objcopy", "--redefine-sym=kernel=_Z6kernelv", root / "home/user/known")
    # These need what a helper does only on demand: loading Capstone, and asking for the 32-bit vDSO.
    compile_c(root / "home/user/known-musl", "-static", compiler="musl-gcc")
    compile_c(root / "home/user/known-32", "-static", "-m32", "-I/usr/include/x86_64-linux-gnu")
    shutil.copy("/lib/x86_64-linux-gnu/libcapstone.so.4", root / "lib/x86_64-linux-gnu")


def session(machine, config, script):
    """The script is a user's, whose programs nobody else may read."""
    return machine.trace("out", machine.sh(f"""
        until perfetto --query 2>/dev/null | grep -c -e ^linux.perf -e ^android.heapprofd | grep -q 2; do
          [ -z "$(dmesg | grep {FILTERED})" ] || {{ dmesg; false; }}
        done
        pid=$(echo 'buffers {{ size_kb: 16384 }} {config}' | perfetto --txt -c - -o out --background-wait 2>/dev/null)
        {NOBODY} sh -ec '{script}'
        kill $pid; while [ -e /proc/$pid ]; do usleep 50000; done
        cat /run/daemons.log"""))


@each(debian12="debian12", newest="newest")
def test_the_daemons_work_under_their_units(folder, kernel):
    machine = Guest(kernel, fill_more=install)
    with machine.owned:
        machine.sh(f"""sysctl -qw kernel.perf_event_paranoid=3 kernel.kptr_restrict=1
                       chown -R 65534 /home/user; chmod 700 /home/user
                       until systemctl is-active -q idle.target 2>/dev/null; do :; done
                       systemctl start {" ".join(UNITS)}""")
        # One sandbox is set up at a time.
        for name in UNITS:
            machine.sh(f"until grep -q 'Seccomp:.2' /proc/$(systemctl show -P MainPID {name})/status; do :; done")
        machine.sh("systemctl start traced || { systemctl show -P ExecStart traced; dmesg | tail; false; }")
        trace = session(machine, slowly('target_cmdline: "known*"', "kernel_frames: true"),
                        "/home/user/known kernel 600; /split/known inlines 400; "
                        "/home/user/known-musl chain 400; /home/user/known-32 vdso 400")
        assert trace.count("_start", "...", "main", "kernel()", "...", "vfs_read") > 50, trace.describe()
        assert trace.count("_start", "...", *CHAIN) > 40, trace.describe()
        assert trace.count("_start", "...", "main", "vdso") == trace.count("vdso") > 40, trace.describe()
        assert trace.count(*INLINED) > 50 and not trace.notes and trace.captures == ["bpf"], trace.notes
        trace = session(machine, heap_source('process_cmdline: "/home/user/heap" sampling_interval_bytes: 1'),
                        "LD_PRELOAD=/opt/libtperf_heap.so /home/user/heap exact")
        assert amounts(trace, "_start", "...", "by_malloc").kept == 101 and not trace.notes, trace.notes
        assert set(machine.sh("stat -c %a /var/cache/tperf /var/cache/tperf/*.entry").split()) == {"700", "600"}
        machine.sh(f"systemctl stop {' '.join(UNITS)}")
        for name in UNITS:
            assert machine.sh(f"systemctl show -P Result -P NRestarts {name}").split() == ["success", "0"]
        machine.sh("""systemctl start tperf-record
                      until [ -s /var/lib/tperf/machine.000001.pftrace ]; do usleep 50000; done
                      /home/user/known chain 1000; systemctl stop tperf-record""")
        assert machine.sh("stat -c %a:%g /var/lib/tperf /var/lib/tperf/machine.*").split() == ["750:501", "640:501"]
        assert machine.trace("/var/lib/tperf/machine.000001.pftrace").count("_start", "...", *CHAIN) > 20
        assert FILTERED not in (log := machine.sh("dmesg")), log[-3000:]
