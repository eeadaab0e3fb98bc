"""The UV dose on one spot, as arithmetic alone. test_box_dose.py has it in the box."""

import math

import numpy as np
import pytest

from flimcart_firmware.configuration.config import LimitsConfig
from flimcart_firmware.lasers.dose import SpotDose
from flimcart_firmware.lasers.tissue_change import Level, TissueChange
from flimcart_tools.simulation.hand.point_noise import PointNoise

LIMIT_S = 16.36  # 1 J/cm² on a 1 mm spot, from 1 µJ at 480 Hz
HERE, THERE = (0.4, 0.6), (0.7, 0.3)


class Probe:
    """Plays 30 frames and 120 points a second. `beam` and `lifetime` are constants, or functions of time."""

    def __init__(self, noise_ns=0.03, earlier_share=0.0, **limits):
        self.dose = SpotDose(LimitsConfig(**limits), 480, earlier_share)
        self.now_s, self.highest = 100.0, 0.0
        self._noise_ns, self._rng = noise_ns, np.random.default_rng(0)

    @property
    def dose_s(self):
        return self.dose.share * LIMIT_S

    def run(self, seconds, beam=None, lifetime=None, lit=True):
        noise_ns = (self._noise_ns * self._rng.standard_t(4, (round(30 * seconds), 4, 3))).tolist()
        for frame, rows in enumerate(noise_ns):
            self.dose.advance(round(self.now_s * 1e9), lit=lit)
            if place := beam(frame / 30) if callable(beam) else beam:
                self.dose.see_beam(*place)
            if mean_ns := lifetime(frame / 30) if callable(lifetime) else lifetime:
                for first, second, third in rows:
                    self.dose.see_lifetimes((4 + first, mean_ns + second, 3 + third))
            self.now_s += 1 / 30
            self.highest = max(self.highest, self.dose.share)
        self.dose.advance(round(self.now_s * 1e9), lit=False)
        return self

    def wait(self, seconds):
        self.now_s += seconds
        return self


def breathing(t):
    return 0.4 + 0.05 * math.sin(1.5 * t), 0.6 + 0.03 * math.cos(t)


def trembling(t):
    return 0.4 + 0.008 * math.sin(9 * t), 0.6 + 0.014 * math.sin(7 * t)


def two_false_sightings_in_eight(t):
    return THERE if round(30 * t) % 8 in (4, 5) else HERE


def textured(t):
    return 4 + 0.4 * math.sin(3 * t)


def test_the_limit_follows_from_the_energy_the_spot_and_the_dose_allowed():
    assert Probe().run(4).dose.share == pytest.approx(4 / LIMIT_S, rel=1e-3)
    stronger = Probe(pulse_energy_uj=3, spot_mm=2, dose_j_per_cm2=0.5)
    assert stronger.run(4).dose.share == pytest.approx(1.5 * 4 / LIMIT_S, rel=1e-3)


@pytest.mark.parametrize(
    ("beam", "lifetime", "noise_ns"),
    [
        (None, None, 0),
        (None, 4, 0.4),
        (None, lambda t: 4 - 0.005 * t, 0.03),
        (None, lambda t: 3.5 + 0.5 * math.exp(-t / 12), 0.03),
        (None, lambda t: 4 + 0.04 * (t % 2 > 1), 0.005),
        (HERE, textured, 0.03),
        (lambda t: HERE if t % 2 < 1.6 else None, textured, 0.03),
        (trembling, textured, 0.03),
        (two_false_sightings_in_eight, 4, 0.03),
        (breathing, lambda t: 4 - 0.005 * t, 0.03),
        (breathing, None, 0),
        (lambda t: HERE if t % 4 < 2 else None, 4, 0.03),
        (lambda t: (0.01, 0.5 + 0.4 * math.sin(t)), 4, 0.03),
        (lambda t: (0.99, 0.5 + 0.4 * math.sin(t)), 4, 0.03),
        (lambda t: (0.5 + 0.4 * math.sin(t), 0.99), 4, 0.03),
    ],
)
def test_without_evidence_of_a_move_all_light_falls_on_one_spot(beam, lifetime, noise_ns):
    assert Probe(noise_ns).run(16, beam, lifetime).dose_s == pytest.approx(16, abs=0.01)


