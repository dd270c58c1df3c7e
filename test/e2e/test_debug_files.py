"""Debug files that are compressed with zstd or have any name, and those that `tperf symbolize` cannot read."""

import os
import re
import shutil
import struct

from test.e2e.test_names import INLINED, UNNAMED, build_id, sample, split_off
from test.e2e.test_service import free_port
from test.e2e.test_tools import status_of
from test.rigs.cases import each, suites
from test.rigs.processes import run, running, wait_until
from test.rigs.service import Service
from test.rigs.tperf import record, tperf
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, compile_c, program


def compress(*files):
    for file in files:
        run("objcopy", "--compress-debug-sections=zstd", file)
        assert "ZSTD" in run("readelf", "-tW", file).stdout


def in_the_binary(folder):
    compress(program(folder, "-g"))


def in_a_debug_file(folder):
    compress(split_off(program(folder, "-g"), folder / "known.debug", link=True))


def in_a_dwz_file(folder):
    run("dwz", "-m", folder / "shared.debug", program(folder, "-g"), program(folder, "-g", "-DOTHER", name="twin"))
    compress(folder / "shared.debug")


def in_a_dwo_file(folder):
    compile_c(folder / "known", "-g", "-gsplit-dwarf")
    compress(*folder.glob("*.dwo"))


@suites("default", only=["in_the_binary", "in_a_debug_file", "in_a_dwo_file"])
@suites("asan", only=["in_a_dwo_file"])
@each(**{make.__name__: make for make in (in_the_binary, in_a_debug_file, in_a_dwz_file, in_a_dwo_file)})
def test_zstd(folder, make):
    make(folder)
    sample(folder, "./known", "inlines").check(*INLINED)
    later = sample(folder, "./known", "inlines", flags=("--no-inline",))
    assert not later.count("inlined_once")
    tperf("symbolize", later.path)
    Trace(later.path).check(*INLINED)


def test_zstd_in_debug_frame(folder):
    compress(program(folder, "-g", "-fno-asynchronous-unwind-tables"))
    assert re.search(r"\.debug_frame .* C ", run("readelf", "-SW", folder / "known").stdout)
    sample(folder, "./known", "chain").check(*CHAIN)


@suites("default")
@each(too_small=100, too_large=1 << 36)
def test_zstd_with_a_false_size_costs_only_inline_frames(folder, size):
    in_the_binary(folder)
    offset = re.search(r"\.debug_info +\w+ +\w+ (\w+)", run("readelf", "-SW", folder / "known").stdout)[1]
    with open(folder / "known", "r+b") as file:
        file.seek(int(offset, 16) + 8)
        file.write(struct.pack("Q", size))
    trace = sample(folder, "./known", "inlines")
    trace.check("main", "inlines", "spin")
    assert trace.log.count("compressed DWARF is damaged or too large") == 1, trace.log


def hide_debug_file(folder):
    """Among others: one with its name, and one with its build id but no DWARF."""
    binary = program(folder, "-g")
    split_off(program(folder, "-g", source="lives.c"), folder / "symbols/known.debug")
    run("strip", "--strip-debug", "-o", folder / "symbols/known", binary)
    os.mkfifo(folder / "symbols/fifo")
    (folder / "symbols/circle").symlink_to(".")
    split_off(binary, folder / "symbols/release 7/x86/artifact.bin")


@suites("default")
def test_a_file_with_any_name_in_a_symbol_folder(folder):
    hide_debug_file(folder)
    sample(folder, "./known", "inlines", flags=("--symbol-dir", "symbols")).check(*INLINED)
    later = sample(folder, "./known", "inlines")
    (folder / "known").unlink()
    tperf("symbolize", "--symbol-dir", folder / "symbols", later.path)
    Trace(later.path).check(*INLINED)


def test_the_daemon_finds_a_file_that_came_after_its_first_search(folder):
    (folder / "symbols").mkdir()
    option = f"symbol_dir={folder}/symbols"
    with Service(folder).start() as service:
        service.launch(program(folder, name="first"), "chain", 50, options=option)
        hide_debug_file(folder)
        service.launch(folder / "known", "inlines", 150, options=option).check(*INLINED)


