"""timed.py MODE SECONDS: work and waits that time themselves. It prints what test/truth/judge.py reads."""

import collections
import json
import os
import random
import re
import select
import subprocess
import sys
import threading
import time

SECONDS = float(sys.argv[2])
RECORDS = [{"id": number, "name": f"item {number}", "tags": ["a", "b"]} for number in range(300)]
TEXT = json.dumps(RECORDS)
parts = collections.defaultdict(collections.Counter)


def run(function, *arguments, is_a_wait=False):
    cpu, wall = time.thread_time_ns(), time.monotonic_ns()
    function(*arguments)
    wall, cpu = time.monotonic_ns() - wall, time.thread_time_ns() - cpu
    parts[function.__name__].update(cpu=cpu, wall=wall, **{"waits": 1, "waiting": wall - cpu} if is_a_wait else {})


def count_primes(rounds):
    for _ in range(rounds):
        sum(all(number % factor for factor in range(2, 20)) for number in range(2000))


def convert(rounds):
    for _ in range(rounds):
        json.loads(json.dumps(RECORDS))


def find_words(rounds):
    for _ in range(rounds):
        re.sub(r"\w+ \d+", lambda match: match[0].upper(), TEXT)


def list_folder(rounds):
    for _ in range(rounds):
        [entry.stat() for entry in os.scandir(os.path.dirname(os.__file__))]


def nap(seconds):
    time.sleep(seconds)


def poll(seconds):
    select.select([], [], [], seconds)


def repeat(*functions):
    while time.process_time() < SECONDS:
        for function in functions:
            run(function, random.randint(1, 8))


def mixed():
    repeat(count_primes, convert, find_words, list_folder)


def threads():
    """They take the interpreter's lock from each other."""
    others = [threading.Thread(target=repeat, args=[function]) for function in (convert, find_words)]
    for thread in others:
        thread.start()
    repeat(count_primes)
    for thread in others:
        thread.join()


def waits():
    for function, seconds in (nap, 0.003), (poll, 0.04):
        end = time.monotonic() + SECONDS / 2
        while time.monotonic() < end:
            run(function, seconds * random.uniform(0.75, 1.25), is_a_wait=True)


def commands():
    """Each further argument is the pattern of some programs' names, and a command. The kernel times those."""
    for names, command in zip(sys.argv[3::2], sys.argv[4::2]):
        while parts[names]["cpu"] < SECONDS * 1e9:
            _, status, usage = os.wait4(subprocess.Popen(command.split(), stdout=subprocess.DEVNULL).pid, 0)
            assert not status, command
            parts[names]["cpu"] += round((usage.ru_utime + usage.ru_stime) * 1e9)


globals()[sys.argv[1]]()
parts[""]["cpu"] = time.process_time_ns() + round(sum(os.times()[2:4]) * 1e9)
for name, figures in parts.items():
    print(json.dumps({"part": name, **figures}))
