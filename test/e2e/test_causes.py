"""The default output of record, heap, report and diff names what to change."""

import functools
import re
import shutil

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import run
from test.rigs.tperf import BY_CPU_TIME, folded, record, tperf
from test.rigs.workloads import compile_c, line_marked, program


def faults(folder):
    return program(folder, "-g", source="faults.cc")


place_of = functools.partial(line_marked, "faults.cc")


def first_row(text, heading):
    return re.search(rf"{heading}.*\n(.*)", text)[1]


def heap(folder, mode, *flags):
    return tperf("heap", *flags, "--", faults(folder), mode, cwd=folder).stderr


def report(folder, *flags, **options):
    return tperf("report", *flags, cwd=folder, **options).stdout


@suites("default")
def test_a_slow_loop(folder):
    summary = record(folder, faults(folder), "search", name="tperf").log
    for text in summary, report(folder):
        assert f"count_distinct<…>  faults.cc:{place_of('SLOW')}  in std::count<…>" in first_row(text, "Hottest lines"), text
        # A stray sample may be in main itself or in the loader's _dl_start. That is no row of the trunk.
        trunk = r"(9\d|100)\.\d% +\S+ \S+  (\S*_start\S*|main)  "
        assert not re.search(rf"^ +0\.0% +\S+ \S+ +(0\.0%|{trunk})", text, re.MULTILINE), text
    for flags in (), ("--tree",), ("--callers",):
        assert max(len(line) for line in report(folder, *flags).splitlines()) <= 160
    assert "std::char_traits<char>, std::allocator<char>" in report(folder, "--full-names", "--sort", "total")


def test_functions_that_look_alike_are_told_apart(folder):
    record(folder, faults(folder), "search", name="tperf", flags=("-F", 5000))
    listed = tperf("report", "--function", "count_distinct", cwd=folder, status=1).stderr
    names = re.findall(r"  (count_distinct.*)  \(faults\)", listed)
    assert len(set(names)) == 2 and "several" in listed, listed
    assert report(folder, "--function", "count_d*").count("count_distinct") == 2
    for name in names:
        assert re.search(r"Callers\n.* search", report(folder, "--function", name))
    rows = [row[38:] for row in report(folder, "-n", 0, "--sort", "total").splitlines()[3:]]
    assert len(rows) == len(set(rows)) > 10


def test_namesakes_in_two_modules_stay_apart(folder):
    record(folder, "sh", "-c", f"{program(folder, name='one')} chain 100; {program(folder, name='two')} chain 300",
           name="tperf")
    assert re.search(r"Function\n +[67]\d\.\d%.* spin  \(two\)\n +2\d\.\d%.* spin  \(one\)", report(folder))
    assert report(folder, "--function", "spin").count("Callers") == 2


@suites("default")
def test_parts_and_aliases_count_with_their_functions(folder):
    run("objcopy", "--redefine-sym=inner=outer.cold", compile_c(folder / "known"))
    record(folder, "sh", "-c", "./known chain 100; dd if=/dev/zero of=/dev/null bs=1 count=200000", name="tperf")
    text = report(folder, "-n", 0, "--sort", "total")
    assert ".cold" not in text and text.count("  outer  ") == 1 and "  write  " in text and "__libc_write" not in text
    assert any("outer.cold" in stack for stack in folded(folder / "tperf.pftrace"))


@suites("default", "asan")
def test_leaks(folder):
    for text in heap(folder, "leak"), report(folder):
        assert re.search(rf"in \d+ blocks\n +at remember  faults.cc:{place_of('LEAK')}\n +from main  ", text), text
        assert re.search(rf"1.0 MiB in 1 block\n +at lose_buffer  faults.cc:{place_of('BUFFER')}\n", text), text
        assert "not freed" in text.lower() and "leak" not in text.lower()


