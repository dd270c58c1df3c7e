"""Fails if code outside the folder of runtimes names one: python3 -m test.lint.runtime_names [SOURCE_FOLDER]

Identifiers, includes and strings count. Comments, help texts and unit tests do not."""

import re
import sys
from pathlib import Path
from typing import Iterator

RUNTIMES = "profiling/runtimes"
# Beside the folders of list.h, and the languages that those give.
OTHER_NAMES = "cpython", "jvm", "jdk", "goroutine", "nodejs", "libnode", "coreclr"
# Node is also a part of a tree, so only these spellings count, and only in a string.
NODE = re.compile(r'\bNode\b|\bNODE_[A-Z]|\bnode(?::|_modules)|"\.?node"')
GO_AS_A_VERB = re.compile(r"let go|go (?:on|back|round|to|up|down)\b")
HELP = re.compile(r"(?:help(?:\[\])?\s*=|#define \w*HELP\b)", re.IGNORECASE)
TOKEN = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`]*`|#[ ][^\n]*|"""
                   r"#define \w+|\w+(?:\[\])?\s*=|\w+|;|(?<!\\)\n(?=[^\s\"])", re.DOTALL)


def list_names(source: Path) -> set[str]:
    folders = re.findall(r"\bRUNTIME\(([a-z0-9]+)\)", (source / RUNTIMES / "list.h").read_text())
    languages = [language for folder in folders
                 for language in re.findall(r'\.language = "(.*)"', (source / RUNTIMES / folder / "runtime.c").read_text())]
    return {name.lower() for name in (*folders, *languages, *OTHER_NAMES) if name.isalnum()}


def names_one(token: str, names: set[str]) -> bool:
    is_string = token[0] in "\"'`"
    if is_string and (NODE.search(token) or re.search(r"\bGo\b|[./]go\b|\.NET\b", token)):
        return True
    words = GO_AS_A_VERB.sub("", " ".join(re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*", token)).lower()).split()
    return any(name in token.lower() if len(name) > 2 else name in words and not (is_string and name == "go")
               for name in names)


def find_in_text(text: str, names: set[str]) -> Iterator[tuple[int, str]]:
    """A help text lasts until its statement or its macro ends."""
    is_in_help = False
    for match in TOKEN.finditer(text):
        token = match[0]
        is_in_help = bool(HELP.search(token)) or (is_in_help and token not in (";", "\n"))
        if not token.startswith(("//", "/*", "# ")) and not (is_in_help and token[0] == '"') and names_one(token, names):
            yield text.count("\n", 0, match.start()) + 1, token


def find_all(source: Path) -> Iterator[str]:
    names = list_names(source)
    for path in sorted(source.rglob("*")):
        if path.suffix in (".c", ".h", ".js", ".gn") and not path.stem.endswith("_unittest") \
                and not path.is_relative_to(source / RUNTIMES):
            for line, token in find_in_text(path.read_text(), names):
                yield f"{path}:{line}: {token} names a runtime; move this behind {RUNTIMES}/runtime.h"


if __name__ == "__main__":
    sys.exit("\n".join(find_all(Path(sys.argv[1] if sys.argv[1:] else "src"))) or None)
