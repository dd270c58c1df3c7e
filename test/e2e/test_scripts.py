"""Ruby's and PHP's frames, against the callers that each runtime itself sees."""

import json
import re
import shutil
import subprocess
from collections import Counter

from test.e2e.test_python import TPERF, each_capture
from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.heap import amounts, record_heap
from test.rigs.processes import run, running
from test.rigs.service import Service, sampling
from test.rigs.tperf import confined, folded, record_with, tperf
from test.rigs.trace import is_marker
from test.rigs.workloads import with_moved_code

RUBY_SCENES, PHP_SCENES = paths.WORKLOADS / "scenes.rb", paths.WORKLOADS / "scenes.php"
RUBY, PHP = ("/usr/bin/ruby", RUBY_SCENES), ("/usr/bin/php", PHP_SCENES)
OPCACHE = "-dopcache.enable_cli=1", "-dopcache.file_update_protection=0"
each_language = each(ruby=(RUBY,), php=(PHP,))
each_language_and_capture = each(ruby=(RUBY, "auto"), ruby_by_stopping=(RUBY, "stop"), php=(PHP, "auto"),
                                 php_by_stopping=(PHP, "stop"))


def with_jit(php, kind):
    return *php[:-1], *OPCACHE, f"-dopcache.jit={kind}", "-dopcache.jit_buffer_size=32M", php[-1]


def with_yjit(ruby):
    return *ruby[:-1], "--yjit-call-threshold=1", ruby[-1]


def script_frames(stack):
    """Each is a name and its line in the scenes, or zero. A frame that could not be read is None."""
    found = (re.fullmatch(r"(.*)  (.*\.rb|.*\.php|<.*>|\(eval.*|.*eval\(\)'d code):(\d+)|\[unread \w+ frames]", frame)
             for frame in stack)
    return [match[1] and (match[1], int(match[3]) * ("scenes." in match[2])) for match in found if match]


def as_ruby_prints(frames, has_classes):
    """Ruby gives a frame outside the script the line of its caller. From 3.4 it names classes, and no `rescue`."""
    result, line = [], 0
    for name, own_line in frames:
        line = own_line or line
        if name.startswith("rescue in ") and has_classes:
            name, _ = result.pop()
        result.append((name if has_classes else re.sub(r"[\w:]+[#.]", "", name), line))
    return result


def as_php_prints(frames):
    return ((re.sub(r".*{closure.*", "{closure}", name), line) for name, line in frames)


def check_scenes(trace, printed, at_least=0.99):
    """Under `burn`, no stack differs from those that were printed, but for a marker. Each of them is there."""
    def normal(frames):
        return tuple(as_php_prints(frames) if '["{main}"' in printed else as_ruby_prints(frames, '["Object#' in printed))

    expected = {normal(json.loads(line)) for line in printed.splitlines() if line.startswith("[[")}
    seen, unread = Counter(), 0
    for stack, count in folded(trace.path, "--lines").items():
        frames = script_frames(stack)
        if None in frames:
            unread += count * any(frame and frame[0].endswith("burn") for frame in frames)
        elif frames and frames[-1][0].endswith("burn"):
            assert frames[-2][0].endswith("leaf") and not is_marker(stack[0]), stack
            seen[normal(frames[:-2])] += count
    assert expected and set(seen) == expected, (unread, set(seen) - expected, expected - set(seen))
    assert unread <= (1 - at_least) * seen.total() and not trace.problems, (unread, seen.total(), trace.problems)
    return f"{seen.total()} samples in {len(seen)} stacks, {unread} unread"


def record_scenes(folder, command, capture, *words):
    return record_with(TPERF, folder, "--capture", capture, "-F", 1000, "--", *command, *words)


def check_callers(folder, command, capture="auto"):
    trace = record_scenes(folder, command, capture, 0.04)
    return check_scenes(trace, trace.log)


@suites("asan", only=["ruby", "php"])
@each_language_and_capture
def test_every_caller_and_line(folder, command, capture):
    return check_callers(folder, command, capture)


def test_ruby_names_classes_and_lies_among_its_native_frames(folder):
    trace = record_scenes(folder, RUBY, "auto", 0.05, "methods_of_classes", "through_c")
    for path in (("Shop.run", "Shop::Cart.open", "Shop::Basket#total", "Shop::Priced#total"), ("Shop::Cart#größe",),
                 ("Object#methods_of_classes", "nameless"),
                 ("Enumerable#sort_by", "...", "rb_block_call", "...", "Array#each", "rb_ary_each", "...", "rb_vm_exec", "?",
                  "block in Object#through_c")):
        assert trace.count("_start", "...", *path, "Object#leaf", "Object#burn") > 25, (path, trace.describe())


def test_php_lies_among_its_native_frames(folder):
    trace = record_scenes(folder, PHP, "auto", 0.05, "through_c")
    assert trace.count("_start", "...", "execute_ex", "{main}", "Shop\\through_c", "array_map", "...", "zend_call_function",
                       "execute_ex", "Shop\\leaf", "Shop\\burn") > 25, trace.describe()


