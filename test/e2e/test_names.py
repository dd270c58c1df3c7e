"""Frames get the right names, from wherever those are, and no name rather than a wrong one."""

import contextlib
import os
import random
import shutil
from pathlib import Path

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import let_run, run, running
from test.rigs.service import Service, sampling
from test.rigs.tperf import record
from test.rigs.workloads import CHAIN, compile_c, program

INLINED = "main", "inlines", "inlined_once", "inlined_twice", "spin"
UNNAMED = ("?",) * len(CHAIN)


def sample(folder, *command, flags=(), **options):
    return record(folder, *command, 120, flags=("-F", 2000, *flags), **options)


def build_id(binary):
    return run("readelf", "-n", binary).stdout.split("Build ID: ")[1].split()[0]


def split_off(binary, place, link=False):
    """Moves the symbols and the DWARF to a place, in which {id} is the build id with a slash."""
    identity = build_id(binary) if "{" in str(place) else ""
    place = Path(str(place).format(id=f"{identity[:2]}/{identity[2:]}", flat_id=identity))
    place.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", binary, place)
    run("objcopy", "--strip-all", *[f"--add-gnu-debuglink={place}"] * link, binary)
    return place


def with_debug_folder(folder, *command):
    """Runs a command in a root whose /usr/lib/debug is our folder `debug`."""
    script = ('mount -t tmpfs none work && mkdir work/up work/work work/up/debug && mount -t overlay none -o '
              'lowerdir=/usr/lib,upperdir=work/up,workdir=work/work /usr/lib && mount --bind debug /usr/lib/debug '
              '&& exec "$@"')
    (folder / "work").mkdir()
    return "unshare", "-m", "sh", "-c", script, "sh", *command


@suites("default")
@each(beside="known.debug", in_dot_debug=".debug/known.debug")
def test_a_debug_link(folder, place):
    split_off(program(folder, "-g"), folder / place, link=True)
    sample(folder, "./known", "inlines").check(*INLINED)


@suites("default")
def test_a_debug_link_with_no_build_id(folder):
    split_off(program(folder, "-g", "-Wl,--build-id=none"), folder / "known.debug", link=True)
    sample(folder, "./known", "inlines").check(*INLINED)


@each(by_build_id=(".build-id/{id}.debug", False), by_link=("{folder}/known.debug", True))
def test_the_debug_folder_of_the_processs_own_root(folder, place, link):
    split_off(program(folder, "-g"), f"{folder}/debug/{place.replace('{folder}', str(folder))}", link)
    sample(folder, *with_debug_folder(folder, "./known", "inlines")).check(*INLINED)


@suites("default")
def test_the_cache_of_debuginfod(folder):
    split_off(program(folder, "-g"), f"{folder}/cache/debuginfod_client/{{flat_id}}/debuginfo")
    sample(folder, "./known", "inlines", env={**os.environ, "XDG_CACHE_HOME": f"{folder}/cache"}).check(*INLINED)


def test_an_extra_folder(folder):
    split_off(program(folder, "-g"), f"{folder}/my symbols/.build-id/{{id}}.debug")
    sample(folder, "./known", "inlines", flags=("--symbol-dir", "my symbols")).check(*INLINED)
    with Service(folder).start() as service:
        service.launch(folder / "known", "inlines", 150, options=f"symbol_dir='{folder}/my symbols'").check(*INLINED)


@suites("default", "asan")
def test_mini_debug_info(folder):
    binary = program(folder)
    run("xz", split_off(binary, folder / "mini"))
    run("objcopy", f"--add-section=.gnu_debugdata={folder}/mini.xz", binary)
    (folder / "mini.xz").unlink()
    sample(folder, binary, "chain").check(*CHAIN)


@suites("default")
@each(by_build_id="-g", by_checksum="-Wl,--build-id=none")
def test_a_debug_file_that_does_not_match_is_ignored(folder, flag):
    place = split_off(program(folder, flag), folder / "known.debug", link=True)
    split_off(program(folder, flag, source="lives.c"), place)
    trace = sample(folder, "./known", "chain")
    trace.check_share(*UNNAMED, share=0.9, at_least=100)


def test_a_stripped_copy_does_not_borrow_or_lend_names(folder):
    run("strip", "-o", folder / "stripped", program(folder))
    trace = record(folder, "sh", "-c", "./stripped chain 100; ./known chain 100")
    trace.check_count(*CHAIN, at_least=80)


