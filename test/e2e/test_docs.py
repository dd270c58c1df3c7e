"""The links of the docs, and the commands of the guide."""

import os
import re
import shutil

from test.rigs import paths
from test.rigs.cases import each, suites
from test.rigs.processes import running

PAGES = [page for pattern in ("*.md", "docs/**/*.md", "src/**/*.md", "test/**/*.md") for page in paths.ROOT.glob(pattern)]
EXAMPLES = paths.ROOT / "examples"


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def anchors_in(page):
    return {anchor_of(heading) for heading in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)}


@suites("default")
def test_links_lead_somewhere(folder):
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([^:#)]*)#?([^:)]*)\)", page.read_text())]
    broken = []
    for page, name, anchor in links:
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(f"{page.relative_to(paths.ROOT)}: {name}#{anchor}")
    assert links and not broken, broken


def steps_in(section):
    """Each command of a section of the guide, with the lines of output that it shows."""
    blocks = "".join(re.findall(r"^```console\n(.*?)^```", section, re.MULTILINE | re.DOTALL))
    steps = [step.splitlines() for step in re.split(r"^\$ ", blocks, flags=re.MULTILINE)[1:]]
    return [(command, shown) for command, *shown in steps]


def lasting_parts(line):
    """What every run prints of a line: the examples' own names and places, and all of a line that has no figure."""
    if not re.search(r"\d|…", line):
        return [line]
    sources = "".join(path.read_text() for path in EXAMPLES.iterdir() if path.suffix != ".txtpb")
    names = [name for name in re.findall(r"\b[a-z]+[_A-Z]\w+", line) if f"{name}(" in sources]
    return names + re.findall(r"\w+\.\w+:\d+|Deadlock:|stripped\+0x|added names", line)


INTRODUCTION, *SECTIONS = (paths.ROOT / "docs/guide.md").read_text().split("\n## ")


@each(**{anchor_of(section.partition("\n")[0]).replace("-", "_"): section for section in SECTIONS})
def test_the_guide(folder, section):
    copy = shutil.copytree(EXAMPLES, folder / "examples")
    steps = steps_in(INTRODUCTION) + steps_in(section)
    assert any(shown for _, shown in steps)
    script = "".join(f"{{ {command}\n}} >../{number}.txt 2>&1 || exit {number + 1}\n"
                     for number, (command, _) in enumerate(steps))
    environment = {**os.environ, "PATH": f"{paths.OUT}:{paths.GO}/bin:/usr/bin:{os.environ['PATH']}",
                   "GOCACHE": str(paths.ROOT / f"out/go-cache-{os.getuid()}")}
    with running("bash", "-o", "pipefail", "-c", f"trap 'kill $! 2>&-' EXIT\n{script}", cwd=copy, env=environment) as shell:
        status = shell.wait(180)
    for number, (command, shown) in enumerate(steps):
        output = (folder / f"{number}.txt").read_text()
        missing = [part for line in shown for part in lasting_parts(line) if part not in output]
        assert status != number + 1 and not missing, f"{command} failed, or lacks {missing}:\n{output}"
