"""What the SDK's calls cost in processor time, each on a small and a large simulated input.

python -m flimcart_tools.bench.benchmarks.sdk_calls
"""

import math
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

import flimcart
from flimcart.recording.layout import PREFIX, Entry, Kind, encode_chunk, encode_messages
from flimcart.recording.reader import SAMPLE_PATH
from flimcart.recording.scans import recorded_scans
from flimcart_protocol import codec
from flimcart_protocol.framing import Deframer, encode_frame
from flimcart_protocol.messages import Beam, Measurement
from flimcart_tools.files.output import print_table

SCANS_S = (10, 600)
FRAME_SIZES = ((1280, 720), (3840, 2160))

_POINTS_PER_S = 120
_POINTS_PER_FRAME = 4
_POINTS_PER_CHUNK = 24  # as the recorder writes them, five times a second
_FRAMES = 30
_FRAME_NS = 33_333_333

Cost = tuple[str, float]  # what was timed, with its unit; and the time in that unit


def main() -> None:
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        by_length = [dict(_message_costs(Path(folder, f"{each}.flimrec"), each)) for each in SCANS_S]
        by_size = [dict(_frame_costs(Path(folder, f"{each}.flimrec"), each)) for each in FRAME_SIZES]
    _print("A scan of", [f"{seconds} s" for seconds in SCANS_S], by_length)
    _print("Frames of", [f"{height}p" for _, height in FRAME_SIZES], by_size)


def _print(title: str, inputs: list[str], costs: list[dict[str, float]]) -> None:
    rows = [(name, *(f"{each[name]:.3g}" for each in costs)) for name in costs[0]]
    print_table("Processor time, on simulated input", [(title, *inputs), *rows])


def _cpu_s(work: Callable[[], object]) -> float:
    began_s = time.process_time()
    work()
    return time.process_time() - began_s


def _message_costs(path: Path, seconds: int) -> Iterator[Cost]:
    points = seconds * _POINTS_PER_S
    entries = _write_scan(path, points)
    wire = [encode_frame(1, 0, codec.pack(message)) for message, _ in entries]
    url = f"replay:{path}"

    def decode() -> None:
        deframer = Deframer()
        for data in wire:
            for frame in deframer.feed(data):
                codec.unpack(frame.payload)

    def take_points() -> None:
        with flimcart.connect(url, speed=math.inf) as cart:
            for _ in cart.points():
                pass

    def poll() -> None:
        with flimcart.connect(url, speed=math.inf) as cart:
            while cart.poll():
                pass

    def skip_the_scan() -> None:
        with flimcart.connect(url, speed=math.inf) as cart:
            cart.start_scan()
            cart.stop_scan()

    def list_scans() -> None:
        with flimcart.Recording(path) as recording:
            recorded_scans(recording)

    yield "decode from the wire (µs a point)", 1e6 * _cpu_s(decode) / points
    yield "open the recording (ms)", 1e3 * _cpu_s(lambda: flimcart.Recording(path).close())
    yield "list its scans (µs a point)", 1e6 * _cpu_s(list_scans) / points
    yield "replay with points() (µs a point)", 1e6 * _cpu_s(take_points) / points
    yield "replay with poll() (µs a point)", 1e6 * _cpu_s(poll) / points
    yield "skip the scan (µs a point)", 1e6 * _cpu_s(skip_the_scan) / points


def _write_scan(path: Path, points: int) -> list[Entry]:
    """Write a recording of the sample's points repeated, with beams and statuses. Returns its messages."""
    with flimcart.Recording(SAMPLE_PATH) as sample:
        (scan,) = recorded_scans(sample).values()
        measured = [message for message, _ in sample.messages(Measurement)]
        welcome = replace(sample.info, status=scan.status)
        opening = encode_messages([(sample.opening, 0), (welcome, 0)])
    entries: list[Entry] = []
    with path.open("wb") as file:
        file.write(PREFIX + encode_chunk(Kind.OPENING, 0, opening))
        written = 0
        for index, point in enumerate(islice(cycle(measured), points)):
            assert isinstance(point, Measurement)
            time_ns = index * 10**9 // _POINTS_PER_S
            entries.append((replace(point, index=index, device_ns=time_ns), time_ns))
            if index % _POINTS_PER_FRAME == 0:
                entries.append((Beam(device_ns=time_ns, video_delay_ns=0, x=0.5, y=0.5), time_ns))
            if (index + 1) % _POINTS_PER_CHUNK == 0:
                entries.append((scan.status, time_ns))
                file.write(encode_chunk(Kind.MESSAGES, time_ns, encode_messages(entries[written:])))
                written = len(entries)
        file.write(encode_chunk(Kind.END, 0))
    return entries


def _frame_costs(path: Path, size: tuple[int, int]) -> Iterator[Cost]:
    with flimcart.Recording(SAMPLE_PATH) as sample:
        welcome = sample.info
        small = [sample.frame(number) for number in range(-_FRAMES, 0)]
    frames = [np.asarray(cv2.resize(each, size), np.uint8) for each in small if each is not None]

    def ms_a_frame(work: Callable[[], object]) -> float:
        return 1e3 * _cpu_s(work) / len(frames)

    def record() -> None:
        with flimcart.Recorder(path, welcome, 0, Counter(), raw=False, all_frames=True) as recorder:
            for number, frame in enumerate(frames):
                while not recorder.has_room:
                    time.sleep(0.01)
                recorder.add_frame(frame, number * _FRAME_NS)

    def read(numbers: range) -> None:
        with flimcart.Recording(path) as recording:
            for number in numbers:
                recording.frame(number)

    def convert(frame: NDArray[np.uint8], pixel_format: str) -> None:
        for _ in frames:
            flimcart.to_bgr(frame, pixel_format)

    in_order = range(len(frames))
    yield "record (ms a frame)", ms_a_frame(record)
    yield "read back in order (ms a frame)", ms_a_frame(partial(read, in_order))
    yield "seek (ms a frame)", ms_a_frame(partial(read, in_order[::-1]))
    width, height = size
    shapes = {
        "rgb": (height, width, 3),
        "bgra": (height, width, 4),
        "nv12": (height * 3 // 2, width),
        "i420": (height * 3 // 2, width),
        "uyvy": (height, width, 2),
    }
    for pixel_format, shape in shapes.items():
        frame = np.resize(frames[0], shape)
        yield f"to_bgr from {pixel_format} (ms a frame)", ms_a_frame(partial(convert, frame, pixel_format))


if __name__ == "__main__":
    main()
