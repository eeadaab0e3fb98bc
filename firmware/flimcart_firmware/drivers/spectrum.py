"""Spectrum M4i.22xx PCIe digitizers, through the maker's `spcm` package. It has not met its hardware.

It follows `spcm` 1.13 and its example 08_acq_fifo_multi_ts_poll.py, and the section "Commands" of the
maker's manual for the M4i.66xx, whose cards move data in the same way.

The card records one segment for each trigger, and streams the segments into one ring in memory and their
time stamps into another. It announces data only in whole blocks of the *notify size*, so a block that held
parts of two shots would keep the first waiting for the second. Each segment is therefore padded to a power
of two, and to a whole page at least, and is one block.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import sleep
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from flimcart_firmware.drivers import Digitizer, DriverError, Now, Section, Shots
from flimcart_firmware.drivers.card_clock import CardClock, dated_count
from flimcart_kernel import MAX_CHANNELS, Sampling

_RING_SHOTS = 1024  # beyond these, shots wait in the card's own memory
_RING_STAMPS = 65536  # two minutes' worth, as the card itself holds few
_STAMP_BYTES = 16
_PAGE_BYTES = 4096  # the block that every card takes
_MAX_BACKLOG = 240  # older shots than these are counted as overruns
_STEP_SAMPLES = 32  # of the lengths before and after a trigger
_COUNTS_A_LEVEL = 256  # eight bits, left-justified
_RATE_TOLERANCE = 0.01
_POLL_S = 0.0002
_STAMP_LATE_NS = 100_000_000  # after its shot, when it is taken to be lost
_MS = 1_000_000


class SpectrumConfig(Section):
    device: str = Field(default="/dev/spcm0", pattern=r"^/dev/\S+$")  # the package would also dial a network
    channels: list[Annotated[int, Field(ge=0, le=3)]] = Field(min_length=1, max_length=MAX_CHANNELS)
    trigger_level_v: float = Field(default=0.5, ge=-2.5, le=2.5)
    pretrigger_samples: int = Field(default=160, ge=_STEP_SAMPLES, multiple_of=_STEP_SAMPLES)
    record_samples: int = Field(default=352, ge=64, le=1800)
    shot_rate_hz: float = Field(default=480.0, ge=20, le=2000)
    sample_rate_hz: float = Field(default=1.25e9, ge=1.25e9, le=5e9)
    range_v: float = Field(default=2.0, gt=0, le=5)
    offset_v: float = 0.8
    trigger_ohms: Literal[50, 1000] = 50

    @property
    def channel_count(self) -> int:
        return len(self.channels)

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if len(set(self.channels)) != len(self.channels):
            raise ValueError("names one channel twice")
        if self.pretrigger_samples + _STEP_SAMPLES > self.record_samples:
            raise ValueError(f"needs record_samples to pass pretrigger_samples by {_STEP_SAMPLES} or more")
        if abs(self.offset_v) > self.range_v / 2:
            raise ValueError("has an offset_v of more than half of range_v")
        return self


def _load_package() -> Any:
    """Only a box with this card loads it, since the import fails without the maker's native driver."""
    try:
        import spcm
    except Exception as error:  # it raises a bare Exception
        raise DriverError(f"spcm: {' '.join(str(error).split())}") from error
    return spcm


