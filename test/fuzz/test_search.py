"""Each fuzzer, for ten minutes. Add a finding to test/fuzz/findings once it is mended."""

import os

from test.fuzz.seeds import SEEDS, fuzz
from test.rigs.cases import each


@each(**{name: name for name in SEEDS})
def test_no_finding(folder, name):
    return fuzz(folder, name, f"-max_total_time={os.environ.get('SECONDS_EACH', 600)}")
