"""Varied work for the interpreter, for so many seconds of CPU time."""

import ast
import difflib
import inspect
import pickle
import re
import sys
import time

text = inspect.getsource(difflib)
while time.process_time() < float(sys.argv[1]):
    tree = pickle.loads(pickle.dumps(ast.parse(text)))
    words = re.split(r"\W+", ast.unparse(tree))
    difflib.get_close_matches("sequence", sorted(set(words), key=str.lower))
