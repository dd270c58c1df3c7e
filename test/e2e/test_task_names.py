"""What threads and processes are called in a report, when they change their names."""

from collections import Counter

from test.rigs.cases import each, suites
from test.rigs.tperf import BY_CPU_TIME, folded, record, tperf
from test.rigs.workloads import program

CAPTURES = {"by_default": (), "inherited": BY_CPU_TIME, "by_stopping": ("--capture", "stop")}


def record_titles(folder, mode, *flags):
    return record(folder, program(folder, source="titles.c"), mode, "x" * 64, flags=flags)


def labels(path, function, group, *flags):
    """Of the function's samples: how many each innermost label has."""
    found = Counter()
    for stack, count in folded(path, "--group", group, *flags).items():
        if function in stack:
            found[stack[group == "thread"]] += count
    return found


@suites("default", only=["by_stopping"])
@each(**CAPTURES, two_events=("-e", "cpu-clock,task-clock"))
def test_a_sample_has_the_name_of_its_moment(folder, *flags):
    path = record_titles(folder, "thread", *flags).path
    for job in "heavy", "light":
        names = labels(path, f"{job}_job", "thread")
        assert set(names) == {f"job-{job}"}, names
        assert labels(path, f"{job}_job", "thread", "--thread", f"job-{job}") == names
    assert not labels(path, "heavy_job", "thread", "--thread", "job-light")
    assert "job-heavy" in tperf("script", path).stdout


@suites("default", only=["by_stopping"])
@each(**CAPTURES)
def test_a_process_is_called_by_what_its_titles_share(folder, *flags):
    trace = record_titles(folder, "prefix", *flags)
    names = labels(trace.path, "heavy_job", "process")
    # Until its title is read again, it may have the name that it started with.
    assert names.pop("shop: worker GET") > 2 * names.pop("titles", 0) and not names, names
    assert trace.value("select count(*) from process where cmdline = 'shop: worker GET'") == 1


def test_the_work_of_a_process_that_is_seldom_busy_is_not_called_idle(folder):
    names = labels(record_titles(folder, "seldom").path, "heavy_job", "process")
    # If each of the few reads meets it at work, it has the title that all these samples truly had.
    assert set(names) - {"titles"} in ({"shop: worker"}, {"shop: worker busy"}), names


def test_titles_that_share_nothing_give_way_to_the_programs_name(folder):
    assert set(labels(record_titles(folder, "unlike").path, "heavy_job", "process")) == {"titles"}


def test_a_workers_title_replaces_the_one_that_it_inherited(folder):
    path = record_titles(folder, "once").path
    assert labels(path, "light_job", "process").most_common(1)[0][0] == "shop: worker"
    assert set(labels(path, "light_job", "thread")) == {"titles"}
