"""The first inputs of each fuzzer, and how to run one."""

import base64
import gzip
import random
import shutil
import struct
import zlib
from pathlib import Path

from test.e2e.test_imports import FOLDED, PPROF, SCRIPT, stack_samples
from test.e2e.test_record import CONFIG
from test.e2e.test_report import stock_trace
from test.rigs import paths
from test.rigs.processes import run
from test.rigs.wire import field, inflated, varint

FINDINGS = paths.ROOT / "test/fuzz/findings"


def parts(*items):
    return b"".join(struct.pack("<H", len(item)) + item for item in items)


def configs():
    timebase = field(2, 100) + field(4, 1) + field(11, 2) + field(12, 1)
    scope = field(1, 7) + field(2, b"s*") + field(4, b"/x") + field(5, 1) + field(6, 2)
    followers = field(19, field(3, field(5, b"software"))) + field(19, field(2, field(1, b"a/b")))
    return [field(111, field(15, timebase) + field(16, field(1, scope) + field(3, 2)) + followers + field(3, 16))
            + field(1000, b"stack_bytes=64 cgroup='a b' symbol_dir=/a descendants_of=1 restart_kb=1 restart_ms=1"),
            field(111, field(16, b"")) + field(1000, b"off_cpu=on inline_frames=off"),
            field(105, field(1, 64) + field(2, b"s*") + field(2, b"/a@b") + field(6, field(6, 5)) + field(20, b"x"))]


def conversation():
    def reply(request, result):
        return field(2, request) + field(6, field(1, 1) + field(3, result))

    names = (b"InitializeConnection GetAsyncCommand RegisterDataSource RegisterTraceWriter UnregisterTraceWriter "
             b"CommitData NotifyDataSourceStarted NotifyDataSourceStopped Sync").split()
    methods = b"".join(field(3, field(1, i) + field(2, name)) for i, name in enumerate(names, 1))
    commands = (field(3, field(1, 4)), field(1, field(1, 1) + field(2, field(1, b"s"))),
                field(1, field(1, 2) + field(2, b"")), field(5, field(1, 1) + field(2, 9)), field(7, field(1, 1)),
                field(2, field(1, 1)))
    frames = [field(4, field(1, 1) + methods), reply(2, field(3, 1)), reply(4, b""), *(reply(3, c) for c in commands)]
    return b"".join(struct.pack("<I", len(frame)) + frame for frame in frames)


def records():
    def record(kind, misc, body, time):
        return struct.pack("<BH5x", kind, misc) + body + struct.pack("<IIQ", 2, 2, time)

    sample = struct.pack("<QIIQ5Q3QQ", 9, 2, 2, 5, 1, 4, 2, 7, 0, 2, 2**64 - 128, 1, 2) + bytes(136)
    sample += struct.pack("<3Q", 8, 0, 8)
    return struct.pack("<IBB", 0x3036, 16, 6) + parts(
        record(7, 0, struct.pack("<4IQ", 2, 1, 2, 1, 1), 1), record(3, 1 << 13, struct.pack("<II8s", 2, 2, b"a"), 2),
        record(10, 0, struct.pack("<II3QII3Q8s", 2, 2, 4096, 4096, 0, 1, 1, 9, 0, 0, b"/a"), 3),
        record(4, 0, struct.pack("<4IQ", 2, 1, 2, 1, 6), 6), record(2, 0, bytes(16), 7), b"", sample)


def call_frames(instructions, is_eh_frame, head=b"\x01\0\x01\x78\x10"):
    def entry(body):
        body += bytes(-len(body) % 4)
        return struct.pack("<I", len(body)) + body

    cie = entry(struct.pack("<i", 0 if is_eh_frame else -1) + head + b"\x0c\x07\x08\x90\x01")
    return cie + entry(struct.pack("<IQQ", len(cie) + 4 if is_eh_frame else 0, 0x1000, 0x100) + instructions)


