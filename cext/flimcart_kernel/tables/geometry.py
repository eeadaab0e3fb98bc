"""Which samples of a record each stage of the kernel uses."""

import math
from dataclasses import dataclass

from flimcart_kernel.chain._chain import SIZES
from flimcart_kernel.errors import InputError, ProbeError
from flimcart_kernel.instrument.probe import ChannelProbe
from flimcart_kernel.instrument.sampling import Sampling
from flimcart_kernel.settings import DECAY_WINDOW_NS, Settings

MARGIN_SAMPLES = 8  # the farthest that aligning a shot reads outside the span
MIN_BASELINE_SAMPLES = 12
MIN_TAIL_NS = 20.0

_SEARCH_BEFORE_NS = 3.2  # the expected pulse
_SEARCH_AFTER_NS = 4.8
_GAP_BEFORE_NS = 3.4  # the reflection, which the lab leaves out
_GAP_AFTER_NS = 6.6
_PLATEAU_CLEARANCE_NS = 1.2  # before the fit begins
# The vector code takes 16-bit samples sixteen at a time, and 32-bit ones eight.
_SHORT_LANES = 16
_LONG_LANES = 8


@dataclass(frozen=True)
class Geometry:
    """A record is a baseline, then a span with the plateau and pulse. Positions are within the span."""

    baseline_samples: int
    span_samples: int
    align_samples: int  # shots are aligned on these first samples of the span
    plateau_samples: int  # and the background is scaled on these
    search_start: int  # the pulse's edge lies between these two
    search_end: int
    lead_samples: int  # the fit starts this far before the edge
    fit_samples: int
    valid_samples: int  # of the fit's samples, those that the record holds
    gap_start: int  # of the fit's samples, those left out
    gap_end: int

    def check(self, record_samples: int) -> None:
        """Refuse a geometry that would take the kernel outside a record or a buffer."""
        if not (
            all(type(value) is int for value in vars(self).values())
            and self._span_fits(record_samples)
            and self._fit_samples_fit()
            and self._is_whole_vectors()
        ):
            raise InputError("corrupt tables: their sample positions do not fit the record")

    def _span_fits(self, record_samples: int) -> bool:
        return (
            MARGIN_SAMPLES <= self.baseline_samples <= record_samples - self.span_samples - MARGIN_SAMPLES
            and 0 < self.align_samples <= self.span_samples
            and 0 < self.plateau_samples <= self.span_samples
            and MARGIN_SAMPLES <= self.lead_samples + MARGIN_SAMPLES // 2 <= self.search_start
            and self.search_start < self.search_end <= self.span_samples
        )

    def _fit_samples_fit(self) -> bool:
        return (
            0 <= self.gap_start <= self.gap_end <= self.valid_samples
            and self.valid_samples <= self.fit_samples <= SIZES["max_fit"]
            and self.gap_end - self.gap_start < self.valid_samples
        )

    def _is_whole_vectors(self) -> bool:
        return (
            self.span_samples % _SHORT_LANES == 0
            and self.align_samples % _SHORT_LANES == 0
            and self.plateau_samples % _LONG_LANES == 0
            and self.fit_samples % _LONG_LANES == 0
        )


def plan_geometry(probe: ChannelProbe, sampling: Sampling, rise_ns: float, settings: Settings) -> Geometry:
    """Lay the stages out on a probe's records. Raises ProbeError if those start too late or end too soon.

    `rise_ns` is how long a pulse takes from its first light to half its peak.
    """

    def samples(time_ns: float) -> int:
        return math.ceil(time_ns / sampling.sample_ns - 1e-9)

    lead = max(samples(rise_ns) + 1, MARGIN_SAMPLES // 2)
    pulse = round(probe.pulse_ns / sampling.sample_ns)
    search_start = pulse - samples(_SEARCH_BEFORE_NS)
    search_end = pulse + samples(_SEARCH_AFTER_NS)
    plateau_end = pulse - lead - samples(_PLATEAU_CLEARANCE_NS)
    plateau_start = round(probe.plateau_start_ns / sampling.sample_ns) - lead
    baseline = min(plateau_start, search_start - lead - MARGIN_SAMPLES // 2, plateau_end - _LONG_LANES)
    if baseline < MIN_BASELINE_SAMPLES:
        raise ProbeError(
            f"the fibre plateau starts {probe.plateau_start_ns:.1f} ns into the record, which leaves no "
            "baseline to measure noise on; trigger the digitizer earlier"
        )
    fit = _round_up(samples(DECAY_WINDOW_NS), _LONG_LANES)
    room = _round_down(sampling.record_samples - baseline - MARGIN_SAMPLES, _SHORT_LANES)
    span = min(_round_up(search_end - baseline - lead + fit + MARGIN_SAMPLES // 2, _SHORT_LANES), room)
    valid = min(samples(DECAY_WINDOW_NS), baseline + span - pulse + lead - MARGIN_SAMPLES)
    if (valid - lead) * sampling.sample_ns < MIN_TAIL_NS:
        raise ProbeError(
            f"the record ends {(sampling.record_samples - pulse) * sampling.sample_ns:.0f} ns after the "
            "pulse, too soon to fit a decay; record more samples"
        )
    gap_start = 0
    gap_end = 0
    if settings.reflection == "leave_out":
        reflection = lead + samples(probe.plateau_ns)
        gap_start = min(reflection - samples(_GAP_BEFORE_NS), valid)
        gap_end = min(reflection + samples(_GAP_AFTER_NS), valid)
    return Geometry(
        baseline_samples=baseline,
        span_samples=span,
        align_samples=min(_round_up(search_end - baseline, _SHORT_LANES), span),
        plateau_samples=_round_down(plateau_end - baseline, _LONG_LANES),
        search_start=search_start - baseline,
        search_end=search_end - baseline,
        lead_samples=lead,
        fit_samples=fit,
        valid_samples=valid,
        gap_start=gap_start,
        gap_end=gap_end,
    )


def _round_up(value: int, multiple: int) -> int:
    return _round_down(value + multiple - 1, multiple)


def _round_down(value: int, multiple: int) -> int:
    return value // multiple * multiple
