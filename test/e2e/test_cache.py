"""The cache on disk saves work, and changes no answer. The runner gives each test an empty one."""

import mmap
import os
import random
import re
import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from test.e2e.test_names import INLINED, build_id, sample, split_off
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import AS_NOBODY, run
from test.rigs.tperf import as_nobody, record, record_with, tperf
from test.rigs.trace import Trace
from test.rigs.workloads import CHAIN, compile_c, program

RENAMED = tuple(name.replace("inline", "INLINE") for name in INLINED)


def cache():
    return Path(os.environ["XDG_CACHE_HOME"]) / "tperf"


def entries():
    return set(cache().glob("*.entry"))


def settle():
    """A file that has only just changed is not cached."""
    time.sleep(0.05)


def packed_program(folder):
    binary = program(folder, "-g", "-gz")
    settle()
    return binary


def with_variables(**variables):
    return {**os.environ, **variables}


def with_fault(folder, calls, **more):
    """With this library tperf counts as another build, so the runs that fill its cache need it too."""
    library = program(folder, "-shared", "-fPIC", source="helper_fault.c")
    return with_variables(LD_PRELOAD=str(library), FAULTY_CALL=calls, ASAN_OPTIONS="verify_asan_link_order=0", **more)


def without_lines(folder, *command):
    return sample(folder, *command, flags=("--no-inline",), name="bare", env=with_variables(TPERF_CACHE="off")).path


def symbolized(bare, **options):
    """The bytes of the trace, with the lines that the same addresses get each time."""
    result = tperf("symbolize", bare, "-o", bare.with_name("named"), **options)
    assert "missing for " + str(bare.parent) not in result.stderr, result.stderr
    return bare.with_name("named").read_bytes()


@suites("default", "asan")
def test_a_second_recording_derives_nothing_again(folder):
    """Its addresses are others. That the faults would show is seen without the cache."""
    packed_program(folder)
    sample(folder, "./known", "chain", env=with_fault(folder, "")).check(*CHAIN)
    assert {stat.S_IMODE(entry.stat().st_mode) for entry in entries()} == {0o600}
    assert stat.S_IMODE(cache().stat().st_mode) == 0o700
    faulty = with_fault(folder, "dwarf_next_cfi dwarf_get_units libdeflate_zlib_decompress")
    sample(folder, "./known", "inlines", env=faulty).check(*INLINED)
    assert not sample(folder, "./known", "inlines", env={**faulty, "TPERF_CACHE": "off"}).count("inlined_once")


@each(cpp=("names.cc", "g++", ()), split=("known.c", "gcc", ("-gsplit-dwarf",)))
def test_lines_are_the_same_with_no_cache_cold_and_warm(folder, source, compiler, flags):
    compile_c(folder / "program", "-g", "-gz", *flags, source=source, compiler=compiler)
    bare = without_lines(folder, "./program", *["inlines"] * (source == "known.c"))
    expected = symbolized(bare, env=with_variables(TPERF_CACHE="off"))
    assert not cache().exists() and Trace(folder / "named").value("select count(*) from stack_profile_symbol")
    assert symbolized(bare) == expected and entries()
    assert symbolized(bare) == expected


def test_the_c_librarys_lines_are_the_same_when_only_their_units_are_read(folder):
    bare = without_lines(folder, "sh", "-c", "for i in $(seq 30); do sort /usr/include/*.h; done >/dev/null")
    expected = symbolized(bare)
    files = "select count(distinct source_file) from stack_profile_symbol where source_file glob '*.c'"
    assert Trace(folder / "named").value(files) >= 5
    assert symbolized(bare) == expected


def test_a_file_that_is_too_large_to_stay_mapped(folder):
    os.truncate(program(folder, "-g"), 100 << 20)
    sample(folder, "./known", "inlines").check(*INLINED)


def test_derived_rules_are_the_same_cold_and_warm(folder):
    program(folder, "-fno-asynchronous-unwind-tables")
    settle()
    for _ in range(2):
        sample(folder, "./known", "chain").check(*CHAIN)


def rewrite_in_place(binary, content):
    with open(binary, "r+b") as file:
        file.write(content)


def rewrite_in_a_new_inode(binary, content):
    """Most file systems give it the old one's number."""
    binary.unlink()
    binary.write_bytes(content)
    binary.chmod(0o755)