def odd_call_frames(dice, is_eh_frame):
    """Well formed, with extreme numbers. The fuzzer cannot see into libdw and libunwind, and would not find these."""
    def number():
        return dice.choice([dice.randrange(18)] * 4 + [255, 2**26, 2**40, 2**63, 2**64 - 1])

    def operation():
        return dice.choice([b"\x0e" + struct.pack("<Q", number()), b"\x77\x08", bytes([dice.randrange(0x12, 0x30)])])

    def instruction():
        code = dice.choice([5, 7, 9, 9, 12, 0x14, 0x10, 0x16])
        body = b"".join(operation() for _ in range(dice.randint(1, 4)))
        return bytes([code]) + varint(number()) + (b"" if code == 7 else bytes([len(body)]) + body if code in (0x10, 0x16)
                                                   else varint(number()))

    head = dice.choice([b"\x01\0\x01\x78\x10"] * 4 + [b"\x03\0\x01\x78" + varint(number())])
    return call_frames(b"\x0f\x02\x77\x08" + instruction() + dice.choice([b"", b"\x0a", instruction()]), is_eh_frame, head)


def walks():
    stack = struct.pack("<8Q", 0x7020, 0x1025, 0x1045, 0x1225, 0x7030, 0x1025, 0, 0)
    registers = struct.pack("<17H", 0x1010, 0x7000, *[0x7000] * 15)
    code = (b"\x55\x48\x89\xe5" + bytes(28) + b"\xe8\0\0\0\0" + bytes(27)) * 10
    programs = (b"\x41\x0e\x10\x86\x02\x43\x0d\x06\x0a\x60\x0c\x07\x08\x0b", b"\x0f\x05\x77\x00\x06\x23\x08",
                b"\x0c\x03\x10\x10\x06\x02\x77\x08\x09\x10\x0c")
    dice = random.Random(1)
    described = [parts(stack, registers, code, *([frames, b""] if is_eh_frame else [b"", frames]))
                 for is_eh_frame in (True, False)
                 for frames in [*(call_frames(program, is_eh_frame) for program in programs),
                                *(odd_call_frames(dice, is_eh_frame) for _ in range(1000))]]
    # CPython's JIT: a return to its entry, and then one to after an indirect call.
    described.append(parts(struct.pack("<8Q", 0x7030, 0x9017, 0, 0, 0x1012, 0, 0, 0x1012), registers,
                           b"\xff\xd0" * 64, b"", b""))
    # As compilers write .eh_frame: with addresses of four bytes, which count from their own place.
    cie = struct.pack("<Ii", 20, 0) + b"\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0"
    body = struct.pack("<IiIB", 28, 0x1000 - 0x2000 - 32, 0x100, 0) + programs[0] + b"\0"
    described.append(parts(stack, registers, code, cie + struct.pack("<I", len(body)) + body, b""))
    # A function with a branch and a call for x86-64, 32-bit x86 and arm64, and noise for each.
    functions = (bytes.fromhex("55534883ec0885ff7405e8f1ffffff4883c4085b5dc3"),
                 bytes.fromhex("5589e585ff7405e8f4ffffffc9c3"),
                 struct.pack("<6I", 0xa9be7bfd, 0x910003fd, 0xb4000040, 0x97fffffd, 0xa8c27bfd, 0xd65f03c0))
    return [*described, *(seed + b"\1" for seed in described[::10]),
            *(parts(stack, registers, text, b"", b"") + bytes([number]) for number, function in enumerate(functions)
              for text in (function * 30, *(dice.randbytes(600) for _ in range(50))))]


def heap_rings():
    line = b"1000-3000 r-xp 0000a000 fe:01 42  /a"
    contents = [(4, b"", 1), (5, line, 1), (2, bytes(200), 100), (2, bytes(136), 9000), (3, b"", 3), (1, bytes(32), 0),
                (9, struct.pack("<2Q", 4096, 65536), 0), (2, bytes(136), 0), (12, struct.pack("<2Q", 4096, 16384), 8192),
                (11, struct.pack("<2Q", 8192, 32768), 1 << 20), (10, struct.pack("<2Q", 0, 40960), 0)]
    ring = b"".join(struct.pack("<4I2Q", kind, len(body), 2, 0, sequence, value) + body + bytes(-len(body) % 32)
                    for sequence, (kind, body, value) in enumerate(contents, 1))
    return [struct.pack("<BBHB", at_max, 7, len(ring), 0) + ring for at_max in (0, 1)]


