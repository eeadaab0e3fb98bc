"""What a running case costs: a host's frames, and the firmware's points.

Each measurement runs in a process of its own, and imports its libraries there.
"""

from collections.abc import Iterator
from pathlib import Path

from flimcart_tools.bench.speed.figures import Figure, Row
from flimcart_tools.bench.speed.inputs import Given
from flimcart_tools.bench.speed.processes import in_own_process

_FULL_HD = (1920, 1080)
_UHD = (3840, 2160)
_BOX_S = 20.0
_DAQP_POINTS = 600


def measure_frames(given: Given, scratch: Path) -> Iterator[Figure]:
    """`update` and `layer` in the middle of a scan, in mono and in stereo, and at the end of a long case."""
    mono = in_own_process(_mono_cost, given.clip)
    blend = f"a blend is {mono['blend_ms']:.2f} ms"
    yield Figure(Row.FRAME_MEAN, mono["frame_blends_mean"], blend)
    yield Figure(Row.FRAME_P99, mono["frame_blends_p99"], blend)
    for row, size in ((Row.STEREO_LATE, _FULL_HD), (Row.STEREO_4K_LATE, _UHD)):
        stereo = in_own_process(_stereo_cost, given.clip, size)
        yield Figure(row, 100 * stereo["stereo_late_share"], f"mean {stereo['stereo_ms_mean']:.1f} ms")
    case = in_own_process(_long_case_cost, given.clip)
    yield Figure(Row.CASE_MEMORY, case["long_case_memory_ratio"], "")
    yield Figure(Row.CASE_FRAME, case["long_case_time_ratio"], "")


def measure_firmware(given: Given, scratch: Path) -> Iterator[Figure]:
    """All of the firmware's threads in a scan on the emulator, against a general solver."""
    box_us, daqp_us = in_own_process(_box_and_daqp_us)
    yield Figure(Row.FIRMWARE, box_us / daqp_us, f"{box_us:.0f} µs, {daqp_us:.0f} µs")


def _mono_cost(clip: Path | None) -> dict[str, float]:
    from flimcart_tools.bench.benchmarks.frame_cost import measure_cost
    from flimcart_tools.simulation.video.footage import Footage

    return measure_cost(Footage(clip, motion=1))


def _stereo_cost(clip: Path | None, size: tuple[int, int]) -> dict[str, float]:
    from flimcart_tools.bench.benchmarks.frame_cost import measure_stereo
    from flimcart_tools.simulation.video.footage import Footage

    return measure_stereo(Footage(clip, motion=1), size=size)


def _long_case_cost(clip: Path | None) -> dict[str, float]:
    from flimcart_tools.bench.benchmarks.frame_cost import measure_long_case
    from flimcart_tools.simulation.video.footage import Footage

    return measure_long_case(Footage(clip, motion=1))


def _box_and_daqp_us() -> tuple[float, float]:
    from flimcart_tools.bench.benchmarks.kernel import measure_speed
    from flimcart_tools.bench.benchmarks.whole_box import measure_box
    from flimcart_tools.simulation.detectors import parametric_calibration

    kernel = measure_speed(parametric_calibration(), _DAQP_POINTS)
    return measure_box(_BOX_S).cpu_us, float(kernel["daqp_three_solves_us"])
