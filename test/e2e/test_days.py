"""Days of files: labels, clock times, folders and periods."""

import json
import os
import re
import socket
import time
from datetime import datetime, timezone

from test.e2e.test_ranges import MS, part
from test.rigs.cases import CannotRun, each, suites
from test.rigs.processes import run
from test.rigs.service import Service, sampling
from test.rigs.tperf import folded, record, tperf
from test.rigs.wire import field
from test.rigs.workloads import program

MINUTE = 60000
START = int(datetime(2026, 10, 24, 22, 0, tzinfo=timezone.utc).timestamp()) * 10**9  # Summer time ends three hours later.
BERLIN = {**os.environ, "TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}


def with_labels(trace, **labels):
    items = b"".join(field(1, field(1, key.encode()) + field(3, value.encode())) for key, value in labels.items())
    return field(1, field(126, items)) + trace


def write_day(folder, hours=26, samples_of=lambda hour: 1):
    """A file for each hour, whose samples are in its middle and have the hour's name."""
    for hour in range(hours):
        start = 1000 + hour * 60 * MINUTE
        samples = [(f"h{hour}", start + 30 * MINUTE + i, 10) for i in range(samples_of(hour))]
        (folder / f"day.{hour + 1:06}.pftrace").write_bytes(part(start, start + 60 * MINUTE + 5, samples,
                                                                 booted=START - 10**9))


def hours_in(folder, *flags):
    result = tperf("report", "-f", "folded", *flags, folder, env=BERLIN)
    return sorted(int(line.split()[0][1:]) for line in result.stdout.splitlines()), result.stderr


@suites("default")
@each(times=("14:00", "16:00", [15, 16]), twelve_hours=("2pm", "4:00 PM", [15, 16]), zone=("14:00Z", "15:00 UTC", [16]),
      over_midnight=("23:00", "1:00", [24, 25]), the_last_such_time=("0:00", "1:00", [25]),
      dates=("2026-10-25 00:00", "Oct 25 2026 02:00 CEST", [0, 1]), a_whole_day=("2026-10-25", "2026-10-25", [*range(25)]),
      the_repeated_hour=("2026-10-25 02:00 CET", "3:00", [3]), open_end=("23:00", None, [24, 25]),
      open_start=(None, "2026-10-25T01:00+02:00", [0]), since_the_start=("2h", "4h", [2, 3]))
def test_a_range_of_clock_times(folder, start, end, expected):
    write_day(folder)
    hours, log = hours_in(folder, *(("--from", start) if start else ()), *(("--to", end) if end else ()))
    assert hours == expected and (start == "2h" or re.search(r"the range is .*2026-10-2\d [\d:]+ CES?T", log)), (hours, log)


@suites("default")
def test_files_outside_the_range_are_not_read(folder):
    write_day(folder)
    for number in 2, 20, 26:
        with (folder / f"day.{number:06}.pftrace").open("ab") as file:
            file.write(b"\xff" * 50)
    assert "damaged" in hours_in(folder)[1]
    for start, end in ("2026-10-25 10:10", "10:50"), ("670m", "710m"):
        hours, log = hours_in(folder, "--from", start, "--to", end)
        assert hours == [11] and "damaged" not in log, log


@suites("default")
@each(ambiguous=(("--from", "01/02/2027"), 2, "2027-01-02"), mixed=(("--from", "14:00", "--to", "5m"), 2, "two kinds"),
      outside=(("--from", "2026-11-01"), 1, "start at 2026-10-25 00:00:00 CEST"),
      backwards=(("--from", "2026-10-25 9:00", "--to", "2026-10-25 8:00"), 1, "later --to"))
def test_a_wrong_range_is_named(folder, flags, status, remedy):
    write_day(folder)
    assert remedy in tperf("report", *flags, folder, env=BERLIN, status=status).stderr


@suites("default")
def test_a_long_timeline_has_clock_times(folder):
    write_day(folder)
    text = tperf("report", "--timeline", folder, env=BERLIN).stdout
    assert "Recorded 2026-10-25 00:00:00 CEST" in text and "\n2026-10-26 CET\n" in text, text
    start, end = re.findall(r"^ *(\S+) +(\S+) .* h12 ", text, re.MULTILINE)[0]
    assert 12 in hours_in(folder, "--from", start, "--to", end)[0]


@suites("default")
def test_two_periods_are_compared_by_rate(folder):
    for hour in range(6):
        start = 1000 + hour * 60 * MINUTE
        names = ["serve"] * 600 + ["compact"] * (600 if hour == 5 else 200)
        samples = [(name, start + 30 * MINUTE + i, 10) for i, name in enumerate(names)]
        (folder / f"day.{hour + 1:06}.pftrace").write_bytes(part(start, start + 60 * MINUTE + 5, samples,
                                                                 booted=START - 10**9))
    flags = "--old-from", "22:00Z", "--old-to", "2:00Z", "--from", "3:00Z", folder
    answer = json.loads(tperf("diff", "-f", "json", *flags).stdout)
    rows = [(row["function"], round(row["old"] / MS, -2), round(row["new"] / MS, -2)) for row in answer["regressions"]]
    assert rows == [("compact", 8000, 24000)] and not answer["improvements"], answer
    assert re.search(r"By rate: old covers 14400.*New has 1.50 times", tperf("diff", *flags).stdout, re.DOTALL)


@suites("default")
def test_hosts_that_record_at_once_stay_apart(folder):
    for host, zone, count in ("web-1", "east", 3), ("web-2", "west", 2), ("db", "west", 1):
        samples = [("work", 5500 + i, 10) for i in range(count)]
        (folder / f"{host}.pftrace").write_bytes(with_labels(part(5000, 6000, samples), host=host, zone=zone))
    (folder / "older.pftrace").write_bytes(part(9000, 9900, [("work", 9500, 10)]))
    assert folded(folder, "--group", "host") == {("web-1", "work"): 3, ("web-2", "work"): 2, ("db", "work"): 1,
                                                 ("[no host]", "work"): 1}
    assert folded(folder, "--group", "label:zone", "--host", "web-*") == {("east", "work"): 3, ("west", "work"): 2}
    assert folded(folder, "--label", "zone=west", "--label", "host=d?") == {("work",): 1}
    assert " on db,web-1,web-2 with zone=east,west\n" in tperf("report", folder).stdout


@suites("default")
def test_a_recording_has_its_host_date_and_labels(folder):
    before = time.time()
    trace = record(folder, program(folder), "chain", 100, flags=("--label", "env=old", "--label", "env=a=b \x1b"))
    tperf("heap", "-q", "--label", "host=web-1", "-o", folder / "heap", "--", "sh", "-c", ":")
    text = tperf("report", trace.path, env={**os.environ, "TZ": "UTC"}).stdout
    date, host = re.findall(r"^Recorded (.*) UTC on (\S+) with env=a=b \\x1b$", text, re.MULTILINE)[0]
    assert host == socket.gethostname() and before - 1 <= datetime.fromisoformat(date + "+00:00").timestamp() <= time.time()
    assert " on web-1\n" in tperf("report", folder / "heap").stdout
    for label in "env", "=a", "a b=c", "a=" + "b" * 300:
        assert "label" in tperf("record", "--label", label, "--", "true", cwd=folder, status=2).stderr


def test_a_config_gives_labels(folder):
    binary = program(folder)
    with Service(folder).start() as service:
        with service.session(sampling(f'target_cmdline: "{binary}"', options="label='team=a b'")) as session:
            run(binary, "chain", 200)
    assert {stack[0] for stack in folded(session.path, "--group", "label:team")} == {"a b"}


def test_a_process_has_its_container_and_unit(folder):
    lines = [line.split() for line in open("/proc/mounts")]
    root = next((words[1] for words in lines if "name=systemd" in words[3]), None) or \
        next(words[1] for words in lines if words[2] == "cgroup2")
    own = next(line.split(":", 2)[2].strip() for line in open("/proc/self/cgroup")
               if ("systemd" in root) == ("systemd" in line)
               and line.split(":")[1] in ("", "name=systemd"))
    identity = f"{os.getpid():012x}".ljust(64, "a")
    groups = [f"{root}{own}/shop-{os.getpid()}.service", f"{root}{own}/docker-{identity}.scope"]
    try:
        for group in groups:
            os.mkdir(group)
    except OSError as error:
        raise CannotRun(f"no cgroup can be made: {error}")
    try:
        script = "; ".join(f"sh -c 'echo $$ >{group}/cgroup.procs; exec ./known chain {100 * (i + 1)}'"
                           for i, group in enumerate(groups))
        program(folder)
        trace = record(folder, "sh", "-c", script)
    finally:
        for group in groups:
            os.rmdir(group)

    def spins(*flags):
        return sum(count for stack, count in folded(trace.path, *flags).items() if "spin" in stack)

    assert 85 < spins("--unit", "shop-*") < 115 and 175 < spins("--container", identity[:20]) < 225
    assert f"  {identity[:12]}\n" in tperf("report", "--by", "container", trace.path).stdout
