"""The whole loop on a fake clock, judged by the light that passes the emulated gate circuit."""

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flimcart_firmware.drivers import Switches
from flimcart_protocol import codec, messages
from flimcart_protocol.framing import VERSION, Frame
from flimcart_protocol.messages import (
    CaptureBackground,
    Goodbye,
    Heartbeat,
    Hello,
    ResetFault,
    StartScan,
    Stop,
)
from support.box.fake_box import MS, FakeBox

START = StartScan(context="cavity")


@pytest.mark.parametrize(
    ("part", "name", "broken", "cause", "limit_ms"),
    [
        (lambda cart: cart.host, "alive", False, "host_lost", 600),
        (lambda cart: cart.host, "reading", False, "host_lost", 600),
        (lambda cart: cart.shots, "miss_fraction", 1.0, "triggers_lost", 200),
        (lambda cart: cart.hardware.gate, "inputs", Switches(False, True), "interlock", 150),
        (lambda cart: cart.hardware.gate, "error", "chip gone", "hardware", 150),
        (lambda cart: cart.hardware.digitizer, "error", "card gone", "hardware", 150),
        (lambda cart: cart.hardware.uv_laser, "error", "too hot", "laser_error", 150),
        (lambda cart: cart.hardware.aiming_laser, "error", "no answer", "laser_error", 150),
        (lambda cart: cart.hardware.uv_laser, "on", False, "laser_off", 150),
    ],
)
def test_a_failure_darkens_both_lasers_and_only_a_reset_and_a_start_relight_them(
    cart, part, name, broken, cause, limit_ms
):
    cart.scanning().run(100)
    healthy = getattr(part(cart), name)
    setattr(part(cart), name, broken)
    assert cart.run_until(lambda: not cart.lit) <= limit_ms
    setattr(part(cart), name, healthy)
    changes = len(cart.light)
    cart.run(600)
    assert (cart.status.fault.cause, cart.status.scan.end) == (cause, "fault")
    assert not cart.hardware.uv_laser.on and not cart.hardware.aiming_laser.on
    assert cart.host.ask(START).error == cart.host.ask(CaptureBackground()).error == "fault"
    assert cart.host.ask(ResetFault()).status.state == "ready"
    cart.run(300)
    assert len(cart.light) == changes
    assert cart.scanning().status.scan.number == 2


def test_an_application_that_stays_away_stops_the_light_though_heartbeats_go_on(cart):
    cart.scanning().run(100)
    left_ns = cart.now_ns

    def dark():
        cart.host.idle_ms = (cart.now_ns - left_ns) // MS
        return not cart.lit

    assert 1500 < cart.run_until(dark) < 2000
    assert cart.status.fault.cause == "application_stalled"


def test_a_frozen_loop_leaves_the_gate_to_shut_and_does_not_reopen_it(cart):
    cart.scanning().run(100)
    frozen_ns = cart.now_ns
    cart.now_ns += 300 * MS
    cart.run(500)
    assert [(lit, time_ns - frozen_ns < 150 * MS) for time_ns, _, lit in cart.light[2:]] == [
        (False, True)
    ] * 2
    assert cart.status.fault.cause == "loop_stalled"


def test_old_or_invented_tokens_keep_nothing_alive(cart):
    cart.scanning().run(100)
    cart.host.alive = False
    tokens = [each.token for each in cart.host.all(messages.Token)]

    def dark():
        for token in (*tokens, 12345):
            cart.host.send(Heartbeat(token=token, idle_ms=0))
        return not cart.lit

    assert cart.run_until(dark) <= 600


def test_a_reset_fails_while_the_cause_remains(cart):
    cart.hardware.uv_laser.error = "too hot"
    cart.run(200)
    reply = cart.host.ask(ResetFault())
    assert reply.error == "fault"
    assert "UV laser: too hot" in reply.detail


def test_a_gate_that_is_stuck_open_is_noticed_and_the_controllers_turned_off(cart):
    cart.scanning().run(50)
    cart.circuit.set_stuck_open(cart.now_ns, True)
    cart.host.post(Stop())
    cart.run_until(lambda: not cart.lit, 500)
    assert cart.status.fault.cause == "stray_light"


def test_a_stuck_gate_behind_another_fault_is_reported_and_needs_a_reset_of_its_own(cart):
    cart.scanning().run(50)
    cart.circuit.set_stuck_open(cart.now_ns, True)
    cart.hardware.uv_laser.lag_ns = 900 * MS
    cart.host.alive = False
    cart.run_until(lambda: not cart.circuit.lit("uv", cart.now_ns))
    assert all(status.emitting for status in cart.host.all(messages.Status)[-5:])
    cart.host.alive = True
    cart.run(200)
    fault = cart.status.fault
    assert (fault.cause, fault.also, cart.status.emitting) == ("host_lost", ("stray_light",), False)
    assert "test the gate" in fault.detail
    assert cart.host.ask(ResetFault()).status.fault.cause == "stray_light"
    assert cart.host.ask(ResetFault()).error is None
    cart.hardware.uv_laser.lag_ns = 0
    assert cart.host.ask(START).status.fault.cause == "stray_light"  # as soon as the laser is on again


