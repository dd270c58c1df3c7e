"""pauses.py SECONDS: spins under a few calls, and prints the share of the time for which it was held up."""

import sys
import time


def spin(seconds):
    start = last = time.perf_counter()
    held_up = 0
    while last < start + seconds:
        now = time.perf_counter()
        if now - last > 2e-6:
            held_up += now - last
        last = now
    return held_up / seconds


def step(number, seconds):
    return STEPS[number + 1](number + 1, seconds) if number + 1 < len(STEPS) else spin(seconds)


# Ten functions, each with code of its own.
STEPS = [type(step)(step.__code__.replace(co_name=f"step{number}"), globals()) for number in range(10)]
spin(0.3)
print(step(0, float(sys.argv[1])))
