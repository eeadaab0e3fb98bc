"""The UV dose on one spot, as arithmetic alone. test_box_dose.py has it in the box."""

import math

import numpy as np
import pytest

from flimcart_firmware.beam.sighting import TissueMotion
from flimcart_firmware.configuration.config import LimitsConfig
from flimcart_firmware.lasers.dose.beam_path import BeamPath
from flimcart_firmware.lasers.dose.spot_dose import SpotDose
from flimcart_protocol.messages import Beam

LIMIT_S = 16.36  # 1 J/cm² on a 1 mm spot, from 1 µJ at 480 Hz
HERE = (0.4, 0.6)
THERE = (0.7, 0.3)


class Probe:
    """Plays 30 frames a second.

    `beam` is a place, or a function of time that gives one. `tissue` gives the place of some piece of the
    tissue, whose motion is then measured in every sixth frame.
    """

    def __init__(self, earlier_share=0.0, **limits):
        self.dose = SpotDose(LimitsConfig(**limits), 480, earlier_share)
        self.now_s = 100.0
        self.highest_s = 0.0

    @property
    def dose_s(self):
        return self.dose.share * LIMIT_S

    def run(self, seconds, beam=None, tissue=None, lit=True):
        for frame in range(round(30 * seconds)):
            self._show(frame, beam, tissue, lit)
        self.dose.advance(round(self.now_s * 1e9), lit=False)
        return self

    def seconds_to_the_limit(self, beam, tissue=None):
        for frame in range(30 * 60):
            self._show(frame, beam, tissue, lit=True)
            if self.dose.share >= 1:
                return frame / 30
        return math.inf

    def wait(self, seconds):
        self.now_s += seconds
        return self

    def _show(self, frame, beam, tissue, lit):
        time_s = frame / 30
        self.dose.advance(round(self.now_s * 1e9), lit=lit)
        x, y = (beam(time_s) if callable(beam) else beam) or (None, None)
        motion = None
        if tissue and frame % 6 == 0:
            motion = TissueMotion(tuple(np.subtract(tissue(time_s), tissue(time_s - 0.2))))
        self.dose.see_frame([Beam(device_ns=0, video_delay_ns=0, x=x, y=y)], motion)
        self.now_s += 1 / 30
        self.highest_s = max(self.highest_s, self.dose_s)


def still(t):
    return HERE


def breathing(t):
    return 0.4 + 0.05 * math.sin(1.5 * t), 0.6 + 0.03 * math.cos(t)


def deep_breathing(t):
    return 0.4 + 0.08 * math.sin(1.5 * t), 0.6 + 0.05 * math.cos(t)


def breathing_with_a_pulse(t):
    x, y = deep_breathing(t)
    return x + 0.015 * math.sin(8 * t), y


def going_round(t):
    return 0.4 + 0.09 * math.sin(1.3 * t), 0.6 + 0.16 * math.cos(1.3 * t)


def heaving(t):
    return 0.4 + 0.15 * math.sin(1.5 * t), 0.6 + 0.1 * math.cos(t)


def panning(t):
    return 0.1 + 0.04 * t, 0.2 + 0.02 * t


def trembling(t):
    return 0.4 + 0.008 * math.sin(9 * t), 0.6 + 0.014 * math.sin(7 * t)


def two_false_sightings_in_eight(t):
    return THERE if round(30 * t) % 8 in (4, 5) else HERE


def glide(start, end, seconds):
    return lambda t: tuple(np.add(start, np.subtract(end, start) * t / seconds))


def test_the_limit_follows_from_the_energy_the_spot_and_the_dose_allowed():
    assert Probe().run(4).dose.share == pytest.approx(4 / LIMIT_S, rel=1e-3)
    stronger = Probe(pulse_energy_uj=3, spot_mm=2, dose_j_per_cm2=0.5)
    assert stronger.run(4).dose.share == pytest.approx(1.5 * 4 / LIMIT_S, rel=1e-3)