def test_a_reset_that_waited_its_turn_does_not_clear_a_later_fault(cart):
    cart.scanning().run(50)
    cart.hardware.gate.error = "chip gone"
    cart.run(20)
    cart.hardware.gate.error = None
    resets = [cart.host.post(ResetFault()) for _ in range(3)]
    cart.hardware.gate.inputs = Switches(False, True)
    cart.run(20)
    cart.hardware.gate.inputs = Switches(True, True)
    cart.run(500)
    assert [cart.host.answers(each)[0].error for each in resets] == ["fault"] * 3
    assert "interlock" in cart.status.fault.also


def test_the_controllers_go_off_behind_an_idle_application(tmp_path):
    cart = FakeBox(tmp_path, limits={"idle_s": 3}).scanning()
    cart.host.ask(Stop())
    assert cart.run_until(lambda: not cart.hardware.uv_laser.on) == pytest.approx(3000, abs=200)
    assert cart.status.fault is None and cart.scanning().lit


def test_no_control_voltage_passes_the_configs_limit_or_its_detectors(tmp_path):
    def sample(volts):
        return cart.host.ask(messages.Sample(target="air", control_v=(volts,) * 3, points=1))

    cart = FakeBox(tmp_path, limits={"max_control_v": 4.2})
    assert "0 to 4.2 V" in sample(4.3).detail
    cart.scanning().shots.brightness = [(0, 0.01)]
    cart.run(300)
    assert cart.hardware.gain.highest_v == 4.2
    cart = FakeBox(tmp_path, limits={"max_control_v": 10})
    assert sample(10).error is None
    assert cart.host.all(messages.Waveforms)[0].control_v == pytest.approx([4.6] * 3)
    assert cart.hardware.gain.highest_v == pytest.approx(4.6)


def test_tokens_pass_the_raw_shots_that_a_slow_line_has_yet_to_carry(cart):
    cart.scanning().host.ask(messages.StreamWaveforms(every=1))
    cart.host.bytes_per_s = 400_000  # a third of what they need
    cart.run(4000)
    assert cart.lit and cart.status.counters.messages_dropped > 0


def test_a_laser_that_comes_on_unasked_is_turned_off(cart):
    cart.hardware.uv_laser.on = True
    cart.run(300)
    assert "came on unasked" in cart.status.fault.detail
    assert not cart.hardware.uv_laser.on


def test_the_footswitch_must_be_held_and_the_lamp_follows_the_emission(cart):
    gate = cart.with_background().hardware.gate
    gate.inputs = Switches(True, False)
    assert cart.host.ask(START).error == "footswitch"
    assert not cart.circuit.lamp
    gate.inputs = Switches(True, True)
    assert cart.scanning().circuit.lamp
    gate.inputs = Switches(True, False)
    assert cart.run_until(lambda: not cart.lit) < 20
    gate.inputs = Switches(True, True)
    cart.run(300)
    assert (cart.lit, cart.circuit.lamp, cart.status.scan.end) == (False, False, "footswitch")


@pytest.mark.parametrize(
    ("on_tissue", "reason", "ms"), [(True, "time_limit", 900), (False, "no_tissue", 400)]
)
def test_exposure_is_bounded_as_configured(tmp_path, on_tissue, reason, ms):
    cart = FakeBox(tmp_path, limits={"scan_s": 0.9, "no_tissue_s": 0.4}).scanning()
    cart.shots.on_tissue = on_tissue
    assert cart.run_until(lambda: not cart.lit) == pytest.approx(ms, abs=30)
    cart.run(200)
    assert (cart.status.scan.end, cart.status.fault) == (reason, None)


@pytest.mark.parametrize("said_goodbye", [True, False])
def test_replaying_a_whole_earlier_connection_starts_nothing(cart, said_goodbye):
    cart.scanning().run(100)
    cart.host.ask(Goodbye() if said_goodbye else Stop())
    cart.host.alive = False
    changes = len(cart.light)
    for pause_ms in (0, 700, 2500):
        cart.run(pause_ms)
        cart.host.port.feed(b"AT\r\nATE0\r" + cart.host.said)
        cart.run(300)
    assert len(cart.light) == changes


def test_a_start_that_sat_in_a_buffer_is_refused(cart):
    cart.with_background().host.alive = False
    cart.run(600)
    assert cart.host.ask(START).error == "no_heartbeat"
    assert not cart.light


