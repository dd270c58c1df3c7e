"""Collects what a sanitizer finds in any process of ours, also in one that is killed or has no stderr."""

import contextlib
import os
import re
import tempfile
from pathlib import Path
from typing import Iterator

VARIABLES = "ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"
FOLDER_PREFIX = "tperf-findings-"
# Every process that switches stacks gets this line, which is no finding.
NOTICE = re.compile(r"==\d+==WARNING: ASan doesn't fully support makecontext.*\n")


class Finding(Exception):
    """A sanitizer's reports."""


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """Fails if a process that the block starts has a finding. That goes before the block's own failure."""
    before = {name: os.environ.get(name, "") for name in VARIABLES}
    with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as folder:
        os.chmod(folder, 0o777)  # Some tests run us as another user.
        os.environ.update({name: f"{options} log_path={folder}/report" for name, options in before.items()})
        try:
            yield
        finally:
            os.environ.update(before)
            reports = "".join(path.read_text(errors="replace")[:6000] for path in sorted(Path(folder).iterdir()))
            reports = NOTICE.sub("", reports)
            if reports:
                raise Finding(reports)