@pytest.mark.parametrize(
    "beam",
    [
        None,
        HERE,
        lambda t: HERE if t % 2 < 1.6 else None,
        lambda t: HERE if t % 4 < 2 else None,
        trembling,
        two_false_sightings_in_eight,
        breathing,
        deep_breathing,
        breathing_with_a_pulse,
        going_round,
        lambda t: deep_breathing(t) if t % 3 < 1.5 else None,
        lambda t: (0.01, 0.5 + 0.4 * math.sin(t)),
        lambda t: (0.99, 0.5 + 0.4 * math.sin(t)),
        lambda t: (0.5 + 0.4 * math.sin(t), 0.99),
        lambda t: (0.5 + 0.4 * math.sin(t), 0.01),
    ],
)
def test_without_evidence_of_a_move_all_light_falls_on_one_spot(beam):
    assert Probe().run(16, beam).dose_s == pytest.approx(16, abs=0.01)


@pytest.mark.parametrize("measured_share", [0.85, 1])
@pytest.mark.parametrize("motion", [deep_breathing, breathing_with_a_pulse, heaving, panning])
def test_a_beam_that_moves_with_its_tissue_is_resting_however_far_it_goes(motion, measured_share):
    def tissue(t):
        return np.multiply(motion(t), measured_share)

    assert Probe().seconds_to_the_limit(motion, tissue) == pytest.approx(LIMIT_S, abs=0.1)


def test_a_beam_that_keeps_its_place_in_the_picture_is_resting_though_the_tissue_heaves():
    assert Probe().run(16, HERE, heaving).dose_s == pytest.approx(16, abs=0.01)


@pytest.mark.parametrize(("beam", "tissue"), [(still, None), (still, still), (breathing, breathing)])
@pytest.mark.parametrize("period_s", [1 / 15, 0.5, 2, 12])
@pytest.mark.parametrize("apart", [0.035, 0.08, 0.3])
def test_sightings_that_are_half_on_a_reflection_end_no_rest(beam, tissue, period_s, apart):
    def sighting(t):
        x, y = beam(t)
        return (x + apart, y) if t % period_s >= period_s / 2 else (x, y)

    assert Probe().seconds_to_the_limit(sighting, tissue) == pytest.approx(LIMIT_S, abs=0.3)


@pytest.mark.parametrize("seconds", [0.1, 0.7])
@pytest.mark.parametrize("beam", [None, still, breathing, deep_breathing])
def test_short_scans_add_up_however_long_the_dark_between_them(beam, seconds):
    probe = Probe()
    for scan in range(20):
        probe.run(seconds, beam and beam(probe.now_s))
        probe.wait(3600 if scan == 10 else 1.3)
    assert probe.dose_s == pytest.approx(20 * seconds, abs=0.01)


@pytest.mark.parametrize(
    ("beam", "tissue", "most_s"),
    [
        (lambda t: (0.1 + 0.13 * t, 0.5), None, 0.8),
        (lambda t: (0.1 + 0.06 * t, 0.5), None, 1.4),
        (lambda t: (0.1 + 0.13 * t, 0.03), None, 0.8),  # near the edge
        (lambda t: (0.1 + 0.02 * t, 0.5), still, 2.2),
        (lambda t: np.add(breathing(t), (0.05 * t, 0)).tolist(), breathing, 3.2),
    ],
)
def test_a_beam_that_keeps_breaking_new_ground_gathers_little(beam, tissue, most_s):
    assert 0.25 < Probe().run(6, beam, tissue).highest_s < most_s


def test_a_small_area_can_be_swept_for_long_only_where_the_tissues_motion_is_known():
    def loops(t):
        return 0.5 + 0.06 * math.sin(1.1 * t), 0.5 + 0.1 * math.sin(1.7 * t)

    assert Probe().seconds_to_the_limit(loops, still) == math.inf
    assert Probe().seconds_to_the_limit(loops) < LIMIT_S + 2


def test_a_wide_area_can_be_swept_for_long_with_the_beam_alone():
    def loops(t):
        return 0.5 + 0.12 * math.sin(1.1 * t), 0.5 + 0.2 * math.sin(1.7 * t)

    assert Probe().seconds_to_the_limit(loops) == math.inf