@pytest.mark.parametrize("seconds", [0.1, 0.7])
@pytest.mark.parametrize("beam", [None, lambda t: HERE, breathing])
def test_short_scans_add_up_however_long_the_dark_between_them(beam, seconds):
    probe = Probe()
    for scan in range(20):
        probe.run(seconds, beam and beam(probe.now_s), 4).wait(3600 if scan == 10 else 1.3)
    assert probe.dose_s == pytest.approx(20 * seconds, abs=0.01)


@pytest.mark.parametrize(
    ("beam", "lifetime", "most_s"),
    [
        (lambda t: (0.1 + 0.13 * t, 0.5), 4, 0.7),  # faster than breathing
        (lambda t: (0.1 + 0.06 * t, 0.5), 4, 4.0),  # further
        (lambda t: (0.1 + 0.02 * t, 0.5), lambda t: 4 + 0.2 * t, 2.6),  # over other tissue
        (lambda t: (0.1 + 0.13 * t, 0.03), 4, 0.7),  # near the edge
        (None, textured, 1.5),
    ],
)
def test_each_kind_of_evidence_ends_a_stay(beam, lifetime, most_s):
    assert 0.25 < Probe().run(6, beam, lifetime).highest * LIMIT_S < most_s


@pytest.mark.parametrize(("first", "second"), [(HERE, THERE), (None, None), (breathing, THERE)])
def test_a_probe_that_comes_back_adds_to_the_dose(first, second):
    probe = Probe().run(8, first, 4).run(3, second, 5)
    assert probe.dose_s < 3.5
    assert probe.run(4, first, 4).dose_s == pytest.approx(12, abs=1)


@pytest.mark.parametrize("share_of_the_specimens", [0.45, 1])
@pytest.mark.parametrize("beam", [None, breathing])
def test_noise_that_wanders_as_a_resting_probe_tilts_is_no_move(beam, share_of_the_specimens):
    rng, times_s = np.random.default_rng(1), np.arange(16 * 120) / 120
    noise, flat = PointNoise(rng, share_of_the_specimens), np.full((len(times_s), 3), 4.0)
    for rest in range(4):
        dose = SpotDose(LimitsConfig(), 480)
        rows = noise.added(times_s + 20 * rest, flat, flat)[0] + rng.normal(0, 0.055, flat.shape)
        for time_s, row in zip(times_s.tolist(), rows.tolist(), strict=True):
            dose.advance(round(time_s * 1e9), lit=True)
            dose.see_lifetimes(row)
            if beam:
                dose.see_beam(*beam(time_s))
        assert dose.share == pytest.approx(16 / LIMIT_S, abs=0.001)


