"""What a profiled process cannot get the daemon to do, and what never reaches a trace."""

import os
import re
import shutil
import string
import struct
from pathlib import Path
from subprocess import PIPE

from test.e2e.test_names import INLINED, UNNAMED, in_own_tmp, split_off
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import AS_NOBODY, children, descriptors, let_run, paused, run, running, status_number, wait_until
from test.rigs.service import Service, sampling
from test.rigs.tperf import record
from test.rigs.wire import inflated
from test.rigs.workloads import compile_c, program

NEEDED = {"DAC_OVERRIDE": 1, "DAC_READ_SEARCH": 2, "KILL": 5, "SETGID": 6, "SETUID": 7, "IPC_LOCK": 14,
          "SYS_CHROOT": 18, "SYS_PTRACE": 19, "SYS_ADMIN": 21, "SYS_NICE": 23,
          "SYSLOG": 34, "PERFMON": 38, "BPF": 39, "CHECKPOINT_RESTORE": 40}


def permitted(pid):
    return int(re.search(r"CapPrm:\t(\w+)", Path(f"/proc/{pid}/status").read_text())[1], 16)


def test_the_daemon_and_its_helper_keep_only_what_they_need(folder):
    with Service(folder).start() as service, running(program(folder), "chain") as target, \
            service.session(sampling(f"target_pid: {target.pid}")):
        helper, = wait_until(lambda: children(service.producer.pid))
        let_run(target.pid, 0.2)
        wanted = sum(1 << bit for bit in NEEDED.values()) & permitted(os.getpid())
        assert permitted(service.producer.pid) == permitted(helper) == wanted != permitted(os.getpid())


def holds(trace, name):
    return name.encode() in inflated(trace.path.read_bytes())


@each(readable=(0o644, AS_NOBODY, True), secret=(0o640, AS_NOBODY, False), as_root=(0o600, (), True),
      as_root_with_no_capabilities=(0o600, ("setpriv", "--bounding-set=-all"), False))
def test_a_debug_file_counts_only_if_the_process_may_read_it(folder, mode, launcher, is_read):
    place = split_off(program(folder, "-g"), folder / "known.debug", link=True)
    place.chmod(mode)
    os.chown(place, 1, 0)
    trace = record(folder, *launcher, "./known", "inlines", 200)
    assert holds(trace, "inlined_twice") == is_read
    trace.check_count(*INLINED if is_read else UNNAMED[:3], at_least=170)


@each(readable=0o644, secret=0o600)
def test_a_daemon_with_capabilities_and_a_user_of_its_own(folder, mode):
    """A change of user takes capabilities only from root."""
    split_off(program(folder, "-g"), folder / "known.debug", link=True).chmod(mode)
    names = ",".join(f"+{name.lower()}" for name in NEEDED)
    launcher = "setpriv", "--reuid=1", "--regid=1", "--clear-groups", f"--inh-caps={names}", f"--ambient-caps={names}"
    producer = Path(shutil.copy(paths.OUT / "traced_perf", folder))
    with Service(folder, launcher=launcher, producer=producer).start() as service:
        trace = service.launch(*AS_NOBODY, folder / "known", "inlines", 200)
    assert holds(trace, "spin") == (mode == 0o644)
    trace.check_count(*INLINED if mode == 0o644 else UNNAMED[:3], at_least=170)


@each(readable=0o644, secret=0o600)
def test_a_process_that_gives_up_root_without_an_exec(folder, mode):
    library = compile_c(folder / "a.so", "-shared", "-fPIC", "-g", source="plugin.c")
    split_off(library, folder / "a.debug", link=True).chmod(mode)
    trace = record(folder, program(folder, source="lives.c"), "gives_up_root", 100, 0, library)
    assert holds(trace, "plugin.c") == (mode == 0o644)
    trace.check_count("use_plugin", "entry_a", "spin", at_least=80)


def run_only_for_nobody(path):
    """An access list: version 2, then a tag, the rights and an id for the owner, nobody, the group, the mask and others."""
    entries = (1, 7, -1), (2, 1, 65534), (4, 5, -1), (16, 5, -1), (32, 5, -1)
    os.setxattr(path, "system.posix_acl_access", b"\2\0\0\0" + b"".join(struct.pack("<HHi", *e) for e in entries))


@each(for_others=lambda path: path.chmod(0o751), by_an_access_list=run_only_for_nobody,
      for_its_group=lambda path: (os.chown(path, 0, 65534), path.chmod(0o710)))
