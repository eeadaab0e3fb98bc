"""The dye check and the watch on the probe, through the whole loop on a fake clock."""

import time
from itertools import product
from pathlib import Path
from typing import get_args

import pytest

from flimcart_firmware.measuring.check_record import FILE_NAME
from flimcart_kernel import Model
from flimcart_protocol.messages import CaptureBackground, Check, Goodbye, Hello, StartScan, Stop, Upload
from flimcart_tools.bench.emulator.operation.scenario import Drift, Scenario
from flimcart_tools.bench.emulator.operation.scene import Scene
from flimcart_tools.files.lab.detector import read_calibration
from flimcart_tools.simulation.detectors import parametric_calibration
from flimcart_tools.simulation.pulses import Optics, PulseSimulator
from support.box.fake_box import CALIBRATION, MS, FakeBox

DYE = Scene(Scenario(camera=False, sample="dye"))
CHECK = Check(dye_ns=(4.56,))
ANY_CONTEXT = Path(__file__).parents[2] / "fixtures/v1.flimmodel"
HOUR_NS = 3_600_000 * MS
CAUSES = {
    "wide_response": "off its calibrated shape",
    "afterpulse": "ns off the dye",
    "compression": "ns off the dye",
    "swapped_channels": "look swapped",
    "other_detectors": "another cart's",
}


@pytest.fixture(scope="module")
def measured(shared_data):
    return read_calibration([shared_data / "detectors" / f"M00{n}.mat" for n in (975074, 936634, 985648)])


@pytest.fixture(params=["parametric", "measured"])
def calibration(request):
    return request.getfixturevalue("measured") if request.param == "measured" else CALIBRATION


@pytest.fixture
def unchecked(tmp_path):
    return FakeBox(tmp_path, scene=DYE, checked=False).with_background()


def labels(cart, context="cavity"):
    cart.with_background().host.heard = []
    assert cart.host.ask(StartScan(context=context)).error is None
    cart.run(200)
    cart.host.ask(Stop())
    assert cart.points[-1].status == "ok" and cart.points[-1].lifetimes_ns[0] == pytest.approx(4.56, abs=0.3)
    return {point.label for point in cart.points} - {None}


def reconnect(cart, utc_s):
    cart.host.ask(Goodbye())
    cart.host.ask(Hello(utc_s=utc_s))


def test_a_cart_gives_lifetimes_and_no_calls_until_it_passes(unchecked):
    cart = unchecked
    assert not labels(cart)
    assert "no dye check" in cart.status.no_calls == cart.status.scan.no_calls
    model = cart.box.store.model
    cart.box.store.model = Model.load(ANY_CONTEXT)
    assert not labels(cart, "standard")
    cart.box.store.model = model
    began_ns = cart.now_ns
    check = cart.host.ask(CHECK).status.check
    assert check.passed and cart.now_ns - began_ns < 4000 * MS and not cart.lit
    assert all(high > 8 * low for low, high in zip(check.lowest_gains, check.highest_gains, strict=True))
    assert labels(cart) and cart.status.no_calls is None


def test_a_sound_cart_passes_on_a_dim_or_a_bright_dye(tmp_path, calibration):
    cart = FakeBox(tmp_path, calibration, scene=DYE).with_background()
    for brightness in (0.15, 3):
        cart.shots.brightness = [(0, brightness)]
        check = cart.host.ask(CHECK).status.check
        print(f"\n{check.summary}")
        assert check.passed and check.dye_ns == (4.56,) * 3


@pytest.mark.parametrize("drift", get_args(Drift))
def test_each_drift_fails_it_by_name_and_takes_the_calls_away(tmp_path, calibration, drift):
    cart = FakeBox(tmp_path, calibration, scene=DYE).with_background()
    cart.shots.detection.drift({drift})
    status = cart.host.ask(CHECK).status
    print(f"\n{drift}: {status.check.summary}")
    assert not status.check.passed and CAUSES[drift] in status.no_calls
    assert "failed" in FakeBox(tmp_path, files=()).status.no_calls