def pointers(dice, count, *others):
    """Words that lead into the fuzzers' one page of memory."""
    return struct.pack(f"<{count}Q", *(dice.choice([0x1000 + 8 * dice.randrange(count)] * 3 + [0, 1, 2, *others])
                                       for _ in range(count)))


def v8_heap(major, code_kind):
    """A frame, its function, and code of that which has itself inlined, laid out as v8_fuzzer.c expects."""
    start, memory = 0x10000, bytearray(256)

    def add(kind, *fields, data=b""):
        memory.extend(struct.pack("<12xH2x", kind))
        memory.extend(struct.pack(f"<{1 + len(fields)}Q", start + len(memory) - 15, *fields) + data + bytes(-len(data) % 8))
        return start + len(memory) - 8 * (1 + len(fields)) - len(data) - -len(data) % 8 + 1

    def array(*items):
        return add(200, len(items) << 32, *items)

    def with_bytes(kind, data):
        return add(kind, len(data) << 32, data=data)

    name, wide = with_bytes(8, b"name"), add(0, 2 << 32, data=b"a\0\x28\x20")
    joined = add(1, 6 << 32, name, wide)
    script = add(128, add(3, 5 << 32, joined, 1 << 32), add(13, 4 << 32, name), 0, 0, 0, 0, 0, 7 << 32)
    span = 1 << 32, 5 << 32
    scope = add(131, 1 << 12, 0, 0, *span, name, 0) if major >= 13 else add(131, 1 << 44, 0, 0, name, 0, *span)
    positions = with_bytes(201, bytes([4, 8, 8, 0x80, 0x80, 0x80, 0x80, 0x10]))
    bytecodes = add(134, 4 << 32, 0, positions, 0, 0, 0, 0, data=bytes([9, 0, 9, 9]))
    shared = add(130, bytecodes, 0, scope, 0, script, 0, 1 << 32)
    calls, own = with_bytes(201, struct.pack("<QQ", 4, 0)), add(202, shared) if major >= 13 else shared
    data = bytecodes if code_kind == 10 else array(0, 0, 0, array(shared), 0, 0, 1 << 32, own, calls, 12 << 32)
    code = add(132, data, positions, 0, 0, start + 128, code_kind << 32, 16)
    if code_kind == 10:
        struct.pack_into("<Q", memory, shared - start + 7, code)
    function, stream = add(203, 0, 0, 0, shared), add(133)
    struct.pack_into("<6Q", memory, 8, 65 << 32, bytecodes, 0, function, function, start + 64)
    struct.pack_into("<8sQ", memory, 96, memory[stream - start - 1:][:8], code)
    return bytes([major, 0, 0]) + memory


def v8_module():
    """An instance of WebAssembly with one code in its tree and one in its list, for the same fuzzer."""
    start, memory = 0x10000, bytearray(256)

    def add(*words, data=b""):
        memory.extend(struct.pack(f"<{len(words)}Q", *words) + data + bytes(-len(data) % 8))
        return start + len(memory) - 8 * len(words) - len(data) - -len(data) % 8

    module = add(*[0] * 9)
    first, second = (add(module, start + 128 + 8 * index, 0, 0, 8, 0, 0, index) for index in (0, 1))
    node, newest = add(0, module + 8, 0, 0, start + 128, first), add(second)
    code = b"\0asm\1\0\0\0" + b"\7\5\1\1a\0\0" + b"\0\x0b\4name\1\4\1\1\1b"
    vector = add(add(data=code), len(code))
    struct.pack_into("<8Q", memory, module - start, vector, 0, node, node, node, 1, newest, newest + 8)
    managed, script = add(0, add(0, 0, 0, add(module))) + 1, add(add(0, 128 << 32) + 1, *[0] * 8) + 1
    instance = add(0, 0, 0, 0, add(0, 0, 0, managed, script) + 1) + 1
    struct.pack_into("<Q", memory, 0, add(0, instance) + 1)
    return bytes([13, 0, 0]) + memory