class SpectrumM4i(Digitizer):
    Config = SpectrumConfig

    def __init__(self, config: SpectrumConfig, now: Now) -> None:
        self.channels = len(config.channels)
        self.shot_rate_hz = config.shot_rate_hz
        self._config = config
        self._now = now
        self._spcm = _load_package()
        self._card = self._spcm.Card(config.device)
        with self._as_driver_error(), ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._card.open()
            self.simulated = self._card.is_demo_card()
            self.restart()
            on_failure.pop_all()

    def restart(self) -> None:
        spcm = self._spcm
        card = self._card
        self._clock = CardClock()
        self._shots_read = 0
        self._overruns = 0  # that are yet to be reported
        self._wait_ms = 0  # the card's time-out, as last set
        self._unstamped_since_ns: int | None = None
        with self._as_driver_error():
            card.stop(spcm.M2CMD_DATA_STOPDMA)
            card.reset()
            self._set_inputs()
            self._set_trigger()
            self._set_rings()
            self._stamps.start_buffer_transfer(spcm.M2CMD_EXTRA_POLL)
            self._segments.start_buffer_transfer(spcm.M2CMD_DATA_STARTDMA)
            card.start(spcm.M2CMD_CARD_ENABLETRIGGER)

    def read(self, timeout_s: float) -> Shots | None:
        deadline_ns = self._now() + round(timeout_s * 1e9)
        with self._as_driver_error():
            while True:
                self._require_sound()
                waiting = self._card.get_i(self._spcm.SPC_DATA_AVAIL_USER_LEN) // self._segment_bytes
                shots = self._take(waiting) if waiting else None
                remaining_ns = deadline_ns - self._now()
                if shots or remaining_ns <= 0:
                    return shots
                if waiting or remaining_ns < _MS:
                    sleep(min(_POLL_S, remaining_ns / 1e9))
                else:
                    self._wait_for_a_shot(remaining_ns // _MS)

    def close(self) -> None:
        """The package's own `close` keeps the card open if it cannot be stopped."""
        if self._card:
            with suppress(self._spcm.SpcmException):
                self._card.stop(self._spcm.M2CMD_DATA_STOPDMA)
        if self._card.handle() not in (None, False):
            self._card.close_handle()

    @contextmanager
    def _as_driver_error(self) -> Iterator[None]:
        try:
            yield
        except self._spcm.SpcmException as error:
            raise DriverError(f"spcm: {' '.join(str(error).split())}") from error

    def _set_inputs(self) -> None:
        spcm = self._spcm
        card = self._card
        config = self._config
        if card.function_type() != spcm.SPCM_TYPE_AI or card.bits_per_sample() != 8:
            raise DriverError(f"{config.device} is an {card.product_name()}, which is no 8-bit digitizer")
        # A card records one, two or four channels, in rising order.
        enabled = [0, 1, 2, 3] if self.channels == 3 else sorted(config.channels)
        self._columns = [enabled.index(channel) for channel in config.channels]
        card.set_i(spcm.SPC_CHENABLE, sum(1 << channel for channel in enabled))
        half_range_v = config.range_v / 2
        for channel in enabled:
            step = channel * (spcm.SPC_AMP1 - spcm.SPC_AMP0)
            card.set_i(spcm.SPC_AMP0 + step, round(1000 * half_range_v))
            card.set_i(spcm.SPC_OFFS0 + step, round(-100 * config.offset_v / half_range_v))
            card.set_i(spcm.SPC_ACDC0 + step, spcm.COUPLING_DC)
        card.set_i(spcm.SPC_CLOCKMODE, spcm.SPC_CM_INTPLL)
        card.set_i(spcm.SPC_SAMPLERATE, round(config.sample_rate_hz))
        rate_hz = card.get_i(spcm.SPC_SAMPLERATE)
        if abs(rate_hz / config.sample_rate_hz - 1) > _RATE_TOLERANCE:
            raise DriverError(
                f"the card samples {len(enabled)} channels at {rate_hz / 1e9:.3g} GS/s: change sample_rate_hz"
            )
        volts_per_count = half_range_v / card.max_sample_value() / _COUNTS_A_LEVEL
        clip_counts = (-128 * _COUNTS_A_LEVEL, 127 * _COUNTS_A_LEVEL)
        self.sampling = Sampling(1e9 / rate_hz, config.record_samples, volts_per_count, *clip_counts)

    def _set_trigger(self) -> None:
        spcm = self._spcm
        card = self._card
        config = self._config
        card.set_i(spcm.SPC_TRIG_ORMASK, spcm.SPC_TMASK_EXT0)  # in place of the software trigger
        card.set_i(spcm.SPC_TRIG_EXT0_MODE, spcm.SPC_TM_POS)
        card.set_i(spcm.SPC_TRIG_EXT0_ACDC, spcm.COUPLING_DC)
        card.set_i(spcm.SPC_TRIG_TERM, int(config.trigger_ohms == 50))
        card.set_i(spcm.SPC_TRIG_EXT0_LEVEL0, round(1000 * config.trigger_level_v))

    def _set_rings(self) -> None:
        spcm = self._spcm
        card = self._card
        config = self._config
        card.card_mode(spcm.SPC_REC_FIFO_MULTI)
        card.loops(0)
        recorded_channels = card.active_channels()
        padded_samples = 1 << (config.record_samples - 1).bit_length()
        segment_samples = max(padded_samples, _PAGE_BYTES // recorded_channels)
        self._segment_bytes = segment_samples * recorded_channels
        self._segments = spcm.Multi(card)
        self._segments.allocate_buffer(segment_samples, _RING_SHOTS)
        self._segments.notify_samples(segment_samples)
        self._segments.post_trigger(segment_samples - config.pretrigger_samples)
        self._stamps = spcm.TimeStamp(card)
        self._stamps.mode(spcm.SPC_TSMODE_STARTRESET, spcm.SPC_TSCNT_INTERNAL)
        self._stamps.allocate_buffer(_RING_STAMPS)

    def _wait_for_a_shot(self, wait_ms: int) -> None:
        """Sleep until the card's interrupt. A time-out of 0 would be for ever."""
        if wait_ms != self._wait_ms:
            self._card.set_i(self._spcm.SPC_TIMEOUT, wait_ms)
            self._wait_ms = wait_ms
        with suppress(self._spcm.SpcmTimeout):
            self._card.cmd(self._spcm.M2CMD_DATA_WAITDMA)

    def _require_sound(self) -> None:
        spcm = self._spcm
        status = self._card.status()
        if status & (spcm.M2STAT_DATA_OVERRUN | spcm.M2STAT_EXTRA_OVERRUN):
            raise DriverError("the card's own memory ran over, so shots and stamps no longer pair")
        if status & (spcm.M2STAT_DATA_ERROR | spcm.M2STAT_EXTRA_ERROR):
            raise DriverError("the card reports an error in its transfer")

    def _waiting_stamps(self) -> int:
        return int(self._card.get_i(self._spcm.SPC_TS_AVAIL_USER_LEN)) // _STAMP_BYTES

    def _take(self, waiting: int) -> Shots | None:
        """Those of the waiting shots that have their stamps, less any that are too old."""
        spcm = self._spcm
        card = self._card
        stamped, seen_ns = dated_count(self._waiting_stamps(), self._waiting_stamps, self._now)
        if not stamped:
            self._unstamped_since_ns = self._unstamped_since_ns or seen_ns
            if seen_ns - self._unstamped_since_ns > _STAMP_LATE_NS:
                raise DriverError("the card gives shots with no time stamps")
            return None
        self._unstamped_since_ns = None
        taken = min(waiting, stamped)
        too_old = min(max(stamped - _MAX_BACKLOG, 0), taken)
        numbers = self._shots_read + np.arange(too_old, taken)
        sample_ns = self.sampling.sample_ns
        # Stamps may be ahead of their shots, and the newest is the nearest to now.
        newest_ticks = int(self._stamps.buffer[(self._shots_read + stamped - 1) % _RING_STAMPS, 0])
        offset_ns = self._clock.offset_ns(round(newest_ticks * sample_ns), seen_ns)
        card_ns = np.rint(self._stamps.buffer[numbers % _RING_STAMPS, 0] * sample_ns).astype(np.int64)
        levels = self._segments.buffer[numbers % _RING_SHOTS, : self.sampling.record_samples]
        counts = levels.transpose(2, 0, 1)[self._columns].astype(np.int16) * _COUNTS_A_LEVEL
        card.set_i(spcm.SPC_DATA_AVAIL_CARD_LEN, taken * self._segment_bytes)
        card.set_i(spcm.SPC_TS_AVAIL_CARD_LEN, taken * _STAMP_BYTES)
        self._shots_read += taken
        self._overruns += too_old
        if not len(numbers):
            return None
        shots = Shots(card_ns + offset_ns, counts, self._overruns)
        self._overruns = 0
        return shots
