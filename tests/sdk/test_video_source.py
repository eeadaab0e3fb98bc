import time

import numpy as np
import pytest

import flimcart
from support.live_cart import wait_for
from support.scenes import write_video


def test_a_file_loops_at_its_own_rate_and_a_slow_reader_gets_the_newest_frame(tmp_path):
    path = write_video(
        tmp_path / "a.mp4", (np.full((48, 64, 3), 25 * n, np.uint8) for n in range(10)), fps=100
    )
    started_ns = time.monotonic_ns()
    with flimcart.VideoSource(path) as video:
        wait_for(lambda: video.dropped >= 15)
        asked_ns = time.monotonic_ns()
        next(iter(video))
        frame, host_ns = next(iter(video))
    assert asked_ns - started_ns > 140e6
    assert frame.shape == (48, 64, 3)
    assert host_ns > started_ns + 140e6
    assert list(video) == []


@pytest.mark.parametrize(("name", "cause"), [("gone.mp4", "no such video"), ("text.mp4", "not a video")])
def test_a_bad_source_is_named_with_its_cause(tmp_path, name, cause):
    (tmp_path / "text.mp4").write_text("not a video")
    with pytest.raises(flimcart.FlimcartError, match=f"{name}: {cause}"):
        flimcart.VideoSource(tmp_path / name)
