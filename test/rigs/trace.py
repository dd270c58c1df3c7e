"""A trace as Perfetto's own trace processor reads it."""

import functools
import weakref
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from test.rigs.processor import processor
from test.rigs.stalls import TooFewSamples, check_enough

Stack = tuple[str, ...]  # Outermost first. A frame with no name is "?".

# Not missed_by_timer: it holds a ring's losses too, until the kernel has announced them.
RISING_TOTALS = "read", "written", "skipped", "out_of_scope", "lost_by_kernel", "lost_process_records", "throttled_ns"
# The importer's problems that only say that a ring or a queue was full.
LOSSES = {"perf_cpu_lost_records", "perf_samples_skipped_dataloss"}


def has_run(stack: Stack, path: Stack) -> bool:
    """Whether the names follow each other in the stack. "..." stands for any number of frames."""
    at = 0
    for part in "\0".join(path).split("\0...\0") if path else []:
        names = tuple(part.split("\0"))
        at = next((i + len(names) for i in range(at, len(stack)) if stack[i:i + len(names)] == names), -1)
        if at < 0:
            return False
    return True


def is_marker(name: str) -> bool:
    return name in ("[truncated]", "[stack not resident]", "[exec]") or name.startswith("[unwind failed")


class Totals(NamedTuple):
    track: int  # Each instance has its own.
    figures: dict[str, int]


class Trace:
    def __init__(self, path: Path, log: str = "") -> None:
        self.path = path
        self.log = log  # What the profiler printed.
        self.id = processor().load(path)
        weakref.finalize(self, processor().closed.append, self.id)

    def rows(self, sql: str) -> list[list[Any]]:
        return processor().ask(id=self.id, sql=sql)

    def column(self, sql: str) -> list[Any]:
        return [row[0] for row in self.rows(sql)]

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    @functools.cached_property
    def callsites(self) -> dict[int | None, Stack]:
        """With the inlined functions and late names that the trace adds to its frames."""
        added: dict[int, Stack] = {}
        for group, name in self.rows("select symbol_set_id, name from stack_profile_symbol order by id desc"):
            added[group] = added.get(group, ()) + (name or "?",)
        stacks: dict[int | None, Stack] = {None: ()}
        for site, parent, name, group in self.rows(
                "select c.id, c.parent_id, f.name, f.symbol_set_id from stack_profile_callsite c "
                "join stack_profile_frame f on f.id = c.frame_id order by c.depth"):
            stacks[site] = stacks[parent] + added.get(group, (name or "?",))
        return stacks

    def stacks_where(self, condition: str) -> Counter[Stack]:
        stacks: Counter[Stack] = Counter()
        for site, count in self.rows("select callsite_id, count(*) from perf_sample join thread using (utid) "
                                     f"where callsite_id is not null and {condition} group by 1"):
            stacks[self.callsites[site]] += count
        return stacks

    @functools.cached_property
    def stacks(self) -> Counter[Stack]:
        return self.stacks_where("true")

    @property
    def samples(self) -> int:
        return self.stacks.total()

    @property
    def problems(self) -> dict[str, int]:
        """The importer's statistics of errors and loss."""
        return {name: count for name, count in self.rows(
            "select name, sum(value) from stats where severity != 'info' and value > 0 group by 1")}

    @property
    def notes(self) -> str:
        return "\n".join(self.column("select name from slice where name != 'sample totals' and name not glob 'capture: *' "
                                     "and category is not 'tracepoint'"))

    @property
    def captures(self) -> list[str]:
        """For each instance that copies stacks: "bpf", or "perf" and why."""
        return self.column("select substr(name, length('capture: ') + 1) from slice where name glob 'capture: *'")

    @property
    def pids(self) -> set[int]:
        return set(self.column("select distinct pid from perf_sample join thread using (utid) "
                               "join process using (upid) where callsite_id is not null"))

    @functools.cached_property
    def all_totals(self) -> list[Totals]:
        """Those of each flush and stop, in order."""
        events: dict[int, Totals] = {}
        for event, track, key, value in self.rows(
                "select s.id, track_id, key, int_value from slice s join args using (arg_set_id) "
                "where s.name = 'sample totals' and key like 'debug.%' order by ts, s.id"):
            events.setdefault(event, Totals(track, {})).figures[key.removeprefix("debug.")] = value
        return list(events.values())

    @property
    def totals(self) -> dict[str, int]:
        """The last totals in the trace."""
        return self.all_totals[-1].figures if self.all_totals else {}

    def count(self, *path: str) -> int:
        return sum(count for stack, count in self.stacks.items() if has_run(stack, path))

    def describe(self, stacks: Counter[Stack] | None = None) -> str:
        lines = [f"{count} {';'.join(stack)[-400:]}" for stack, count in (stacks or self.stacks).most_common(8)]
        return "\n".join([f"{self.samples} samples, {self.problems}", *lines, self.notes])

    def check(self, *path: str, at_least: int = 50, root: str = "_start") -> None:
        """Every sample in the path's last function has that path and is whole, and nothing was lost."""
        wrong = Counter({stack: count for stack, count in self.stacks.items()
                         if path[-1] in stack and not (has_run(stack, path) and root in (stack[0], ""))})
        cut = {stack for stack in wrong if stack[0] == "[stack not resident]" and stack[1:] == path[1 - len(stack):]}
        assert wrong.keys() <= cut and len(cut) <= 1, self.describe(wrong)
        if cut:
            raise TooFewSamples(self.describe(wrong))
        self.check_nothing_lost()
        self.check_count(*path, at_least=at_least)

    def check_nothing_lost(self) -> None:
        assert self.problems.keys() <= LOSSES, self.describe()
        if self.problems:
            raise TooFewSamples(self.describe())

    def check_count(self, *path: str, at_least: float) -> None:
        """So many samples have the path. Those that are there with another stack were not lost to a stall."""
        count = self.count(*path)
        if count >= at_least:
            return
        broken = sum(number for stack, number in self.stacks.items() if is_marker(stack[0]) and not has_run(stack, path))
        astray = broken if count else self.samples
        assert count + astray < at_least, f"{count} of at least {at_least:g}\n{self.describe()}"
        check_enough(count, at_least, self.describe())

    def check_share(self, *path: str, share: float, at_least: float) -> None:
        """Over that share of all samples have the path, and the share is so many."""
        assert self.count(*path) > share * self.samples or not self.samples, self.describe()
        check_enough(share * self.samples, at_least, self.describe())

    def check_totals(self, due: float | None = None) -> None:
        """The totals balance at every flush and at the stop, and never fall.

        `due` is the number of samples that the CPU time in scope should have given."""
        assert self.all_totals, self.describe()
        latest: dict[int, dict[str, int]] = {}
        for track, now in self.all_totals:
            assert now["read"] == now["written"] + now["skipped"] + now["out_of_scope"], now
            before = latest.get(track, now)
            assert all(now[key] >= before[key] for key in RISING_TOTALS), (before, now)
            latest[track] = now
        if due is not None:
            last = self.totals
            kept = last["written"] + last["skipped"]
            assert kept <= 1.25 * due + 20, (due, last)
            check_enough(kept + last["lost_by_kernel"], 0.85 * due, last)
