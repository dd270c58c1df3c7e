"""libraries.py JOB SECONDS: keeps Python's own libraries, or the highlighter that pip has, busy with real input.

With 0 seconds, it prints each pair of a caller and a callee that Python's own hook sees, and the generators among them."""

import argparse
import ast
import difflib
import gc
import inspect
import json
import os
import pydoc
import sys
import time

from pip._vendor.pygments.lexers.python import PythonLexer

SOURCES = [inspect.getsource(module) for module in (argparse, difflib, pydoc)]


def compare():
    for source in SOURCES:
        rewritten = ast.unparse(ast.parse(source))
        list(difflib.ndiff(source.splitlines()[:700], rewritten.splitlines()[:500]))


def highlight():
    for source in SOURCES:
        list(PythonLexer().get_tokens(source))


def print_calls(job):
    calls = set()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.add((frame.f_back.f_code, frame.f_code)))
    for _ in range(2):
        job()
    sys.setprofile(None)
    names = {code: f"{os.path.basename(code.co_filename)}:{code.co_qualname}" for call in calls for code in call}
    print(json.dumps({"calls": [[names[code] for code in call] for call in calls],
                      "generators": [name for code, name in names.items() if code.co_flags & inspect.CO_GENERATOR]}))


def work(job, seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        job()


gc.disable()  # A collection could run a finalizer under any caller.
if float(sys.argv[2]):
    work(globals()[sys.argv[1]], float(sys.argv[2]))
else:
    print_calls(globals()[sys.argv[1]])
