"""Prints its own stack, and then reads the standard input from that very place."""

import os
import sys


def report():
    frame, stack = sys._getframe(1), []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        stack.insert(0, f"{name} {os.path.basename(code.co_filename)}:{frame.f_lineno}")
        frame = frame.f_back
    print("\t".join(["expected", *stack]), flush=True)
    return 0


class Größe:
    def __init__(self, depth):
        self.value = Größe(depth - 1) if depth else sum(map(through_c, [0]))


def through_c(_):
    return next(生成())


def 生成():
    yield len(os.read(report(), 1))


Größe(3)
