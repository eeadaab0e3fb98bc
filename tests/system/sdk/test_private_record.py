"""A case with a withdrawn scope and a host that starts again, from the emulator to its report."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import cv2
import numpy as np

import flimcart
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.commands.case.report import report
from support.live_cart import QUICK, REAL_TIME

pytestmark = REAL_TIME

WHO = flimcart.Identity(patient_id="P-31415")


def name_band(frame):
    """Green, as no tissue is."""
    band = np.full_like(frame, (40, 200, 40))
    return cv2.putText(band, "NAME BAND", (20, len(frame) // 2), cv2.FONT_HERSHEY_SIMPLEX, 4, (0, 0, 0), 9)


def test_only_tissue_is_stored_and_the_report_follows_the_map_across_the_gaps(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    first = tmp_path / "first.flimrec"
    second = tmp_path / "second.flimrec"
    with Emulator(QUICK.model_copy(update={"camera": True})) as emulator, ThreadPoolExecutor(1) as operator:

        def watch(frames, shown=lambda frame: frame):
            for frame, host_ns in islice(video, frames):
                cart.recorder.add_frame(shown(frame), host_ns)
                live.update(shown(frame), host_ns)

        def do(command):
            done = operator.submit(command)
            while not done.done():
                watch(1)
            done.result()

        with flimcart.VideoSource(emulator.video_url) as video:
            with flimcart.connect(emulator.url, timeout_s=20) as cart, cart.record(first, identity=WHO):
                live = flimcart.LiveOverlay(cart)
                watch(5, name_band)
                do(cart.capture_background)
                do(cart.start_scan)
                watch(60)
                live.mark("deep margin", (640, 360))
                do(cart.stop_scan)
                watch(5)
                watch(15, name_band)
                watch(30)
                assert live.shown_share > 0.5
            with (
                flimcart.connect(emulator.url, case=flimcart.recorded_case(first)) as cart,
                cart.record(second),
            ):
                live = flimcart.LiveOverlay(cart)
                live.restore(first)
                watch(15)
                do(lambda: cart.start_scan(resume=True))
                watch(30)
                do(cart.stop_scan)

    with flimcart.Recording(first) as recording:
        frames = [recording.frame(number) for number in range(len(recording.frames_host_ns))]
        assert len(frames) > 80 and all(frame[..., 2].mean() > frame[..., 1].mean() for frame in frames)
        assert np.diff(recording.frames_host_ns).max() > 400e6
    shares = []
    flimcart.replay_case(first, lambda live, *_: shares.append(live.shown_share), afresh=True)
    assert shares[-1] > 0.5
    assert WHO.patient_id not in caplog.text

    for path in (first, second):
        report(path, tmp_path)
        told = json.loads((tmp_path / "report.json").read_text())
        assert [mark["text"] for mark in told["marks"]] == ["deep margin"]
        assert {"command", "finding"} <= {event["kind"] for event in told["timeline"]}
        (scan,) = told["scans"]
        assert scan["points"]["placed"] > 0.8 * scan["points"]["measured"]