@pytest.mark.parametrize(("step_ns", "changed"), [(0.615, False), (0.625, True)])
def test_a_slow_batch_averages_the_wander_down(step_ns, changed):
    tissue = TissueChange()
    for point in range(48):
        tissue.add((4 + step_ns * (point // 24) + 0.1 * (-1) ** point,), point / 23 * 1.4e9)
    assert tissue.changed == changed


def test_a_beam_that_keeps_its_place_takes_over_no_rest_from_elsewhere():
    assert Probe().run(8, HERE, 4).run(3, THERE, 5).run(3, THERE, 4).dose_s < 6.5


@pytest.mark.parametrize("beam", [lambda t: HERE, breathing])
@pytest.mark.parametrize("glint_s", [0.3, 0.75])
def test_a_glint_that_draws_the_sightings_off_for_a_moment_ends_no_rest(beam, glint_s):
    probe = Probe().run(16, lambda t: THERE if t % 7 > 7 - glint_s else beam(t))
    assert 16 <= probe.dose_s + 0.01 < 16.7


@pytest.mark.parametrize(
    ("away_s", "there", "back", "resumed"),
    [
        (0.7, 0.6, 0.435, True),
        (0.7, 0.6, 0.445, False),
        (1.8, 0.6, 0.435, False),
        (0.7, 0.445, 0.375, True),
        (0.7, 0.435, 0.375, False),
        (0.7, 0.435, 0.385, True),
    ],
)
def test_only_a_short_jump_and_a_jump_back_pass_for_a_glint(away_s, there, back, resumed):
    probe = Probe().run(4, HERE).run(away_s, (there, 0.6)).run(1, (back, 0.6))
    assert (probe.dose_s > 5) == resumed


def test_a_beam_that_is_lost_on_its_way_back_from_a_glint_resumes_its_rest():
    probe = Probe().run(3, (0.39, 0.6)).run(1, HERE).run(0.3, (0.365, 0.6)).run(0.5)
    assert 5.8 <= probe.run(1, (0.405, 0.6)).dose_s < 6.1  # the spell of the jump counts at both places


def test_a_glint_that_fades_by_steps_ends_no_rest():
    probe = Probe().run(4, HERE).run(0.53, (0.4, 0.5)).run(0.27, (0.4, 0.535)).run(1, HERE)
    assert probe.dose_s >= 5.75


def splashed(t):
    return 4 + 0.6 * (t % 5 > 4.8)


@pytest.mark.parametrize("beam", [None, breathing])
def test_a_splash_only_interrupts_a_rest(beam):
    assert Probe().run(14.5, beam, splashed).dose_s > 13


@pytest.mark.parametrize(
    ("between_ns", "away", "dose_s"), [(5, 0.045, 8), (5, 0.055, 3), (4, 0.015, 8), (4, 0.025, 3)]
)
def test_a_rest_is_taken_over_only_near_where_its_beam_was(between_ns, away, dose_s):
    probe = Probe().run(4.5, HERE, 4).run(0.5, HERE, between_ns).run(1.7, THERE, 4)
    assert probe.run(3, (0.4 + away, 0.6), 4).dose_s == pytest.approx(dose_s, abs=0.7)


@pytest.mark.parametrize("lifetime", [4, splashed])
@pytest.mark.parametrize("rows_apart", [0, 0.03])
def test_the_stretches_of_a_slow_sweep_over_even_tissue_do_not_add_up(lifetime, rows_apart):
    def to_and_fro(t):
        rows = 0.06 * t / 0.5
        return 0.2 + 0.5 * abs(rows % 2 - 1), 0.1 + rows_apart * rows

    assert Probe().run(25, to_and_fro, lifetime).highest < 0.5


def test_a_rest_is_taken_over_with_the_beam_in_view_for_only_one_of_the_two():
    left = Probe().run(8, HERE, 4).run(0.9, THERE, 4).run(0.9, (0.2, 0.2), 5).run(2, (0.8, 0.8), 5)
    assert left.run(4, None, 4).dose_s > 11
    assert Probe().run(8, None, 4).run(3, None, 5).run(1, None, 4).run(3, HERE, 4).dose_s > 11


@pytest.mark.parametrize(("first", "second"), [(None, HERE), (HERE, None)])
def test_lifetimes_that_change_as_the_beam_comes_or_goes_are_no_glint(first, second):
    assert Probe().run(5, first, 4).run(0.9, None, 5).run(1, second, 5).dose_s < 2


def test_a_beam_that_comes_back_after_a_change_out_of_view_has_its_places_dose():
    assert 6.8 <= Probe().run(5, HERE, 4).run(1.2, None, 5).run(0.6, HERE, 5).dose_s < 7.1


def test_a_probe_that_sets_off_from_an_earlier_rest_does_not_take_it_over():
    probe = Probe().run(6, HERE, 4).run(3, THERE, 4)
    assert probe.run(2.4, lambda t: (0.4 + 0.015 * t, 0.6), 4).dose_s < 3


def test_a_breath_that_has_mostly_doubled_back_is_a_rest():
    def breath(t):
        return 0.4 + 0.04 * min(t, 8 - t), 0.6

    assert Probe().run(6.2, breath).run(0.5, THERE).run(0.6, breath(6.2)).dose_s > 7


def test_scrubbing_between_two_places_doses_both():
    probe = Probe().run(20, lambda t: HERE if t % 1.6 < 0.8 else THERE, 4)
    assert probe.dose_s == pytest.approx(10, abs=1)


def test_light_given_while_the_beam_was_hidden_counts_where_it_reappears_and_where_it_was():
    probe = Probe().run(1, HERE).run(6)
    assert probe.run(1, THERE).dose_s == pytest.approx(7, abs=0.3)
    assert probe.run(1, HERE).dose_s == pytest.approx(8, abs=0.5)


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
    probe = Probe().run(16.4, HERE, 4).wait(600).run(1, seen, lit=False)
    assert probe.dose_s < 0.5 if freed else probe.dose_s == pytest.approx(16.4, abs=0.01)


@pytest.mark.parametrize(
    ("before", "freed"),
    [
        (lambda probe: probe.run(6, THERE), True),
        (lambda probe: probe.run(4, THERE), False),
        (lambda probe: probe.run(3, THERE).run(2).run(3, THERE), False),
        (lambda probe: probe.run(6, HERE).run(3, THERE), False),
    ],
)
def test_a_small_shift_is_a_move_only_after_a_whole_breath_was_watched_on_that_spot(before, freed):
    assert (before(Probe()).wait(600).run(1, (0.76, 0.3), lit=False).dose_s < 1) == freed


@pytest.mark.parametrize(("frames", "freed"), [(2, False), (3, True)])
def test_a_place_takes_three_sightings(frames, freed):
    probe = Probe().run(6, HERE).wait(600).run(frames / 30, THERE, lit=False).run(0.5, lit=False)
    assert (probe.dose_s < 1) == freed


def test_a_sweep_is_weighed_more_often_under_a_stronger_laser():
    assert Probe(pulse_energy_uj=16).run(1.5, lambda t: (0.1 + 0.5 * t, 0.5)).highest < 0.4


def test_a_move_made_out_of_view_leaves_the_dose_at_the_last_place_seen():
    probe = Probe().run(5, HERE, 4).run(4, None, 5)
    assert probe.dose_s < 4
    assert 6 < probe.run(1, None, 3).run(1, THERE, 3).run(1, HERE).dose_s < 9


@pytest.mark.parametrize(("seconds", "lifetime"), [(1.5, 4), (3, 4.15)])
def test_a_rest_is_not_taken_over_by_a_passing_sweep_or_by_other_lifetimes(seconds, lifetime):
    assert Probe().run(8, None, 4).run(3, None, 5).run(seconds, None, lifetime).dose_s < seconds + 0.5


def test_a_rest_with_no_lifetimes_is_taken_over_by_none():
    assert Probe().run(3, HERE).run(3, THERE, 4).dose_s < 3.5


def test_noisy_levels_never_match():
    assert not Level((4.0,), (0.21,), 0).matches(Level((4.0,), (0.21,), 0))
    assert Level((4.0,), (0.19,), 0).matches(Level((4.09,), (0.19,), 0))


def test_a_noisy_spell_and_a_drift_slower_than_the_levels_kept_are_no_change():
    noisy, drifting = TissueChange(), TissueChange()
    for point in range(48):
        noisy.add((4 if point < 24 else 4.2 + 0.1 * (-1) ** point,), 0)
    for point in range(24 * 40):
        drifting.add((4 + 0.0035 * (point // 24),), 0)
    assert not noisy.changed and not drifting.changed


def test_the_operators_word_clears_the_dose_and_a_restart_does_not():
    probe = Probe(earlier_share=0.5).run(2, HERE, 4)
    assert probe.dose_s == pytest.approx(LIMIT_S / 2 + 2, abs=0.01)
    probe.dose.probe_moved()
    assert probe.dose.share == 0
    assert probe.run(2, HERE, 4).dose_s == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("step_ns", "noise_ns", "apart_s", "changed"),
    [
        (0.055, 0, 0, False),
        (0.065, 0, 0, True),
        (0.13, 0, 2, False),
        (0.15, 0, 2, True),
        (0.86, 0.1, 0, False),
        (0.89, 0.1, 0, True),
    ],
)
def test_a_change_of_lifetime_must_pass_noise_and_bleaching(step_ns, noise_ns, apart_s, changed):
    tissue = TissueChange()
    for mean_ns, lit_s in [(4, 1), (4 - step_ns, 1 + apart_s)]:
        for point in range(24):
            assert not tissue.changed
            tissue.add((3, mean_ns + noise_ns * (-1) ** point), lit_s * 1e9)
    assert tissue.changed == changed


@pytest.mark.parametrize("evidence", ["beam and lifetimes", "beam"])
def test_a_real_hand_is_never_cut_short(shared_data, evidence):
    """Every row as it came, with the false places and the missing lifetimes, and each run twice."""
    dose, now_s, highest = SpotDose(LimitsConfig(), 480), 0, 0
    for run in (1, 2, 1, 2):
        rows = np.loadtxt(shared_data / f"specimen/run{run}.csv", delimiter=",", skiprows=1).tolist()
        for _, time_s, x_px, y_px, _, *lifetimes_ns in (row[:8] for row in rows):
            dose.advance(round((now_s + time_s) * 1e9), lit=True)
            dose.see_beam(x_px / 1280, y_px / 720)
            if "lifetimes" in evidence and min(lifetimes_ns) > 0:
                dose.see_lifetimes(lifetimes_ns)
            highest = max(highest, dose.share)
        now_s += time_s
    print(f"\nhighest share, on {evidence}: {highest:.2f}")
    assert highest < 1
