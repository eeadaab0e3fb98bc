from dataclasses import replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from flimcart_firmware.lasers.safety import REMEDIES, EmissionLimits, Inputs, Safety

MS = 1_000_000
LIMITS = EmissionLimits(
    warm_up_ns=20_000 * MS,
    background_ns=6000 * MS,
    scan_ns=300_000 * MS,
    no_tissue_ns=10_000 * MS,
    idle_ns=60_000 * MS,
)
PROOFS = ("host_ns", "application_ns", "shot_ns", "tissue_ns")


class Bench:
    """A healthy cart, except for what is in `stopped` and `forced`."""

    def __init__(self):
        self.now_ns = 0
        self.safety = Safety(LIMITS, 0)
        self.inputs = Inputs(True, True, "off", None, 0, 0, 0, 0, 0.0)
        self.stopped = set()
        self.forced = {}

    def step(self, ms=10):
        self.now_ns += ms * MS
        live = [
            name
            for name in PROOFS
            if name not in self.stopped and (self.safety.emitting or name != "shot_ns")
        ]
        healthy = {"interlock_closed": True, "footswitch_down": True, "laser_error": None, "dose_share": 0.0}
        healthy |= dict.fromkeys(live, self.now_ns) | {"lasers": "on" if self.safety.armed else "off"}
        self.inputs = self.inputs._replace(**healthy | self.forced)
        self.safety.step(self.now_ns, self.inputs)

    def start(self, activity="scanning"):
        self.step()
        self.safety.start(activity, self.now_ns)
        self.step()
        return self

    def ms_until(self, done):
        began_ns = self.now_ns
        while not done():
            assert self.now_ns - began_ns < 400_000 * MS
            self.step()
        return (self.now_ns - began_ns) / MS


@pytest.mark.parametrize("activity", ["background", "scanning"])
@pytest.mark.parametrize(
    ("stopped", "forced", "cause", "earliest_ms", "latest_ms"),
    [
        ({"host_ns"}, {}, "host_lost", 400, 600),
        ({"application_ns"}, {}, "application_stalled", 1500, 2000),
        ({"shot_ns"}, {}, "triggers_lost", 100, 200),
        (set(), {"interlock_closed": False}, "interlock", 0, 10),
        (set(), {"laser_error": "UV laser: too hot"}, "laser_error", 0, 10),
        (set(), {"lasers": "changing"}, "laser_off", 0, 10),
        (set(), {"dead_thread": "the video thread died"}, "thread_died", 0, 10),
    ],
)
def test_each_hazard_stops_emission_in_time_and_latches(
    activity, stopped, forced, cause, earliest_ms, latest_ms
):
    bench = Bench().start(activity)
    assert bench.safety.state == activity
    bench.stopped = stopped
    bench.forced = forced
    assert earliest_ms <= bench.ms_until(lambda: not bench.safety.emitting) <= latest_ms
    bench.stopped = set()
    bench.forced = {}
    bench.start()
    assert (bench.safety.state, bench.safety.fault.cause, bench.safety.armed) == ("fault", cause, False)
    assert bench.safety.stop_reason == "fault"
    assert forced.get("laser_error", "") in bench.safety.fault.detail


def test_a_loop_that_was_held_up_does_not_reopen_the_gate():
    bench = Bench().start()
    bench.step(ms=121)
    assert bench.safety.fault.cause == "loop_stalled"


def test_the_first_fault_is_kept_and_a_reset_leads_only_to_ready():
    bench = Bench().start()
    bench.safety.trip("hardware", bench.now_ns, "digitizer")
    bench.forced = {"interlock_closed": False}
    bench.step()
    bench.step()
    assert (bench.safety.fault.cause, bench.safety.fault.also) == ("hardware", ("interlock",))
    bench.safety.reset(bench.now_ns)
    bench.step()
    assert bench.safety.fault.cause == "interlock"
    bench.forced = {}
    bench.safety.reset(bench.now_ns)
    for _ in range(100):
        bench.step()
        assert (bench.safety.state, bench.safety.armed) == ("ready", False)


