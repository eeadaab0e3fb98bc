"""From a scan's raw points to its measurements."""

import math
from concurrent.futures import Executor, Future
from functools import partial

import numpy as np

from flimcart_firmware.measuring.acquisition import RawPoint
from flimcart_firmware.measuring.case import CaseBackground
from flimcart_firmware.measuring.gain_control import GainControl
from flimcart_firmware.measuring.probe_watch import ProbeWatch
from flimcart_kernel import (
    REFLECTION_POINTS,
    Kernel,
    Model,
    fit_reflection,
)
from flimcart_protocol.messages import Measurement


class PointReader:
    """Turns one scan's raw points into measurements, and steers the gain by them.

    The probe's reflection shows only on tissue, so it is measured from the case's first good points.
    """

    def __init__(
        self,
        background: CaseBackground,
        model: Model | None,
        gain: GainControl,
        worker: Executor,
        scan: int,
        *,
        simulated_input: bool,
        marked_simulated: bool,
    ) -> None:
        self.points = 0
        self._background, self._worker = background, worker
        self._make_kernel = partial(Kernel, model=model, simulated_input=simulated_input)
        self._kernel = self._make_kernel(background.tables)
        self._first_points: list[RawPoint] = []
        self._better_kernel: Future[Kernel] | None = None
        self._watch = ProbeWatch(background.probe, background.tables.sampling)
        self._gain, self._scan, self._simulated = gain, scan, marked_simulated

    @property
    def probe_change(self) -> str | None:
        return self._watch.change

    def read(self, point: RawPoint) -> Measurement:
        self.points += 1
        if self._better_kernel and self._better_kernel.done():
            self._kernel, self._better_kernel = self._better_kernel.result(), None
            self._background.use_measured(self._kernel.tables)
        status, label, score = "gain_settling", None, None
        lifetimes_ns = intensities = snr_db = (math.nan,) * len(point.counts)
        if point.control_v is not None:
            result = self._kernel.process(point.counts, point.control_v)
            self._gain.observe(self._background.peak_curves, point.control_v, result)
            if self._watch.doubts(point, result.status):
                status = "probe_changed"
            else:
                status, label, score = result.status.name.lower(), result.label, result.score
                lifetimes_ns, intensities, snr_db = result.lifetimes_ns, result.intensities, result.snr_db
            if status == "ok" and not (self._background.reflection_measured or self._better_kernel):
                self._first_points.append(point)
                if len(self._first_points) == REFLECTION_POINTS:
                    self._better_kernel = self._worker.submit(self._measure_reflection)
        return Measurement(
            scan=self._scan,
            index=self.points - 1,
            device_ns=point.device_ns,
            simulated=self._simulated,
            status=status,
            label=label,
            score=score,
            lifetimes_ns=lifetimes_ns,
            intensities=intensities,
            snr_db=snr_db,
            control_v=point.control_v or self._gain.control_v,
            reflection_measured=self._background.reflection_measured,
        )

    def _measure_reflection(self) -> Kernel:
        shots = np.stack([point.counts for point in self._first_points])
        control_v = np.array([point.control_v for point in self._first_points])
        return self._make_kernel(fit_reflection(self._kernel.tables, shots, control_v))
