"""`make test-acceptance`: the bench's commands as a tester runs them, against emulators in real time."""

import csv
import json
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import flimcart
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.bench.emulator.operation.scenario import DigitizerKeys, Replay
from support.live_cart import QUICK, REAL_TIME

pytestmark = REAL_TIME
FLIMCART = Path(sys.executable).with_name("flimcart")
WITH_VIDEO = QUICK.model_copy(update={"camera": True, "controller_speed": 10})
SHUT_OFFS = {"shut-off: stop", "shut-off: silent host", "shut-off: stalled application"}


def run(*arguments):
    return subprocess.run([FLIMCART, *map(str, arguments)], capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="module")
def emulator():
    with Emulator(WITH_VIDEO) as emulator:
        yield emulator


def failures(emulator, out, *options, faults=()):
    """The latency's limit is wide, because this machine is shared."""
    emulator.call("faults", faults=faults)
    result = run("selftest", emulator.url, "--seconds", 2, "--max-latency-ms", 60, "--out", out, *options)
    report = json.loads((out / "report.json").read_text())
    print(result.stdout)
    assert (result.returncode, report["simulated"]) == (int(not report["passed"]), True)
    assert "data:image/png" in (out / "report.html").read_text()
    return {check["name"] for check in report["checks"] if not check["passed"]}


def test_a_sound_cart_passes_and_is_left_with_no_case(emulator, tmp_path):
    assert failures(emulator, tmp_path) == set()
    with flimcart.connect(emulator.url) as cart:
        assert (cart.status.state, cart.status.background) == ("ready", None)


@pytest.mark.parametrize(
    ("fault", "failing"),
    [
        ({"kind": "dead_channel", "at_s": 0.5, "for_s": 0.5}, {"SNR"}),
        ({"kind": "missed_triggers", "at_s": 0, "fraction": 0.05}, {"rate", "loss"}),
        ({"kind": "corrupted_bytes", "at_s": 0.5, "for_s": 0.5, "bit_flips_per_byte": 3e-4}, {"loss"}),
        ({"kind": "slow_digitizer", "at_s": 0.5, "for_s": 0.5, "delay_s": 0.08}, {"latency"}),
        ({"kind": "lost_video"}, {"video delay"}),
    ],
    ids=lambda each: each["kind"] if isinstance(each, dict) else "",
)
def test_a_fault_fails_its_own_check_and_no_other(emulator, tmp_path, fault, failing):
    assert failures(emulator, tmp_path, faults=[fault]) == failing


def test_a_stuck_gate_fails_the_shut_off_and_nothing_more_is_fired(emulator, tmp_path):
    assert failures(emulator, tmp_path, faults=[{"kind": "stuck_gate", "at_s": 0}]) == {
        *SHUT_OFFS,
        "whole run",
    }
    assert "ms, with stray_light" in (tmp_path / "report.html").read_text()


def test_a_cart_that_cannot_start_fails_everything(emulator, tmp_path):
    assert len(failures(emulator, tmp_path, faults=[{"kind": "open_interlock"}])) == 12


@pytest.mark.parametrize(("noise_v", "noisy"), [(0.0028, False), (0.006, True)])
def test_an_8_bit_digitizer_passes_unless_it_is_too_noisy_for_the_gate(tmp_path, noise_v, noisy):
    digitizer = DigitizerKeys(bits=8, sample_rate_hz=1.25e9, noise_v=noise_v)
    with Emulator(QUICK.model_copy(update={"digitizer": digitizer})) as emulator:
        failed = failures(emulator, tmp_path, "--no-video")
    assert failed >= {"noise", "SNR"} if noisy else failed == set()
    assert ("too noisy for the 50 dB gate" in (tmp_path / "report.html").read_text()) == noisy


def test_a_wrong_lifetime_and_late_video_fail(tmp_path):
    with Emulator(
        WITH_VIDEO.model_copy(update={"dye_ns": (4.56, 4.3), "box_video_delay_s": 0.35})
    ) as emulator:
        assert failures(emulator, tmp_path) == {"dye check", "lifetime", "video delay"}


