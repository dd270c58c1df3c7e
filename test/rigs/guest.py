"""A Debian kernel in QEMU, with our programs in its initial file system and a shell on its console."""

import atexit
import base64
import contextlib
import gzip
import os
import re
import select
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Callable, Iterator

from test.rigs import paths
from test.rigs.processes import run, running
from test.rigs.service import sampling
from test.rigs.trace import Trace
from test.rigs.workloads import M32, compile_c, compile_go

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/opt:/bin HOME=/ TPERF_CACHE=off
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mount -t tracefs none /sys/kernel/tracing; chmod 777 /tmp; cd /tmp
for module in fuse vsock vmw_vsock_virtio_transport_common vsock_loopback; do insmod /opt/$module.ko; done 2>/dev/null
stty raw -echo
serve() {
  echo "@@ 0"
  while read -r line; do
    echo "$line" | base64 -d >/script
    sh -e /script </dev/null >/output 2>&1
    status=$?
    cat /output; rm /output
    echo "@@ $status"
  done
}
[ -e /opt/systemd ] || serve
# systemd resets the console, so the shell keeps the serial port and gives it another.
serve </dev/ttyS0 >/dev/ttyS0 &
mount --bind /dev/null /dev/console
exec systemd --unit=idle.target --log-target=kmsg
"""

# Emulation is slow, most of all when code first runs. So the rate is low, and a ring holds over a second.
RATE, RING_MIB = 200, 16


def slowly(scope: str, stacks: str = "") -> str:
    return sampling(scope, f"frequency: {RATE}", stacks, f"ring_buffer_pages: {RING_MIB * 256}")


def add_with_libraries(root: Path, program: Path | str) -> None:
    shutil.copy(program, root / "opt")
    for library in re.findall(r"/\S+", run("ldd", program, status=None).stdout):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])


def add_split_program(root: Path, compiler: str) -> None:
    """/split/known, with its DWARF in a .dwo file."""
    (root / "split").mkdir()
    run(compiler, "-O2", "-g", "-gsplit-dwarf", f"-fdebug-prefix-map={root}=", "-D_GNU_SOURCE", paths.WORKLOADS / "known.c",
        "-o", "known", cwd=root / "split")


def fill_x86_64(root: Path) -> None:
    shutil.copy("/bin/busybox", root / "bin")
    for program in paths.OUT / "tperf", paths.OUT / "traced_perf", Path("/usr/bin/setpriv"):
        add_with_libraries(root, program)
    (root / "opt/setpriv").rename(root / "opt/set-privileges")  # Busybox has a lesser one.
    for name in "known", "in_kernel", "one_file_fs", "holds_locks", "stuck", "calls_cut", "touchy", "waiters":
        compile_c(root / "opt" / name, *["-static"] * (name != "known"), source=f"{name}.c")
    compile_c(root / "opt/deep_stacks", "-Wl,-z,now", source="deep_stacks.c")
    add_with_libraries(root, compile_c(root.parent / "known32", *M32))
    # Out of the checkout's place, since the service's unit hides home folders.
    shutil.copytree(paths.RIGS / "perfetto", root / "perfetto", symlinks=True,
                    ignore=shutil.ignore_patterns("gconv", "share"))
    for name in "traced", "traced_probes", "perfetto":
        (root / "opt" / name).write_text((paths.RIGS / "bin" / name).read_text().replace(f'"{paths.RIGS}', '"')
                                         .replace(f":{paths.RIGS}", ":"))
        (root / "opt" / name).chmod(0o755)


def fill_arm64(root: Path) -> None:
    sysroot, out = paths.RIGS / "sysroot", paths.ROOT / "out/arm64"
    shutil.copy(sysroot / "bin/busybox", root / "bin")
    (root / "lib").mkdir()
    for library in sysroot.glob("**/aarch64-linux-gnu/*.so.*"):
        if library.name.partition(".so.")[2].isdigit() or library.name == "libbz2.so.1.0":
            shutil.copy(library, root / "lib")
    for program in out / "tperf", out / "libtperf_heap.so", out / "replay", *out.glob("unittests/*"):
        shutil.copy(program, root / "opt")
    shutil.copytree(out / "by-cpu", root / "opt/by-cpu", symlinks=True)
    shutil.copy("/usr/arm-linux-gnueabihf/lib/ld-linux-armhf.so.3", root / "lib")
    shutil.copy("/usr/arm-linux-gnueabihf/lib/libc.so.6", root / "libc-32-bit")
    for name, flags in (("known", ()), ("known-signed", ("-mbranch-protection=standard",)),
                        ("known-no-cfi", ("-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables",
                                          "-fno-unwind-tables"))):
        compile_c(root / "opt" / name, *flags, compiler="aarch64-linux-gnu-gcc")
    musl = shutil.copy(sysroot / "lib/ld-musl-aarch64.so.1", root / "lib")
    for name in "known", "stack_roots":
        compile_c(root / "opt" / f"{name}-musl", "-nostdinc", "-nostdlib", f"-I{sysroot}/usr/include/aarch64-linux-musl",
                  "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-Wl,-dynamic-linker,/lib/ld-musl-aarch64.so.1",
                  sysroot / "usr/lib/aarch64-linux-musl/Scrt1.o", f"-L{root}/lib", f"-l:{Path(musl).name}", "-lgcc",
                  source=f"{name}.c", compiler="aarch64-linux-gnu-gcc")
    for name, flags in ("heap", ()), ("heap-signed", ("-mbranch-protection=standard",)):
        compile_c(root / "opt" / name, *flags, source="heap.c", compiler="aarch64-linux-gnu-gcc")
    compile_c(root / "opt/deep_stacks", "-Wl,-z,now", source="deep_stacks.c", compiler="aarch64-linux-gnu-gcc")
    for name in "calls_cut", "stuck", "touchy", "raw_calls", "starts", "waiters", "grows":
        compile_c(root / "opt" / name, source=f"{name}.c", compiler="aarch64-linux-gnu-gcc")
    for name, flags in (("plain", ()), ("fp", ("-fno-omit-frame-pointer",)),
                        ("signed", ("-fno-omit-frame-pointer", "-mbranch-protection=standard"))):
        compile_c(root / "opt" / f"clang-{name}", "--target=aarch64-linux-gnu", "-fno-asynchronous-unwind-tables",
                  "-funwind-tables", *flags, source="each_instruction.c", compiler="clang")
    compile_go(root / "opt/system_stack", source="system_stack.go", cpu="arm64")
    for program in (root / "opt").iterdir():
        reads_own_dwarf = program.name in ("line_reader_unittest", "chosen_units_unittest")
        if program.is_file() and not reads_own_dwarf:
            run("aarch64-linux-gnu-strip", "-g", program)


class Guest:
    def __init__(self, kernel: str, cpu: str = "qemu64", fill_more: Callable[[Path], None] = lambda root: None) -> None:
        self.owned = contextlib.ExitStack()
        self.folder = Path(self.owned.enter_context(tempfile.TemporaryDirectory(prefix="tperf-")))
        root, images = self.folder / "root", paths.RIGS / f"kernel-{kernel}"
        for name in "bin", "opt", "proc", "sys", "dev", "tmp", "run":
            (root / name).mkdir(parents=True)
        is_arm = kernel.startswith("arm64")
        (fill_arm64 if is_arm else fill_x86_64)(root)
        add_split_program(root, "aarch64-linux-gnu-gcc" if is_arm else "gcc")
        fill_more(root)
        for module in images.glob("*.ko"):
            shutil.copy(module, root / "opt")
        (root / "init").write_text(INIT)
        run("sh", "-c", "chmod -R a+rX . && chmod +x init && find . | cpio -o -H newc -R 0:0 >../initrd", cwd=root)
        self.qemu = self.owned.enter_context(running(
            paths.RIGS / f"bin/qemu-system-{'aarch64' if is_arm else 'x86_64'}", "-M", "virt" if is_arm else "pc",
            "-L", paths.RIGS / "qemu/usr/share/qemu", "-L", paths.RIGS / "qemu/usr/share/seabios", "-cpu", cpu,
            "-accel", "tcg", "-smp", 2, "-m", 1024, "-nic", "none", "-nodefaults", "-display", "none",
            "-serial", "stdio", "-no-reboot", "-kernel", images / "vmlinuz", "-initrd", self.folder / "initrd",
            "-append", f"console={'ttyAMA0' if is_arm else 'ttyS0'} loglevel=1 panic=-1 mitigations=off "
            "sysctl.kernel.perf_cpu_time_max_percent=0", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))
        self.read_answer()

    def read_answer(self) -> tuple[str, int]:
        assert self.qemu.stdout
        text = b""
        while not (end := re.search(rb"@@ (\d+)\r?\n$", text[-20:])):
            part = os.read(self.qemu.stdout.fileno(), 65536) if select.select([self.qemu.stdout], [], [], 180)[0] else b""
            if not part:
                self.qemu.kill()
                raise TimeoutError(f"the guest fell silent after: {text[-2000:]!r}")
            text += part
        return text[:-len(end[0])].decode(errors="replace"), int(end[1])

    def sh(self, script: str, status: int = 0) -> str:
        """Runs a script that ends at its first failure, and returns all that it printed."""
        assert self.qemu.stdin
        self.qemu.stdin.write(base64.b64encode(script.encode()) + b"\n")
        output, actual = self.read_answer()
        assert actual == status, f"exit status {actual} of:\n{script}\n{output}"
        return output

    def trace(self, name: str = "tperf.pftrace", log: str = "") -> Trace:
        handle, path = tempfile.mkstemp(dir=self.folder)
        with open(handle, "wb") as file:
            file.write(gzip.decompress(base64.b64decode(self.sh(f"gzip -1 <{name} | base64; rm {name}"))))
        return Trace(Path(path), log)

    def record(self, arguments: str, prefix: str = "") -> Trace:
        return self.trace(log=self.sh(f"{prefix} tperf record -F {RATE} -m {RING_MIB}M {arguments}"))

    @contextlib.contextmanager
    def service(self, launcher: str = "", socket: str = "/tmp/producer") -> Iterator[None]:
        """Scripts in the block have the functions of /session.sh."""
        self.sh(f"""cat >/session.sh <<'END'
