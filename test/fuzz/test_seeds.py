"""Each fuzzer's seeds and past findings, and a short search from them with a fixed seed."""

from test.fuzz.seeds import SEEDS, fuzz
from test.rigs.cases import each


@each(**{name: name for name in SEEDS})
def test_replay(folder, name):
    return fuzz(folder, name, "-seed=1", "-runs=2000")