def v8_builtins():
    """The fewest builtins that count as V8's. Their names are among the constants, or are relocated."""
    count, constants, relocated = 1000, 2 << 20, 3 << 20
    strings = b"DeoptimizationEntry_Eager\0DeoptimizationEntry_Lazy\0".ljust(56, b"\0")
    places = b"".join(struct.pack("<3I", 32 * index, 8, 0) for index in range(count))
    names = b"".join(struct.pack("<Q16x", constants + 26 * (index % 2)) for index in range(count))
    relocations = struct.pack("<3Q", relocated, 8, constants)
    code = (b"\x90" * 8 + b"\xcc" * 24) * count
    return [parts(code, strings + places + names), parts(code, strings + places, bytes(8) + names[8:], relocations)]


def pythons():
    dice = random.Random(1)
    chain = (struct.pack("<QiI", 0, 11, 5) + struct.pack("<QiI", 7, 1, 6) + struct.pack("<QiI8s", 1, 2, 7, b"\x80a") * 3
             + struct.pack("<QiI", 7, 0, 1) + struct.pack("<QiI", 0x1008, 0, 2) + struct.pack("<QiI", 0, 0, 5))
    return [bytes([version]) + parts(memory) + chain for version in range(8)
            for memory in (struct.pack("<Q", 0x1000), *(pointers(dice, 4) for _ in range(30)))]


def scripts():
    dice = random.Random(1)
    chain = (struct.pack("<QiI", 7, 1, 7) + struct.pack("<QiI8s", 0, 3, 8, b"a#b") * 4
             + b"".join(struct.pack("<QiI", 7, 3, kind) for kind in (1, 2, 3, 4, 5, 1, 4, 6)))
    versions = [b"3.1.2", b"3.2.0", b"3.3.8", b"4.0.6", b"X-Powered-By: PHP/8.2.1\0API20220829,NTS\0"]
    # With one word everywhere, each pointer leads back to itself, as between Ruby's VM and its thread.
    return [bytes([version.startswith(b"X")]) + parts(version, memory) + chain for version in versions
            for memory in (struct.pack("<Q", 0x1000), struct.pack("<Q", 0x1002), *(pointers(dice, 4) for _ in range(30)))]


def jvms():
    dice = random.Random(1)
    name = int.from_bytes(b"nmethod", "little")
    return [parts(bytes([dice.choice([11, 17, 21, 25])])
                  + b"".join(bytes([8 * dice.randrange(8), dice.choice([0, 2, 3, 4, 4])]) for _ in range(70)),
                  pointers(dice, 512)) + pointers(dice, 16, name, 0xe8e8e8e8e8e8e8e8) for _ in range(600)] + [
        parts(bytes(size), b"") + text for size in (1, 2) for text in (
            bytes.fromhex("55488bec4883ec20c5fa7f04247405e8000000004883c420c9c3"), b"jdk/proxy1/$Proxy2$$Lambda$3+0x4",
            bytes.fromhex("1aaa0000000000100000000000000000000000101aac"))]


def inspections():
    """Pointers for each runtime and version, and a goroutine with the slice that holds it."""
    dice = random.Random(1)
    words = [0x1018, 1, 1, 0x1020, 0x1200, 0x1300, 0, 0, 0, 0, 0, 0x1280, 0x400000, 0x1020, 0, 0, 0x1290, 0, 0, 0,
             0x12e0, 0, 4, 1]
    return [bytes([choice, minor]) + memory for choice in range(24) for minor in range(8)
            for memory in (struct.pack("<128Q", *words, *[0] * 104), pointers(dice, 64, int.from_bytes(b"dict", "little")))]


