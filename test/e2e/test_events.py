"""The events that can be sampled, and what their counts mean."""

from test.rigs.tperf import tperf


def test_a_hardware_event_may_have_its_name_in_libpfm(folder):
    """Without a PMU the kernel refuses the event, which is not the same as refusing its name."""
    known, unknown = (tperf("record", "-o", folder / "out", "-e", name, "--", "true", check=False)
                      for name in ("L1-dcache-load-misses", "L9-dcache-load-misses"))
    assert known.returncode == 0 or (known.returncode == 1 and "PMU lacks" in known.stderr), known.stderr
    assert unknown.returncode == 2 and "there is no event" in unknown.stderr
