"""From a scan's raw points to its measurements."""

import math
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from flimcart_firmware.measuring.case import CaseBackground
from flimcart_firmware.measuring.probe_watch import ProbeWatch
from flimcart_firmware.measuring.shots.acquisition import RawPoint
from flimcart_firmware.measuring.shots.gain_control import GainControl
from flimcart_kernel import Kernel, PointStatus, fit_reflection, reflection_points
from flimcart_protocol import codec, codes
from flimcart_protocol.calls import label_of
from flimcart_protocol.messages import Measurement

_ON_THE_WIRE = tuple(codes.PointStatus[status.name] for status in PointStatus)


class PointReader:
    """Turns one scan's raw points into measurements, and steers the gain by them.

    The probe's reflection shows only on tissue, so it is measured from the case's first good points.
    """

    def __init__(
        self,
        background: CaseBackground,
        kernel: Kernel,
        gain: GainControl,
        worker: Executor,
        scan: int,
        *,
        simulated: bool,
    ) -> None:
        self.points = 0
        self._background = background
        self._kernel = kernel
        self._worker = worker
        self._first_points: list[RawPoint] = []
        self._better_kernel: Future[Kernel] | None = None
        self.watch = ProbeWatch(background.probe, background.tables.sampling)
        self._gain = gain
        self._needs_first_points = not background.reflection_measured
        nothing = (math.nan,) * len(background.peak_curves)
        self._blank = codec.to_map(
            Measurement(
                scan=scan,
                index=0,
                device_ns=0,
                simulated=simulated,
                status=codes.PointStatus.OK,
                label=None,
                score=None,
                lifetimes_ns=nothing,
                intensities=nothing,
                snr_db=nothing,
                control_v=nothing,
                reflection_measured=background.reflection_measured,
            )
        )

    def read(self, point: RawPoint) -> dict[str, Any]:
        """A `Measurement`, as its map on the wire, which costs far less to make than the message."""
        if self._better_kernel and self._better_kernel.done():
            self._use_better_kernel(self._better_kernel.result())
        control_v = point.control_v
        fields = self._blank.copy()
        fields["index"] = self.points
        fields["device_ns"] = point.device_ns
        fields["control_v"] = control_v or self._gain.control_v
        self.points += 1
        if control_v is None:
            fields["status"] = codes.PointStatus.GAIN_SETTLING
            return fields
        result = self._kernel.process(point.counts, control_v)
        self._gain.observe(self._background.peak_curves, control_v, result)
        status = result.status
        if self.watch.doubts(point, status):
            fields["status"] = codes.PointStatus.PROBE_CHANGED
            return fields
        if self._needs_first_points and status is PointStatus.OK:
            self._keep_for_reflection(point)
        fields["status"] = _ON_THE_WIRE[status]
        fields["label"] = label_of(result.score)
        fields["score"] = result.score
        fields["adaptation"] = result.adaptation
        fields["lifetimes_ns"] = result.lifetimes_ns
        fields["intensities"] = result.intensities
        fields["snr_db"] = result.snr_db
        return fields

    def _keep_for_reflection(self, point: RawPoint) -> None:
        self._first_points.append(point.keep())
        if len(self._first_points) == reflection_points(self._kernel.tables.sampling.sample_ns):
            self._needs_first_points = False
            self._better_kernel = self._worker.submit(self._measure_reflection)

    def _use_better_kernel(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._better_kernel = None
        self._blank["reflection_measured"] = True
        self._background.use_measured(kernel.tables)

    def _measure_reflection(self) -> Kernel:
        shots = np.stack([point.counts for point in self._first_points])
        control_v = np.array([point.control_v for point in self._first_points])
        return self._kernel.with_tables(fit_reflection(self._kernel.tables, shots, control_v))
