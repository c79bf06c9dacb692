import psutil
import pytest

from benchmarks.processes import memory_of
from benchmarks.sizing import Use, each_stream, needed


def test_the_arithmetic_of_the_sizing_page():
    idle = Use(cores=0.1, memory=1000)
    stream = each_stream(Use(cores=0.35, memory=1800), idle, 400)
    assert needed(idle, stream, 10_000) == (13, pytest.approx((7.55, 33_000)))


def test_memory_rises_by_what_a_process_holds():
    before = memory_of([psutil.Process()])
    held = b"x" * 2**26
    assert memory_of([psutil.Process()]) - before == pytest.approx(len(held), rel=0.2)
