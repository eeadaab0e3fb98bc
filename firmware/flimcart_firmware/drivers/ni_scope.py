"""NI PXIe-5162 through NI-SCOPE. It has not met its hardware.

It follows the source of the maker's `niscope` 1.4 and the tests beside it, in ni/nimi-python.
"""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

import niscope
import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from flimcart_firmware.drivers import Digitizer, DriverError, Now, Section, Shots
from flimcart_firmware.drivers.card_clock import CardClock, dated_count
from flimcart_kernel import MAX_CHANNELS, SHOTS_PER_POINT, Sampling

_RECORDS = 100_000_000  # 58 hours of emission
_MAX_BACKLOG = 240  # far fewer than the card holds, so no record is fetched while being overwritten
_POLL_S = 0.0003
_IDLE_POLL_S = 0.002
_INPUT_OHMS = 50.0
_FULL_BANDWIDTH = -1.0
_RATE_TOLERANCE = 0.01
_CLIP_COUNTS = (-32768, 32704)  # ten bits, left-justified
_TRIGGER_RANGE_V = 5.0


class NiScopeConfig(Section):
    resources: list[str] = Field(min_length=1, max_length=MAX_CHANNELS)
    channels: list[str] = Field(min_length=1, max_length=MAX_CHANNELS)
    trigger_source: str = "VAL_EXTERNAL"
    trigger_level_v: float = 0.5
    trigger_delay_ns: float = Field(default=0.0, ge=0)
    pretrigger_percent: float = Field(default=0.0, ge=0, le=100)
    shot_rate_hz: float = Field(default=480.0, ge=20, le=2000)
    sample_rate_hz: float = Field(default=2.5e9, ge=1.25e9, le=5e9)
    record_samples: int = Field(default=500, ge=64, le=1800)  # so that a point's raw shots fit one frame
    range_v: float = Field(default=2.0, gt=0, le=5)
    offset_v: float = 0.8

    @property
    def channel_count(self) -> int:
        return len(self.channels)

    @property
    def cards(self) -> list[str]:
        return [card.strip() for card in ",".join(self.resources).split(",")]

    @property
    def trigger_is_digital(self) -> bool:
        return re.search("PFI|RTSI|PXI", self.trigger_source.rpartition("/")[2].upper()) is not None

    @property
    def trigger(self) -> str:
        """As NI-SCOPE wants it in a session of several cards: `CARD/0` for a channel, else `/CARD/NAME`."""
        card, _, name = self.trigger_source.strip("/").rpartition("/")
        if not card and len(self.cards) == 1:
            return name
        terminal = f"{card or self.cards[0]}/{name}"
        return terminal if name.isdecimal() else f"/{terminal}"

    @model_validator(mode="after")
    def _names_are_of_these_cards(self) -> Self:
        cards = [each.casefold() for each in self.cards]
        inputs = []
        for channel in self.channels:
            card, _, number = channel.casefold().replace(" ", "").rpartition("/")
            inputs.append((card or cards[0], number))
            card_is_known = card in cards if card else len(cards) == 1
            if not (number.isdecimal() and card_is_known):
                raise ValueError(f"has the channel {channel!r}: write each as {self.cards[0]}/0")
        if len(set(inputs)) != len(inputs) or len(set(cards)) != len(cards):
            raise ValueError("names one card or channel twice")
        trigger_card, _, _ = self.trigger_source.casefold().strip("/").rpartition("/")
        if trigger_card and trigger_card not in cards:
            raise ValueError(
                f"has the trigger_source {self.trigger_source!r}, on a card that is not in resources"
            )
        return self


@contextmanager
def _as_driver_error() -> Iterator[None]:
    try:
        yield
    except niscope.Error as error:
        raise DriverError(f"NI-SCOPE: {' '.join(str(error).split())}") from error


