"""32-bit processes under each kernel's vDSO, which enters the kernel in one way on AMD's CPUs and another on Intel's."""

from test.e2e.test_32_bit import SIGNALS
from test.rigs.cases import each
from test.rigs.guest import guest


@each(oldest=("oldest",), debian12=("debian12",), debian12_on_intel=("debian12", "Nehalem"), newest=("newest",))
def test_signals(folder, *machine):
    guest(*machine).record("-- known32 signals 500").check("main", *SIGNALS)
