"""scenes.py SECONDS [SCENE]...: burns CPU under each kind of Python call.

Before it does, it prints the callers that Python itself sees, with their lines.
"""

import asyncio
import json
import os
import sys
import threading
import time

SECONDS = float(sys.argv[1])


def callers(frame):
    found = []
    while frame:
        found.append(f"{getattr(frame.f_code, 'co_qualname', frame.f_code.co_name)}:{frame.f_lineno}")
        frame = frame.f_back
    return found[::-1]


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def leaf(seconds=SECONDS):
    line = json.dumps(callers(sys._getframe(1)))
    with PRINTING:
        print(line, flush=True)
    burn(seconds)


PRINTING = threading.Lock()


class Parser:
    def __init__(self):
        leaf()

    def parse(self):
        return [leaf() for _ in range(1)]

    @property
    def size(self):
        leaf()


def methods():
    parser = Parser()
    parser.parse()
    return parser.size


def größe():
    函数()


def 函数():
    exec(compile("leaf()", "\U0001f40d.py", "exec"))


def through_c():
    sorted([1], key=lambda _: list(map(
        lambda _: leaf(),
        [1])))


def generators():
    def inner():
        yield leaf()
        yield leaf()

    def outer():
        yield from inner()

    for _ in outer():
        pass


def coroutines():
    async def fetch():
        await asyncio.sleep(0)
        leaf()

    async def handle():
        await asyncio.gather(fetch(), fetch())
        await fetch()

    asyncio.run(handle())


def threads():
    def first():
        leaf()

    def second():
        leaf()

    started = [threading.Thread(target=job) for job in (first, second)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def deep(depth=1000):
    return deep(depth - 1) if depth else leaf()


def reused():
    """Each function is freed before the next is made, which then gets its address."""
    def via_even(function):
        function()

    def via_odd(function):
        function()

    for number in range(100):
        names = {}
        exec(f"def made_{number % 2}(): leaf(SECONDS / 50)", globals(), names)
        (via_even, via_odd)[number % 2](names.popitem()[1])


def forks():
    if not os.fork():
        leaf()
        os._exit(0)
    os.wait()


def handles_error():
    try:
        raise KeyError
    except KeyError:
        leaf()


def greenlets():
    """They start at different depths of the thread's stack, whose frames then return."""
    import gevent

    def red():
        for _ in range(10):
            leaf(SECONDS / 5)
            gevent.sleep(0)

    def blue():
        for _ in range(10):
            sorted([1], key=lambda _: leaf(SECONDS / 5))
            gevent.sleep(0)

    def start(job, depth):
        if depth:
            return max([job], key=lambda job: start(job, depth - 1))
        jobs.append(gevent.spawn(job))
        gevent.sleep(0)

    jobs = []
    start(red, 5)
    start(blue, 0)
    leaf()
    gevent.joinall(jobs)


def hot_callers(turns=30_000):
    """A JIT has compiled both loops by the time that they call the leaf."""
    def inner(is_last):
        for turn in range(3):
            any(map(lambda turn: is_last and turn == 2 and leaf(), [turn]))

    for turn in range(turns):
        list(map(inner, [turn == turns - 1]))


def naps_with_no_robust_list():
    """musl gives the kernel none."""
    import ctypes

    def nap():
        assert not ctypes.CDLL(None).syscall({"x86_64": 273, "aarch64": 99}[os.uname().machine], None, ctypes.c_size_t(24))
        everybody.wait()
        time.sleep(SECONDS)

    def first():
        nap()

    def second():
        nap()

    everybody = threading.Barrier(3, lambda: print("ready", flush=True))
    for job in first, second:
        threading.Thread(target=job).start()
    nap()


def waits():
    print("ready", flush=True)
    time.sleep(SECONDS)


def leaks_in_a_greenlet():
    import gevent
    gevent.spawn(leaks).join()


def leaks_when_hot(turns=30_000):
    for turn in range(turns):
        sorted([turn == turns - 1], key=lambda is_last: is_last and leaks())


def leaks():
    leaks.kept = [
        bytearray(1 << 20) for _ in range(32)]
    os._exit(0)


sys.setrecursionlimit(2000)
for name in sys.argv[2:] or "methods größe through_c generators coroutines threads deep reused forks handles_error".split():
    globals()[name]()