export PERFETTO_PRODUCER_SOCK_NAME={socket} PERFETTO_CONSUMER_SOCK_NAME=/tmp/consumer
produce() {{
  {launcher} traced_perf >>producer.log 2>&1 &
  echo $! >producer.pid
  until perfetto --query 2>/dev/null | grep -q linux.perf; do kill -0 $!; done
}}
begin() {{
  echo "buffers {{ size_kb: 16384 }} $2" | perfetto --txt -c - -o $1 --background-wait >$1.pid 2>/dev/null
}}
await() {{ while grep -qs 'State:.[^Z]' /proc/$(cat $1.pid)/status; do usleep 50000; done; }}
end() {{ kill $(cat $1.pid); await $1; }}
END
. /session.sh
traced >/dev/null 2>&1 &
echo $! >traced.pid
: >producer.log
produce""")
        try:
            yield
        finally:
            self.sh(". /session.sh; end producer || true; end traced")


BOOTED: dict[tuple[str, str], Guest] = {}


def shut_down() -> None:
    while BOOTED:
        BOOTED.popitem()[1].owned.close()


atexit.register(shut_down)


def guest(kernel: str, cpu: str = "qemu64") -> Guest:
    """Tests share a guest, and leave it as they found it."""
    if (kernel, cpu) not in BOOTED or BOOTED[kernel, cpu].qemu.poll() is not None:
        BOOTED[kernel, cpu] = Guest(kernel, cpu)
    return BOOTED[kernel, cpu]