@pytest.mark.parametrize(("beam", "tissue"), [(still, None), (heaving, heaving), (breathing, None)])
def test_a_probe_that_travels_away_and_comes_back_adds_to_the_dose(beam, tissue):
    aside = np.add(beam(0), (0.4, 0))
    probe = Probe().run(4 * math.pi, beam, tissue)
    probe.run(1, glide(beam(0), aside, 1), tissue and still)
    assert probe.dose_s < 1
    probe.run(1, glide(aside, beam(0), 1), tissue and still)
    assert probe.run(4, beam, tissue).dose_s == pytest.approx(4 * math.pi + 4, abs=1)
    assert probe.run(8, lambda t: beam(t + 4), tissue and (lambda t: tissue(t + 4))).dose_s == pytest.approx(
        4 * math.pi + 12, abs=1
    )


def test_the_way_back_to_a_rest_does_not_make_its_breathing_pass_for_travel():
    aside = np.add(going_round(7), (0.4, 0))
    probe = Probe().run(7, going_round)
    probe.run(1, glide(going_round(7), aside, 1)).run(1, glide(aside, going_round(9), 1))
    assert probe.seconds_to_the_limit(lambda t: going_round(9 + t)) == pytest.approx(LIMIT_S - 7, abs=1)


@pytest.mark.parametrize("beam", [still, breathing])
def test_a_beam_that_jumps_away_and_back_takes_all_the_light_between(beam):
    probe = Probe().run(8, beam).run(3, THERE)
    assert probe.dose_s < 3.5
    assert probe.run(4, beam).dose_s == pytest.approx(15, abs=0.01)


@pytest.mark.parametrize(("away_s", "joined"), [(14, True), (16, False)])
def test_a_beam_that_stays_away_for_three_breaths_had_moved(away_s, joined):
    probe = Probe().run(1, HERE).run(away_s / 2, THERE).run(away_s / 2, (0.2, 0.2)).run(1, HERE)
    assert probe.dose_s == pytest.approx(2 + away_s if joined else 2, abs=0.5)


def test_the_time_away_is_counted_afresh_each_time_that_the_beam_leaves():
    probe = Probe().run(1, HERE)
    for elsewhere in (THERE, (0.2, 0.2)):
        probe.run(9, elsewhere).run(1, HERE)
    assert probe.dose_s == pytest.approx(21, abs=0.01)


@pytest.mark.parametrize("beam", [still, breathing])
@pytest.mark.parametrize("glint_s", [0.3, 0.75])
def test_a_glint_that_draws_the_sightings_off_for_a_moment_ends_no_rest(beam, glint_s):
    probe = Probe().run(16, lambda t: THERE if t % 7 > 7 - glint_s else beam(t))
    assert probe.dose_s == pytest.approx(16, abs=0.01)


@pytest.mark.parametrize(("back", "resumed"), [(0.435, True), (0.445, False)])
def test_only_a_beam_that_comes_close_has_returned(back, resumed):
    probe = Probe().run(4, HERE).run(0.7, THERE).run(1, (back, 0.6))
    assert (probe.dose_s > 5) == resumed


def test_a_beam_that_is_lost_on_its_way_back_from_a_glint_resumes_its_rest():
    probe = Probe().run(3, (0.39, 0.6)).run(1, HERE).run(0.3, (0.365, 0.6)).run(0.5)
    assert 5.75 <= probe.run(1, (0.405, 0.6)).dose_s < 6.1


def test_a_glint_in_the_middle_of_a_long_breath_loses_none_of_its_light():
    def breath(t):
        return 0.4 + 0.04 * min(t, 8 - t), 0.6

    probe = Probe().run(6.2, breath).run(0.5, THERE).run(1.8, lambda t: breath(6.2 + t))
    assert probe.dose_s == pytest.approx(8.5, abs=0.01)


def test_a_beam_that_was_hidden_for_a_while_comes_back_to_its_places_dose():
    assert Probe().run(5, HERE).run(1.2).run(0.6, HERE).dose_s == pytest.approx(6.8, abs=0.01)