def rewrite_through_a_mapping(binary, content):
    with open(binary, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        assert mapped[:] != content  # On tmpfs, a page that was read first is written with no change of any time.
        mapped[:] = content


@suites("default", only=["in_place"])
@each(in_place=rewrite_in_place, new_inode=rewrite_in_a_new_inode)
def test_a_file_with_the_same_id_size_and_times_is_another(folder, rewrite):
    binary = program(folder, "-g")
    settle()
    before = binary.stat()
    sample(folder, "./known", "inlines").check(*INLINED)
    rewrite(binary, binary.read_bytes().replace(b"inline", b"INLINE"))
    os.utime(binary, ns=(before.st_atime_ns, before.st_mtime_ns))
    settle()
    sample(folder, "./known", "INLINEs").check(*RENAMED)


def test_a_file_in_memory_that_changes_with_no_sign_is_another(folder):
    run("mount", "-t", "tmpfs", "none", folder)
    try:
        binary = program(folder, "-g")
        settle()
        sample(folder, "./known", "inlines").check(*INLINED)
        rewrite_through_a_mapping(binary, binary.read_bytes().replace(b"inline", b"INLINE"))
        sample(folder, "./known", "INLINEs").check(*RENAMED)
    finally:
        run("umount", "-l", folder)


def test_files_of_two_containers_with_the_same_inode_and_times_differ(folder):
    content = program(folder, "-g").read_bytes()
    (folder / "first").write_bytes(content)
    (folder / "second").write_bytes(content.replace(b"inline", b"INLINE"))
    script = """mkdir -p layer empty root; mount -t tmpfs none layer; install -T $0 layer/known
                touch -d 2020-01-01 layer/known; mount -t overlay none -o lowerdir=layer:empty root
                sleep 0.05; exec root/known "$@" """
    sample(folder, "unshare", "-m", "sh", "-ec", script, "first", "inlines").check(*INLINED)
    sample(folder, "unshare", "-m", "sh", "-ec", script, "second", "INLINEs").check(*RENAMED)


@suites("default")
def test_a_debug_file_that_comes_or_goes_is_noticed(folder):
    debug_file = split_off(program(folder, "-g"), folder / "known.debug", link=True)
    for is_there in False, True, False:
        debug_file = debug_file.rename(folder / ("known.debug" if is_there else "hidden"))
        settle()
        trace = sample(folder, "./known", "inlines")
        assert trace.count(*INLINED) if is_there else not trace.count("inlines"), trace.describe()


def test_an_entry_gives_nothing_to_a_user_who_may_not_read_its_files(folder):
    debug_file = split_off(program(folder, "-g"), folder / "known.debug", link=True)
    settle()
    sample(folder, *AS_NOBODY, "./known", "inlines").check(*INLINED)
    (folder / "private").mkdir(mode=0o700)
    debug_file.rename(folder / "private/known.debug")
    debug_file.symlink_to("private/known.debug")
    settle()
    sample(folder, "./known", "inlines").check(*INLINED)
    assert not sample(folder, *AS_NOBODY, "./known", "inlines").count("inlines")


def test_another_build_uses_no_entry_of_this_one(folder):
    packed_program(folder)
    bare = without_lines(folder, "./known", "inlines")
    symbolized(bare)
    ours = entries()
    original, other = paths.OUT / "tperf", folder / "other"
    identity = bytes.fromhex(build_id(original))
    other.write_bytes(original.read_bytes().replace(identity, identity[::-1]))
    other.chmod(0o755)
    run(other, "symbolize", bare, "-o", folder / "named")
    assert len(entries()) == 2 * len(ours) > 0


def change_bytes(entry, dice):
    """Past the key, so that the entry is opened."""
    content = bytearray(entry.read_bytes())
    for at in range(dice.randrange(200, 700), len(content), 1009):
        content[at] ^= 1 << dice.randrange(8)
    entry.write_bytes(content)


def put_another_in_its_place(entry, dice):
    entry.write_bytes(dice.choice(sorted(entries())).read_bytes())


def put_a_fifo_in_its_place(entry, dice):
    entry.unlink()
    os.mkfifo(entry, 0o600)


DAMAGE = {"changed": change_bytes,
          "cut": lambda entry, dice: os.truncate(entry, entry.stat().st_size - dice.randrange(1, 99)),
          "halved": lambda entry, dice: os.truncate(entry, entry.stat().st_size // 2),
          "empty": lambda entry, dice: os.truncate(entry, 0), "swapped": put_another_in_its_place,
          "fifo": put_a_fifo_in_its_place}


@suites("default", "asan", only=["changed"])
@each(**DAMAGE)
def test_a_damaged_entry_is_made_again(folder, damage):
    packed_program(folder)
    harmless = with_fault(folder, "")
    sample(folder, "./known", "inlines", env=harmless)
    dice = random.Random(1)
    for entry in sorted(entries()):
        damage(entry, dice)
    sample(folder, "./known", "inlines", env=harmless).check(*INLINED)
    faulty = with_fault(folder, "dwarf_next_cfi libdeflate_zlib_decompress")
    sample(folder, "./known", "inlines", env=faulty).check(*INLINED)


def test_several_runs_fill_one_cache_at_once(folder):
    packed_program(folder)
    bare = without_lines(folder, "./known", "inlines")
    expected = symbolized(bare, env=with_variables(TPERF_CACHE="off"))
    copies = []
    for number in range(6):
        (folder / str(number)).mkdir()
        copies.append(Path(shutil.copy(bare, folder / str(number))))
    with ThreadPoolExecutor(len(copies)) as pool:
        assert set(pool.map(symbolized, copies)) == {expected}
    assert symbolized(bare) == expected


@each(reading_tables="futimens", finding_lines="ftruncate")
def test_a_cache_that_hangs_costs_only_time(folder, call):
    packed_program(folder)
    trace = sample(folder, "./known", "inlines", env=with_fault(folder, call, FAULT_HANGS="1"))
    trace.check(*INLINED)
    assert trace.log.count("the cache on disk does not answer") == 1, trace.log


def test_symbolize_outlasts_a_cache_that_hangs(folder):
    packed_program(folder)
    bare = without_lines(folder, "./known", "inlines")
    assert symbolized(bare, env=with_fault(folder, "futimens", FAULT_HANGS="1")) == symbolized(bare)


def test_a_disk_that_is_full_or_nearly_so(folder):
    packed_program(folder)
    cache().mkdir(mode=0o700)
    run("mount", "-t", "tmpfs", "-o", "size=8M,mode=700", "none", cache())
    try:
        sample(folder, "./known", "inlines").check(*INLINED)
        assert 0 < sum(entry.stat().st_size for entry in entries()) <= 2 << 20
        for entry in entries():  # What must be written again finds no room.
            size = entry.stat().st_size
            os.truncate(entry, 200)
            os.truncate(entry, size)
        run("cp", "/dev/zero", cache() / "filler", status=1)
        sample(folder, "./known", "inlines").check(*INLINED)
    finally:
        run("umount", "-l", cache())


@suites("default")
def test_the_entries_that_were_used_longest_ago_are_dropped(folder):
    packed_program(folder)
    cache().mkdir(mode=0o700)
    old = [cache() / f"{number:016x}.entry" for number in range(10)]
    for age, entry in enumerate([*old, cache() / "not ours"]):
        entry.touch()
        os.truncate(entry, 10 << 20)
        os.utime(entry, (1e9 - age, 1e9 + age))
    sample(folder, "./known", "inlines", env=with_variables(TPERF_CACHE="80M")).check(*INLINED)
    kept = [entry for entry in old if entry.exists()]
    assert kept == old[:len(kept)] and len(kept) >= 4 and (cache() / "not ours").exists()
    assert sum(entry.stat().st_size for entry in entries()) <= 80 << 20


def test_under_sudo_the_users_folders_are_left_alone(folder):
    packed_program(folder)
    for name in "user", "root":
        (folder / name).mkdir()
    shutil.chown(folder / "user", 65534)
    variables = with_variables(XDG_CACHE_HOME=f"{folder}/user/.cache", HOME=f"{folder}/root")
    sample(folder, "./known", "inlines", env=variables).check(*INLINED)
    assert not list((folder / "user").iterdir()) and list((folder / "root/.cache/tperf").iterdir())
    script = 'mount -t tmpfs none /var/cache && exec "$@"'
    text = run("unshare", "-m", "sh", "-c", script, "sh", paths.OUT / "tperf", "doctor",
               env={**variables, "HOME": f"{folder}/user"})
    assert re.search("ok +cache +at /var/cache/tperf,", text.stdout), text.stdout


def test_a_folder_that_is_another_users_is_not_used(folder):
    packed_program(folder)
    cache().mkdir()
    cache().chmod(0o777)
    record_with(as_nobody(folder), folder, "-F", 1000, "--", "./known", "inlines", 200).check(*INLINED)
    record(folder, "./known", "inlines", 200).check(*INLINED)
    assert not entries() and re.search("limit +cache .*another user may write", tperf("doctor").stdout)


def test_a_user_who_was_lent_capabilities_has_no_cache(folder):
    *launcher, copy = as_nobody(folder)
    lent = "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"
    assert re.search("ok +cache", run(*launcher, copy, "doctor").stdout)
    assert re.search("limit +cache .*rights that its user lacks", run(*launcher, *lent, copy, "doctor").stdout)


@suites("default")
def test_doctor_shows_the_cache_and_makes_none(folder):
    def line(**variables):
        return re.search(r"\w+ +cache .*", tperf("doctor", env=with_variables(**variables), status=None).stdout)[0]

    assert re.match(f"ok +cache +at {cache()}, with 0 of at most 2048 MiB", line()) and not cache().exists()
    assert re.match("ok .*TPERF_CACHE turns it off", line(TPERF_CACHE="off"))
    assert re.match("limit .*must be off, or a size", line(TPERF_CACHE="12 kB"))
    assert re.match("limit .*set XDG_CACHE_HOME", line(XDG_CACHE_HOME="/dev/null"))