@each(opcache="off", functions="function", traces="tracing")
def test_phps_opcache_and_jit(folder, kind):
    return check_php_jit(folder, PHP, kind)


def test_phps_jit_beside_code_that_opcache_has_moved_to_huge_pages(folder):
    return check_php_jit(folder, (PHP[0], "-dopcache.huge_code_pages=1", PHP[1]), "tracing")


def test_phps_jit_under_a_loop_that_was_moved(folder):
    """Whether opcache moves the loop depends on where PHP was loaded."""
    return check_php_jit(folder, (*with_moved_code(folder), *PHP), "tracing")


def test_yjit_under_a_loop_that_was_moved(folder):
    return check_yjit(folder, (*with_moved_code(folder), *with_yjit(RUBY)))


def check_yjit(folder, command, capture="auto"):
    trace = record_scenes(folder, command, capture, 0.04)
    assert trace.count("[ruby jit]") > 0.3 * trace.samples, trace.describe()
    return check_scenes(trace, trace.log)


def check_php_jit(folder, php, kind, capture="auto"):
    trace = record_scenes(folder, with_jit(php, kind), capture, 0.04)
    assert (trace.count("[php jit]") > 0.3 * trace.samples) == (kind != "off"), trace.describe()
    return check_scenes(trace, trace.log)


def check_leaving_traces(folder, php, capture="auto"):
    *command, script = with_jit(php, "tracing")
    trace = record_with(TPERF, folder, "--capture", capture, "-F", 5000, "--", *command, "-dopcache.jit_hot_side_exit=0",
                        script, 0.4, "leaves_traces")
    inside = trace.count("Shop\\leaves_traces")
    whole = sum(trace.count("_start", "...", "zend_execute", loop, "...", "{main}", "Shop\\leaves_traces")
                for loop in ("execute_ex", "[php jit]"))
    assert whole == inside > 0.5 * trace.samples, (whole, inside, trace.describe())


@each_capture
def test_php_keeps_its_native_callers_while_it_leaves_a_trace(folder, capture):
    check_leaving_traces(folder, PHP, capture)


def check_short_calls(folder, command, capture="auto"):
    trace = record_with(TPERF, folder, "--capture", capture, "-F", 5000, "--", *command, 0.6, "short_calls")
    callees = {"root": {"calls"}, "calls": {"leaf", "yields", "defined", "items", "calls"}, "yields": {"calls"},
               "defined": {"leaf"}, "items": {"leaf"}, "leaf": set()}
    callees["root"].add("root")  # Its block.
    inside = whole = 0
    for stack, count in folded(trace.path).items():
        calls = [match.groups() for name in stack if (match := re.search(r"(?<![a-z])(red|blue)_(\w+)$", name))]
        assert len({color for color, _ in calls}) < 2 and all(kind == "root" for _, kind in calls[:1]), stack
        assert all(inner in callees[outer] for (_, outer), (_, inner) in zip(calls, calls[1:])), stack
        inside += count * any(name.endswith("short_calls") for name in stack)
        whole += count * (any(name.endswith("short_calls") for name in stack) and not is_marker(stack[0])
                          and not any(name.startswith("[unread") for name in stack))
    assert inside > 0.75 * trace.samples and whole > 0.95 * inside, (whole, inside, trace.describe())
    return f"{whole / inside:.2%} whole"


@each_language_and_capture
def test_frames_that_are_being_made_or_left(folder, command, capture):
    return check_short_calls(folder, command, capture)


def check_churn(folder, command, capture="auto"):
    trace = record_scenes(folder, command, capture, 1, "churn")
    numbers = Counter()
    for stack, count in trace.stacks.items():
        found = {match[1] for name in stack if (match := re.search(r"(?:outer_|inner_|{closure:.*:)(\d+)}?$", name))}
        assert len(found) < 2, stack
        numbers.update(dict.fromkeys(found, count))
    assert len(numbers) > 50, trace.describe()
    return f"{numbers.total()} samples in {len(numbers)} functions"


@each_language_and_capture
def test_code_that_was_freed_or_moved_lends_no_name(folder, command, capture):
    return check_churn(folder, command, capture)


def check_ractors(folder, ruby, capture="auto"):
    trace = record_scenes(folder, ruby, capture, 0.2, "ractors")
    assert trace.count("Object#in_ractor", "Object#burn") > 0.9 * 400, trace.describe()


@each_capture
def test_rubys_ractors(folder, capture):
    check_ractors(folder, RUBY, capture)


def check_rubys_waits(folder, ruby, capture="auto"):
    trace = record_with(TPERF, folder, "--capture", capture, "--wall", "--", *ruby, 0.5, "waits")
    stacks = folded(trace.path, "--group", "reason")
    for function, reason in ("wants_the_lock", "interpreter lock"), ("naps", "sleep"), ("waits_for", "lock"):
        reasons = Counter()
        for stack, weight in stacks.items():
            reasons[stack[0]] += weight * (f"Object#{function}" in stack and stack[0] not in ("running", "run queue"))
        assert reasons[reason] > 0.25e9 and reasons.most_common(1)[0][0] == reason, (function, reasons)