class NiScope(Digitizer):
    """Several cards of one model in one chassis make one session, which NI-SCOPE keeps in step."""

    Config = NiScopeConfig

    def __init__(self, config: NiScopeConfig, now: Now) -> None:
        self.channels = len(config.channels)
        self.shot_rate_hz = config.shot_rate_hz
        self._now = now
        self._point_ns = round(SHOTS_PER_POINT * 1e9 / config.shot_rate_hz)
        with _as_driver_error(), ExitStack() as on_failure:
            self._session = niscope.Session(",".join(config.resources), reset_device=True)
            on_failure.callback(self._session.close)
            self._inputs = self._session.channels[",".join(config.channels)]
            self._configure(config)
            self.restart()
            on_failure.pop_all()

    def restart(self) -> None:
        self._next_record = 0
        self._done = 0  # the records that the card has finished
        self._done_ns = 0  # when that number was first seen
        self._due_ns = 0  # when the next point should be whole
        self._clock = CardClock()
        with _as_driver_error():
            self._session.abort()
            self._session.initiate()

    def read(self, timeout_s: float) -> Shots | None:
        deadline = time.monotonic() + timeout_s
        with _as_driver_error():
            if self._next_record >= _RECORDS:
                self.restart()
            while (end := self._fetchable()) == self._next_record:
                remaining_s = deadline - time.monotonic()
                if remaining_s <= 0:
                    return None
                time.sleep(min(self._pause_s(), remaining_s))
            overruns = max(0, end - self._next_record - _MAX_BACKLOG)
            first = self._next_record + overruns
            self._next_record = end
            # Records past `end` are left for the next read, but the clock needs the newest one's stamp.
            counts, records = self._fetch(first, self._done - first)
        card_s = [each.absolute_initial_x for each in records[:: self.channels]]
        card_ns = np.rint(np.array(card_s) * 1e9).astype(np.int64)
        taken = end - first
        device_ns = card_ns[:taken] + self._clock.offset_ns(int(card_ns[-1]), self._done_ns)
        self._due_ns = int(device_ns[-1]) + self._point_ns
        return Shots(device_ns, counts[:, :taken], overruns)

    def close(self) -> None:
        with suppress(niscope.Error):
            self._session.close()

    def _pause_s(self) -> float:
        """Until just before the next point is due. Looking early is what lets the stamps' offset shrink."""
        ahead_ns = self._due_ns - self._now()
        if ahead_ns < -self._point_ns:  # the shots have stopped
            return _IDLE_POLL_S
        return max(ahead_ns / 1e9 - _POLL_S, _POLL_S)

    def _fetchable(self) -> int:
        """The record to fetch up to. A fetch is costly, so it takes whole points, until the shots stop."""
        done = self._records_done()
        if done != self._done:
            done, self._done_ns = dated_count(done, self._records_done, self._now)
            self._done = done
        if self._now() - self._done_ns > self._point_ns:
            return done
        return done - (done - self._next_record) % SHOTS_PER_POINT

    def _records_done(self) -> int:
        return int(self._session.records_done)

    def _configure(self, config: NiScopeConfig) -> None:
        session = self._session
        self._inputs.configure_vertical(config.range_v, niscope.VerticalCoupling.DC, config.offset_v)
        self._inputs.configure_chan_characteristics(_INPUT_OHMS, _FULL_BANDWIDTH)

        def set_timing(records: int) -> None:
            session.configure_horizontal_timing(
                config.sample_rate_hz, config.record_samples, config.pretrigger_percent, records, True
            )

        # The card gives its scaling only with a record, so take one without waiting for the laser.
        self._record_samples = config.record_samples
        set_timing(1)
        session.configure_trigger_immediate()
        with session.initiate():
            _, records = self._fetch(0, 1, timeout_s=2.0)
        rate_error = abs(records[0].x_increment * config.sample_rate_hz - 1)
        if rate_error > _RATE_TOLERANCE or not records[0].absolute_initial_x:
            raise DriverError(
                f"the card samples at {1e-9 / records[0].x_increment:.3g} GS/s or gives no time stamps: "
                "put fewer channels on each card, or change sample_rate_hz"
            )
        volts_per_count = float(np.mean([each.gain for each in records]))
        self.sampling = Sampling(
            records[0].x_increment * 1e9, config.record_samples, volts_per_count, *_CLIP_COUNTS
        )

        session.allow_more_records_than_memory = True
        set_timing(_RECORDS)
        self._configure_trigger(config)

    def _configure_trigger(self, config: NiScopeConfig) -> None:
        session = self._session
        trigger = config.trigger
        delay_s = config.trigger_delay_ns * 1e-9
        if config.trigger_is_digital:
            session.configure_trigger_digital(trigger, delay=delay_s)
            return
        if trigger[-1].isdecimal() and trigger not in config.channels:  # a spare channel, not to be recorded
            spare = session.channels[trigger]
            spare.configure_vertical(_TRIGGER_RANGE_V, niscope.VerticalCoupling.DC, enabled=False)
            spare.configure_chan_characteristics(_INPUT_OHMS, _FULL_BANDWIDTH)
        coupling = niscope.TriggerCoupling.DC
        session.configure_trigger_edge(trigger, config.trigger_level_v, coupling, delay=delay_s)

    def _fetch(
        self, first: int, count: int, timeout_s: float = 0.05
    ) -> tuple[NDArray[np.int16], list[niscope.WaveformInfo]]:
        counts = np.empty((count, self.channels, self._record_samples), np.int16)
        records = self._inputs.fetch_into(
            counts.ravel(), record_number=first, num_records=count, timeout=timeout_s
        )
        return counts.swapaxes(0, 1), records