def test_a_check_that_cannot_run_is_refused_and_leaves_the_last_result(tmp_path):
    cart = FakeBox(tmp_path, scene=DYE)
    assert cart.host.ask(CHECK).error == "no_background"
    cart.with_background()
    for dye_ns in ((), (4.0, 4.0), (float("nan"),), (40.0,)):
        assert cart.host.ask(Check(dye_ns=dye_ns)).error == "bad_command"
    assert not cart.light
    cart.shots.brightness = [(0, 25)]
    assert cart.host.ask(CHECK).error == "no_dye"
    cart.shots.on_tissue = False
    assert cart.host.ask(CHECK).error == "no_dye"
    cart.run(50)
    assert cart.status.no_calls is None and not cart.lit


def test_it_outlasts_a_restart_but_not_its_day_its_calibration_or_damage(unchecked, tmp_path):
    unchecked.host.ask(CHECK)
    cart = FakeBox(tmp_path, files=())
    assert cart.status.check == unchecked.status.check and cart.status.no_calls is None
    for hours, expired in ((-2, True), (0, False), (23, False)):
        reconnect(cart, time.time() + 3600 * hours)
        assert cart.status.check.expired == expired == bool(cart.status.no_calls)
    cart.now_ns += 2 * HOUR_NS
    cart.host.ask(Hello(utc_s=time.time()))  # a host whose date stands still
    assert "over 24 h old" in cart.status.no_calls

    other = parametric_calibration(seed=5).to_bytes()
    for offset in range(0, len(other), 32768):
        piece = other[offset : offset + 32768]
        unchecked.host.ask(Upload(kind="calibration", total_bytes=len(other), offset=offset, data=piece))
    assert unchecked.status.check is None and "no dye check" in unchecked.status.no_calls
    for damage in (b"", b"[1]", b'{"format": 2}', b"\xff"):
        (tmp_path / FILE_NAME).write_bytes(damage)
        assert FakeBox(tmp_path, checked=False).status.check is None


@pytest.mark.parametrize("by_date", [True, False])
def test_no_date_and_no_restart_makes_a_check_younger(tmp_path, by_date):
    cart = FakeBox(tmp_path)
    today_s = time.time()
    for hours, expired in ((10, False), (20, False), (30, True)):
        if by_date:
            reconnect(cart, today_s + 3600 * hours)
        else:
            cart.now_ns += 10 * HOUR_NS
        cart.run(300)
        cart = FakeBox(tmp_path, files=())
        reconnect(cart, today_s)
        assert cart.status.check.expired == expired == bool(cart.status.no_calls)


@pytest.mark.parametrize(("pulse_ns", "plateau_ns"), [(-2.5, -2.5), (0, -2.5), (2.5, 2.5), (10, 10)])
def test_a_probe_changed_after_the_background_gets_no_call_and_is_named(cart, pulse_ns, plateau_ns):
    optics = Optics(pulse_ns=Optics.pulse_ns + pulse_ns, plateau_ns=Optics.plateau_ns + plateau_ns)
    cart.shots.detection.pulses = PulseSimulator(CALIBRATION, optics, 0)
    cart.scanning().run_until(lambda: cart.status.scan.end, 1000)
    assert {point.label for point in cart.points} == {None}
    assert (cart.status.scan.end, cart.points[-1].status) == ("probe_changed", "probe_changed")
    refusal = cart.host.ask(StartScan(context="cavity"))
    metres, direction = refusal.detail.split("seems ")[1].split()[::2][:2]
    assert (refusal.error, direction) == ("no_background", "longer" if plateau_ns > 0 else "shorter")
    assert float(metres) == pytest.approx(abs(plateau_ns) / 9.85, abs=0.06)
    assert "probe was changed" in cart.status.notices[0]
    cart.shots.on_tissue = False
    assert cart.host.ask(CaptureBackground()).status.notices == ()
    cart.shots.on_tissue = True
    cart.host.ask(StartScan(context="cavity"))
    cart.run(300)
    assert cart.points[-1].label


def test_the_same_probe_is_never_doubted_whatever_the_light(tmp_path, calibration):
    cart = FakeBox(tmp_path, calibration).scanning()
    for brightness, on_tissue in product((0.003, 0.03, 0.3, 3, 30, 300), (True, False)):
        cart.shots.brightness = [(0, brightness)]
        cart.shots.on_tissue = on_tissue
        cart.run(150)
    assert cart.lit and "probe_changed" not in {point.status for point in cart.points}