@pytest.mark.parametrize(
    ("activity", "stopped", "forced", "reason", "ms"),
    [
        ("scanning", set(), {}, "time_limit", 300_000),
        ("background", set(), {}, "time_limit", 6000),
        ("scanning", {"tissue_ns"}, {}, "no_tissue", 10_000),
        ("scanning", set(), {"dose_share": 1.0}, "dose_limit", 10),
        ("background", set(), {"dose_share": 1.0, "video": True}, "dose_limit", 10),
        ("scanning", set(), {"footswitch_down": False}, "footswitch", 10),
    ],
)
def test_exposure_is_bounded_without_a_fault(activity, stopped, forced, reason, ms):
    bench = Bench().start(activity)
    bench.stopped = stopped
    bench.forced = forced
    assert bench.ms_until(lambda: not bench.safety.emitting) == ms
    assert (bench.safety.state, bench.safety.stop_reason) == ("ready", reason)


@pytest.mark.parametrize(("video", "ms"), [(False, 0), (True, 1200)])
def test_a_start_on_a_spot_at_its_limit_gives_no_uv_and_looks_only_with_video(video, ms):
    bench = Bench()
    bench.forced = {"dose_share": 1.0, "video": video}
    bench.start()
    assert (bench.safety.looking, bench.safety.emitting) == (video, False)
    assert bench.ms_until(lambda: bench.safety.state != "warm_up") == ms
    assert (bench.safety.state, bench.safety.stop_reason) == ("ready", "dose_limit")
    assert not bench.safety.looking


def test_a_look_leads_to_light_once_the_dose_is_below_its_limit_and_to_a_fault_if_the_loop_stalls():
    moved = Bench()
    stalled = Bench()
    for bench in (moved, stalled):
        bench.forced = {"dose_share": 1.0, "video": True}
        bench.start().forced = {"dose_share": 0.99}
    moved.step()
    stalled.step(130)
    assert (moved.safety.state, moved.safety.looking) == ("scanning", False)
    assert (stalled.safety.fault.cause, stalled.safety.looking) == ("loop_stalled", False)


def test_warm_up_and_self_check_are_bounded():
    bench = Bench()
    bench.step()
    bench.forced = {"lasers": "changing"}
    bench.start()
    assert bench.ms_until(lambda: bench.safety.fault) == 20_000
    assert bench.safety.fault.cause == "warm_up_timeout"
    bench.safety.reset(bench.now_ns)
    assert bench.ms_until(lambda: bench.safety.fault) == pytest.approx(15_000, abs=10)
    assert bench.safety.fault.cause == "self_check_timeout"


def test_pulses_past_a_shut_gate_are_a_fault_but_the_last_few_are_not():
    bench = Bench().start()
    bench.safety.stop("stopped", bench.now_ns)
    bench.forced = {"shot_ns": bench.now_ns + 20 * MS}
    bench.step(ms=500)
    assert bench.safety.fault is None
    bench.forced = {"shot_ns": bench.now_ns}
    bench.step()
    assert bench.safety.fault.cause == "stray_light"


def test_the_controllers_go_off_when_an_idle_host_leaves():
    bench = Bench().start()
    bench.safety.stop("stopped", bench.now_ns)
    bench.stopped = {"host_ns"}
    assert bench.ms_until(lambda: not bench.safety.armed) == 2010
    assert bench.safety.state == "ready"


def test_the_controllers_go_off_after_a_while_with_no_emission():
    bench = Bench().start()
    bench.safety.stop("stopped", bench.now_ns)
    assert bench.ms_until(lambda: not bench.safety.armed) == 60_010


def test_stray_light_behind_another_fault_outlasts_its_reset():
    bench = Bench().start()
    bench.safety.trip("hardware", bench.now_ns)
    bench.forced = {"shot_ns": bench.now_ns + 200 * MS}
    bench.step(ms=200)
    bench.safety.reset(bench.now_ns)
    assert bench.safety.fault.cause == "stray_light"
    bench.safety.reset(bench.now_ns)
    bench.step()
    assert (bench.safety.state, bench.safety.fault) == ("ready", None)


def test_a_fault_names_each_hazard_once_and_none_that_follows_from_another():
    stalled = Bench().start()
    stalled.stopped = set(PROOFS)
    stalled.step(ms=2000)
    erring = Bench().start()
    erring.forced = {"laser_error": "UV laser: too hot", "lasers": "changing"}
    erring.step()
    erring.step()
    assert (stalled.safety.fault.cause, stalled.safety.fault.also) == ("loop_stalled", ())
    assert (erring.safety.fault.cause, erring.safety.fault.also) == ("laser_error", ())


def test_an_idle_cart_needs_no_application_and_a_background_no_tissue():
    bench = Bench()
    bench.safety = Safety(replace(LIMITS, no_tissue_ns=1000 * MS), 0)
    bench.stopped = {"application_ns", "tissue_ns"}
    bench.step()
    bench.step(ms=5000)
    bench.stopped = {"tissue_ns"}
    bench.start("background")
    assert bench.ms_until(lambda: not bench.safety.emitting) == 6000


