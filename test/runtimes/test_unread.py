"""A runtime whose frames we do not read gets one line in the summary, and no advice that would not help."""

import re
from pathlib import Path

from test.rigs.cases import each, suites
from test.rigs.tperf import record

LUA = "while os.clock() < 0.5 do local sum = 0 for i = 1, 1e6 do sum = sum + i % 7 end end"
ERLANG = "erl", "-noshell", "-eval", "lists:sort([rand:uniform() || _ <- lists:seq(1, 300000)]), halt()."


@suites("oldest-newest", only=["Perl"])
@each(Perl=("Perl", "perl", "-e", "do { $sum += $_ % 7 for 1 .. 1e5 } while (times)[0] < 0.3"),
      Lua=("Lua", "lua5.4", "-e", LUA),
      LuaJIT=("LuaJIT", "luajit", "-e", LUA),
      PyPy=("PyPy", "pypy3", "-c", "import time\nwhile time.process_time() < 0.5: sum(i % 7 for i in range(10**6))"),
      Erlang=("Erlang's VM", *ERLANG))
def test_the_summary_names_it(folder, name, *command):
    log = record(folder, *command).log
    lines = re.findall(r"(\d+)% of this is in (.*?),", log)
    assert len(lines) == 1 and lines[0][1] == name and int(lines[0][0]) > 60, log


def test_erlang_with_its_map_gets_no_advice(folder):
    trace = record(folder, "env", "ERL_FLAGS=+JPperf true", *ERLANG)
    for pid in trace.pids:
        for name in f"perf-{pid}.map", f"jit-{pid}.dump":
            Path("/tmp", name).unlink(missing_ok=True)
    assert any(name.startswith("lists:") for stack in trace.stacks for name in stack), trace.describe()
    assert "does not read" not in trace.log, trace.log
