"""Cases, scans, gain, accounting and the video delay, through the whole loop on a fake clock."""

from dataclasses import replace

import numpy as np
import pytest

from flimcart_firmware import drivers
from flimcart_kernel import CHAIN_REVISION, Kernel, Model
from flimcart_protocol import messages
from flimcart_protocol.messages import CaptureBackground, NewCase, StartScan, Stop, StreamWaveforms
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.files.lab.detector import read_calibration
from flimcart_tools.simulation.pulses import Optics
from flimcart_tools.simulation.video.beam_spot import draw_beam
from support.box.fake_box import CALIBRATION, MS, FakeBox

START = StartScan(context="cavity")


@pytest.fixture(scope="module")
def measured(shared_data):
    return read_calibration([shared_data / "detectors" / f"M00{n}.mat" for n in (975074, 936634, 985648)])


@pytest.fixture(params=["parametric", "measured"])
def either_cart(request, tmp_path):
    return (
        FakeBox(tmp_path, request.getfixturevalue("measured"))
        if request.param == "measured"
        else FakeBox(tmp_path)
    )


def set_brightness(cart, *knots):
    cart.shots.brightness = [(cart.now_ns / 1e9 + seconds, factor) for seconds, factor in knots]


def test_a_case_needs_its_own_background_taken_in_the_air(cart):
    assert cart.host.ask(START).error == "no_background"
    assert not cart.light
    background = cart.host.ask(CaptureBackground()).status.background
    assert background.pulse_ns == pytest.approx(Optics().pulse_ns, abs=1)
    assert background.fibre_length_m == pytest.approx(3.2, abs=0.15)
    cart.shots.on_tissue = True
    for number, context in enumerate(["surface", "specimen"], 1):
        scan = cart.host.ask(StartScan(context=context)).status.scan
        assert (scan.number, scan.context, scan.end) == (number, context, None)
        assert cart.host.ask(NewCase()).error == "busy"
        assert cart.host.ask(Stop()).status.scan.end == "stopped"

    status = cart.host.ask(NewCase()).status
    assert status.case != scan.case
    assert (status.background, status.scan) == (None, None)
    refusal = cart.host.ask(CaptureBackground())
    assert refusal.error == "bad_background"
    assert "lift the probe" in refusal.detail or "on tissue" in refusal.detail
    assert cart.host.ask(START).error == "no_background"


@pytest.mark.parametrize("miss_fraction", [0, 0.05, 0.5, 1])
def test_every_shot_is_in_a_point_or_counted(cart, miss_fraction):
    cart.scanning().run(50)
    cart.shots.miss_fraction = miss_fraction
    cart.run(700)
    status = cart.host.ask(Stop()).status
    counters = status.counters
    assert [point.index for point in cart.points] == list(range(status.scan.points))
    assert cart.shots.fired == counters.shots + counters.missed_triggers
    assert counters.shots == 4 * len(cart.points) + counters.shots_unused
    assert bool(counters.missed_triggers) == bool(miss_fraction)
    assert miss_fraction or len(cart.points) == cart.shots.fired // 4


def test_the_shots_lost_to_a_failed_digitizer_are_counted(cart):
    cart.host.post(CaptureBackground())
    cart.run_until(lambda: cart.status.counters.shots > 40)
    cart.shots.miss_fraction = 1
    cart.run(50)
    cart.hardware.digitizer.error = "card gone"
    cart.run(100)
    assert cart.status.counters.shots + cart.status.counters.missed_triggers == pytest.approx(
        cart.shots.fired, abs=1
    )


@pytest.mark.parametrize("latency_ms", [0.2, 1.5])
def test_gain_follows_a_thirtyfold_swing_and_changes_only_between_points(either_cart, latency_ms):
    cart = either_cart
    cart.hardware.digitizer.latency_ns = round(latency_ms * MS)
    set_brightness(cart, (0, 0.2))
    cart.scanning().run(100)
    first = len(cart.points)
    cart.hardware.gain.writes_ns = []
    set_brightness(cart, (0, 0.2), (1, 6), (2, 0.2))
    cart.run(2000)
    points = cart.points[first:]
    fraction = np.mean([point.status == "ok" for point in points])
    print(f"\nok in the swing: {fraction:.3f}")
    assert fraction >= 0.95
    after_middle_ms = (
        np.subtract.outer(cart.hardware.gain.writes_ns, [each.device_ns for each in points]) / MS
    )
    assert len(after_middle_ms) > 20
    assert np.abs(after_middle_ms).min() > 1.5 * 1000 / 480


