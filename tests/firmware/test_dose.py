"""The UV dose on one spot: its arithmetic alone, and then on the emulator's moving tissue."""

import numpy as np
import pytest

from flimcart_firmware.config import LimitsConfig
from flimcart_firmware.lasers.dose import SpotDose
from flimcart_protocol.messages import StartScan, Status, Stop
from flimcart_tools.emulator.scenario import Scenario
from flimcart_tools.emulator.scene import Scene
from support.fake_box import MS, FakeBox

RESTING = [{"at_s": 0, "x": 0.4, "y": 0.6}]
CREEPING = [{"at_s": 0, "x": 0.25, "y": 0.5}, {"at_s": 40, "x": 0.75, "y": 0.5}]
LIMIT_S = 16.36  # 1 J/cm² on a 1 mm spot, from 1 µJ at 480 Hz


def seconds_to_limit(scenario, *, beam, seconds=40, dose=None, from_s=0):
    """None if it is never reached. Also gives the highest share. Lifetimes have a point's usual noise."""
    scene, rng = Scene(Scenario(**scenario)), np.random.default_rng(0)
    dose, origin_ns, highest = dose or SpotDose(LimitsConfig(), 480), round(from_s * 1e9), 0
    scene.begin_scan(scene.started_ns)
    dose.begin(origin_ns)
    for frame in range(30 * seconds):
        times_ns = np.arange(4 * frame, 4 * frame + 4) * 1000 * MS // 120
        moment_ns = scene.started_ns + int(times_ns[0])
        if beam:
            dose.see_beam(
                *(scene.pixels_of(scene.probe_xy(moment_ns), moment_ns) + rng.normal(0, 2, 2)) / scene.size
            )
        lifetimes_ns = scene.light(scene.started_ns + times_ns, 3)[:, 0] + rng.normal(0, 0.06, (4, 3))
        for time_ns, row in zip((origin_ns + times_ns).tolist(), lifetimes_ns.tolist(), strict=True):
            dose.see_point(time_ns, tuple(row))
            if (highest := max(highest, dose.share(time_ns))) >= 1:
                break
        if highest >= 1:
            break
    dose.end(time_ns)
    return ((time_ns - origin_ns) / 1e9 if highest >= 1 else None), highest


@pytest.mark.parametrize(("beam", "motion"), [(True, 2), (False, 0)])
def test_a_resting_probe_reaches_the_limit_though_tissue_and_camera_move(beam, motion):
    took_s, _ = seconds_to_limit({"path": RESTING, "motion": motion, "camera": beam}, beam=beam)
    assert took_s == pytest.approx(LIMIT_S, abs=0.05)


@pytest.mark.parametrize(("scenario", "beam"), [({"seed": 1}, False), ({"path": CREEPING}, True)])
def test_a_sweep_never_comes_near_the_warning(scenario, beam):
    _, highest = seconds_to_limit({**scenario, "camera": beam}, beam=beam, seconds=12)
    print(f"\nhighest share: {highest:.2f}")
    assert highest < 0.45


def test_starting_again_on_the_same_spot_adds_to_its_dose_but_a_sweep_over_it_goes_on():
    dose, resting, beam = SpotDose(LimitsConfig(), 480), {"path": RESTING, "camera": False}, True
    seconds_to_limit(resting, beam=beam, seconds=10, dose=dose)
    assert seconds_to_limit(resting, beam=beam, dose=dose, from_s=15)[0] == pytest.approx(6.36, abs=0.1)
    away = [*RESTING, {"at_s": 2, "x": 0.9, "y": 0.6}]
    assert seconds_to_limit({**resting, "path": away}, beam=beam, seconds=2, dose=dose, from_s=25)[1] < 0.1


def test_the_box_warns_at_half_and_ends_the_scan_at_the_limit_but_not_on_a_standard(tmp_path):
    scene = Scene(Scenario(camera=False, path=RESTING))
    cart = FakeBox(tmp_path, scene=scene, limits={"pulse_energy_uj": 4, "spot_mm": 0.5}).scanning()
    assert cart.run_until(lambda: not cart.lit) == pytest.approx(1000 * LIMIT_S / 16, abs=35)
    cart.run(200)
    assert (cart.status.scan.end, cart.status.fault, cart.status.notices) == ("dose_limit", None, ())
    warned = next(each for each in cart.host.all(Status) if each.dose_warning)
    assert 0.5 <= warned.dose_share < 0.77 and "move the probe" in warned.notices[0]
    cart.host.ask(StartScan(context="standard"))
    cart.run(1300)
    assert cart.host.ask(Stop()).status.scan.end == "stopped"
