"""The driver through the real `spcm` package. Only the maker's native library is faked."""

import dataclasses
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from flimcart_firmware import conformance
from flimcart_firmware.drivers import DriverError, spectrum
from flimcart_firmware.drivers.spectrum import SpectrumConfig, SpectrumM4i
from flimcart_protocol.messages import CaptureBackground, ResetFault, StartScan, Stop
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.scene import Scene
from flimcart_tools.simulation.pulses import Optics
from support.box.fake_box import MS, FakeBox
from support.box.fake_devices import LEVEL_V, PERIOD_NS, Generator, RealTimeGenerator
from support.box.spectrum_card import DMA_NS, Card


@pytest.fixture
def card(monkeypatch):
    generator = Generator()
    monkeypatch.setattr(spectrum, "sleep", generator.sleep)
    return Card(generator)


def opened(card, **keys):
    return closing(SpectrumM4i(SpectrumConfig(**{"channels": [2, 0, 1], **keys}), card.world.now_ns))


def test_it_conforms_and_leaves_the_card_closed():
    card = Card(RealTimeGenerator())
    with opened(card) as digitizer:
        conformance.check_digitizer(digitizer, time.monotonic_ns, card.world.set_triggers)
    assert (card.is_open, card.started_ns) == (False, None)


@pytest.mark.parametrize(
    ("channels", "rate_hz", "samples"), [([2, 0, 1], 1.25e9, 352), ([2, 0], 2.5e9, 1800), ([1], 5e9, 200)]
)
def test_every_shot_comes_at_once_in_order_with_its_own_stamp_round_the_ring(
    card, channels, rate_hz, samples
):
    generator = card.world
    with opened(card, channels=channels, sample_rate_hz=rate_hz, record_samples=samples) as digitizer:
        assert digitizer.sampling.sample_ns == pytest.approx(1e9 / rate_hz)
        assert card.data.notify % 4096 == 0
        generator.set_triggers(True)
        for number in range(1100 if len(channels) == 3 else 10):
            shots = digitizer.read(0.01)
            assert generator.now_ns() - generator.fired_ns[number] < 0.1 * MS
            assert shots.device_ns == pytest.approx([generator.fired_ns[number]], abs=0.1 * MS)
            volts = shots.counts[:, 0, [0, 159, 160, samples - 1]] * digitizer.sampling.volts_per_count
            steps = np.array([0, 0, number % 100, number % 100])
            assert (volts / LEVEL_V == np.c_[channels] + steps).all()
    assert card.waits == number + 1


def test_a_time_out_is_kept_and_a_short_one_never_waits_for_ever(card):
    with opened(card) as digitizer:
        for timeout_s in (0, 0.0004, 0.0027, 0.01):
            began_ns = card.world.now_ns()
            assert digitizer.read(timeout_s) is None
            assert card.world.now_ns() - began_ns == pytest.approx(timeout_s * 1e9, abs=10)


def test_after_a_stall_old_shots_are_counted_and_missed_triggers_show_in_the_stamps(card):
    generator = card.world
    generator.skipped = (2900, 2901, 2950)
    with opened(card) as digitizer:
        generator.set_triggers(True)
        assert digitizer.read(0.01).overruns == 0
        generator.sleep(3000 / 480)
        card.record()
        generator.set_triggers(False)
        shots = digitizer.read(0.01)
    assert (len(shots.device_ns), shots.overruns) == (240, len(generator.fired_ns) - 1 - 3 - 240)
    assert Counter(np.rint(np.diff(shots.device_ns) / PERIOD_NS).tolist()) == {1: 237, 2: 1, 3: 1}
    assert shots.counts[1, -1, -1] // 256 == (len(generator.fired_ns) - 1) % 100


def test_stamps_rise_though_the_box_stalls_just_before_it_dates_its_first_shot(card):
    generator = card.world
    stalls_s = []

    def now_ns():
        if stalls_s and generator.fired_ns:
            generator.sleep(stalls_s.pop())
        return generator.now_ns()

    with closing(SpectrumM4i(SpectrumConfig(channels=[0]), now_ns)) as digitizer:
        generator.set_triggers(True)
        stalls_s.append(0.02)
        stamps_ns = np.concatenate([digitizer.read(0.01).device_ns for _ in range(5)])
    assert not stalls_s
    assert (np.diff(stamps_ns) > 0).all()
    assert stamps_ns == pytest.approx(generator.fired_ns[: len(stamps_ns)], abs=PERIOD_NS)


def test_a_shot_waits_for_its_stamp_but_not_for_ever(card):
    with opened(card) as digitizer:
        card.stamp_delay_ns = 0.5 * MS
        card.world.set_triggers(True)
        assert len(digitizer.read(0.01).device_ns) == 1
        card.stamp_delay_ns = 1e12
        with pytest.raises(DriverError, match="no time stamps"):
            digitizer.read(0.2)


