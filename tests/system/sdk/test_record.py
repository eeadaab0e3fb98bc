"""`flimcart record` and the SDK's recorder, on the real firmware in the emulator."""

import csv
import io
import math
import resource
import signal
import subprocess
import sys
import time
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import pytest

import flimcart
from flimcart_kernel import InputError
from flimcart_protocol.messages import Measurement, StartScan
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.bench.emulator.operation.surgery import Withdrawal
from flimcart_tools.commands.case.record import record
from flimcart_tools.commands.lab.analyze import analyze
from support.host.scenes import cavity, write_video
from support.live_cart import QUICK, REAL_TIME, Events, wait_for

pytestmark = REAL_TIME
RECORD = [str(Path(sys.executable).with_name("flimcart")), "record", "--reset-fault"]


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    return Events(tmp_path_factory.mktemp("record") / "events.jsonl")


@pytest.fixture(scope="module")
def emulator(events):
    with Emulator(QUICK, events.path) as emulator:
        flimcart.connect(emulator.url, timeout_s=20).close()
        yield emulator


@pytest.fixture
def scanning(emulator, tmp_path):
    """Starts the command, and returns when it says that it is scanning."""
    processes = []

    def start(*options):
        command = [*RECORD, emulator.url, "--out", tmp_path / "case.flimrec", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        process = subprocess.Popen(command, text=True, **pipes)
        processes.append(process)
        assert any(line.startswith("Scanning") for line in process.stderr)
        return process

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def recomputed_rows(path):
    """`analyze` fails if a score differs from the box's. Only the kernel gives a residual."""
    analyze(path, path.with_suffix(".csv"))
    with path.with_suffix(".csv").open() as file:
        return [row for row in csv.DictReader(file) if row["residual1"] and row["score"]]


def test_a_replay_gives_the_very_points_that_the_live_program_got(emulator, tmp_path):
    with flimcart.connect(emulator.url) as cart:
        cart.reset_fault()
        path = tmp_path / "case.flimrec"
        cart.record(path)
        cart.stream_waveforms(20)
        with pytest.raises(flimcart.RecordingError, match="already recording"):
            cart.record(tmp_path / "second")
        cart.capture_background()
        cart.start_scan()
        time.sleep(0.5)
        cart.stop_scan()
        live = [event for event in cart.poll() if isinstance(event, flimcart.Point | flimcart.Waveforms)]
    points = [event for event in live if isinstance(event, flimcart.Point)]
    assert len(live) - len(points) == math.ceil(len(points) / 20)
    with flimcart.connect(f"replay:{path}", speed=math.inf) as replay:
        for again, point in zip(replay.points(), points, strict=True):
            assert repr(replace(again, host_ns=point.host_ns)) == repr(point)
            assert again.host_ns == pytest.approx(point.host_ns, abs=20e6)  # from the recorded pings alone
        status = replay.status
        recording = replay.recording
        assert [command.context for command, _ in recording.messages(StartScan)] == ["cavity"]
        names = status.model_sha256, status.calibration_sha256, status.background.shots_sha256
        assert all(map(recording.file, names))
    assert [row["score"] for row in recomputed_rows(path)] == [f"{p.score:.6f}" for p in points if p.label]


def test_a_recording_may_begin_during_a_scan_and_outlasts_an_unplug(emulator, tmp_path):
    with flimcart.connect(emulator.url) as cart:
        cart.reset_fault()
        if not cart.status.background:
            cart.capture_background()
        cart.start_scan()
        list(islice(cart.points(), 20))
        path = tmp_path / "case.flimrec"
        with cart.record(path):
            list(islice(cart.points(), 40))
            emulator.call("cable", plugged=False)
            try:
                with pytest.raises(flimcart.LinkLost):
                    list(cart.points())
            finally:
                emulator.call("cable", plugged=True)
            assert cart.wait_connected(20)
            cart.reset_fault()
            cart.start_scan()
            list(islice(cart.points(), 20))
            cart.stop_scan()
    with flimcart.connect(f"replay:{path}", speed=math.inf) as replay:
        assert (next(replay.points()).index >= 20, replay.losses.points_lost) == (True, 0)
        with pytest.raises(flimcart.LinkLost, match="recorded scan"):
            list(replay.points())
        assert replay.wait_connected()
        replay.start_scan()
        last = list(replay.points())
        calls = sum(bool(point.label) for point, _ in replay.recording.messages(Measurement))
    assert len(last) >= 20
    assert calls - 1 <= len(recomputed_rows(path)) <= calls  # the unplug may part a point from its shots


def test_raw_shots_keep_flowing_behind_a_program_that_never_lets_go_of_python(emulator, tmp_path):
    usual_s = sys.getswitchinterval()
    with flimcart.connect(emulator.url) as cart, cart.record(tmp_path / "case.flimrec"):
        cart.reset_fault()
        if not cart.status.background:
            cart.capture_background()
        cart.start_scan()
        for _ in range(40):
            busy_until_s = time.monotonic() + 0.1
            while time.monotonic() < busy_until_s:
                pass
            cart.poll()
        assert sys.getswitchinterval() == usual_s
        scan = cart.stop_scan()
    with flimcart.Recording(tmp_path / "case.flimrec") as recording:
        assert (scan.end, len(list(recording.messages(flimcart.Waveforms)))) == ("stopped", scan.points)


def test_ctrl_c_ends_the_scan_and_the_file_with_its_video(scanning, emulator, events, tmp_path):
    process = scanning("--video", write_video(tmp_path / "video.mp4", [cavity()[:180, :320]] * 30))
    time.sleep(0.4)
    process.send_signal(signal.SIGINT)
    out = process.communicate(timeout=30)[0]
    points = emulator.call("state")["shots_fired"] // 4
    assert (process.returncode, bool(events.dark_at_s())) == (0, True)
    with flimcart.Recording(tmp_path / "case.flimrec") as recording:
        assert f"{points} simulated points and {len(recording.frames_host_ns)} frames" in out
        assert recording.complete
        assert recording.frames_host_ns[-1] > list(recording.messages(Measurement))[-1][1]


@pytest.mark.parametrize("end", ["kill", "full disk"])
def test_a_kill_or_a_full_disk_loses_under_a_second_and_the_rest_scores_again(
    scanning, events, tmp_path, end
):
    process = scanning()
    path = tmp_path / "case.flimrec"
    time.sleep(1.3)
    ended_ns = time.monotonic_ns()
    if end == "kill":
        process.kill()
    else:  # a write then fails part way through, as it does on a full disk
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (path.stat().st_size + 1000,) * 2)
        error = process.communicate(timeout=30)[1]
        assert (process.returncode, "Traceback" in error) == (1, False)
        assert "recording stopped (File too large)" in error
    wait_for(events.dark_at_s)
    with flimcart.connect(f"replay:{path}", speed=math.inf) as replay:
        points = list(replay.points())
        assert (replay.recording.complete, replay.status.scan.end) == (False, "cut_short")
    print(f"{end}: the last point saved is {(ended_ns - points[-1].host_ns) / 1e6:.0f} ms older")
    assert ended_ns - points[-1].host_ns < 1e9
    assert len(recomputed_rows(path)) >= 0.9 * len(points) > 30


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)


