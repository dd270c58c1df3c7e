"""Varied work for the interpreter, for so many seconds of CPU time or, if given, so many rounds."""

import ast
import difflib
import inspect
import pickle
import re
import sys
import time

text = inspect.getsource(difflib)
for _ in range(int(sys.argv[2]) if sys.argv[2:] else sys.maxsize):
    if time.process_time() > float(sys.argv[1]):
        break
    tree = pickle.loads(pickle.dumps(ast.parse(text)))
    words = re.split(r"\W+", ast.unparse(tree))
    difflib.get_close_matches("sequence", sorted(set(words), key=str.lower))