@each_capture
def test_why_rubys_threads_wait(folder, capture):
    check_rubys_waits(folder, RUBY, capture)


def test_without_its_frames_no_wait_of_ruby_passes_for_one_for_its_lock(folder):
    script = "queue = Queue.new; thread = Thread.new { queue.pop }; sleep 0.5; queue << 1; thread.join"
    trace = record_with(TPERF, folder, "--capture", "perf", "--wall", "--", RUBY[0], "-e", script)
    reasons = Counter()
    for stack, weight in folded(trace.path, "--group", "reason").items():
        reasons[stack[0]] += weight * any("pthread_cond_wait" in frame for frame in stack)
    assert reasons["other"] > 0.25e9 and not reasons["interpreter lock"], reasons


@each_language
def test_the_stacks_of_a_process_that_waits(folder, command):
    with running(*command, 600, "waits", stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        trace = record_with(TPERF, folder, "--wall", "-t", "300ms", "-p", process.pid)
        text = tperf("stacks", process.pid).stdout
    assert re.search(r"sleep.*\n.*naps .*scenes\.\w+:\d+\n(.*\n)*.*waits ", text) and "[unread" not in text, text
    assert any(name.endswith("naps") for stack in trace.stacks for name in stack), trace.describe()


def check_heap(folder, command):
    trace = record_heap(folder, "env", "USE_ZEND_ALLOC=0", *command, 0, "leaks", flags=(), status=None)
    name = "Shop\\leaks" if command[-1] == PHP_SCENES else "Object#leaks"
    assert 32 << 20 <= amounts(trace, "_start", "...", name).kept < 33 << 20, trace.describe()


@each_language
def test_a_leak_points_at_a_function(folder, command):
    check_heap(folder, command)


@each_language
def test_a_confined_user(folder, command):
    trace = record_with(confined(folder), folder, "-F", 1000, "--", command[0], shutil.copy(command[1], folder), 0.04)
    return check_scenes(trace, trace.log)


@each_language
def test_a_process_that_was_running_in_a_container(folder, command):
    launcher = "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"
    with Service(folder).start() as service, \
            running(*launcher, *command, 600, "deep", stdout=subprocess.PIPE, text=True) as outer:
        printed = outer.stdout.readline()
        pid = int(run("pgrep", "-P", outer.pid).stdout)
        return check_scenes(service.watch(sampling(f"target_pid: {pid}"), pid, 0.6), printed, at_least=0.95)


@each(ruby=("ruby", "app.rb", "require 'pp'\ndef show = 300.times.to_a.pretty_inspect\nshow while Process.times.utime < 1",
            "Object#show  app.rb:2  in Kernel#pretty_inspect"),
      php=("php", "app.php", "<?php require 'vendor/count.php';\nfunction show() { count_up(); }\nshow();",
           "show  app.php:2  in count_up"))
def test_the_first_screen_skips_libraries(folder, interpreter, name, source, line):
    (folder / "vendor").mkdir()
    (folder / "vendor/count.php").write_text("<?php function count_up() { for ($i = 0; $i < 1e8; $i++); }")
    (folder / name).write_text(source)
    log = record_with(TPERF, folder, "--", f"/usr/bin/{interpreter}", name).log
    assert log.split("Hottest lines")[1].splitlines()[1].endswith(line), log


def test_a_php_of_an_unknown_version_has_native_frames_and_a_note(folder):
    (folder / "php").write_bytes(re.sub(rb"(X-Powered-By: PHP/)8", rb"\g<1>9", open(PHP[0], "rb").read()))
    (folder / "php").chmod(0o755)
    trace = record_scenes(folder, (folder / "php", PHP_SCENES), "auto", 0.1, "deep")
    assert len(re.findall(r"stacks of this PHP 9\.\d have only native frames", trace.notes)) == 1, trace.describe()
    assert trace.count("_start", "...", "execute_ex") > 50 and not trace.count("Shop\\burn")


def test_the_workers_of_fpm(folder):
    folder.chmod(0o777)
    (folder / "page.php").write_text("<?php function render() { for ($i = 0; $i < 3e7; $i++); }\nrender(); echo 'done';")
    (folder / "fpm.conf").write_text(f"error_log = {folder}/log\n[www]\nuser = nobody\ngroup = nogroup\n"
                                     f"listen = {folder}/socket\npm = static\npm.max_children = 2\npm.max_requests = 1\n")
    ask = f"SCRIPT_FILENAME={folder}/page.php REQUEST_METHOD=GET cgi-fcgi -bind -connect {folder}/socket"
    script = f"""/usr/sbin/php-fpm[0-9]* -F -y fpm.conf &
        until [ -S socket ]; do sleep 0.02; done; for request in 1 2 3 4; do {ask}; done; kill $!; wait"""
    trace = record_with(TPERF, folder, "--", "sh", "-c", script)
    assert trace.log.count("done") == 4 and len(trace.pids) >= 4, trace.log
    assert trace.count("_start", "...", "{main}", "render") > 0.97 * trace.count("execute_ex") > 100, trace.describe()