def test_an_existing_file_is_refused_before_the_cart_is_touched(tmp_path, in_process):
    path = tmp_path / "case.flimrec"
    path.write_bytes(b"yesterday")
    with pytest.raises(InputError, match="--overwrite"):
        record(path, f"serial:{tmp_path}/no-cart")
    assert path.read_bytes() == b"yesterday"


def test_the_file_to_be_replaced_stays_until_a_scan_begins(emulator, tmp_path, monkeypatch, in_process):
    def refuse(cart):
        raise flimcart.Refused("probe", "the probe is on tissue")

    path = tmp_path / "case.flimrec"
    path.write_bytes(b"yesterday")
    with monkeypatch.context() as patch, pytest.raises(flimcart.Refused):
        patch.setattr(flimcart.Cart, "capture_background", refuse)
        record(path, emulator.url, reset_fault=True, overwrite=True)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"yesterday"]
    record(path, emulator.url, seconds=0.1, overwrite=True)
    with flimcart.Recording(*tmp_path.iterdir()) as recording:
        assert recording.complete


def test_a_latched_fault_is_not_reset_unasked(emulator, tmp_path, in_process):
    with flimcart.connect(emulator.url) as cart:
        emulator.call("interlock", closed=False)
        wait_for(lambda: cart.status.fault)
        emulator.call("interlock", closed=True)
    with pytest.raises(InputError, match=r"^cart fault \(.*[^.]\. Then record again with --reset-fault\.$"):
        record(tmp_path / "case.flimrec", emulator.url)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("answer", ["", "\n", "no\n"])
def test_a_real_laser_does_not_fire_without_a_yes(
    emulator, events, tmp_path, monkeypatch, in_process, answer
):
    real = property(lambda cart: replace(cart._stream.info, real_laser=True))
    monkeypatch.setattr(flimcart.Cart, "info", real)
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    before = events.all()
    with pytest.raises(InputError, match=r"not confirmed|nobody answered"):
        record(tmp_path / "case.flimrec", emulator.url, reset_fault=True)
    assert (events.all(), list(tmp_path.iterdir())) == (before, [])


def test_a_recording_with_video_holds_its_map_and_no_frame_of_a_withdrawn_scope(tmp_path, in_process):
    out_of_the_throat = Withdrawal(at_s=1.5, for_s=1.6)
    scenario = QUICK.model_copy(update={"camera": True, "withdrawal": (out_of_the_throat,)})
    path = tmp_path / "case.flimrec"
    with Emulator(scenario) as emulator:
        record(path, emulator.url, video=emulator.video_url, seconds=5)
    recorded = flimcart.replay_case(path)
    (scan,) = recorded.cases[0].scans
    assert recorded.as_stored
    assert scan.end == "stopped"
    assert scan.tissue.points > 0.5 * scan.points > 250
    with flimcart.Recording(path) as recording:
        assert max(later - earlier for earlier, later in pairwise(recording.frames_host_ns)) > 0.7e9
