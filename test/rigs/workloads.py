"""Builds the programs in test/workloads, whose call paths the tests know."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

from test.rigs.paths import GO, RIGS, ROOT, WORKLOADS
from test.rigs.processes import AS_PLAIN_USER, run

# What `known chain` runs under, from the outermost frame. Every name is next to the one before.
CHAIN = ("main", "chain", "outer", "inner", "recurse", "recurse", "recurse", "spin")
# Debian's package that links the kernel's headers into place conflicts with cross compilers.
M32 = "-m32", "-I/usr/include/x86_64-linux-gnu"
# The modes of calls_cut.c.
CUT_CALLS = "waits", "pipes", "sockets", "devices", "files", "messages", "signals", "handlers", "signal_stack", "sandbox", \
    "pages", "folders", "batches"
# The modes of raw_calls.c.
RAW_CALLS = "raw_clone", "raw_sigreturn", "raw_futex", "after_vfork", "in_handler", "huge_environment"


def compile_c(output: Path, *flags: object, source: str = "known.c", compiler: str = "gcc") -> Path:
    output.parent.mkdir(parents=True, exist_ok=True)
    run(compiler, "-O2", "-fomit-frame-pointer", "-pthread", "-D_GNU_SOURCE", WORKLOADS / source,
        "-o", output, *flags, cwd=output.parent)
    return output


def compile_go(output: Path, *flags: object, source: str, cpu: str = "", root: Path = GO) -> Path:
    """cgo is on for this CPU and for arm64."""
    compiler = "aarch64-linux-gnu-gcc" if cpu == "arm64" else "gcc"
    run(root / "bin/go", "build", *flags, "-o", output, WORKLOADS / source,
        env={**os.environ, "GOCACHE": str(ROOT / f"out/go-cache-{os.getuid()}"), "GOPATH": str(output.parent / "go"),
             "GOARCH": cpu, "GOTOOLCHAIN": "local", "CGO_ENABLED": "1", "CC": compiler})
    return output


def dotnet_command(folder: Path, source: str) -> tuple[object, ...]:
    """Compiles a program in C#. It needs no home, and opens no socket for debuggers."""
    root = RIGS / "dotnet/lib/dotnet"
    dotnet = "env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "DOTNET_EnableDiagnostics_IPC=0", root / "dotnet"
    libraries = next(root.glob("shared/Microsoft.NETCore.App/*"))
    run(*dotnet, next(root.glob("sdk/*/Roslyn/bincore/csc.dll")), "-optimize", f"-out:{folder}/program.dll",
        *(f"-r:{libraries}/System.{name}.dll" for name in ("Private.CoreLib", "Runtime", "Console")), WORKLOADS / source)
    (folder / "program.runtimeconfig.json").write_text(
        f'{{"runtimeOptions": {{"framework": {{"name": "Microsoft.NETCore.App", "version": "{libraries.name}"}}}}}}')
    return *dotnet, folder / "program.dll"


def lasting_folder() -> Path:
    """For what several tests share. It goes when the runner ends."""
    folder = tempfile.mkdtemp(prefix="tperf-")
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


@functools.cache
def built_once(source: str, flags: tuple[str, ...]) -> Path:
    compiler = "g++" if source.endswith(".cc") else "gcc"
    return compile_c(lasting_folder() / "program", *flags, source=source, compiler=compiler)


def program(folder: Path, *flags: str, source: str = "known.c", name: str = "") -> Path:
    """A copy of its own, so that a test can scope by its path, and may change it."""
    return Path(shutil.copy(built_once(source, flags), folder / (name or Path(source).stem)))


def with_moved_code(folder: Path) -> tuple[object, ...]:
    """Words before a command that make it move the code of all its files as it starts."""
    return "env", f"LD_PRELOAD={program(folder, '-shared', '-fPIC', '-Wl,-init,move_libraries', source='moves_code.c')}"


def as_traceable_nobody(folder: Path) -> tuple[object, ...]:
    """A launcher for a target to which a profiler with no privileges can attach, also where the host has Yama."""
    return *AS_PLAIN_USER, "env", f"LD_PRELOAD={program(folder, '-shared', '-fPIC', source='allows_tracing.c')}"


def line_marked(source: str, mark: str, comment: str = "//") -> int:
    """The number of the line that ends with this word in a comment."""
    lines = (WORKLOADS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"{comment} {mark}"))


def compiler_command(folder: Path, stages: int = 250) -> list[str]:
    """cc1plus, with work for many seconds."""
    run("g++", "-E", f"-DSTAGES={stages}", WORKLOADS / "templates.cc", "-o", folder / "templates.ii")
    return [run("g++", "-print-prog-name=cc1plus").stdout.strip(), "-quiet", "-O2", "-fpreprocessed",
            str(folder / "templates.ii"), "-o", "/dev/null"]


def rubocop_command(folder: Path, files: str = "net") -> list[str]:
    """It checks a part of Ruby's own library, and exits with 0 whatever it finds."""
    if not (folder / files).exists():
        shutil.copytree(next(Path("/usr/lib/ruby").glob(f"[0-9]*/{files}")), folder / files, ignore_dangling_symlinks=True)
    return ["/usr/bin/ruby", "/usr/bin/rubocop", "--cache", "false", "--no-parallel", "--fail-level", "F", "-o", "/dev/null",
            str(folder / files)]


def composer_command(folder: Path, copies: int = 10) -> list[str]:
    """It lists the classes in copies of its own source."""
    for number in range(0 if (folder / "src").exists() else copies):
        shutil.copytree("/usr/share/php/Composer", folder / f"src/{number}", ignore_dangling_symlinks=True)
    (folder / "composer.json").write_text('{"name": "a/b", "version": "1.0", "autoload": {"classmap": ["src"]}}')
    return ["/usr/bin/php", "/usr/bin/composer", "dump-autoload", "--quiet", "--no-interaction", "--no-plugins", "-d",
            str(folder)]


def python_command(seconds: float) -> list[str]:
    return ["/usr/bin/python3", str(WORKLOADS / "interpreter.py"), str(seconds)]