def test_a_few_states_show_no_trend_however_long_the_recording(folder):
    run("gcc", "-static", "-xc", "-", "-o", folder / "late",
        input="#include <unistd.h>\nint main(int count, char **words) { sleep(1); execv(words[1], words + 1); }")
    script = f"{faults(folder)} leak; exec ./late /bin/true"
    text = tperf("heap", "--every", "1h", "--", "sh", "-c", script, cwd=folder).stderr
    assert re.search(r"in \d+ blocks\n +at remember", text), text


@suites("default")
def test_what_the_runtimes_keep_is_left_out(folder):
    assert "Not freed by the end: 0 B" in heap(folder, "none", "-i", 1)
    assert re.search(r"0 B of space not freed\nRecorded .*\nLeft out: 7\d\.\d KiB", report(folder))
    assert folded(folder / "tperf.pftrace").total() > 70000


@suites("default")
@each(plain=b"leak:remember\n", from_windows=b"\xef\xbb\xbf# Ours\r\n\r\n  leak:^remem*r \r\n", no_newline=b"leak:remember")
def test_suppressions(folder, contents):
    (folder / "known.supp").write_bytes(contents)
    summary = heap(folder, "leak", "--suppressions", "known.supp").partition("Top allocators")[0]
    for text in summary, report(folder, "--suppressions", "known.supp"), report(folder, "--suppress", "remember"):
        assert "lose_buffer" in text and "remember" not in text, text
    assert "remember" in report(folder)


@suites("default")
@each(valgrind=(b"{\n  name\n}\n", "Valgrind"), wide=("leak:a".encode("utf-16"), "UTF-8"), empty=(b"leak:\n", "empty"))
def test_suppressions_that_we_cannot_read(folder, contents, message):
    (folder / "in").write_bytes(contents)
    assert message in tperf("heap", "--suppressions", "in", "--", "true", cwd=folder, status=2).stderr


@suites("default")
def test_counts_are_estimates_of_the_true_ones(folder):
    summary = heap(folder, "blocks")
    counts = folded(folder / "tperf.pftrace", "-e", "alloc_objects")
    for name, count in ("small_blocks()", 1000000), ("large_blocks()", 50000):
        assert 0.9 < sum(weight for stack, weight in counts.items() if name in stack) / count < 1.1
    assert re.search(r"by blocks.*\n.* 100% temporary\n.*borrow.*\n.*small_blocks", summary), summary
    assert re.search(r"by bytes.*\n.*\n.*borrow.*\n.*large_blocks", summary), summary
    assert re.search(r" [0-5]% temporary\n +at remember", heap(folder, "leak"))


@suites("default", only=["by_stopping"])
@each(plain=(), with_the_kernel=("-k",), by_stopping=("--capture", "stop"))
def test_idle_threads_do_not_bury_a_contended_lock(folder, *flags):
    summary = record(folder, faults(folder), "contend", flags=("--off-cpu", *flags), name="tperf").log
    for text in summary, report(folder):
        row = first_row(text, "Count +Mean +Longest")
        assert f"add_to_index  faults.cc:{place_of('CONTENDED')}  in pthread_mutex_lock  on 3 threads" in row, text
        assert re.search(r"^Idle.* on 2\d threads, as in contend", text, re.MULTILINE) and \
            "pthread_cond_wait  on" not in text, text


def test_the_costliest_file_of_a_build(folder):
    shutil.copy(paths.WORKLOADS / "templates.cc", folder)
    (folder / "small.cc").write_text("#include <string>\n")
    summary = record(folder, "sh", "-c", "g++ -c small.cc & g++ -DSTAGES=30 -c templates.cc; wait", name="tperf").log
    for text in summary, report(folder, "--by", "pid"):
        first, second = re.findall(r"cc1plus \[\d+\].*", text)
        assert "templates.cc" in first and "small.cc" in second
    assert re.search(r"\d% of the samples are in the kernel", summary)
    for flags, row in ((("--by", "process"), "cc1plus"), (("--by", "module"), "cc1plus"),
                       (("--sort", "comm,dso"), "cc1plus | cc1plus")):
        text = report(folder, *flags)
        assert first_row(text, "Total").endswith(f"  {row}") and text.count(f"  {row}\n") == 1, text


