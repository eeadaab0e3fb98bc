"""The driver through the real `niscope` package. Only NI's native library is faked."""

import ctypes
import re
import time
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import niscope
import nitclk
import numpy as np
import pytest

from flimcart_firmware import conformance
from flimcart_firmware.drivers import DriverError
from flimcart_firmware.drivers.ni_scope import NiScope, NiScopeConfig

CHANNELS = ["Slot2/0", "Slot3/0", "Slot2/2"]
ALL_CHANNELS = [f"Slot{slot}/{number}" for slot in (2, 3) for number in range(4)]
MEMORY_RECORDS = 2000
CARD_CLOCK_S = 5000.0


def attribute(name):
    return vars(niscope.session._SessionBase)[name]._attribute_id


class NativeLibrary:
    """Two cards. Sample 0 of a record holds its number, and sample 1 its channel's place in ALL_CHANNELS."""

    def __init__(self):
        self.calls = []
        self.attributes = {attribute("channel_count"): len(ALL_CHANNELS)}
        self.triggers_s = []
        self.firing_from_s = None
        self.immediate = False
        self.top_rate_hz = 2.5e9
        self.error = 0

    def __getattr__(self, name):
        """Like a ctypes function, the result takes `argtypes`, and ctypes checks each call against them."""

        def call(*arguments):
            values = [getattr(each, "value", each) for each in arguments]
            for kind, argument in zip(call.argtypes, arguments, strict=True):
                kind.from_param(argument)
            short = name.removeprefix("niScope_")
            self.calls.append((short, *values[1:]))
            handler = getattr(type(self), short, None)
            return (handler(self, arguments, *values[1:]) or 0) if handler else 0

        return call

    def set_triggers(self, on):
        self.catch_up()
        self.firing_from_s = time.monotonic() + 0.001 if on else None

    def catch_up(self):
        while self.firing_from_s and self.firing_from_s <= time.monotonic():
            self.triggers_s.append(self.firing_from_s)
            self.firing_from_s += 1 / 480

    def GetChannelNameFromString(self, raw, indices, size, _):
        return self._text(",".join(ALL_CHANNELS), size, raw[-1])

    def GetError(self, raw, code, size, _):
        code[0] = self.error
        return self._text("The device\nwas removed.", size, raw[-1])

    def SetAttributeViInt32(self, raw, channels, number, value):
        self.attributes[number] = value

    SetAttributeViBoolean = SetAttributeViInt32

    def GetAttributeViInt32(self, raw, channels, number, result):
        self.catch_up()
        result[0] = len(self.triggers_s) if number == attribute("records_done") else self.attributes[number]
        return self.error

    def ConfigureHorizontalTiming(self, raw, rate_hz, samples, position, records, realtime):
        self.rate_hz = min(rate_hz, self.top_rate_hz)
        return (
            -1
            if records > MEMORY_RECORDS and not self.attributes[attribute("allow_more_records_than_memory")]
            else 0
        )

    def ConfigureTriggerImmediate(self, raw):
        self.immediate = True

    def ConfigureTriggerEdge(self, raw, source, *_):
        """A session of several cards takes names as nimi-python's own tests write them."""
        self.immediate = False
        return 0 if re.fullmatch(rb"Slot[23]/[0-3]|/Slot[23]/VAL_EXTERNAL", source) else -3

    def ConfigureTriggerDigital(self, raw, source, *_):
        self.immediate = False
        return 0 if re.fullmatch(rb"/Slot[23]/VAL_(PFI|RTSI)_\d", source) else -3

    def InitiateAcquisition(self, raw):
        self.triggers_s = [time.monotonic()] if self.immediate else []

    def ActualNumWfms(self, raw, channels, result):
        result[0] = len(channels.split(b",")) * self.attributes[attribute("_fetch_num_records")]

    def FetchBinary16(self, raw, channels, timeout_s, samples, waveform, info):
        first, count = (
            self.attributes[attribute(name)] for name in ("_fetch_record_number", "_fetch_num_records")
        )
        if not len(self.triggers_s) - MEMORY_RECORDS <= first <= len(self.triggers_s) - count:
            return -2
        names = channels.decode().split(",")
        out = np.ctypeslib.as_array(
            ctypes.cast(waveform, ctypes.POINTER(ctypes.c_int16)), (count * len(names), samples)
        )
        for row, (record, name) in enumerate((r, n) for r in range(first, first + count) for n in names):
            out[row, :2] = record, ALL_CHANNELS.index(name)
            info[row].absolute_initial_x = self.triggers_s[record] + CARD_CLOCK_S
            info[row].x_increment = 1 / self.rate_hz
            info[row].gain = 3.2e-5
            info[row].actual_samples = samples
        return 0

    @staticmethod
    def _text(text, size, buffer):
        if not size:
            return len(text) + 1
        buffer.value = text.encode()
        return 0


@pytest.fixture
def native(monkeypatch):
    library = NativeLibrary()
    for package in (niscope, nitclk):
        monkeypatch.setattr(package._library_singleton, "_instance", package._library.Library(library))
    return library


def open_scope(trigger_source="/Slot2/VAL_PFI_0"):
    config = NiScopeConfig(resources=["Slot2", "Slot3"], channels=CHANNELS, trigger_source=trigger_source)
    return closing(NiScope(config, time.monotonic_ns))