def test_a_start_that_arrives_after_its_stop_is_refused_and_a_repeated_one_runs_once(cart):
    host = cart.with_background().host
    host.requests += 1
    host.ask(Stop())
    host.send(StartScan(context="cavity", request=host.requests - 1))
    cart.run(200)
    assert host.answers(host.requests - 1)[0].error == "superseded"
    assert not cart.light
    start = host.ask(START).request
    host.ask(Stop())
    host.send(StartScan(context="cavity", request=start))
    cart.run(200)
    assert [each.error for each in host.answers(start)] == [None, None]
    assert (cart.lit, cart.status.scan.number) == (False, 1)


def test_a_stop_during_warm_up_prevents_the_emission(cart):
    start = cart.with_background().host.post(START)
    cart.host.ask(Stop())
    cart.run(300)
    assert cart.host.answers(start)[0].error == "interrupted"
    assert not cart.light


def test_one_host_controls_the_cart_until_it_falls_silent(cart):
    first = cart.scanning().host
    second = cart.other_host
    assert second.ask(Hello()).error == "busy"
    second.session = first.session
    second.post(Stop())
    cart.run(100)
    assert cart.lit
    first.alive = False
    cart.run(1100)
    assert second.ask(Hello()).status.fault.cause == "host_lost"
    cart.run(300)
    assert not cart.lit


def test_a_host_that_takes_over_after_a_stall_does_not_inherit_a_warm_up(cart):
    cart.with_background().host.post(START)
    cart.run_until(lambda: cart.status.state == "warm_up")
    cart.host.alive = False
    cart.now_ns += 1200 * MS
    cart.other_host.ask(Hello())
    cart.run(500)
    assert (cart.light, cart.status.fault.cause) == ([], "host_lost")


def test_a_ping_comes_back_with_the_boxs_time_and_bounded_padding(cart):
    cart.host.send(messages.Ping(host_ns=7, padding=b"x" * 59_000))
    sent_ns = cart.now_ns
    cart.run(20)
    (pong,) = cart.host.all(messages.Pong)
    assert (pong.host_ns, pong.received_device_ns, pong.padding) == (7, sent_ns, b"x" * 4096)


def test_another_protocol_version_is_told_both(cart):
    cart.other_host.write(Frame(0, 0, b"anything", VERSION + 1).encode())
    cart.run(20)
    (reply,) = cart.other_host.heard
    assert reply.detail == f"the host speaks protocol {VERSION + 1} and the cart speaks {VERSION}"


def test_shutting_down_darkens_the_lasers_at_once(cart):
    cart.scanning().box.shut_down()
    assert not cart.lit


numbers = st.sampled_from([-(2**63), -1, 0, 1, 2, 5, 2**24, 2**64 - 1]) | st.integers(0, 60)
anything = numbers | st.none() | st.floats() | st.binary(max_size=5) | st.sampled_from(["cavity", "model"])
kinds = [*messages.COMMANDS, Heartbeat, messages.Ping, messages.Token, messages.Reply]
fitting = {
    "context": st.just("cavity"),
    "target": st.just("air"),
    "control_v": st.lists(st.floats(0, 5) | st.floats(), min_size=2, max_size=3),
    "kind": st.sampled_from(["model", "calibration"]),
    "data": st.binary(max_size=5),
}


@st.composite
def payloads(draw):
    kind = draw(st.sampled_from(kinds))
    sloppy = draw(st.integers(0, 3)) == 3
    fields = {
        name: draw(anything if sloppy else fitting.get(name, numbers)) for name in kind.__dataclass_fields__
    }
    return {"type": codec.type_name(kind), **fields}


@settings(max_examples=40)
@given(st.lists(st.tuples(payloads(), st.booleans(), st.sampled_from([0, 10, 150])), min_size=5, max_size=20))
def test_no_run_of_commands_breaks_the_loop_or_lights_a_laser_without_a_start(tmp_path_factory, script):
    cart = FakeBox(tmp_path_factory.mktemp("fuzz")).with_background()
    host = cart.host
    sums = (cart.status.model_sha256, cart.status.calibration_sha256)
    asked = False
    for fields, in_order, pause_ms in script:
        host.requests += 1
        fields = {**fields, "request": host.requests} if in_order else fields
        asked |= fields["type"] in ("start_scan", "capture_background", "sample")
        host.write(Frame(host.session, 0, msgpack.packb(fields)).encode())
        cart.run(pause_ms)
        assert asked or not cart.light
    host.alive = False
    cart.run(20)
    cart.run_until(lambda: not cart.lit, 600)
    assert (cart.status.model_sha256, cart.status.calibration_sha256) == sums
