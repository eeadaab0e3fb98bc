"""The UV dose in the whole box: what counts, what is refused, and what frees the cart again."""

import numpy as np
import pytest

from flimcart_firmware import drivers
from flimcart_firmware.lasers.dose.record import FILE_NAME, DoseRecord
from flimcart_protocol.messages import (
    Beam,
    CaptureBackground,
    Check,
    NewCase,
    ProbeMoved,
    Sample,
    StartScan,
    Status,
    Stop,
)
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.scene import Scene
from flimcart_tools.simulation.video.beam_spot import draw_beam
from support.box.fake_box import MS, AtOnce, FakeBox

LIMIT_MS = 16_360 / 16
SCAN = StartScan(context="cavity")
AIR = Sample(target="air", control_v=(3.0, 3.0, 3.0), points=36)


def resting(folder, **options):
    scene = Scene(Scenario(camera=False, path=[{"at_s": 0, "x": 0.4, "y": 0.6}]))
    limits = {"pulse_energy_uj": 4, "spot_mm": 0.5}
    return FakeBox(folder, scene=scene, limits=limits, **options).with_background()


def uv_ms(cart):
    edges_ns = [time_ns for time_ns, laser, _ in cart.light if laser == "uv"]
    return (sum(edges_ns[1::2]) - sum(edges_ns[::2])) / MS


def at_its_limit(cart):
    assert cart.host.ask(SCAN).error is None
    cart.run_until(lambda: cart.status.scan.end)
    assert (cart.status.scan.end, cart.status.fault) == ("dose_limit", None)
    return cart


def test_it_warns_at_half_ends_at_the_limit_and_then_fires_only_on_the_operators_word(tmp_path):
    cart = at_its_limit(resting(tmp_path))
    assert uv_ms(cart) == pytest.approx(LIMIT_MS, abs=35)
    warned = next(each for each in cart.host.all(Status) if each.dose_warning)
    assert 0.5 <= warned.dose_share < 0.77 and "move the probe" in warned.notices[0]
    light = list(cart.light)
    for command in (SCAN, StartScan(context="cavity", resume=True), AIR, Check(dye_ns=(4.0,))):
        assert cart.host.ask(command).error == "dose_limit"
    cart.host.ask(NewCase())
    assert cart.host.ask(CaptureBackground()).error == "dose_limit"
    assert cart.light == light and "has had its UV limit" in cart.status.notices[0]
    assert cart.host.ask(ProbeMoved()).status.dose_share == 0
    assert cart.with_background().host.ask(SCAN).error is None
    assert cart.host.ask(ProbeMoved()).error == "busy"


def test_a_standard_has_no_limit_and_clears_none(tmp_path):
    cart = at_its_limit(resting(tmp_path))
    assert cart.host.ask(StartScan(context="standard")).error is None
    cart.run(1100)
    assert cart.host.ask(Stop()).status.scan.end == "stopped"
    assert cart.host.ask(Sample(target="standard", control_v=AIR.control_v, points=4)).error is None
    assert cart.host.ask(SCAN).error == "dose_limit"


def test_short_scans_samples_and_refused_backgrounds_add_up_across_cases(tmp_path):
    cart = resting(tmp_path, acquisition={"background_shots": 64})
    for _ in range(4):
        cart.with_background().host.ask(SCAN)
        cart.run(100)
        for command in (Stop(), AIR, NewCase(), CaptureBackground()):
            reply = cart.host.ask(command)
    assert reply.error == "dose_limit"
    assert uv_ms(cart) == pytest.approx(LIMIT_MS, abs=35)


def test_a_kill_in_the_middle_of_a_scan_forgets_no_light(tmp_path):
    first = resting(tmp_path).scanning()
    first.run(600)
    second = at_its_limit(resting(tmp_path))
    assert LIMIT_MS * 7 / 8 - 35 < 600 + uv_ms(second) < LIMIT_MS + 35
    assert resting(tmp_path).host.ask(SCAN).error == "dose_limit"
    second.host.ask(ProbeMoved())
    assert resting(tmp_path).status.dose_share == 0


def test_light_on_a_standard_and_time_in_a_fault_add_nothing_but_stray_light_does(tmp_path):
    cart = resting(tmp_path)
    cart.host.ask(AIR)
    before = cart.status.dose_share
    cart.host.ask(Sample(target="standard", control_v=(3.0, 3.0, 3.0), points=12))
    assert cart.status.dose_share == before > 0
    cart.hardware.uv_laser.lag_ns = 400 * MS
    cart.circuit.set_stuck_open(cart.now_ns, True)
    cart.run(900)
    assert cart.status.fault.cause == "stray_light"
    assert cart.status.dose_share - before == pytest.approx(350 / LIMIT_MS, abs=150 / LIMIT_MS)


