"""Where the tests find what they run."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RIGS = ROOT / "out/rigs"
WORKLOADS = ROOT / "test/workloads"
OUT = ROOT / "out/release"
GO = Path("/usr/lib/go-1.19")


def choose_build(folder: Path) -> None:
    """Must come before the tests are imported. It also clears what would change their results."""
    global OUT
    OUT = folder.resolve()
    for name in list(os.environ):
        if name.startswith(("SUDO_", "DEBUGINFOD_", "PERFETTO_", "SSH_")):
            del os.environ[name]


def perfetto_program(name: str) -> Path:
    return Path(shutil.which(name) or RIGS / "bin" / name)
