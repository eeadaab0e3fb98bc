"""One patient: the background, the kernel built on it, and the scans."""

import hashlib
import re
import secrets
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.link.host_session import Refusal
from flimcart_firmware.measuring.shots.gain_control import GainCurve
from flimcart_firmware.measuring.shots.peak_curve import peak_curve
from flimcart_kernel import (
    Calibration,
    Kernel,
    Model,
    Probe,
    Sampling,
    Settings,
    Tables,
    build_tables,
    measure_probe,
)
from flimcart_protocol.codes import Step
from flimcart_protocol.messages import Background, Reflection, Scan

_IDENTIFIER = re.compile("[0-9a-f]{8}")
_HOUR_NS = 3600e9


@dataclass
class CaseBackground:
    report: Background
    calibration: Calibration
    probe: Probe
    peak_curves: list[GainCurve]
    tables: Tables
    files: dict[str, bytes]  # by SHA-256, for a host that records
    taken_ns: int

    @property
    def reflection_measured(self) -> bool:
        return self.report.reflection is not None

    def use_measured(self, tables: Tables) -> None:
        """Take these tables, which hold the probe's reflection as measured on tissue."""
        reflection = Reflection(
            delay_q8=tuple(channel.echo_delay_q8 for channel in tables.channels),
            gain_q30=tuple(channel.echo_gain_q30 for channel in tables.channels),
        )
        self.tables = tables
        self.report = replace(self.report, reflection=reflection)


class Adapted(NamedTuple):
    """A scan's kernel, which holds what it has learnt of the patient."""

    model: Model | None
    kernel: Kernel


@dataclass
class Case:
    """The identifier is random, so that it names no patient and no restart repeats it."""

    identifier: str = field(default_factory=lambda: secrets.token_hex(4))
    background: CaseBackground | None = None
    scan: Scan | None = None
    adapted: Adapted | None = None
    taken_up: bool = False  # it began on another box, or before a restart
    left_in_order: bool = False  # its host said goodbye
    background_loss: str | None = None  # why it no longer has one

    def drop_background(self, reason: str | None) -> None:
        self.background = None
        self.background_loss = reason

    def require_background(self) -> CaseBackground:
        if self.background is None:
            reason = f" ({self.background_loss})" if self.background_loss else ""
            raise Refusal("no_background", f"this case has no background{reason}", Step.CAPTURE_BACKGROUND)
        return self.background


class Cases:
    """The case in hand, and the one before it for as long as its host may still come back for it.

    A case belongs to its host. All that a box loses by a restart is the background and the adaptation.
    """

    def __init__(self, background_life_ns: int) -> None:
        self.current = Case()
        self._earlier: Case | None = None
        self._background_life_ns = background_life_ns

    @property
    def interrupted(self) -> str | None:
        """The identifier of the case before, if it had a scan and its host left without a goodbye."""
        earlier = self._earlier
        return earlier.identifier if earlier and earlier.scan and not earlier.left_in_order else None

    def begin(self) -> None:
        self.current = Case()
        self._earlier = None

    def connect(self, resuming: str | None, *, host_numbers_scans: bool) -> None:
        """Take up the case that a new host names, or else begin one.

        A program that only looks at the box, between a host's crash and its return, costs that host nothing.
        A case that the box does not know is taken up only from a host that says where its scans have got to.
        Otherwise two of them would have one number.
        """
        if self._earlier and self._earlier.identifier == resuming:
            self.current = self._earlier
            self._earlier = None
        elif self.current.identifier != resuming:
            if self.current.background or self.current.scan:
                self._earlier = self.current
            self.current = _taken_up(resuming) if host_numbers_scans else Case()
        self.current.left_in_order = False

    def forget_earlier(self) -> None:
        self._earlier = None

    def drop_stale_background(self, now_ns: int, calibration: Calibration | None) -> None:
        background = self.current.background
        if background is None:
            return
        if background.calibration is not calibration:
            self.current.drop_background("the calibration was replaced")
        elif now_ns - background.taken_ns > self._background_life_ns:
            self.current.drop_background(f"it expired after {self._background_life_ns / _HOUR_NS:g} h")


def _taken_up(identifier: str | None) -> Case:
    """Only an identifier of a box's own making is kept, since any other text might name the patient."""
    if identifier is None or not _IDENTIFIER.fullmatch(identifier):
        return Case()
    return Case(identifier, taken_up=True, background_loss="the cart has restarted, or has not had this case")


def learn_background(
    shots: NDArray[np.int16],
    control_v: tuple[float, ...],
    sampling: Sampling,
    calibration: Calibration,
    settings: Settings,
    taken_ns: int,
) -> CaseBackground:
    """Measure the probe from shots in the air, and build its tables, which is too slow for the loop.

    Raises ProbeError for a probe that is on tissue, or gives no light.
    """
    probe = measure_probe(shots, control_v, sampling, calibration)
    tables = build_tables(calibration, sampling, probe, settings)
    shots_file = shots.astype("<i2", copy=False).tobytes()
    tables_file = tables.to_bytes()
    shots_sha256 = hashlib.sha256(shots_file).hexdigest()
    tables_sha256 = hashlib.sha256(tables_file).hexdigest()
    files = {shots_sha256: shots_file, tables_sha256: tables_file}
    report = Background(
        pulse_ns=float(probe.pulse_ns),
        fibre_length_m=float(probe.fibre_length_m),
        control_v=control_v,
        shots_sha256=shots_sha256,
        tables_sha256=tables_sha256,
    )
    peak_curves = [peak_curve(detector) for detector in calibration.detectors]
    return CaseBackground(report, calibration, probe, peak_curves, tables, files, taken_ns)
