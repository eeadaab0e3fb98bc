"""The UV dose from real frames, through the beam finder, on a fake clock."""

import math

import numpy as np
import pytest

from flimcart_tools.simulation.video.beam_spot import draw_probe
from support.box.beam_rig import SIZE, BeamRig, clip, plain_beam, shifted, small_cavity

LIMIT_S = 16.36


def with_probe(frame, xy, share):
    draw_probe(frame, tuple(xy), 17, 11)
    plain_beam(frame, xy, share)


def heave(time_s):
    """Wider than any breathing that the beam's path alone could tell from a sweep, with a pulse."""
    return np.array([0.12 * math.sin(1.5 * time_s) + 0.01 * math.sin(8 * time_s), 0.1 * math.cos(time_s)])


def small_loops(time_s):
    return 0.5 + 0.06 * math.sin(1.1 * time_s), 0.5 + 0.1 * math.sin(1.7 * time_s)


def scanned(rig, seconds):
    rig.background().dose.probe_moved()
    rig.run(seconds, emitting=True)
    return rig


def test_a_probe_that_rests_on_heaving_tissue_has_all_of_its_light_counted():
    def scene(time_s):
        return shifted(small_cavity(), heave(time_s) * SIZE)

    rig = scanned(BeamRig(scene, lambda time_s: tuple(0.5 + heave(time_s)), with_probe), 10)
    assert rig.dose.share * LIMIT_S == pytest.approx(10, abs=0.1)


def test_a_sweep_of_a_small_area_gathers_little():
    assert scanned(BeamRig(hand=small_loops, beam=with_probe), 10).highest_dose_share * LIMIT_S < 4


@pytest.mark.parametrize(
    ("name", "most_s"), [("tracks/pulled_tissue.mp4", 5), ("video/davinci_cutting.mp4", 8)]
)
def test_so_does_one_on_real_tissue_whose_motion_shows_only_now_and_then(shared_data, name, most_s):
    rig = scanned(BeamRig(clip(shared_data / name), small_loops, with_probe), 12)
    assert rig.highest_dose_share * LIMIT_S < most_s
