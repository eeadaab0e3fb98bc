"""The board's pass or fail. make test-box runs the benchmark itself, from the bundle."""

import pytest

from flimcart_firmware.benchmark.run import Clocks, judge
from flimcart_firmware.benchmark.scripted_host import Received

GOOD = {"latencies_ms": [3.0] * 1000, "frames_searched": 250, "beams": 250, "calls": 1000}
SPENT = Clocks(wall_s=10, loop_s=3, process_s=8, frames=300, frames_dropped=0)


@pytest.mark.parametrize(
    ("received", "spent", "cores", "failure"),
    [
        ({}, {}, 2, None),
        ({}, {}, 1, "All threads"),
        ({}, {"loop_s": 6}, 4, "Processing loop"),
        ({}, {"frames_dropped": 6}, 2, "Video frames dropped"),
        ({"latencies_ms": [3.0] * 980 + [12.0] * 20}, {}, 2, "Last shot to host"),
        ({"calls": 0}, {}, 2, "Points with no call"),
        ({"beams": 0, "frames_searched": 0}, {}, 2, "Frames with no beam found"),
    ],
)
def test_each_shortfall_fails_its_own_row(received, spent, cores, failure):
    rows = judge(Received(**GOOD | received), SPENT._replace(**spent), cores)
    assert [row.name.partition(",")[0] for row in rows if not row.passed] == [failure] * bool(failure)
