"""From a scan's raw points to its measurements."""

import math
from concurrent.futures import Executor, Future

import numpy as np

from flimcart_firmware.measuring.acquisition import RawPoint
from flimcart_firmware.measuring.case import CaseBackground
from flimcart_firmware.measuring.gain_control import GainControl
from flimcart_firmware.measuring.probe_watch import ProbeWatch
from flimcart_kernel import REFLECTION_POINTS, Kernel, PointStatus, fit_reflection
from flimcart_protocol.calls import label_of
from flimcart_protocol.messages import Measurement

_STATUS_NAMES = {status: status.name.lower() for status in PointStatus}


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
        self._background, self._kernel, self._worker = background, kernel, worker
        self._first_points: list[RawPoint] = []
        self._better_kernel: Future[Kernel] | None = None
        self._watch = ProbeWatch(background.probe, background.tables.sampling)
        self._gain, self._scan, self._simulated = gain, scan, simulated
        self._nothing = (math.nan,) * len(background.peak_curves)

    @property
    def probe_change(self) -> str | None:
        return self._watch.change

    def read(self, point: RawPoint) -> Measurement:
        self.points += 1
        if self._better_kernel and self._better_kernel.done():
            self._kernel, self._better_kernel = self._better_kernel.result(), None
            self._background.use_measured(self._kernel.tables)
        if point.control_v is None:
            return self._unmeasured(point, "gain_settling")
        result = self._kernel.process(point.counts, point.control_v)
        self._gain.observe(self._background.peak_curves, point.control_v, result)
        if self._watch.doubts(point, result.status):
            return self._unmeasured(point, "probe_changed")
        measured = self._background.reflection_measured
        if not (measured or self._better_kernel) and result.status is PointStatus.OK:
            self._first_points.append(point)
            if len(self._first_points) == REFLECTION_POINTS:
                self._better_kernel = self._worker.submit(self._measure_reflection)
        return Measurement(
            scan=self._scan,
            index=self.points - 1,
            device_ns=point.device_ns,
            simulated=self._simulated,
            status=_STATUS_NAMES[result.status],
            label=label_of(result.score),
            score=result.score,
            lifetimes_ns=result.lifetimes_ns,
            intensities=result.intensities,
            snr_db=result.snr_db,
            control_v=point.control_v,
            reflection_measured=measured,
            adaptation=result.adaptation,
        )

    def _unmeasured(self, point: RawPoint, status: str) -> Measurement:
        return Measurement(
            scan=self._scan,
            index=self.points - 1,
            device_ns=point.device_ns,
            simulated=self._simulated,
            status=status,
            label=None,
            score=None,
            lifetimes_ns=self._nothing,
            intensities=self._nothing,
            snr_db=self._nothing,
            control_v=point.control_v or self._gain.control_v,
            reflection_measured=self._background.reflection_measured,
        )

    def _measure_reflection(self) -> Kernel:
        shots = np.stack([point.counts for point in self._first_points])
        control_v = np.array([point.control_v for point in self._first_points])
        return self._kernel.with_tables(fit_reflection(self._kernel.tables, shots, control_v))