def jit_dumps():
    def record(kind, body):
        return struct.pack("<IIQ", kind, 16 + len(body), 5) + body

    code = bytes.fromhex("554889e585ff7405e8f3ffffff4889ec5d59488d24c451c3")
    return [struct.pack("<6I2Q", 0x4a695444, 1, 40, 62, 0, 1, 0, 0)
            + record(2, struct.pack("<3Q2I", 0x100, 1, 0x104, 7, 0) + b"/a.js\0")
            + record(0, struct.pack("<2I4Q", 1, 1, 0x100, 0x100, len(code), 1) + b"JS:*f /a.js:1:2\0" + code)
            + record(1, struct.pack("<2I5Q", 1, 1, 0x200, 0x100, 0x200, len(code), 1)), code]


def source_maps():
    plain = b'{"version":3,"sourceRoot":"../s","sources":["a%20.ts",null,"webpack://x/./b"],"mappings":"AAAA,EEgBAA,E;CDDA"}'
    index = b'{"version":3,"sections":[{"offset":{"line":0,"column":2},"map":%s}]}' % plain
    code = "f(a)\r\ng(b)\n//# sourceMappingURL=data:application/json;base64," + base64.b64encode(plain).decode()
    return [bytes([is_two_byte]) + struct.pack("<H", len(script)) + script + text
            for is_two_byte, script, text in ((0, code.encode(), index), (1, code.encode("utf-16-le"), plain))]


def traces(folder):
    run(paths.OUT / "tperf", "record", "-q", "-o", folder / "seed", "--",
        "sh", "-c", "i=0; while [ $((i+=1)) -lt 3000 ]; do :; done")
    run(paths.OUT / "tperf", "heap", "-q", "-i", 1, "-o", folder / "heap", "--", "sh", "-c", ":")
    run(paths.OUT / "tperf", "record", "-q", "--wall", "-o", folder / "wall", "--", "sh", "-c", "sleep 0.02 | cat")
    ours = [(folder / name).read_bytes() for name in ("seed", "heap", "wall")]
    return [*ours, *map(inflated, ours), stock_trace(), gzip.compress(stock_trace()),
            field(1, field(50, zlib.compress(stock_trace()))), stack_samples(), PPROF, FOLDED.encode(), SCRIPT.encode()]


def pprofs(folder):
    traces(folder)
    return [PPROF, *(gzip.decompress(run(paths.OUT / "tperf", "report", "-f", "pprof", folder / name, text=False).stdout)
                     for name in ("seed", "heap"))]


def cache_records():
    """A unit's table, and an image with one symbol."""
    table = struct.pack("<3Q3QQIII4s", 1, 1, 1, 16, 32, 11, 16, 7, 0, 0, b"a.c")
    places = struct.pack("<14Q", 2048, 16, *[0] * 10, 2064, 4)
    image = (bytes(384) + places).ljust(2048, b"\0") + struct.pack("<QII4s", 16, 8, 0, b"f")
    return [parts(table, image, b"") + damage for damage in (b"", b"\xd0\0\1", b"\0\4\0")]


def go_table(folder):
    """A function with an inlined call, and then the module. The file starts at the address 0x1000."""
    names, units, files, values, functions, inlined, module = 72, 96, 104, 112, 136, 232, 248
    parts = {0: struct.pack("<IHBB8Q", 0xfffffff1, 0, 1, 8, 1, 1, 0, names, units, files, values, functions),
             names: b"main.outer\0main.inner\0", files: b"a.go\0",
             values: bytes([0, 2, 4, 16, 12, 0, 2, 16, 0, 20, 16, 0, 0, 4, 2, 12, 0]),
             functions: struct.pack("<4I10I4B7I", 0, 16, 16, 0, 0, 0, 0, 0, 1, 6, 9, 3, 0, 7, 0, 0, 0, 4,
                                    0, 0, 12, 0, 0, 0, 0)}
    parts[inlined] = struct.pack("<4I", 0, 11, 0, 3)
    parts[module] = struct.pack("<41Q", 0x1000, 0x1000 + names, *[0] * 20, 0x9000, *[0] * 17, 0x1000 + inlined)
    seed = bytearray()
    for offset, part in parts.items():
        seed = seed.ljust(offset, b"\0") + part
    return [bytes(seed)]


