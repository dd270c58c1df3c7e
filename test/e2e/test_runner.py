"""Which tests the runner chooses, which failures it repeats, and what it hides of the host.

No test can make the host stall us, so the stolen time and the moved pages are fakes."""

import os
import signal
import sys
from unittest import mock

from test import run
from test.rigs import paths, processes, stalls
from test.rigs.cases import CannotRun, each, suites
from test.rigs.service import Service
from test.rigs.tperf import record, tperf
from test.rigs.workloads import CHAIN, program

PLENTY = 1_000_000


def names_in(suite, *globs):
    return [test.name for test in run.choose_tests(suite, globs)]


@suites("default")
def test_default_and_all_share_out_the_tests_and_a_glob_finds_any(folder):
    default, rest, both = names_in("default"), names_in("all"), names_in("default", "*")
    assert default and rest and sorted(default + rest) == sorted(set(both)) == sorted(names_in("all", "*"))


@suites("default")
def test_a_glob_that_finds_nothing_is_a_failure(folder):
    result = processes.run(sys.executable, "-B", "-m", "test.run", paths.OUT, "unit", "_unittest", "mistyped",
                           cwd=paths.ROOT, status=1)
    assert "no test matches 'mistyped'" in result.stderr


@suites("default")
@each(by_hand=("", "skip"), in_ci=("1", "FAIL"))
def test_a_test_that_cannot_run_says_why(folder, ci, verdict):
    with mock.patch.dict(os.environ, CI=ci):
        outcome = run.run_once("test", mock.Mock(side_effect=CannotRun("it needs a PMU")), True)
    assert (outcome.verdict, outcome.detail) == (verdict, "cannot run: it needs a PMU")


def verdicts_of(failure, stolen_in_each_failure):
    """The test fails once for each of the stolen times, and then passes."""
    stolen, left = [0], list(stolen_in_each_failure)

    def test(folder):
        if left:
            stolen[0] += left.pop(0)
            failure(folder)

    with mock.patch.object(stalls, "stolen_ms", stolen.copy), mock.patch.object(stalls, "moved_pages", int):
        return [outcome.verdict for outcome in run.run_function("test", test, 3)]


@suites("default")
@each(in_no_stall=([0], ["FAIL"]), in_a_short_pause=([20], ["FAIL"]), in_one_stall=([100], ["void", "ok"]),
      in_a_stall_and_after_it=([100, 0], ["void", "FAIL"]), in_every_stall=([100] * 9, ["void", "void", "FAIL"]))
def test_too_few_samples(folder, stolen_in_each_failure, verdicts):
    assert verdicts_of(lambda _: stalls.check_enough(99, 100), stolen_in_each_failure) == verdicts


@suites("default")
@each(none=([5, 5], ["FAIL"]), some=([5, 9, 9, 9], ["void", "ok"]))
def test_too_few_samples_while_the_kernel_moves_pages(folder, counts, verdicts):
    test = mock.Mock(side_effect=[stalls.TooFewSamples(), None])
    with mock.patch.object(stalls, "stolen_ms", list), mock.patch.object(stalls, "moved_pages", side_effect=counts):
        assert [outcome.verdict for outcome in run.run_function("test", test, 3)] == verdicts


def sample(folder, *flags):
    return record(folder, program(folder), "kib_20", 150, flags=flags)


@each(of_a_path=lambda folder: sample(folder).check("main", "kib_20", at_least=PLENTY),
      in_all=lambda folder: sample(folder).check_count(at_least=PLENTY),
      of_a_share=lambda folder: sample(folder).check_share("main", share=0.5, at_least=PLENTY),
      in_the_totals=lambda folder: sample(folder).check_totals(due=PLENTY))
def test_each_check_of_a_count_is_repeated_after_a_stall(folder, failure):
    assert verdicts_of(failure, [100]) == ["void", "ok"]


def crash_the_producer(folder):
    with Service(folder, launcher=("prlimit", "--core=0")).start() as service:
        os.kill(service.producer.pid, signal.SIGABRT)
        stalls.check_enough(0, 100)


def lose_some_callers(folder):
    """Only the samples in the shallow stacks are whole."""
    script = f"{program(folder)} chain 50; ./known kib_20 300"
    trace = record(folder, "sh", "-c", script, flags=("--stack-bytes", "8K"))
    trace.check_count("main", "...", "spin", at_least=trace.count("spin"))


@each(a_wrong_stack=lambda folder: sample(folder).check(*CHAIN, at_least=PLENTY),
      no_stack_with_the_name=lambda folder: sample(folder).check("misnamed", at_least=1),
      a_wrong_share=lambda folder: sample(folder).check_share("misnamed", share=0.5, at_least=PLENTY),
      broken_stacks=lose_some_callers, too_many_samples=lambda folder: sample(folder, "-F", 4000).check_totals(due=1),
      a_wrong_status=lambda folder: tperf("record", "--", "false", cwd=folder), a_crash=crash_the_producer,
      a_time_out=lambda folder: tperf("record", "--", "sleep", 0.5, cwd=folder, timeout=0.01))
def test_any_other_failure_counts_at_once(folder, failure):
    assert verdicts_of(failure, [100]) == ["FAIL"]


def python_after(script, *arguments):
    """The script changes the host, as far as Python and its children can see."""
    return processes.run("unshare", "-m", "sh", "-ec", f'{script}; exec "$@"', "sh", sys.executable, "-B", *arguments,
                         cwd=paths.ROOT, status=None).stdout


@each(a_small_stack=("ulimit -S -s 512", "bpf_stacks.up_to_a_megabyte_by_default?main"),
      a_strict_umask=("umask 077", "heap.without_root_from_a_path"),
      no_set_uid_in_tmp=("mount --rbind /tmp /tmp; mount -o remount,bind,nosuid /tmp", "ids_at_the_exec?set_uid"),
      a_runtimes_variable=("export NODE_OPTIONS=--absent", "javascript.a_map_that_the_user_asked"))
def test_a_test_passes_on_an_odd_host(folder, script, name):
    output = python_after(script, "-m", "test.run", paths.OUT, "default", name)
    assert output.endswith("1 passed, 0 failed\n"), output


def test_only_the_c_library_has_debug_files(folder):
    script = "cp -r /usr/lib/debug {0}; touch {0}/debug/.build-id/foreign; mount --bind {0}/debug /usr/lib/debug"
    names = python_after(script.format(folder), "-c", "import os; from test.rigs import host; host.standardize(); "
                         "print(*os.listdir('/usr/lib/debug/.build-id'))").split()
    assert names and "foreign" not in names, names


def test_further_cpus_are_hidden(folder):
    """This runner has left two, so the inner one keeps one."""
    script = f"nproc; {paths.OUT}/tperf record -o {folder}/out -- sh -c 'ls -l /proc/$PPID/fd' | grep -c perf_event"
    (two, events), (one, fewer_events) = (map(int, output.split()) for output in (
        processes.run("sh", "-c", script).stdout,
        python_after(":", "-c", "import os, sys; from test.rigs import host; host.CPUS = 1; host.standardize(); "
                     "os.system(sys.argv[1])", script)))
    assert (two, one) == (2, 1) and events == 2 * fewer_events > 0