def test_a_symbol_folder_that_is_too_large_is_reported(folder):
    debug_file = split_off(program(folder, "-g"), folder / "debug")
    trace = sample(folder, "./known", "chain")
    (folder / "symbols").mkdir()
    fill = ("import os\nfor i in range(100_001): os.mknod(f'symbols/{i}', 0o10600)\n"
            f"os.mkdir('symbols/deep'); open('symbols/deep/x', 'wb').write(open('{debug_file}', 'rb').read())")
    log = run("unshare", "-m", "sh", "-c", 'mount -t tmpfs none symbols && python3 -c "$1" && shift && exec "$@"', "sh",
              fill, tperf("--version").args[0], "symbolize", "--symbol-dir", "symbols", trace.path, cwd=folder).stderr
    assert "/known: the symbol folders are too large to search whole" in log and Trace(trace.path).count(*UNNAMED)


def test_symbolize_fetches_the_file_that_dwz_split_off(folder):
    run("dwz", "-m", folder / "shared", program(folder, "-g"), program(folder, "-g", "-DOTHER", name="twin"))
    identities, port = [build_id(folder / "known"), build_id(folder / "shared")], free_port()
    split_off(folder / "known", folder / "served/known.debug")
    shutil.move(folder / "shared", folder / "served")
    trace = sample(folder, "./known", "inlines")
    with running("debuginfod", "-p", port, "-d", ":memory:", "-F", folder / "served"):
        wait_until(lambda: all(status_of(f"http://127.0.0.1:{port}/buildid/{it}/debuginfo") == 200 for it in identities))
        tperf("symbolize", trace.path, env={"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "HOME": str(folder)})
    Trace(trace.path).check(*INLINED)


@suites("default")
def test_a_unit_with_no_code_is_no_fault(folder):
    """A sanitizer adds such a unit to a program that was built without -g."""
    run("gcc", "-g", "-c", "-xc", "-", "-o", folder / "data.o", input="int only_data = 1;")
    trace = sample(folder, compile_c(folder / "known", folder / "data.o"), "chain")
    trace.check(*CHAIN)
    assert "DWARF" not in trace.log + trace.notes, trace.log


# No file that we know of makes libdw do either, so this does, for those that have a section `.poison`.
FAULTY_LIBDW = """
#include <dlfcn.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
void *dwarf_begin_elf(Elf *elf, int command, Elf_Scn *group) {
  size_t names;
  GElf_Shdr header;
  elf_getshdrstrndx(elf, &names);
  for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
    if (!strcmp(elf_strptr(elf, names, gelf_getshdr(section, &header)->sh_name), ".poison")) FAULT();
  return ((void *(*)(Elf *, int, Elf_Scn *))dlsym(RTLD_NEXT, "dwarf_begin_elf"))(elf, command, group);
}
"""


@each(crash=("abort", "60s", "damaged or too large"), hang=("pause", "2s", "took too long; raise --timeout"))
def test_symbolize_survives_a_file_that_libdw_does_not(folder, fault, timeout, message):
    run("gcc", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-DFAULT={fault}", "-xc", "-", "-lelf", "-o", folder / "faulty.so",
        input=FAULTY_LIBDW)
    split_off(program(folder, "-g"), folder / "symbols/good")
    bad = split_off(program(folder, "-g", "-Wl,--build-id=md5", name="bad"), folder / "symbols/bad")
    run("objcopy", f"--add-section=.poison={folder}/faulty.so", bad)
    trace = record(folder, "sh", "-c", "./bad chain 50; ./known inlines 100")
    log = tperf("symbolize", "--symbol-dir", folder / "symbols", "--timeout", timeout, trace.path,
                env={"LD_PRELOAD": f"{folder}/faulty.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}).stderr
    named = Trace(trace.path)
    assert re.search(f"/bad: .*{message}", log) and not named.count("outer"), log
    named.check_count(*INLINED, at_least=80)
