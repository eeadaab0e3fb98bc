import time
from types import SimpleNamespace

import pytest

from flimcart import clock


def test_where_the_monotonic_clock_is_coarse_host_ns_is_fine_and_on_the_same_scale(monkeypatch):
    """As on Windows before Python 3.13, whose two clocks also have different origins."""
    true_ns = time.monotonic_ns
    tick_ns = 15_625_000
    windows = SimpleNamespace(
        get_clock_info=lambda name: SimpleNamespace(resolution=tick_ns / 1e9),
        monotonic_ns=lambda: true_ns() // tick_ns * tick_ns,
        perf_counter_ns=lambda: true_ns() - 10**15,
    )
    monkeypatch.setattr(clock, "time", windows)
    now_ns = clock._fine_clock()
    assert len({now_ns() for _ in range(100)}) > 50
    assert now_ns() == pytest.approx(true_ns(), abs=0.5e9)


def test_elsewhere_it_is_the_monotonic_clock():
    assert time.monotonic_ns() <= clock.now_ns() <= time.monotonic_ns()