@suites("default")
def test_a_symbol_names_only_its_own_range(folder):
    run("strip", program(folder, "-fno-toplevel-reorder", "-rdynamic", source="neighbours.c"))
    trace = sample(folder, "./neighbours", "unexported")
    assert not trace.count("exported"), trace.describe()
    trace.check_count("main", "?", "?", at_least=100)


@suites("default")
def test_the_alias_that_a_programmer_knows(folder):
    sample(folder, program(folder, source="neighbours.c"), "public_name").check("main", "public_name", "spin")


@suites("default", only=["gcc"])
@each(gcc="g++", clang="clang++")
def test_cpp_names(folder, compiler):
    binary = compile_c(folder / "names", "-O1", source="names.cc", compiler=compiler)
    record(folder, binary).check("main", "shop::Cart<double>::total(int) const")


@suites("without-bpf")
def test_kernel_frames_have_names_and_no_addresses(folder):
    trace = sample(folder, program(folder), "kernel", flags=("-k",))
    trace.check_share("_start", "...", "main", "kernel", "read", "...", "vfs_read", share=0.8, at_least=100)
    assert trace.column("select distinct rel_pc from stack_profile_frame f join stack_profile_mapping m "
                        "on m.id = mapping where m.name = '/kernel'") == [0]


@suites("default", only=["gcc -gdwarf-5", "clang -gdwarf-5", "gcc -g -gsplit-dwarf"])
@suites("without-bpf", only=["gcc -gdwarf-5"])
@each(**{words: words for words in (
    "gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-4", "clang -gdwarf-5", "gcc -g -gz", "gcc -g -flto",
    "gcc -g -gsplit-dwarf", "gcc -gdwarf-4 -gsplit-dwarf", "clang -g -gsplit-dwarf", "gcc -g -no-pie")})
def test_inline_frames_and_lines(folder, words):
    compiler, *flags = words.split()
    run(compiler, "-O2", "-D_GNU_SOURCE", *flags, "-c", paths.WORKLOADS / "known.c", cwd=folder)
    run(compiler, "-O2", *flags, "known.o", "-o", "known", cwd=folder)
    trace = sample(folder, "./known", "inlines")
    trace.check(*INLINED)
    lines = (paths.WORKLOADS / "known.c").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "The tests look for this line" in text)
    assert trace.rows("select distinct source_file, line_number from stack_profile_symbol "
                      "where name = 'inlined_twice'") == [[str(paths.WORKLOADS / "known.c"), line]]


def test_inline_frames_after_dwz(folder):
    run("dwz", "-m", folder / "shared.debug", program(folder, "-g"), program(folder, "-g", "-DOTHER", name="twin"))
    sample(folder, "./known", "inlines").check(*INLINED)


@suites("default")
def test_a_missing_dwo_file_is_reported_once(folder):
    compile_c(folder / "known", "-g", "-gsplit-dwarf")
    next(folder.glob("*.dwo")).unlink()
    trace = sample(folder, "./known", "inlines")
    trace.check("main", "inlines", "spin")
    assert trace.log.count(".dwo file is missing") == 1 and str(folder / "known") in trace.notes


@suites("default", only=[".debug_info", ".symtab"])
@suites("asan", only=[".debug_info", ".eh_frame"])
@each(**{name: name for name in (".debug_info", ".debug_abbrev", ".debug_line", ".symtab", ".eh_frame")})
def test_a_section_of_garbage_costs_no_sample(folder, section):
    binary = program(folder, "-g")
    words = next(line for line in run("readelf", "-SW", binary).stdout.splitlines() if f" {section} " in line)
    offset, size = (int(word, 16) for word in words.split("]")[1].split()[3:5])
    with open(binary, "r+b") as file:
        file.seek(offset + 12)
        file.write(random.Random(7).randbytes(size - 12))
    trace = sample(folder, binary, "chain")
    assert not trace.problems, trace.describe()
    trace.check_count(at_least=200)
    if section.startswith(".debug"):
        trace.check(*CHAIN)


def make_huge(path):
    with open(path, "wb") as file:
        file.truncate(1 << 40)


BAD_FILES = dict(empty=Path.touch, garbage=lambda path: path.write_bytes(random.Random(1).randbytes(99999)),
                 huge=make_huge, fifo=os.mkfifo, folder=Path.mkdir, device=lambda path: path.symlink_to("/dev/zero"))


