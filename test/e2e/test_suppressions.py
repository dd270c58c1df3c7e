"""Files of suppressions, as people write them."""

from test.rigs.cases import suites
from test.rigs.tperf import tperf
from test.rigs.workloads import program


@suites("default")
def test_comments_and_spellings(folder):
    tperf("heap", "-q", "--", program(folder, "-g", source="faults.cc"), "leak", cwd=folder)

    def report(text):
        (folder / "known.supp").write_text(text)
        return tperf("report", "--suppressions", "known.supp", cwd=folder)

    clean = report("leak:remember\n")
    assert "lose_buffer" in clean.stdout and "remember" not in clean.stdout and "warning" not in clean.stderr
    for text in ("leak:remember # a cache", "leak:remember\t#ours\r\n", "leak:remember# a cache",
                 "leak:remember  // a cache", "// Ours\nLeak : remember", "remember #1"):
        result = report(text)
        assert (result.stdout, result.stderr) == (clean.stdout, clean.stderr), text
    for pattern in "{lambda(int)#2}", "leak::remember", "remember;":
        result = report(f"lose_buffer\n{pattern} # It matches nothing.\n")
        assert f"1 of the 2 suppressions, of which the first is '{pattern}'" in result.stderr and "remember" in result.stdout
