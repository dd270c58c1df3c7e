"""PLT stubs are named after the functions that they call."""

import platform
import re

from test.e2e.test_names import build_id
from test.rigs.cases import CannotRun, each, suites
from test.rigs.processes import run
from test.rigs.tperf import folded, record, tperf
from test.rigs.wire import field
from test.rigs.workloads import compile_c


def names_at(folder, binary, addresses):
    """What `tperf symbolize` calls each address, which needs no CPU that could run the file."""
    interned = (field(17, field(1, 1) + field(2, bytes(binary))) + field(19, field(1, 1) + field(2, 1) + field(7, 1))
                + field(16, field(1, 1) + field(2, bytes.fromhex(build_id(binary)))))
    for iid, address in enumerate(addresses, 1):
        interned += field(6, field(1, iid) + field(3, 1) + field(4, address))
    interned += field(7, field(1, 1) + b"".join(field(2, iid + 1) for iid in range(len(addresses))))
    packet = (field(13, 1) + field(12, interned) + field(59, field(12, field(1, field(2, 100))))
              + field(66, field(4, 1)))
    (folder / "made.pftrace").write_bytes(field(1, packet))
    tperf("symbolize", folder / "made.pftrace")
    return list(*folded(folder / "made.pftrace"))


def callees_of_main(binary):
    code = run("objdump", "--disassemble=main", binary).stdout
    return [int(address, 16) for address in re.findall(r"\t(?:call|bl)\s+([0-9a-f]+) ", code)]


LINKS = [f"{bits} -fuse-ld={linker} {form}".strip() for bits in ("-m64", "-m32")
         for linker in ("bfd", "gold", "lld", "mold") for form in ("", "-fno-pie -no-pie", "-static")]


@suites("default", only=["-m64 -fuse-ld=bfd", "-m64 -fuse-ld=bfd -static"])
@each(**{words: words for words in (
    *LINKS, "-Wl,-z,now", "-Wl,-z,ibtplt", "-Wl,-z,ibtplt -static", "-m32 -Wl,-z,ibtplt", "-fuse-ld=lld -Wl,-z,force-ibt",
    "-fuse-ld=lld -Wl,-z,retpolineplt")})
def test_the_stubs_of_x86(folder, words):
    if platform.machine() != "x86_64":
        raise CannotRun("it needs a compiler for x86")
    binary = compile_c(folder / "stubs", "-fno-builtin", *words.split(), source="stubs.c")
    names = set(names_at(folder, binary, callees_of_main(binary)))
    assert names >= ({"own@plt"} if "-static" in words else {"own@plt", "labs@plt", "strlen@plt"}), names
    assert not any("+0x" in name for name in names), names


# It needs no C library for arm64.
ARM64 = """
int other(void), another(void);
static int plain(void) { return 1; }
static void *choose(void) { return plain; }
__attribute__((ifunc("choose"), visibility("hidden"))) int own(void);
int main(void) { return other() + another() + own() + 1; }
"""


@each(**{words: words for words in ("ld.lld", "ld.lld -z force-bti -z pac-plt", "mold")})
def test_the_stubs_of_arm64(folder, words):
    run("clang", "--target=aarch64-linux-gnu", "-fPIC", "-O1", "-c", "-xc", "-", "-o", "a.o", input=ARM64, cwd=folder)
    run(*words.split(), "-m", "aarch64linux", "-shared", "--build-id", "a.o", "-o", "a.so", cwd=folder)
    main, size = re.search(r"(\w+) +(\d+) FUNC .* main", run("readelf", "-sW", folder / "a.so").stdout).groups()
    code = run("readelf", "-x", ".text", folder / "a.so").stdout
    words = {int(row[1], 16) + 4 * i: int.from_bytes(bytes.fromhex(word), "little")
             for row in re.finditer(r"0x(\w+) (.{35})", code) for i, word in enumerate(row[2].split())}
    calls = [at for at in range(int(main, 16), int(main, 16) + int(size), 4) if words[at] >> 26 == 0x25]  # bl
    callees = [at + 4 * (words[at] % 2**25 - (words[at] & 2**25)) for at in calls]
    assert names_at(folder, folder / "a.so", [at + inside for at in callees for inside in (0, 8)]) \
        == [name for name in ("other@plt", "another@plt", "own@plt") for _ in range(2)]


@each(bfd="-fuse-ld=bfd", lld="-fuse-ld=lld", mold="-fuse-ld=mold", static="-static")
def test_a_sample_in_a_stub_has_its_name_and_its_caller(folder, flag):
    binary = compile_c(folder / "stubs", "-fno-builtin", "-fno-pie", "-no-pie", flag, source="stubs.c")
    trace = record(folder, binary, "fault", flags=("-e", "page-faults", "--period", 1, "--inherit"))
    assert trace.count("_start", "...", "main", "strlen@plt") >= 100, trace.describe()
    assert not trace.count("main", "?") and "debug package" not in trace.log


@suites("default")
def test_the_stub_of_a_cpp_function(folder):
    run("g++", "-xc++", "-", "-o", folder / "new", input="int main() { return *new int; }")
    assert names_at(folder, folder / "new", callees_of_main(folder / "new")) \
        == ["operator new(unsigned long)@plt"]