@pytest.mark.parametrize("there", [0.435, 0.445])
@pytest.mark.parametrize("back", [0.375, 0.385])
def test_a_short_jump_and_a_jump_back_past_the_spot_end_no_rest(there, back):
    probe = Probe().run(4, HERE).run(0.7, (there, 0.6)).run(1, (back, 0.6))
    assert probe.dose_s == pytest.approx(5.7, abs=0.01)


def test_a_glint_that_fades_by_steps_ends_no_rest():
    probe = Probe().run(4, HERE).run(0.53, (0.4, 0.5)).run(0.27, (0.4, 0.535)).run(1, HERE)
    assert probe.dose_s >= 5.75


@pytest.mark.parametrize(
    ("first_s", "second_s", "aside", "taken_over"),
    [(6, 3, 0.045, True), (6, 3, 0.055, False), (4, 3, 0.045, False), (6, 2, 0.045, False)],
)
def test_a_rest_goes_only_to_a_beam_that_lingers_nearby(first_s, second_s, aside, taken_over):
    probe = Probe().run(first_s, HERE).run(1, glide(HERE, (0.9, 0.6), 1))
    probe.run(second_s, (0.4 + aside, 0.6))
    assert probe.dose_s == pytest.approx(first_s + second_s if taken_over else second_s, abs=0.5)


@pytest.mark.parametrize("tissue", [None, still])
@pytest.mark.parametrize("rows_apart", [0, 0.03])
def test_the_stretches_of_a_slow_sweep_do_not_add_up(rows_apart, tissue):
    def to_and_fro(t):
        rows = 0.06 * t / 0.5
        return 0.2 + 0.5 * abs(rows % 2 - 1), 0.1 + rows_apart * rows

    assert Probe().run(25, to_and_fro, tissue).highest_s < LIMIT_S / 2


def test_a_probe_that_sets_off_from_an_earlier_rest_does_not_take_it_over():
    probe = Probe().run(6, HERE, still).run(3, glide(HERE, THERE, 3), still).run(0.5, HERE, still)
    assert probe.run(2.4, lambda t: (0.4 + 0.03 * t, 0.6), still).dose_s < 3


def test_passes_over_a_rests_ground_do_not_add_up_to_lingering():
    probe = Probe().run(6, HERE).run(1, glide(HERE, (0.9, 0.6), 1))
    for _ in range(3):
        probe.run(1.2, (0.44, 0.6)).run(1, glide((0.44, 0.6), (0.9, 0.6), 1))
    assert probe.highest_s < 6.6


def test_a_rest_that_was_taken_over_is_handed_on_whole_and_once():
    probe = Probe()
    for x in (0.4, 0.43, 0.46):
        probe.run(1, glide((x, 0.6), (0.9, 0.6), 1) if probe.dose_s else None).run(5.5, (x, 0.6))
    assert probe.dose_s == pytest.approx(16.5, abs=1)


def test_scrubbing_between_two_places_doses_both():
    def scrubbing(t):
        share = min(max(0.5 + 2 * math.sin(2 * math.pi * t / 4), 0), 1)
        return glide(HERE, THERE, 1)(share)

    resting_share = 0.42
    assert Probe().run(21, scrubbing).dose_s == pytest.approx(21 * resting_share, abs=0.5)


def test_light_given_while_the_beam_was_hidden_counts_where_it_reappears_and_where_it_was():
    probe = Probe().run(1, HERE).run(6)
    assert probe.run(1, THERE).dose_s == pytest.approx(7, abs=0.3)
    probe.run(1, glide(THERE, (0.1, 0.3), 1))
    assert probe.run(1, HERE).dose_s == pytest.approx(8, abs=0.5)


def test_light_given_while_the_beam_is_hidden_adds_to_all_that_its_last_place_has_had():
    probe = Probe().run(1.5, HERE).run(1, glide(HERE, (0.9, 0.6), 1)).run(1, HERE)
    assert probe.run(5).dose_s == pytest.approx(7.5, abs=0.4)


