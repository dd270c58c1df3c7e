"""Writes traces whose every sample the test chooses, so that the right figures are known and do not vary."""

import time
from collections import defaultdict
from itertools import chain, repeat

from test.rigs.wire import field

START_NS, PERIOD_NS = 10**12, 10**6
ROLES = {"py": 3, "vm": 6}


def thread(name, *parts, pid=100, tid=100, process="app"):
    """Each part is a stack and a number of milliseconds, which follow each other. A stack of None is idle time.

    A stack is its frames from the outermost, with `;` between. A frame is a name, perhaps with `@FILE:LINE`.
    After `py!` it is a function of Python, and after `vm!` one of the interpreter.
    """
    stacks = chain.from_iterable(repeat(stack, count) for stack, count in parts)
    return (pid, process, tid, name), [(ms, stack) for ms, stack in enumerate(stacks) if stack]


class Definitions:
    """Gives out interned ids, and gathers what defines them."""

    def __init__(self, build_id):
        self.ids, self.data, self.build_id = defaultdict(dict), b"", build_id

    def add(self, table, body):
        if body not in self.ids[table]:
            self.ids[table][body] = len(self.ids[table]) + 1
            self.data += field(table, field(1, len(self.ids[table])) + body)
        return self.ids[table][body]

    def text(self, table, text):
        return self.add(table, field(2, text.encode()))

    def frame(self, text):
        kind, _, rest = text.rpartition("!")
        name, _, place = rest.partition("@")
        module = {"py": "/srv/app.py", "vm": "/usr/bin/python3"}.get(kind, "/srv/app")
        mapping = self.add(19, field(2, self.text(16, self.build_id)) + field(7, self.text(17, module)))
        file, _, line = place.rpartition(":")
        return self.add(6, field(2, self.text(5, name)) + field(3, mapping) + field(7, ROLES.get(kind, 0))
                        + (field(5, self.text(18, file)) + field(6, int(line)) if place else b""))

    def stack(self, text):
        return self.add(7, b"".join(field(2, self.frame(frame)) for frame in text.split(";")))


def packet(*fields):
    return field(1, field(10, 2) + b"".join(fields))


def write_trace(path, *threads, build_id="a" * 20):
    """It was recorded a moment after the files that the test has written."""
    definitions, names, samples = Definitions(build_id), b"", []
    for cpu, ((pid, process, tid, name), stacks) in enumerate(threads):
        names += field(1, field(1, pid) + field(3, process.encode()))
        names += field(2, field(1, tid) + field(2, name.encode()) + field(3, pid))
        ids = {stack: definitions.stack(stack) for stack in dict.fromkeys(stack for _, stack in stacks)}
        samples += [(ms, field(1, cpu) + field(2, pid) + field(3, tid) + field(4, ids[stack]) + field(6, count * PERIOD_NS))
                    for count, (ms, stack) in enumerate(stacks, 1)]
    clocks = b"".join(field(1, field(1, clock) + field(2, ns)) for clock, ns in ((1, time.time_ns()), (6, START_NS)))
    defaults = field(12, field(1, field(1, PERIOD_NS) + field(4, 1)))
    path.write_bytes(
        packet(field(6, clocks)) + packet(field(2, names))
        + packet(field(13, 1), field(87, 1), field(59, defaults), field(12, definitions.data))
        + b"".join(packet(field(8, START_NS + ms * PERIOD_NS + PERIOD_NS // 2), field(66, sample))
                   for ms, sample in sorted(samples)))
    return path.name
