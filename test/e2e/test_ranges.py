"""Times in reports: one clock for the files of a recording, and the part of a wait that a range holds."""

import gzip
import re

from test.rigs.cases import each, suites
from test.rigs.tperf import folded, tperf
from test.rigs.wire import field

MS = 10**6
BOOTED = 10**18  # In real time.


def part(start_ms, end_ms, samples, event=b"cpu-clock", booted=BOOTED):
    """A file as a rotation writes it. A sample is its function, its time and its weight, in ms since boot."""
    def service_event(number, time_ms):
        return field(8, time_ms * MS) + field(69, field(number, 1)) + field(10, 0x74707266)

    clocks = b"".join(field(1, field(1, clock) + field(2, zero + start_ms * MS)) for clock, zero in ((6, 0), (1, booted)))
    timebase = field(4, 20 if event == b"off-cpu" else 1) + field(10, event)
    packets, total = [field(6, clocks), field(13, 1) + field(87, 1) + field(59, field(12, field(1, timebase)))], 0
    for iid, (name, time_ms, weight_ms) in enumerate(samples, 1):
        total += weight_ms * MS
        interned = (field(17, field(1, 1) + field(2, b"app")) + field(19, field(1, 1) + field(7, 1))
                    + field(5, field(1, iid) + field(2, name.encode()))
                    + field(6, field(1, iid) + field(2, iid) + field(3, 1)) + field(7, field(1, iid) + field(2, iid)))
        packets.append(field(8, time_ms * MS) + field(13, 2) + field(12, interned)
                       + field(66, field(2, 9) + field(3, 9) + field(4, iid) + field(6, total)))
    packets = [service_event(2, start_ms), *(packet + field(10, 2) for packet in packets), service_event(5, end_ms)]
    return b"".join(field(1, packet) for packet in packets)


def write_parts(folder, names, first_ms=5000):
    """Each is a second long, with a sample in its middle."""
    for i, name in enumerate(names):
        start = first_ms + 1000 * i
        (folder / name).write_bytes(part(start, start + 1010, [(f"f{i}", start + 500, 10)]))
    return [folder / name for name in names]


def rotated(stem, count=3):
    return [f"{stem}.{number:06}.pftrace" for number in range(1, count + 1)]