def test_a_footswitch_that_is_up_does_not_keep_a_cart_from_being_ready():
    bench = Bench()
    bench.forced = {"footswitch_down": False}
    bench.step()
    assert (bench.safety.state, bench.safety.stop_reason) == ("ready", "stopped")


def test_the_last_pulses_are_timed_from_the_end_of_a_long_scan():
    bench = Bench().start()
    bench.ms_until(lambda: bench.now_ns > 1000 * MS)
    bench.safety.stop("stopped", bench.now_ns)
    bench.forced = {"shot_ns": bench.now_ns + 100 * MS}
    bench.step(ms=100)
    assert bench.safety.fault is None


def test_a_reset_does_not_undo_a_shutdown_that_followed_a_fault():
    bench = Bench().start()
    bench.safety.trip("hardware", bench.now_ns)
    bench.safety.shut_down(bench.now_ns)
    bench.safety.reset(bench.now_ns)
    assert bench.safety.state == "shutdown"


def test_nothing_follows_shutdown():
    bench = Bench().start()
    bench.safety.shut_down(bench.now_ns)
    bench.safety.trip("hardware", bench.now_ns)
    bench.safety.reset(bench.now_ns)
    bench.start()
    assert (bench.safety.state, bench.safety.armed, bench.safety.stop_reason) == (
        "shutdown",
        False,
        "shutdown",
    )


class AnyHistory(RuleBasedStateMachine):
    """Holds the machine to the promised limits, stated here apart from its own constants."""

    def __init__(self):
        super().__init__()
        self.bench = Bench()
        self.safety = self.bench.safety
        self.asked = False
        self.lit_since_ns = None
        self.latched = None

    @rule(activity=st.sampled_from(["background", "scanning"]))
    def start(self, activity):
        self.asked |= self.safety.state == "ready"
        self.safety.start(activity, self.bench.now_ns)
        self.time_passes(2, 10)

    @rule()
    def stop(self):
        self.safety.stop("stopped", self.bench.now_ns)
        assert not self.safety.active

    @rule()
    def mend_and_reset(self):
        self.bench.stopped = set()
        self.bench.forced = {}
        self.latched = None
        self.safety.reset(self.bench.now_ns)
        self.nothing_starts_unasked()
        self.time_passes(1, 10)

    @rule(name=st.sampled_from(PROOFS))
    def something_stops_or_resumes(self, name):
        self.bench.stopped ^= {name}

    @rule(
        forced=st.sampled_from(
            [{}, {"interlock_closed": False}, {"footswitch_down": False}, {"laser_error": "x"}]
            + [{"lasers": state} for state in ("on", "off", "changing")]
        )
    )
    def an_input_changes(self, forced):
        self.bench.forced = forced

    @rule(steps=st.sampled_from([1, 5, 30, 120]), ms=st.sampled_from([1, 10, 100, 130]))
    def time_passes(self, steps, ms):
        for _ in range(steps):
            was_lit = self.safety.emitting
            self.bench.step(ms)
            now_ns = self.bench.now_ns
            inputs = self.bench.inputs
            self.nothing_starts_unasked()
            if not self.safety.emitting:
                continue
            self.lit_since_ns = self.lit_since_ns if was_lit else now_ns
            assert not (was_lit and ms > 120)
            assert inputs.interlock_closed and inputs.footswitch_down
            assert (inputs.lasers, inputs.laser_error) == ("on", None)
            assert now_ns - inputs.host_ns < 600 * MS
            for proof_ns, limit_ms in (
                (inputs.application_ns, 2000),
                (inputs.shot_ns, 200),
                (inputs.tissue_ns, 10_000),
            ):
                assert now_ns - max(proof_ns, self.lit_since_ns) < limit_ms * MS

    @invariant()
    def nothing_starts_unasked(self):
        assert self.asked or not self.safety.active
        self.asked &= self.safety.active

    @invariant()
    def a_fault_stays_until_it_is_reset(self):
        self.latched = self.latched or self.safety.fault
        if self.latched:
            assert self.safety.fault.cause == self.latched.cause
            assert self.safety.fault.detail.startswith(self.latched.detail)
            assert self.latched.cause in REMEDIES
            assert (self.safety.state, self.safety.armed) == ("fault", False)


TestAnyHistory = AnyHistory.TestCase
TestAnyHistory.settings = settings(max_examples=50, stateful_step_count=30)