def test_lost_stamps_are_an_error_that_a_restart_mends(card, monkeypatch):
    monkeypatch.setattr(spectrum, "_RING_STAMPS", 256)
    with opened(card) as digitizer:
        card.world.set_triggers(True)
        card.world.sleep(5)
        with pytest.raises(DriverError, match="ran over"):
            digitizer.read(0.01)
        digitizer.restart()
        assert digitizer.read(0.01).device_ns == pytest.approx(card.world.fired_ns[-1:], abs=0.1 * MS)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"sample_rate_hz": 2.5e9}, r"4 channels at 1\.25 GS/s"),
        ({"range_v": 1.7}, "ERR_VALUE at 30010"),
        ({"device": "/dev/spcm1"}, "/dev/spcm1 not found"),
    ],
)
def test_what_the_card_cannot_do_is_named_and_leaves_it_closed(card, keys, named):
    with pytest.raises(DriverError, match=named):
        opened(card, **keys)
    assert not card.is_open


def test_another_kind_of_card_is_refused_and_a_demo_card_is_simulated(card):
    card.demo = True
    with opened(card) as digitizer:
        assert digitizer.simulated
    card.bits = 14
    with pytest.raises(DriverError, match="no 8-bit digitizer"):
        opened(card)


def test_a_card_that_goes_gives_one_line_and_is_still_closed(card):
    with opened(card) as digitizer, pytest.raises(DriverError, match=r"^spcm: ERR_INVALIDHANDLE at \d+$"):
        card.gone = True
        digitizer.read(0.01)
    assert not card.is_open


def test_a_missing_native_driver_says_so():
    code = "from flimcart_firmware.drivers.spectrum import *; SpectrumM4i(SpectrumConfig(channels=[0]), int)"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "DriverError: spcm: The Spectrum Instrumentation device driver is not found" in said


class CartsLight:
    """The fake box's shots, as volts on the card's inputs."""

    def __init__(self, cart):
        self.cart = cart
        self.sampling = cart.shots.detection.pulses.sampling

    def now_ns(self):
        return self.cart.now_ns

    def sleep(self, seconds):
        self.cart.now_ns += round(seconds * 1e9)

    def wait(self, until_ns):
        due_ns = self.cart.shots.next_due_ns()
        self.cart.now_ns = max(min(until_ns, (due_ns or until_ns) + DMA_NS), self.cart.now_ns + 1)

    def pulses(self, until_ns):
        self.cart.now_ns += 2000  # a call takes time
        self.cart.circuit.advance(self.cart.now_ns)
        times_ns, counts = self.cart.shots.take(until_ns) or ([], None)
        for shot, time_ns in enumerate(times_ns):
            yield time_ns, self.cart.shots.detection.pulses.volts(counts[[0, 1, 2, 2], shot])


def test_the_whole_box_measures_a_dye_on_it_promptly_and_recovers_from_its_fault(tmp_path, monkeypatch):
    cards = []

    def with_the_card(cart):
        light = CartsLight(cart)
        monkeypatch.setattr(spectrum, "sleep", light.sleep)
        cards.append(Card(light, pulse_lead=160))
        cards[0].demo = True  # or the simulated calibration would be refused
        digitizer = SpectrumM4i(SpectrumConfig(channels=[0, 1, 2]), light.now_ns)
        return dataclasses.replace(cart.hardware, digitizer=digitizer)

    optics = Optics(sample_ns=0.8, record_samples=352, pulse_ns=170, bits=16)
    scene = Scene(Scenario(camera=False, sample="dye"))
    cart = FakeBox(
        tmp_path, scene=scene, optics=optics, hardware=with_the_card, acquisition={"background_shots": 200}
    )
    with closing(cart.hardware.digitizer):
        assert cart.host.ask(CaptureBackground()).error is None
        cart.shots.on_tissue = True
        assert cart.host.ask(StartScan(context="standard")).error is None
        late_ns = []
        while len(cart.points) < 170:
            count = len(cart.points)
            cart.run_until(lambda count=count: len(cart.points) > count)
            late_ns.append(cart.now_ns - cart.points[-1].device_ns - 1.5 * PERIOD_NS)
        counters = cart.host.ask(Stop()).status.counters
        good_ns = [point.lifetimes_ns for point in cart.points if point.status == "ok"]
        assert len(good_ns) > 0.9 * len(cart.points) and max(late_ns) < 4 * MS
        assert np.mean(good_ns[-30:], axis=0) == pytest.approx([4.56] * 3, abs=0.1)
        assert (counters.missed_triggers, counters.overruns) == (0, 0)
        cards[0].gone = True
        cart.run_until(lambda: cart.status.fault)
        cards[0].gone = False
        assert cart.status.fault.cause == "hardware" and cart.host.ask(ResetFault()).error is None
