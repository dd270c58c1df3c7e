"""For -X perf: a worker, forked by a worker, under callers from before each fork."""

import os
import sys
import time


def work():
    print("ready", flush=True)
    while time.process_time() < float(sys.argv[1]):
        sum(i * i for i in range(20000))


def wait_for_worker():
    os.wait()


def start(target):
    if not os.fork():
        target()
        os._exit(0)
    wait_for_worker()


def in_child():
    start(work)


def in_parent():
    start(in_child)


in_parent()
