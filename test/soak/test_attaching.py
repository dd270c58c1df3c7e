"""A thousand attaches of the heap profiler, with kills at random moments."""

from test.e2e.test_heap_attach import check_kills_in_first_attaches, check_many_attaches


def test_to_one_process(folder):
    check_many_attaches(folder, "busy", 1000)


def test_each_to_a_new_process(folder):
    check_kills_in_first_attaches(folder, 1000)