def test_a_program_that_may_only_be_run_has_whole_stacks_and_no_names(folder, restrict):
    """The daemon has the file's names from root's process, and root's next one still gets them."""
    restrict(binary := program(folder, "-g"))
    with Service(folder).start() as service:
        service.launch(binary, "inlines", 200).check(*INLINED)
        trace = service.launch(*AS_NOBODY, binary, "chain", 200)
        service.launch(binary, "inlines", 200).check(*INLINED)
    trace.check_count("?", "__libc_start_main", "...", *UNNAMED, at_least=170)
    assert not any(holds(trace, name) for name in ("recurse", "known.c")) and "may run it but not read it" in trace.log


def test_a_program_that_may_only_be_run_beside_a_user_who_may_read_it(folder):
    program(folder, "-g").chmod(0o711)
    trace = record(folder, "sh", "-c", f"./known inlines 200; {' '.join(AS_NOBODY)} ./known chain 200")
    assert not holds(trace, "recurse"), trace.describe()
    trace.check_count(*INLINED, at_least=170)
    trace.check_count(*UNNAMED, at_least=170)


def test_a_symbol_folder_names_a_program_that_may_only_be_run(folder):
    program(folder, "-g").chmod(0o711)
    (folder / "symbols").mkdir()
    shutil.copy(folder / "known", folder / "symbols")
    record(folder, *AS_NOBODY, "./known", "inlines", 300, flags=("--symbol-dir", "symbols")).check(*INLINED)


def with_dwo_file(folder):
    compile_c(folder / "known", "-g", "-gsplit-dwarf")
    return next(folder.glob("*.dwo"))


@each(readable=0o644, secret=0o600)
def test_a_dwo_file_counts_only_if_the_process_may_read_it(folder, mode):
    with_dwo_file(folder).chmod(mode)
    trace = record(folder, *AS_NOBODY, "./known", "inlines", 200)
    assert holds(trace, "inlined_twice") == (mode == 0o644)
    trace.check_count("inlines", "...", "spin", at_least=170)


def by_symbolic_links(folder, jail):
    (jail / "known.debug").symlink_to(split_off(program(jail, "-static", "-g"), folder / "known.debug", link=True))
    (jail / ".debug").symlink_to("..")
    return "/known"


def by_the_same_path(folder, jail):
    twin = jail / folder.relative_to("/")
    twin.mkdir(parents=True)
    split_off(program(twin, "-static", "-g"), folder / "known.debug", link=True)
    return folder / "known"


def by_dwz(folder, jail, *flags):
    run("dwz", "-m", folder / "shared.debug", *flags, program(jail, "-static", "-g"),
        program(folder, "-static", "-g", "-DOTHER", name="twin"))
    return "/known"


def by_dwo(folder, jail):
    shutil.move(compile_c(folder / "known", "-static", "-g", "-gsplit-dwarf"), jail)
    return "/known"


@each(symbolic=by_symbolic_links, same_path=by_the_same_path, dwz=by_dwz, dwo=by_dwo,
      relative_dwz=lambda folder, jail: by_dwz(folder, jail, "-r"))
def test_a_link_does_not_lead_out_of_the_root(folder, prepare):
    (folder / "jail").mkdir()
    trace = record(folder, "chroot", "jail", prepare(folder, folder / "jail"), "inlines", 200)
    assert not holds(trace, "inlined_twice"), trace.describe()
    trace.check_count(at_least=170)


@each(absolute="/shared.debug", relative="shared.debug")
def test_a_link_is_followed_inside_the_root(folder, name):
    (folder / "jail").mkdir()
    by_dwz(folder / "jail", folder / "jail", "-M", name)
    record(folder, "chroot", "jail", "/known", "inlines", 200).check(*INLINED)


def record_too_late(folder, launcher, script):
    """The script runs in a shell that the daemon knows, and has ended before the daemon hears of it.

    The rings take the samples of all processes meanwhile, so they have room for half a minute of those."""
    with Service(folder).start() as service, running(*launcher, "sh", "-c", f"echo; read go; {script} && echo && read go",
                                                     cwd=folder, stdin=PIPE, stdout=PIPE, bufsize=0) as shell:
        assert shell.stdout.readline()
        with service.session(sampling("", extra="ring_buffer_pages: 16384",
                                      options=f"descendants_of={shell.pid} stack_bytes=2048")) as session:
            wait_until(lambda: any("mnt:" in name for name in descriptors(service.producer.pid)))
            with paused(service.producer.pid):
                shell.stdin.write(b"\n")
                assert shell.stdout.readline()
            return session.trace()


