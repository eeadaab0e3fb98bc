"""How the digitizer turns a shot into counts."""

from dataclasses import dataclass

from flimcart_kernel.errors import InputError

SHOTS_PER_POINT = 4
MAX_RECORD_SAMPLES = 4096


@dataclass(frozen=True)
class Sampling:
    """A digitizer's sample period, record length and scale. Raises InputError if one is out of range.

    A sample at or past a clip count is taken to be clipped.
    """

    sample_ns: float
    record_samples: int
    volts_per_count: float
    clip_low_count: int
    clip_high_count: int

    def __post_init__(self) -> None:
        if not 0.2 <= self.sample_ns <= 0.8:
            raise InputError(f"the sample period is {self.sample_ns} ns, not 0.2 to 0.8 ns")
        if not 64 <= self.record_samples <= MAX_RECORD_SAMPLES:
            raise InputError(f"records have {self.record_samples} samples, not 64 to {MAX_RECORD_SAMPLES}")
        if not 0 < self.volts_per_count < 1:
            raise InputError(f"a count of {self.volts_per_count} V is not between 0 and 1 V")
        if not -32768 <= self.clip_low_count < self.clip_high_count <= 32767:
            raise InputError("the clip counts must be 16-bit values, the low one below the high one")