@pytest.mark.parametrize(
    ("seen", "freed"),
    [
        (None, False),
        (HERE, False),
        ((0.44, 0.6), False),
        ((0.46, 0.6), True),
        ((0.4, 0.68), False),
        ((0.4, 0.7), True),
    ],
)
def test_a_spot_stays_at_its_limit_until_the_beam_is_seen_elsewhere(seen, freed):
    probe = Probe().run(16.4, HERE).wait(600).run(1, seen, lit=False)
    assert probe.dose_s == pytest.approx(0 if freed else 16.4, abs=0.5 if freed else 0.01)


@pytest.mark.parametrize(
    ("before", "freed"),
    [
        (lambda probe: probe.run(6, THERE), True),
        (lambda probe: probe.run(6, THERE).run(1).run(1, THERE), True),
        (lambda probe: probe.run(4, THERE), False),
        (lambda probe: probe.run(3, THERE).run(0.7).run(3, THERE), False),
        (lambda probe: probe.run(6, HERE).run(3, THERE), False),
    ],
)
def test_a_small_shift_in_the_dark_is_a_move_only_after_a_whole_breath_was_watched(before, freed):
    probe = before(Probe()).wait(600).run(1, (0.76, 0.3), lit=False)
    assert (probe.dose_s < 1) == freed


def test_a_place_that_breathing_showed_in_the_dark_stays_the_spots_in_the_light():
    probe = Probe().run(4, THERE).run(1, (0.76, 0.3), lit=False)
    assert probe.run(1, (0.76, 0.3)).dose_s == pytest.approx(5, abs=0.01)


def test_a_far_shift_in_the_dark_is_a_move_at_once():
    assert Probe().run(2, HERE).run(1, THERE, lit=False).dose_s < 0.5


@pytest.mark.parametrize(("frames", "freed"), [(2, False), (3, True)])
def test_a_place_takes_three_sightings(frames, freed):
    probe = Probe().run(6, HERE).wait(600).run(frames / 30, THERE, lit=False).run(0.5, lit=False)
    assert (probe.dose_s < 1) == freed


@pytest.mark.parametrize(("apart_s", "freed"), [(0.25, True), (0.6, False)])
def test_sightings_make_a_place_only_while_they_are_fresh(apart_s, freed):
    probe = Probe().run(6, HERE).wait(600)
    for _ in range(3):
        probe.run(1 / 30, THERE, lit=False).run(apart_s, lit=False)
    assert (probe.dose_s < 1) == freed


def test_a_spot_is_no_evidence_until_the_videos_delay_is_known():
    probe = Probe().run(6, HERE).wait(600).run(0.3, lit=False)
    probe.dose.see_frame([Beam(device_ns=0, video_delay_ns=None, x=0.7, y=0.3) for _ in range(5)], None)
    assert probe.run(0.5, lit=False).dose_s == pytest.approx(6, abs=0.01)


def test_a_sweep_is_weighed_more_often_under_a_stronger_laser():
    probe = Probe(pulse_energy_uj=16).run(1.5, lambda t: (0.1 + 0.5 * t, 0.5))
    assert probe.highest_s / LIMIT_S < 0.4


def test_the_operators_word_clears_the_dose_and_a_restart_does_not():
    probe = Probe(earlier_share=0.5).run(2, HERE)
    assert probe.dose_s == pytest.approx(LIMIT_S / 2 + 2, abs=0.01)
    probe.dose.probe_moved()
    assert probe.dose.share == 0
    assert probe.run(2, HERE).dose_s == pytest.approx(2, abs=0.01)


def travels(step, legs, tissue_step=0.0, unmeasured=()):
    """For each leg of four equal steps, whether the path then says that the beam has travelled."""
    path = BeamPath()
    verdicts = []
    for leg in range(legs + 1):
        for frame in range(4):
            path.see_beam(0, 0.1 + step * (4 * leg + frame), 0.5)
        path.see_tissue(None if leg in unmeasured else (4 * tissue_step, 0))
        verdicts.append(path.take_fix(0).travelled)
    assert not verdicts[0]
    return verdicts[1:]