@suites("default", only=["garbage", "fifo"])
@each(**BAD_FILES)
def test_a_bad_debug_file_leaves_frames_unnamed(folder, spoil):
    place = split_off(program(folder, "-g"), folder / "known.debug", link=True)
    place.unlink()
    spoil(place)
    trace = sample(folder, "./known", "chain")
    trace.check_share(*UNNAMED, share=0.9, at_least=100)


def in_own_tmp(folder, *command, before="true"):
    """Runs a command as pid 1 of a container, whose /tmp is our folder `tmp`."""
    (folder / "tmp").mkdir(exist_ok=True)
    return ("unshare", "-mpf", "--mount-proc", "sh", "-c", f'mount --bind tmp /tmp && {before} && exec "$@"', "sh",
            *command)


def test_a_jit_map_is_read_as_it_grows(folder):
    program(folder, source="odd_frames.c")
    trace = record(folder, *in_own_tmp(folder, "./odd_frames", "generated", 200, "%p 8 first one\r\n", "%lx 8 _Z2hii\n"))
    trace.check("main", "generated", "...", "spin")
    trace.check_count("generated", "first one", "spin", at_least=170)
    trace.check_count("generated", "hi(int)", "spin", at_least=170)


@each(**BAD_FILES)
def test_a_bad_jit_map_leaves_frames_unnamed(folder, spoil):
    (folder / "tmp").mkdir()
    spoil(folder / "tmp/perf-1.map")
    program(folder, source="odd_frames.c")
    trace = record(folder, *in_own_tmp(folder, "./odd_frames", "generated", 150, before="touch -h /tmp/perf-1.map"))
    trace.check("main", "generated", "?", "spin")
    assert trace.log.count("tperf: perf-1.map") == (spoil is not Path.touch), trace.log


def test_node(folder):
    (folder / "tmp").mkdir()
    shutil.copy(paths.WORKLOADS / "hot.js", folder / "tmp")
    trace = record(folder, *in_own_tmp(folder, "node", "--perf-basic-prof", "--no-turbo-inlining",
                                       "--interpreted-frames-native-stack", "/tmp/hot.js"))
    named = sum(count for stack, count in trace.stacks.items() if stack[0] == "_start"
                and any("hotOuter" in outer and "hotInner" in inner for outer, inner in zip(stack, stack[1:])))
    assert named > 0.6 * trace.samples, trace.describe()


def test_the_jvm_which_writes_its_map_at_exit(folder):
    run("javac", "-d", folder / "tmp", paths.WORKLOADS / "Hot.java")
    trace = record(folder, *in_own_tmp(folder, "java", "-XX:+PreserveFramePointer", "-XX:-Inline",
                                       "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-cp", "/tmp", "Hot"))
    named = sum(count for stack, count in trace.stacks.items()
                if "JavaMain" in stack and "hotInner" in stack[-1] and "hotOuter" in stack[-2])
    assert named > 0.5 * trace.samples, trace.describe()


def test_python_with_its_trampolines(folder):
    with contextlib.ExitStack() as stack, Service(folder).start() as service:
        with service.session(sampling("", options=f"descendants_of={os.getpid()}")) as session:
            python = stack.enter_context(running(paths.RIGS / "bin/python3.13", "-X", "perf", paths.WORKLOADS / "hot.py"))
            stack.callback(os.unlink, f"/tmp/perf-{python.pid}.map")
            python.wait()
            trace = session.trace()
    place = paths.WORKLOADS / "hot.py"
    trace.check_count("_start", "...", f"py::hot_outer:{place}", "...", f"py::hot_inner:{place}", at_least=450)


def rename_in_place(library):
    with open(library, "r+b") as file:
        text = file.read().replace(b"entry_a", b"entry_z")
        file.seek(0)
        file.write(text)


@each(cut_short=lambda library: os.truncate(library, 100), rewritten=rename_in_place)
def test_a_binary_that_changes_while_it_runs(folder, change):
    library = compile_c(folder / "a.so", "-shared", "-fPIC", "-g", source="plugin.c")
    with Service(folder).start() as service, \
            running(program(folder, source="lives.c"), "plugins", 60000, 1, library, library) as target:
        with service.session(sampling(f"target_pid: {target.pid}")) as session:
            let_run(target.pid, 0.3)
            change(library)
            let_run(target.pid, 0.3)
            trace = session.trace()
    trace.check("main", "plugins", "use_a", "use_plugin", "entry_a", "spin", at_least=500)
    trace.check_totals()