@pytest.mark.parametrize(("share", "kept"), [(0.01, 1 / 8), (0.8, 7 / 8), (0.9, 1), (1.2, 1)])
def test_the_stored_dose_is_rounded_up_and_written_once(tmp_path, share, kept, caplog):
    record = DoseRecord(tmp_path, AtOnce())
    record.keep(share)
    assert DoseRecord(tmp_path, AtOnce()).share == kept and not caplog.text
    (tmp_path / FILE_NAME).unlink()
    record.keep(share)
    assert not (tmp_path / FILE_NAME).exists()


def test_a_bench_with_no_laser_has_no_limit(tmp_path):
    cart = resting(tmp_path, bench={"control_v": [3.0, 3.0, 3.0]})
    cart.host.ask(AIR)
    assert cart.light and cart.status.dose_share == 0


def test_a_dose_that_cannot_be_saved_or_read_is_logged(tmp_path, caplog):
    (tmp_path / FILE_NAME).mkdir()
    DoseRecord(tmp_path, AtOnce()).keep(0.5)
    assert "cannot be read" in caplog.text and "could not be saved" in caplog.text


def test_a_dose_that_cannot_be_read_is_taken_for_the_limit(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(b"\0\0")
    assert resting(tmp_path).host.ask(SCAN).error == "dose_limit"


class Camera(drivers.Camera):
    """Shows the beam at `x`, 100 ms late."""

    def __init__(self):
        self.x = 0.4
        self._moment_ns = 1000 * MS
        self._noise = np.random.default_rng(0)

    def due(self, cart):
        self._cart = cart
        return self._moment_ns + 100 * MS < cart.now_ns

    def read(self):
        frame = np.full((360, 640, 3), (60, 60, 130), np.uint8)
        frame += self._noise.integers(3, size=(360, 1, 3), dtype=np.uint8)  # or it would pass for frozen
        if self._cart.circuit.lit("aiming", self._moment_ns):
            draw_beam(frame, (self.x * 640, 180), radius_px=4)
        self._moment_ns += 33_333_333
        return drivers.VideoFrame(self._cart.now_ns, frame)


def test_with_video_a_start_looks_with_the_aiming_beam_alone_and_goes_ahead_if_it_is_elsewhere(tmp_path):
    camera = Camera()
    cart = resting(tmp_path, camera=camera)
    cart.host.ask(StartScan(context="standard"))
    cart.run_until(lambda: cart.status.video_delay_ns)
    cart.host.ask(Stop())
    at_its_limit(cart)
    before_ms = uv_ms(cart)
    edges = len(cart.light)
    assert cart.host.ask(SCAN).error == "dose_limit"
    assert {laser for _, laser, _ in cart.light[edges:]} == {"aiming"}
    cart.run(50)
    assert not cart.lit and uv_ms(cart) == before_ms
    cart.host.post(SCAN)
    cart.run_until(lambda: cart.lit)
    assert cart.status.emitting and cart.host.ask(Stop()).error is None
    assert cart.run_until(lambda: not cart.lit) < 20
    camera.x = 0.7
    assert cart.host.ask(SCAN).error is None
    assert cart.status.state == "scanning" and cart.status.dose_share < 0.5


class BlueGlints(Camera):
    """The beam is out of view. Something like it shows here and there, whatever the laser does."""

    def read(self):
        frame = np.full((360, 640, 3), (60, 60, 130), np.uint8)
        frame += self._noise.integers(3, size=(360, 1, 3), dtype=np.uint8)
        place = np.random.default_rng(self._moment_ns // (400 * MS)).uniform(0.1, 0.9, 2)
        draw_beam(frame, place * (640, 360), radius_px=4)
        self._moment_ns += 33_333_333
        return drivers.VideoFrame(self._cart.now_ns, frame)


def test_spots_that_never_obeyed_the_blinks_are_no_evidence_of_a_move(tmp_path):
    cart = resting(tmp_path, camera=BlueGlints()).scanning()
    cart.run(LIMIT_MS + 400)
    assert len({beam.x for beam in cart.host.all(Beam)}) > 2
    assert cart.status.scan.end == "dose_limit"