@each(roots=0, another_users=65534)
def test_a_child_of_root_that_ends_before_we_learn_its_user(folder, owner):
    split_off(program(folder, "-g"), folder / "known.debug", link=True).chmod(0o600)
    os.chown(folder / "known", owner, owner)
    trace = record_too_late(folder, (), f"setpriv --reuid={owner} ./known inlines 100")
    assert holds(trace, "spin") == holds(trace, "inlined_twice") == (owner == 0)
    trace.check_count(at_least=80)


def test_a_file_that_only_shares_its_inode_number(folder):
    """A new tmpfs numbers its files from the start. On an overlay, that number is all that some kernels let us check."""
    program(folder, source="lives.c")
    compile_c(folder / "a.so", "-shared", "-fPIC", source="plugin.c")
    compile_c(folder / "b.so", "-shared", "-fPIC", "-DENTRY=hidden_", "-DFRAME_BYTES=40", source="plugin.c").chmod(0o600)
    mounts = ("mkdir own low merged && mount -t tmpfs none own && mount -t tmpfs none low && "
              "mkdir own/1 own/2 low/1 low/2 && install -o 65534 a.so own && cp -p b.so low/1 && "
              "mount -t overlay none -o lowerdir=low/1:low/2 merged && "
              '[ "$(stat -c %i own/a.so)" = "$(stat -c %i merged/b.so)" ] && exec "$@"')
    trace = record_too_late(folder, ("unshare", "-m", "sh", "-c", mounts, "sh", *AS_NOBODY),
                            "./lives use_a 100 0 own/a.so && ln -sf ../merged/b.so own/a.so")
    assert not holds(trace, "hidden_"), trace.describe()
    trace.check_count("spin", at_least=80)


@each(debug_link=lambda folder: split_off(program(folder, "-g"), folder / "known.debug", link=True), dwo=with_dwo_file)
def test_what_is_no_regular_file_is_not_even_opened(folder, prepare):
    """A writer waits in its open of a FIFO until somebody opens the other end."""
    place = prepare(folder)
    place.unlink()
    os.mkfifo(place)
    with running("sh", "-c", f": >{place}") as writer:
        trace = record(folder, "./known", "chain", 200)
        assert writer.poll() is None
    trace.check_count(at_least=170)


@suites("races")
@each(own=(65534, "planted"), another_users=(1, "?"))
def test_a_jit_map_must_be_the_processs_own(folder, owner, name):
    program(folder, source="odd_frames.c")
    trace = record(folder, *in_own_tmp(folder, *AS_NOBODY, "./odd_frames", "generated", 100, *["%p 8 planted\n"] * 2,
                                       before=f"install -m 666 -o {owner} /dev/null /tmp/perf-1.map"))
    trace.check("main", "generated", name, "spin")


@suites("races")
def test_neither_stack_bytes_nor_kernel_addresses_get_out(folder):
    with Service(folder).start() as service:
        trace = service.launch("sh", "-c", f"{program(folder)} secret 200; {folder}/known kernel 200",
                               stacks="kernel_frames: true")
    data = trace.path.read_bytes()
    assert b"swordfish" not in data + trace.log.encode()
    trace.check_count("secret", "spin", at_least=170)
    assert b"\xff\xff\xff\xff\x01" not in data
    trace.check_count("vfs_read", at_least=100)
    assert not trace.value("select count(*) from stack_profile_mapping where start != 0 or end != 0")


@each(huge_register="huge_register", many_states="many_states")
def test_greedy_cfi_is_not_followed(folder, name):
    with Service(folder).start() as service:
        trace = service.launch(program(folder, source="odd_frames.c"), name, 100)
        assert status_number(service.producer.pid, "VmHWM") < 300_000
    trace.check(f"{name}_code", "spin", root="[unwind failed: no unwind data]")


def test_cfi_that_is_slow_on_purpose_is_given_up(folder):
    trace = record(folder, program(folder, source="odd_frames.c"), "slow_frames", 50, flags=("-F", 200))
    assert trace.count("[truncated]", "...", "slow_expression_code", "spin") == trace.count("spin") > 5, trace.describe()


@each(rust="_RNvC1a1bINvC1a1bFGzzzzzzzzzz_EuE",
      cpp="_Z1fDp1AI" + "S_I" * 36 + "iiE" + "".join(f"S{digit}_E" for digit in string.digits + string.ascii_uppercase))
def test_a_name_that_takes_years_to_demangle_stays_as_it_is(folder, name):
    run("objcopy", f"--redefine-sym=inner={name}", program(folder))
    record(folder, "./known", "chain", 100).check("outer", name, "recurse", "...", "spin")
