"""A recording's points as the host received them: each measurement, with its raw shots if they were saved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from flimcart.recording.layout import status_in
from flimcart.recording.reader import Recording
from flimcart.recording.scans import STATUS_KINDS, RecordedScan, ScanKey
from flimcart_kernel import InputError, reflection_points
from flimcart_kernel.arrays import Floats
from flimcart_protocol.messages import SHOTS_PER_POINT, Measurement, Waveforms


@dataclass
class Arrival:
    row: int  # in the table of `flimcart analyze`
    measurement: Measurement
    counts: bytes = b""  # empty if its shots were not saved

    def is_of(self, shots: Waveforms) -> bool:
        return (shots.scan, shots.index) == (self.measurement.scan, self.measurement.index)


class Arrivals:
    """Each pass over it reads the recording again, so that a long one is never held whole."""

    def __init__(self, recording: Recording, scans: dict[ScanKey, RecordedScan]) -> None:
        self._recording = recording
        self._scans = scans

    def __iter__(self) -> Iterator[Arrival]:
        """In order. Raw shots follow their measurement, so each point is held until the next comes."""
        case = self._recording.info.status.case
        held = None
        for message, host_ns in self._recording.messages(Measurement, Waveforms, *STATUS_KINDS):
            if isinstance(message, Measurement):
                if held:
                    yield held
                held = None
                scan = self._scans.get((case, message.scan))
                if scan and host_ns <= scan.ended_host_ns:
                    held = Arrival(scan.row(message.index), message)
            elif isinstance(message, Waveforms):
                if held and held.is_of(message):
                    held.counts = message.counts
            else:
                status = status_in(message)
                if status:
                    case = status.case
        if held:
            yield held

    def shots(self, points: Sequence[Arrival]) -> tuple[NDArray[np.int16], Floats]:
        """Their counts and control voltages, as `Kernel.process_many` takes them."""
        info = self._recording.info
        shape = len(points), info.channels, SHOTS_PER_POINT, info.record_samples
        counts = np.frombuffer(bytearray().join(point.counts for point in points), "<i2")
        if counts.size != np.prod(shape):
            raise InputError(f"{self._recording.path}: the cart's channels or record length changed part way")
        return counts.reshape(shape), np.array([point.measurement.control_v for point in points])

    def first_good_shots(self, scan: RecordedScan) -> tuple[NDArray[np.int16], Floats] | None:
        """The shots on which the box would measure this scan's reflection, or None if there are none."""
        good = list(islice(self._good_points(scan), reflection_points(self._recording.info.sample_ns)))
        return self.shots(good) if good else None

    def _good_points(self, scan: RecordedScan) -> Iterator[Arrival]:
        for point in self:
            if point.row >= scan.rows.stop:
                return
            if point.row >= scan.rows.start and point.counts and point.measurement.status == "ok":
                yield point
