"""Two Python functions, for -X perf."""

import time


def hot_inner():
    return sum(i * i for i in range(20000))


def hot_outer():
    while time.process_time() < 0.6:
        hot_inner()


hot_outer()