@pytest.mark.parametrize(("before", "after"), [(0.4, 4.0), (4.0, 0.4), (1.5, 15.0), (15.0, 1.5)])
def test_gain_recovers_from_a_tenfold_step_within_five_points(either_cart, before, after):
    cart = either_cart
    set_brightness(cart, (0, before))
    cart.scanning().run(200)
    first = len(cart.points)
    set_brightness(cart, (0, after))
    cart.run(200)
    points = cart.points[first:]
    assert (points[0].status, points[0].label) == ("saturated" if after > before else "weak", None)
    print(f"\nlost to the step: {sum(point.status != 'ok' for point in points)}")
    assert {point.status for point in points[4:]} == {"ok"}


def test_a_point_whose_gain_moved_under_it_gets_no_call(cart):
    cart.scanning().run(200)
    first = len(cart.points)
    cart.hardware.gain.delay_ns = 3 * MS
    set_brightness(cart, (0, 0.6))
    cart.run(100)
    unsteady = [point for point in cart.points[first:] if point.status == "gain_settling"]
    assert unsteady
    assert all(point.label is None and np.isnan(point.lifetimes_ns).all() for point in unsteady)


def test_raw_waveforms_come_on_request_and_reproduce_the_scores(cart):
    cart.scanning().run(400)
    assert (cart.points[0].reflection_measured, cart.points[-1].reflection_measured) == (False, True)
    assert not cart.host.all(messages.Waveforms)
    cart.host.ask(StreamWaveforms(every=3))
    cart.run(200)
    tables = cart.box.cases.current.background.tables
    kernel = Kernel(tables, Model.load(DEMO_MODEL_PATH), simulated_input=True)
    raw = cart.host.all(messages.Waveforms)
    assert len(raw) >= 7 and {each.index % 3 for each in raw} == {0}
    points = [cart.points[each.index] for each in raw]
    again = kernel.process_many(
        np.stack([each.shots for each in raw]),
        [each.control_v for each in raw],
        [each.adaptation for each in points],
    )
    assert again.score.tolist() == [each.score for each in points]


def test_a_resumed_scan_carries_the_adaptation_on_and_a_new_one_starts_afresh(cart):
    def adaptations(command, ms):
        cart.host.heard = []
        cart.host.ask(command)
        cart.run(ms)
        cart.host.ask(Stop())
        return [point.adaptation for point in cart.points if point.label]

    cart.with_background()
    first = adaptations(START, 2500)
    assert first[0] != first[-1]
    assert adaptations(StartScan(context="cavity", resume=True), 50)[0] != first[0]
    assert adaptations(START, 50)[0] == first[0]


def test_the_box_states_its_model_and_gives_no_calls_in_a_context_that_it_was_not_trained_on(cart):
    (welcome,) = cart.with_background().host.all(messages.Welcome)
    assert (welcome.chain_revision, welcome.wavelengths_nm) == (CHAIN_REVISION, (390, 470, 542))
    assert cart.status.finding_rule == Model.load(DEMO_MODEL_PATH).finding_rule is not None
    assert "this is a specimen scan" in cart.host.ask(StartScan(context="specimen")).status.no_calls
    cart.run(200)
    assert (cart.points[-1].status, {point.label for point in cart.points}) == ("ok", {None})


def test_a_host_that_does_not_read_stalls_nothing_and_loses_raw_shots_first(cart):
    host = cart.scanning().host
    session = cart.box._host._session
    host.ask(StreamWaveforms(every=1))
    host.reading = False
    host.heard = []
    host.missing = 0
    for _ in range(25):
        cart.run(100)
        host.send(messages.Heartbeat(token=list(session.tokens)[-1], idle_ms=0))  # alive, but not reading
    assert cart.lit
    assert cart.status.counters.points == cart.shots.fired // 4
    host.reading = True
    host.listen()
    lost_shots = len(cart.points) - len(host.all(messages.Waveforms))
    assert host.missing == cart.status.counters.messages_dropped == lost_shots > 100
    assert set(np.diff([point.index for point in cart.points])) == {1}


def test_a_host_that_has_long_gone_is_sent_nothing_more(cart):
    cart.host.alive = False
    cart.run(10_100)
    cart.host.heard = []
    cart.run(1000)
    assert not cart.host.heard


