"""Compares a trace with what its program measured in the same run.

The truth is a dictionary of parts. A part's name is a pattern for one frame or process, and no stack has two parts.
The part "" is the whole run. Each has some of these figures, with times in nanoseconds:

    cpu      The time on a CPU.
    wall     The time from each call to its return.
    waits    How many times it blocked.
    waiting  For how long, until it ran again.

A program that times itself prints each part as a line of JSON, with the name as "part"."""

import json
import re

from test.rigs.stalls import check_enough
from test.rigs.tperf import folded, tperf

SHARE_POINTS, TOTAL_PERCENT, REASON_PERCENT = 5, 10, 5
NANOSECONDS = {"us": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9}
TIME = rf"([\d.]+) ({'|'.join(NANOSECONDS)})"


def own_timers(folder, output):
    return {part.pop("part"): part for part in map(json.loads, re.findall(r'^{"part".*', output, re.MULTILINE))}


def sum_by_part(stacks, names):
    return {name: sum(weight for stack, weight in stacks.items()
                      if not name or any(re.fullmatch(name, frame) for frame in stack)) for name in names}


def percent_off(ours, true):
    return 100 * (ours / true - 1)


def check_figure(trace, truth, figure, *flags):
    """The shares are of the whole run if the program knows that, and otherwise of the parts together."""
    true = {name: part[figure] for name, part in truth.items() if figure in part}
    ours = sum_by_part(folded(trace.path, "--weight", "event", "--group", "process", *flags), true)
    names = [name for name in true if name]
    sums = [sum(side[name] for name in names) for side in (ours, true)]
    assert names and all(sums), f"{figure}: {ours} where the truth is {true}\n{trace.describe()}"
    wholes = [side.get("", total) for side, total in zip((ours, true), sums)]
    shares = {name: (100 * ours[name] / wholes[0], 100 * true[name] / wholes[1]) for name in names}
    points = max(abs(found - right) for found, right in shares.values())
    totals = percent_off(*sums), percent_off(*wholes)
    table = ", ".join(f"{name} has {found:.1f}% for {right:.1f}%" for name, (found, right) in shares.items())
    detail = f"{figure}: {table}; their sum is {totals[0]:+.1f}% off, and the whole {totals[1]:+.1f}%\n{trace.log}"
    assert points <= SHARE_POINTS and max(totals) <= TOTAL_PERCENT, detail
    check_enough(100 + min(totals), 100 - TOTAL_PERCENT, detail)
    return f"{figure} {points:.1f} pt {max(totals, key=abs):+.1f}%"


def check_counts(trace, truth):
    """Each part is a row in the report's tables of waits."""
    text, worst = tperf("report", "-n", 0, trace.path).stdout, 0
    for name, part in truth.items():
        if "waits" not in part:
            continue
        rows = re.findall(rf"^ *[\d.]+% +[\d.]+ \S+ +(\d+) +{TIME} (?!.*run queue).* {name}  ", text, re.MULTILINE)
        assert rows, f"{name} has no count and mean\n{text}"
        _, mean, unit = max(rows, key=lambda row: int(row[0]))
        count, true_mean = sum(int(row[0]) for row in rows), part["waiting"] / part["waits"] / NANOSECONDS[unit]
        rounding = 0.5 / 10 ** len(mean.partition(".")[2])
        errors = abs(percent_off(count, part["waits"])), 100 * (abs(float(mean) - true_mean) - rounding) / true_mean
        assert max(errors) <= TOTAL_PERCENT, f"{name} had {part['waits']} waits of {true_mean:.2f} {unit}\n{text}"
        worst = max(worst, *errors)
    return f"counts and means {worst:.1f}%"


def check_cpu(trace, truth):
    return check_figure(trace, truth, "cpu")


def check_wall(trace, truth):
    results = [check_figure(trace, truth, "wall")]
    if any("cpu" in part for part in truth.values()):
        results.append(check_figure(trace, truth, "cpu", "-e", "on-cpu"))
    return ", ".join(results)


def check_off_cpu(trace, truth):
    return f"{check_figure(trace, truth, 'waiting')}, {check_counts(trace, truth)}"


def reasons_timers(folder, output):
    return {name: int(us) * 1000 for name, us in re.findall(r"^(on_\w+) (\d+)$", output, re.MULTILINE)}


def check_reasons(trace, truth):
    """The program's timers take in the run queue after each wait."""
    stacks, errors = folded(trace.path, "--group", "reason"), {}
    for function, reason in ("on_lock", "lock"), ("on_socket", "network"), ("on_timer", "sleep"):
        ours = sum(weight for stack, weight in stacks.items() if function in stack and stack[0] in (reason, "run queue"))
        errors[reason] = percent_off(ours, truth[function])
    detail = ", ".join(f"{reason} {error:+.1f}%" for reason, error in errors.items())
    assert max(map(abs, errors.values())) <= REASON_PERCENT, f"{detail}\n{trace.log}"
    return detail
