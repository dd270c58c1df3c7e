"""Where the tests find what they run."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RIGS = ROOT / "out/rigs"
NODE_PROGRAMS = RIGS / "node-programs/node_modules"
WORKLOADS = ROOT / "test/workloads"
OUT = ROOT / "out/release"
GO = Path("/usr/lib/go").resolve()
PYTHON_LIBRARY = Path("/usr/bin/python3").resolve().name  # For the linker.
NEWEST_GO = RIGS / "go1.26/go"


def choose_build(folder: Path) -> None:
    """Must come before the tests are imported."""
    global OUT
    OUT = folder.resolve()


def perfetto_program(name: str) -> Path:
    """A copy that the host has installed may be of any age."""
    return RIGS / "bin" / name