def test_it_conforms_and_sets_the_cards_up_for_the_cart(native):
    with open_scope() as scope:
        conformance.check_digitizer(scope, time.monotonic_ns, native.set_triggers)
        assert (scope.sampling.sample_ns, scope.sampling.volts_per_count) == pytest.approx((0.4, 3.2e-5))
    assert ("ConfigureVertical", ",".join(CHANNELS).encode(), 2.0, 0.8, 1, 1.0, 1) in native.calls
    assert ("ConfigureChanCharacteristics", ",".join(CHANNELS).encode(), 50.0, -1.0) in native.calls
    assert ("close",) in native.calls


@pytest.mark.parametrize(
    ("source", "call"),
    [
        ("/Slot2/VAL_PFI_0", ("ConfigureTriggerDigital", b"/Slot2/VAL_PFI_0", 1, 0.0, 0.0)),
        ("Slot3/VAL_PFI_1", ("ConfigureTriggerDigital", b"/Slot3/VAL_PFI_1", 1, 0.0, 0.0)),
        ("Slot2/VAL_EXTERNAL", ("ConfigureTriggerEdge", b"/Slot2/VAL_EXTERNAL", 0.5, 1, 1, 0.0, 0.0)),
        ("VAL_EXTERNAL", ("ConfigureTriggerEdge", b"/Slot2/VAL_EXTERNAL", 0.5, 1, 1, 0.0, 0.0)),
        ("Slot3/2", ("ConfigureTriggerEdge", b"Slot3/2", 0.5, 1, 1, 0.0, 0.0)),
        ("Slot3/2", ("ConfigureChanCharacteristics", b"Slot3/2", 50.0, -1.0)),
    ],
)
def test_each_kind_of_trigger_is_named_as_ni_scope_wants_it(native, source, call):
    with open_scope(source):
        assert call in native.calls


def test_channels_and_records_keep_their_order_and_the_last_few_shots_arrive(native):
    with open_scope() as scope:
        native.triggers_s = list(time.monotonic() + np.arange(-6, 0) / 480)
        shots = scope.read(0.01)
        assert shots.counts[0, :, 0].tolist() == [0, 1, 2, 3]
        assert shots.counts[:, 0, 1].tolist() == [0, 4, 2]
        assert scope.read(0.1).counts[0, :, 0].tolist() == [4, 5]


def test_overruns_are_counted_and_missed_triggers_show_in_the_stamps(native):
    times_s = time.monotonic() - 10 + np.arange(3000) / 480
    with open_scope() as scope:
        native.triggers_s = list(times_s[:8])
        assert scope.read(0.01).overruns == 0
        native.triggers_s = list(np.delete(times_s, [2900, 2901, 2950, 2951]))
        shots = scope.read(0.01)
    assert (len(shots.device_ns), shots.overruns) == (240, 3000 - 4 - 248)
    assert Counter(np.rint(np.diff(shots.device_ns) * 480e-9).tolist()) == {1: 237, 3: 2}


def test_in_a_scan_it_wakes_about_once_a_point_and_its_stamps_are_true(native, monkeypatch):
    now_s = [100.0]
    sleeps = []
    monkeypatch.setattr(time, "monotonic", lambda: now_s[0])
    monkeypatch.setattr(time, "monotonic_ns", lambda: round(now_s[0] * 1e9))
    monkeypatch.setattr(time, "sleep", lambda s: sleeps.append(now_s.append(now_s.pop() + s + 5e-5)))
    with open_scope() as scope:
        native.set_triggers(True)
        points = [scope.read(0.02) for _ in range(120)]
    assert {len(each.device_ns) for each in points} == {4} and len(sleeps) < 2.5 * len(points)
    assert points[-1].device_ns / 1e9 == pytest.approx(native.triggers_s[476:480], abs=0.0004)


@pytest.mark.parametrize("before_s", [0.009, 0.014])
@pytest.mark.parametrize("within_s", [0, 0.02])
def test_stamps_rise_though_the_box_stalls_before_or_within_its_first_read(
    native, monkeypatch, before_s, within_s
):
    clock = SimpleNamespace(now_s=100.0, stall_s=0)

    def now_ns():
        sleep(clock.stall_s)
        clock.stall_s = 0
        return round(clock.now_s * 1e9)

    def sleep(seconds):
        clock.now_s += seconds

    monkeypatch.setattr(time, "monotonic", lambda: clock.now_s)
    monkeypatch.setattr(time, "monotonic_ns", now_ns)
    monkeypatch.setattr(time, "sleep", sleep)
    with open_scope() as scope:
        native.set_triggers(True)
        sleep(before_s)
        clock.stall_s = within_s
        stamps_ns = np.concatenate([scope.read(0.02).device_ns for _ in range(5)])
    assert (np.diff(stamps_ns) > 0).all()
    assert stamps_ns / 1e9 == pytest.approx(native.triggers_s[: len(stamps_ns)], abs=1 / 480)


def test_a_card_that_cannot_reach_the_sample_rate_is_refused(native):
    native.top_rate_hz = 1.25e9
    with pytest.raises(DriverError, match=r"1\.25 GS/s.*fewer channels"):
        open_scope()
    assert ("close",) in native.calls


def test_a_native_error_becomes_one_line(native):
    with open_scope() as scope, pytest.raises(DriverError, match="NI-SCOPE: -5: The device was removed"):
        native.error = -5
        scope.read(0.01)


def test_a_missing_native_driver_says_so(monkeypatch):
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: None)
    with pytest.raises(DriverError, match="runtime could not be loaded"):
        open_scope()
