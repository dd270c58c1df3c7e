"""Our traces in the real Perfetto UI, opened by tperf open. Screenshots go to the build's folder."""

import json
import os

from test.rigs import paths
from test.rigs.cases import each
from test.rigs.processes import run
from test.rigs.tperf import tperf
from test.rigs.workloads import python_command


@each(demo=("demo", ("record", "--no-inline", "--", paths.OUT / "demo"), "count_by_searching"),
      python=("python", ("record", "--no-inline", "--", *python_command(1)), "_PyEval_EvalFrameDefault"),
      heap=("heap", ("heap", "--no-inline", "--", "/usr/bin/python3", "-c",
                     "import json, os; kept = json.loads(str([[7.5] * 9] * 99999)); os._exit(0)"), "Py_RunMain"))
def test_the_flame_graph(folder, name, arguments, function):
    tperf(*arguments, cwd=folder, env={**os.environ, "PYTHONMALLOC": "malloc"})
    seen = json.loads(run("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", "node",
                          paths.ROOT / "test/ui/perfetto.js", paths.OUT / "tperf", folder / "tperf.pftrace",
                          paths.OUT / f"ui-{name}.png").stdout)
    assert {"_start", function} <= set(seen["drawn"]) and seen["openStatus"] == 0, seen