def goes_out_of_reach(steps, sightings_a_fix=3):
    """Whether a beam that makes these steps to the right, over tissue of unknown motion, ever travels."""
    path = BeamPath()
    for count, x in enumerate(0.1 + np.cumsum([0, 0, 0, *steps, 0, 0, 0, 0, 0]), 1):
        path.see_beam(0, x, 0.5)
        if count % sightings_a_fix == 0 and path.take_fix(0).travelled:
            return True
    return False


def test_a_jump_is_no_part_of_the_way_that_a_beam_was_followed():
    slow = [0.005] * 18
    assert not goes_out_of_reach([*slow, 0.07, *slow])
    assert goes_out_of_reach([*slow, 0.04, *slow])


def test_neither_a_fast_hand_nor_one_false_sighting_is_a_jump():
    slow = [0.005] * 24
    assert goes_out_of_reach([0.06] * 9)
    assert goes_out_of_reach([*slow, 0.3, -0.3, *slow])


def test_a_beam_that_has_travelled_and_stopped_is_resting():
    probe = Probe().run(2, glide((0.1, 0.6), HERE, 2))
    assert probe.run(8, breathing).dose_s == pytest.approx(8, abs=1)


def test_a_jump_hinders_only_the_slides_that_take_it_in():
    probe = Probe().run(1, THERE, still).run(6, HERE, still)
    assert probe.run(1.5, glide(HERE, (0.445, 0.6), 1.5), still).dose_s < 1


@pytest.mark.parametrize(("aside", "adds_up"), [(0.015, True), (0.025, False)])
def test_visits_add_up_only_within_a_tremor_of_each_other(aside, adds_up):
    probe = (
        Probe().run(4, HERE).run(1, glide(HERE, (0.4, 0.05), 1)).run(1, glide((0.4, 0.05), (0.9, 0.05), 1))
    )
    assert (probe.run(1, (0.4 + aside, 0.6)).dose_s > 4) == adds_up


def test_a_slide_must_pass_a_tremor_its_longest_step_and_the_error_in_the_tissues_motion():
    assert travels(0.003, 6) == [False, False, True, False, False, True]
    assert travels(0.0098, 1) == [False]
    assert travels(0.0102, 1) == [True]
    assert travels(0.0056, 3, tissue_step=0.002) == [False, False, True]
    assert travels(0.0053, 3, tissue_step=0.002) == [False, False, False]


def test_a_slide_takes_in_only_legs_that_were_measured_and_are_recent():
    assert travels(0.003, 6, unmeasured={2, 4}) == [False, False, False, False, True, False]
    assert not any(travels(0.003, 12, tissue_step=0.003, unmeasured={2, 4, 5, 6, 9}))
    assert not any(travels(0.0002, 60))


def test_the_tissue_may_be_measured_before_any_beam_is_seen():
    assert Probe().run(1, None, heaving).dose_s == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("tissue_is_measured", "zoom"), [(True, 1), (False, 1), (True, 2 / 3)])
def test_a_real_hand_is_never_cut_short(shared_data, tissue_is_measured, zoom):
    """Every row as it came, with the false places, and each run twice. The specimen lay still."""
    dose = SpotDose(LimitsConfig(), 480)
    began_s = 0
    highest = 0
    for run in (1, 2, 1, 2):
        rows = np.loadtxt(shared_data / f"specimen/run{run}.csv", delimiter=",", skiprows=1)
        places = rows[:, 2:4] / (1280, 720)
        is_off_the_border = (abs(places - 0.5) < 0.48).all(axis=1)  # which stays where it is
        places[is_off_the_border] = 0.5 + zoom * (places[is_off_the_border] - 0.5)
        for index, (time_s, (x, y)) in enumerate(zip(rows[:, 1].tolist(), places.tolist(), strict=True)):
            dose.advance(round((began_s + time_s) * 1e9), lit=True)
            beam = Beam(device_ns=0, video_delay_ns=0, x=x, y=y)
            dose.see_frame([beam], TissueMotion((0, 0)) if tissue_is_measured and index % 4 == 0 else None)
            highest = max(highest, dose.share)
        began_s += time_s
    print(f"\nhighest share: {highest:.2f}")
    assert highest < 1