def weights(files, *flags):
    stacks = folded(files[-1], "--weight", "event", *flags, *files[:-1])
    return {stack[-1]: weight // MS for stack, weight in stacks.items()}


@suites("default")
@each(as_written=(rotated("r"),), renamed=(["zebra", "mole", "ant"],))
def test_the_files_of_a_recording_share_a_clock_in_any_order(folder, names):
    files = write_parts(folder, names)
    for order in files, files[::-1]:
        assert weights(order, "--from", "2s") == {"f2": 10} and weights(order, "--to", "1s") == {"f0": 10}
        rows = re.findall(r"^ +([\d.]+)s .* (f\d)", tperf("report", "--timeline", *order).stdout, re.MULTILINE)
        assert rows == [("0.5", "f0"), ("1.5", "f1"), ("2.5", "f2")]
        assert re.findall(r"\d+ (f\d) ", tperf("script", "--from", "1s", "--to", "2s", *order).stdout) == ["f1"]


@suites("default")
def test_time_starts_with_the_earliest_file_that_is_given(folder):
    _, second, _, fourth = write_parts(folder, rotated("r", 4))
    assert weights([fourth, second], "--from", "2s", "--to", "3s") == {"f3": 10}
    assert weights([fourth], "--to", "1s") == {"f3": 10}


@suites("default")
def test_a_pipe_takes_its_place_among_the_files(folder):
    first, *others = write_parts(folder, rotated("r"))
    assert tperf("report", "-f", "folded", "--from", "2s", *others, "-", input=gzip.compress(first.read_bytes()),
                 text=False).stdout == b"f2 1\n"


@suites("default")
def test_a_step_of_the_real_time_clock_moves_no_file(folder):
    files = write_parts(folder, rotated("r", 2))
    files[1].write_bytes(part(6000, 7010, [("f1", 6500, 10)], booted=BOOTED - 3000 * MS))
    assert weights(files, "--from", "1s", "--to", "2s") == {"f1": 10}


@suites("default")
def test_separate_recordings_each_start_at_zero(folder):
    files = write_parts(folder, ["run1"]) + write_parts(folder, ["run2"], first_ms=9000)
    assert weights(files, "--to", "1s") == {"f0": 20}


@suites("default")
def test_each_side_of_a_diff_starts_at_its_own_zero(folder):
    old, new = write_parts(folder, rotated("old")), write_parts(folder, rotated("new"), first_ms=60000)
    assert tperf("report", "-f", "folded", "--from", "2s", "--diff", *old, *new).stdout == "f2 1 1\n"


@suites("default")
@each(two_globs=("report --diff O1 O2 O3 N1 N2", "O1 O2 O3", "N1 N2"),
      new_first=("report N1 N2 --diff O1 O2 O3", "O1 O2 O3", "N1 N2"),
      repeated=("report --diff O1 --diff N2 N1", "O1 N2", "N1"),
      by_input=("report -i N1 -i N2 --diff O1 O2", "O1 O2", "N1 N2"),
      operands=("diff O1 O2 N1 N2", "O1 O2", "N1 N2"),
      one_old=("diff O1 N1 N2", "O1", "N1 N2"),
      one_series=("report --diff O1 O2 O3", "O1", "O2 O3"),
      by_letters=("report --diff old-a old-b new-a", "old-a old-b", "new-a"),
      round_the_flag=("report N1 --diff O1 N2", "O1", "N2 N1"))
def test_the_headline_names_the_files_of_each_side(folder, command, old, new):
    def names(words):
        return [re.sub(r"^O(\d)", r"old.00000\1.pftrace", re.sub(r"^N(\d)", r"new.00000\1.pftrace", word))
                for word in words.split()]

    write_parts(folder, rotated("old") + rotated("new") + ["old-a", "old-b", "new-a"])
    lines = tperf(*names(command), cwd=folder).stdout.splitlines()
    for line, side, files in zip(lines[::2], ("Old", "New"), (names(old), names(new))):
        assert re.fullmatch(rf"{side}: {len(files)} samples, .*, in {', '.join(files)}", line), lines


@suites("default")
def test_a_diff_of_three_unlike_names_is_refused(folder):
    assert "use --old and --new" in tperf("diff", *write_parts(folder, ["a", "b", "c"]), status=2).stderr


@suites("default")
@each(inside=("1s", "1.3s", {"long": 300}), its_start=("0s", "1s", {"short": 100, "long": 500}),
      its_end=("3s", "9s", {"long": 400, "last": 100}), up_to_it=("0.3s", "0.5s", {}),
      after_it=("3.4s", "3.55s", {"last": 50}))
def test_a_range_holds_the_part_of_a_wait_that_is_inside(folder, start, end, expected):
    one = folder / "one"
    one.write_bytes(part(5000, 9000, [("short", 5200, 100), ("long", 8400, 2900), ("last", 8600, 100)], b"off-cpu"))
    files = [folder / name for name in rotated("r")]
    files[0].write_bytes(part(5000, 6210, [("short", 5200, 100), ("long", 6200, 700)], b"off-cpu"))
    files[1].write_bytes(part(6205, 7410, [("long", 7400, 1200)], b"off-cpu"))
    files[2].write_bytes(part(7405, 9000, [("long", 8400, 1000), ("last", 8600, 100)], b"off-cpu"))
    for traces in [one], files:
        assert weights(traces, "--from", start, "--to", end) == expected
        text = tperf("report", "--from", start, "--to", end, *traces).stdout
        for name, ms in expected.items():  # The total, the count, the mean and the longest.
            assert re.search(rf" ({ms}(?:\.0)? ms) +1 +\1 +\1  other +{name} ", text), text