@suites("default")
def test_threads_of_one_name(folder):
    trace = record(folder, faults(folder), "contend", name="tperf")
    roots = {stack[0] for stack in folded(trace.path, "--group", "tid") if "spin()" in stack}
    assert len(roots) == 3 and len({stack[:2] for stack in folded(trace.path, "--group", "thread")}) == 1
    for flags in ("--group", "tid"), ("--group", "tid", "--tree"), ("--by", "thread"):
        text = report(folder, *flags)
        assert all(root in text for root in roots), text
    assert "no effect" in tperf("report", "--group", "tid", "-o", "out.pprof", cwd=folder).stderr


@suites("default")
def test_callers_and_depth(folder):
    record(folder, program(folder), "chain", 200, name="tperf")
    names = re.compile(r"s  ( *\w+)  \(known\)")
    assert names.findall(report(folder, "--callers", "--min-percent", 50, "--depth", 2)) == ["spin", " recurse"]
    assert names.findall(report(folder, "--function", "inner", "--callers")) == ["inner", " outer", "  chain", "   main"]
    assert len(names.findall(report(folder, "--tree", "--min-percent", 0, "--depth", 5))) <= 3


def diff_of(folder, old, new):
    for name, times in ("old", old), ("new", new):
        record(folder, faults(folder), "steps", *times, name=name, flags=BY_CPU_TIME)
    text, whole = (tperf("diff", "old.pftrace", "new.pftrace", *flags, cwd=folder).stdout for flags in ((), ("-n", 0)))
    assert text == report(folder, "--diff", "old.pftrace", "new.pftrace")
    return text, {name: (change, mark) for change, name, mark
                  in re.findall(r"^ *([-+][\d.]+ \w+) .*  (\w+_step)  \(faults\)(.*)", whole, re.MULTILINE)}


@suites("default", "asan")
def test_a_diff_shows_the_function_that_was_mended(folder):
    text, rows = diff_of(folder, (400, 300), (0, 300))
    assert re.search(r"New has 0\.4\d times as much", text) and "first_step" in first_row(text, "with its callees"), text
    assert re.fullmatch(r"-(39|40)\d ms", rows["first_step"][0]) and not rows["first_step"][1], text
    assert "noise" in rows["second_step"][1]


@each(slower=(800, 1040), faster=(800, 560), slower_in_a_longer_run=(1600, 2240))
def test_a_diff_names_the_one_of_two_equal_functions_that_changed(folder, *new):
    text, rows = diff_of(folder, (800, 800), new)
    assert "second_step" in first_row(text, "with its callees") and not rows["second_step"][1], text
    assert rows["second_step"][0][0] == "+-"[new[1] < new[0]] and "~" in rows["first_step"][1], text


def test_a_longer_recording_is_no_regression(folder):
    text, rows = diff_of(folder, (200, 100), (600, 300))
    assert "by their share" in text and text.count("No function's share has changed") == 2, text
    assert all("~" in mark for _, mark in rows.values())


@suites("default")
def test_runs_of_one_length_are_compared_by_amount(folder):
    text, rows = diff_of(folder, (400, 200), (200, 400))
    assert "by their amounts" in text and re.fullmatch(r"\+(19|20)\d ms", rows["second_step"][0]), text


def test_traces_add_up(folder):
    one, two = (record(folder, program(folder), "chain", ms, name=str(ms)).path for ms in (100, 200))
    assert folded(one, two) == folded(one) + folded(two)
    assert report(folder, "--by", "pid", one, two).count("known [") == 2
    faulting = record(folder, program(folder), "chain", 1, flags=("-e", "page-faults", "-c", 1)).path
    heap(folder, "leak")
    for other, name in (faulting, "page-faults"), ("tperf.pftrace", "a heap profile"):
        refusal = tperf("report", one, other, cwd=folder, status=1).stderr
        assert "has cpu-clock" in refusal and f"has {name}" in refusal
    assert folded(folder / "tperf.pftrace", folder / "tperf.pftrace").total() == 2 * folded(folder / "tperf.pftrace").total()