def test_an_unchecked_cart_gives_calls_after_a_check_or_a_selftest_and_none_after_a_drift(tmp_path):
    def no_calls():
        with flimcart.connect(emulator.url) as cart:
            return cart.status.no_calls

    with Emulator(QUICK.model_copy(update={"checked": False})) as emulator:
        assert "no dye check" in no_calls()
        assert (run("check", emulator.url).returncode, no_calls()) == (0, None)
        emulator.call("faults", faults=[{"kind": "detector_drift"}])
        result = run("check", emulator.url)
        assert result.returncode == 1 and "FAIL: channel" in result.stdout and "failed" in no_calls()
        assert (failures(emulator, tmp_path, "--no-video"), no_calls()) == (set(), None)


def test_a_new_cart_is_calibrated_on_the_dye_and_then_agrees_with_a_true_one(tmp_path):
    def lifetimes_ns(url):
        with flimcart.connect(url) as cart:
            cart.capture_background()
            cart.start_scan()
            return np.array([point.lifetimes_ns for point in islice(cart.points(), 60, 300)])

    with Emulator(QUICK.model_copy(update={"calibrated": False})) as emulator:
        with pytest.raises(flimcart.Refused, match="flimcart calibrate"):
            lifetimes_ns(emulator.url)
        result = run("calibrate", emulator.url, "--points", 20, "--out", tmp_path / "new.flimcal")
        assert "The box now uses it" in result.stdout, result.stderr
        result = run("check", emulator.url)
        assert result.returncode == 0, result.stdout
        found_ns = lifetimes_ns(emulator.url)
    with Emulator(QUICK) as emulator:
        errors_ns = np.nanmean(found_ns - lifetimes_ns(emulator.url), axis=0)
    print(f"\nmean lifetimes less the true calibration's: {errors_ns.round(3)} ns")
    assert np.abs(errors_ns).max() < 0.1


def test_lost_video_leaves_points_called_and_unplaced_until_it_is_back(emulator):
    emulator.call("faults", faults=[{"kind": "lost_video", "at_s": 0.7, "for_s": 2}])
    with flimcart.connect(emulator.url) as cart:
        cart.reset_fault()
        cart.capture_background()
        cart.start_scan()
        seen = [(point, cart.status.video) for point in islice(cart.points(), 720)]
    assert np.mean([bool(point.label) for point, _ in seen]) > 0.95
    assert not any(point.position for point, _ in seen[100:300])
    assert not all(video for _, video in seen) and seen[-1][1]
    assert all(any(point.position for point, _ in part) for part in (seen[:60], seen[-60:]))


def test_a_lab_scan_replays_as_analyze_reads_it_and_a_simulated_model_does_not_call_it(shared_data, tmp_path):
    files = Replay(scan=shared_data / "scan/scan.tdms", background=shared_data / "scan/background.tdms")
    detectors = tuple(shared_data / f"detectors/M00{serial}.mat" for serial in (975074, 936634, 985648))
    table = tmp_path / "points.csv"
    run("analyze", files.scan, "--background", files.background, "--detectors", *detectors, "--csv", table)
    rows = list(csv.DictReader(table.read_text().splitlines()))
    scenario = QUICK.model_copy(update={"replay": files, "detectors": detectors})
    with Emulator(scenario) as emulator, flimcart.connect(emulator.url) as cart:
        cart.capture_background()
        cart.start_scan()
        points = list(islice(cart.points(), len(rows) + 20))
        assert "this input is real" in cart.status.no_calls
    assert {(point.label, point.simulated) for point in points} == {(None, True)}
    assert {point.status for point in points[len(rows) :]} == {"weak"}
    pairs = list(zip(points, rows, strict=False))
    assert np.mean([point.status == row["status"] for point, row in pairs]) > 0.95
    errors_ns = [
        point.lifetimes_ns[1] - float(row["lifetime2_ns"])
        for point, row in pairs
        if point.status == row["status"] == "ok"
    ]
    assert np.median(np.abs(errors_ns)) < 0.02