def test_status_comes_several_times_a_second_with_gains_and_processing_time(cart):
    cart.scanning().host.heard = []
    cart.run(1000)
    reports = cart.host.all(messages.Status)
    assert len(reports) >= 3
    assert (reports[-1].state, reports[-1].emitting, reports[-1].simulated) == ("scanning", True, True)
    assert all(5 < gain < 200 for gain in reports[-1].gains)
    assert 0 < reports[-1].processing_us_mean <= reports[-1].processing_us_max
    assert cart.host.ask(Stop()).status.control_v == (0, 0, 0)


def test_a_scan_is_called_by_the_model_of_its_site_and_keeps_it_when_resumed(cart):
    general = cart.box.store.model
    cart.box.store.model = replace(general, sites={"Tongue": replace(general, threshold=-1000)})
    assert cart.with_background().status.sites == ("Tongue",)
    cart.shots.on_tissue = True
    for site, resume, used in (("larynx", False, None), ("tongue", False, "Tongue"), (None, True, "Tongue")):
        assert cart.host.ask(StartScan(context="cavity", site=site, resume=resume)).status.scan.site == used
        cart.run(100)
        cart.host.ask(Stop())
        assert (cart.points[-1].score > 5) == bool(used)


def test_a_simulated_model_gives_lifetimes_but_no_calls_on_a_real_digitizer(tmp_path):
    cart = FakeBox(tmp_path, replace(CALIBRATION, simulated=False))
    cart.hardware.digitizer.simulated = False
    cart.scanning().run(200)
    assert "simulated data" in cart.status.no_calls
    assert {(point.label, point.score) for point in cart.points} == {(None, None)}
    assert 3 < cart.points[-1].lifetimes_ns[0] < 6


def test_a_real_digitizer_is_not_run_on_a_calibration_left_from_the_bench(cart):
    cart.hardware.digitizer.simulated = False
    assert "simulated calibration" in cart.host.ask(CaptureBackground()).detail
    assert not cart.light


class LateCamera(drivers.Camera):
    """Shows the beam crossing a small frame at a known speed."""

    def __init__(self, delay_ms):
        self.delay_ns = delay_ms * MS
        self.hidden = False
        self.moment_ns = 1000 * MS
        self.noise = np.random.default_rng(0)

    def due(self, cart):
        self.cart = cart
        return self.moment_ns + self.delay_ns < cart.now_ns

    @staticmethod
    def x(moment_ns):
        return 0.2 + (moment_ns / 1e9 - 1) / 12

    def read(self):
        frame = np.full((360, 640, 3), (60, 60, 130), np.uint8)
        frame += self.noise.integers(3, size=(360, 1, 3), dtype=np.uint8)  # or it would pass for frozen
        moment_ns = self.moment_ns
        self.moment_ns = self.moment_ns + 33_333_333
        if self.cart.circuit.lit("aiming", moment_ns) and not self.hidden:
            draw_beam(frame, (self.x(moment_ns) * 640 - 0.5, 180), radius_px=4)
        return drivers.VideoFrame(moment_ns + self.delay_ns, frame)


@pytest.mark.parametrize("delay_ms", [0, 87, 200])
def test_the_background_blinks_measure_the_video_delay_and_beams_carry_their_own_moment(tmp_path, delay_ms):
    cart = FakeBox(tmp_path, camera=LateCamera(delay_ms), acquisition={"background_shots": 120})
    cart.run(300)
    assert cart.host.ask(CaptureBackground()).status.video_delay_ns / MS == pytest.approx(delay_ms, abs=10)
    (blinks,) = cart.host.all(messages.Blinks)
    switched = [(time_ns, lit) for time_ns, laser, lit in cart.light if laser == "aiming"]
    assert list(zip(blinks.edges_device_ns, blinks.lit, strict=True)) == switched

    cart.scanning().run(500)
    assert len([each for each in cart.light if each[1] == "aiming"]) == len(switched) + 1
    beam = cart.host.all(messages.Beam)[-1]
    assert beam.x == pytest.approx(LateCamera.x(beam.device_ns), abs=0.002)


def test_a_beam_that_was_out_of_view_is_blinked_again_in_the_scan(tmp_path):
    camera = LateCamera(100)
    cart = FakeBox(tmp_path, camera=camera, acquisition={"background_shots": 120})
    camera.hidden = True
    cart.run(300)
    assert cart.host.ask(CaptureBackground()).status.video_delay_ns is None
    camera.hidden = False
    cart.scanning().run(1000)
    assert {beam.video_delay_ns for beam in cart.host.all(messages.Beam)} == {None}
    cart.run(1000)
    assert cart.status.video_delay_ns / MS == pytest.approx(100, abs=10)
