"""hands_over.py SECONDS STEP...: uses the CPU in functions that are named after the steps, and prints for how long."""

import ctypes
import os
import subprocess
import sys
import threading
import time

SECONDS = float(sys.argv[1])


def burn(name):
    start = time.thread_time()
    while time.thread_time() < start + SECONDS:
        sum(range(20000))
    print("burnt", name, time.thread_time() - start, flush=True)


def work():
    burn("work")


def in_child():
    burn("in_child")


def forks():
    if not os.fork():
        in_child()
        os._exit(0)
    os.wait()


def in_thread():
    burn("in_thread")


def threads():
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()


def sleeps():
    start = time.monotonic()
    time.sleep(SECONDS)
    print("burnt sleeps", time.monotonic() - start, flush=True)


def hides():
    ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE


def hidden():
    burn("hidden")


def runs():
    subprocess.run(steps, check=True)
    steps.clear()


def becomes():
    os.execv(steps[0], steps)


def kills_tracer():
    """For a tracer that is a child of our parent, or that parent itself."""
    parent = os.getppid()
    with open(f"/proc/{parent}/task/{parent}/children") as children:
        family = [parent, *map(int, children.read().split())]
    for pid in family:
        with open(f"/proc/{pid}/comm") as name:
            if name.read() == "tracer\n":
                os.kill(pid, 9)


steps = sys.argv[2:]
while steps:
    globals()[steps.pop(0)]()