SEEDS = {
    "go_table": go_table,
    "cache": lambda folder: cache_records(),
    "config": lambda folder: configs(),
    "heap_ring": lambda folder: heap_rings(),
    "hotspot": lambda folder: jvms(),
    "jit_dump": lambda folder: jit_dumps(),
    "python": lambda folder: pythons(),
    "script_runtimes": lambda folder: scripts(),
    "v8": lambda folder: [v8_heap(major, kind) for major in (11, 13, 14) for kind in (3, 10, 11, 12)] + [v8_module()],
    "v8_builtins": lambda folder: v8_builtins(),
    "pprof": pprofs,
    "folded": lambda folder: [FOLDED.encode(), FOLDED.encode("utf-16"), b"a (b.py:1);c_[k] 1.5\r\n"],
    "script": lambda folder: [SCRIPT.encode(), b"  a 7 1.5: 1 b:u: 11 c+0x1 (/d)\n", b"a 7\n\t11 b\n"],
    "clock_time": lambda folder: [b"2027-01-02T14:30:00.5+01:00", b"Sat Jan 2 2:30 pm UTC 2027", b"5m ago", b"@17"],
    "push": lambda folder: [b"http://a/b/?c\0a=b%20c, d = e\0" + inflated(trace) for trace in traces(folder)[:3]],
    "inspection": lambda folder: inspections(),
    "ipc": lambda folder: [conversation()],
    "jit_map": lambda folder: [b"100 40 _ZN1a1bIiEEvT_\n0x200 10 _RNvCs1234_4shop4sort\r\n120 400 \xff\n3",
                               b"100 40 _RNvC1a1bINvC1a1bFGzzzzzzzzzz_EuE\n"],
    # A task_struct whose one member points to another.
    "kernel_types": lambda folder: [struct.pack("<HBB14I", 0xeb9f, 1, 0, 24, 0, 36, 36, 16, 1, 4 << 24 | 1, 8, 13, 2, 0,
                                                0, 2 << 24, 1) + b"\0task_struct\0mm\0"],
    "program_check": lambda folder: [Path(shutil.which("true")).read_bytes(), b"#! sh -e\n"],
    "proc_text": lambda folder: [b"9 (a) b) R 7" + b" 0" * 26, b"0-3,8", b"1000 T a\n2000 t b\t[c]\n",
                                 b"Name:\ta\nUid:\t0\t1\t2\t0\nGid:\t0\t1\t2\t3\nNStgid:\t9\t1\nCapEff:\t0002\n",
                                 b"0::/a/b\n1:c:/\n", b"1000-3000 rw-p 0 0:0 0\nSize: 8 kB\nRss: 4 kB\nVmFlags: rd\n",
                                 b"1000-3000 r-xp 0000a000 fe:01 42  /a (deleted)\n2000-4000 rwxp 0 0:0 0 [vdso]\n"],
    "records": lambda folder: [records()],
    "seccomp": lambda folder: [b"".join(struct.pack("<HBBI", *step) for step in (
        (0x20, 0, 0, 16), (0x54, 0, 0, 3), (0x15, 0, 1, 2), (6, 0, 0, 0), (6, 0, 0, 0x7fff0000)))],
    "source_map": lambda folder: source_maps(),
    "text_config": lambda folder: [CONFIG.encode(), *(path.read_bytes() for path in paths.ROOT.glob("examples/*.txtpb"))],
    "trace": traces,
    "unwinder": lambda folder: walks(),
}


def fuzz(folder, name, *flags):
    """Returns libFuzzer's last line of figures. A finding is left in the build's folder."""
    corpus = folder / name
    corpus.mkdir()
    for number, seed in enumerate([*SEEDS[name](folder), *(path.read_bytes() for path in FINDINGS.glob(f"{name}-*"))]):
        (corpus / str(number)).write_bytes(seed)
    log = run(paths.OUT / f"{name}_fuzzer", "-timeout=10", "-rss_limit_mb=2048", "-malloc_limit_mb=600", "-close_fd_mask=2",
              f"-artifact_prefix={paths.OUT}/{name}-", *flags, corpus, timeout=None).stderr
    return " ".join(next(line for line in reversed(log.splitlines()) if "DONE" in line).split()[:6])
