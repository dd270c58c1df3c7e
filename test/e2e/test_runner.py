"""Which failures the runner repeats. No test can make the host stall us, so the stolen time is a fake."""

from unittest import mock

from test import run
from test.rigs import stalls
from test.rigs.cases import each


@each(in_no_stall=([0], ["FAIL"]), in_a_short_pause=([20], ["FAIL"]), in_one_stall=([100], ["void", "ok"]),
      in_a_stall_and_after_it=([100, 0], ["void", "FAIL"]), in_every_stall=([100] * 9, ["void", "void", "FAIL"]))
def test_a_failure(folder, stolen_in_each_failure, verdicts):
    stolen, left = [0], list(stolen_in_each_failure)

    def test(_):
        if left:
            stolen[0] += left.pop(0)
            raise AssertionError

    with mock.patch.object(stalls, "stolen_ms", stolen.copy):
        assert [outcome.verdict for outcome in run.run_function("test", test, 3)] == verdicts
