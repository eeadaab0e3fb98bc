"""The viewer's sound, as SDL's disk driver records it in place of a loudspeaker."""

import itertools
import time
from contextlib import closing

import numpy as np
import pytest

from flimcart import Cue, CueKind
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.theatre.viewer.sounds import BUFFER_SAMPLES, SAMPLES_PER_S, Sounds
from support.live_cart import QUICK, REAL_TIME, connect_ready

STEP = SAMPLES_PER_S // 100  # 10 ms


@pytest.fixture
def tape(tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_AUDIODRIVER", "disk")
    monkeypatch.setenv("SDL_DISKAUDIOFILE", str(tmp_path / "sound.raw"))
    return tmp_path / "sound.raw"


def sounds_on(tape):
    """Each stretch of sound, as its first sample's index and its samples, from -1 to 1."""
    samples = np.fromfile(tape, np.int16) / 32_768
    loud = np.flatnonzero(samples)
    stretches = np.split(loud, np.flatnonzero(np.diff(loud) > 6 * STEP) + 1) if len(loud) else []
    return [(each[0], samples[each[0] : each[-1]]) for each in stretches]


def pitch_hz(samples):
    return np.abs(np.fft.rfft(samples, SAMPLES_PER_S)).argmax()


def tune(samples):
    """Its first and last pitch."""
    return np.array([pitch_hz(samples[: 4 * STEP]), pitch_hz(samples[-4 * STEP :])])


def test_the_sounds_are_quiet_distinct_and_free_of_clicks_and_muting_spares_the_lasers(tape):
    for kind in CueKind:
        with closing(Sounds(0.25)) as sounds:
            sounds.play(Cue(kind, 0))
            time.sleep(0.05)
        tape.rename(tape.with_name(kind.value))
    heard = [np.concatenate([each for _, each in sounds_on(tape.with_name(kind.value))]) for kind in CueKind]
    assert [np.abs(each).max() for each in heard] == pytest.approx([0.25] * 5, abs=0.01)
    assert all(np.abs(each[:10]).max() < 0.02 and len(each) < SAMPLES_PER_S for each in heard)
    for first, second in itertools.combinations(heard, 2):
        assert np.abs(np.log2(tune(first) / tune(second))).min() > 1 / 3  # of an octave

    with closing(Sounds(0.25)) as sounds:
        sounds.muted = True
        for kind in (CueKind.SUSPICIOUS, CueKind.NO_CALL, CueKind.LASERS_OFF):
            sounds.play(Cue(kind, 0))
    ((_, only),) = sounds_on(tape)
    assert tune(only) == pytest.approx([659, 392], abs=10)


def test_a_computer_with_no_sound_says_so_and_goes_on(monkeypatch):
    monkeypatch.setenv("SDL_AUDIODRIVER", "absent")
    with closing(Sounds(0.25)) as sounds:
        sounds.play(Cue(CueKind.FAULT, 0))
        assert sounds.trouble.startswith("no sound: ")


@REAL_TIME
def test_a_scan_is_silent_on_healthy_tissue_and_sounds_within_150_ms_of_cancer(tape):
    healthy = {"x": 0.3, "y": 0.3}
    cancer = {"x": 0.58, "y": 0.46}
    path = [{"at_s": 0, **healthy}, {"at_s": 1.999, "x": 0.4, "y": 0.6}, {"at_s": 2, **cancer}]
    keys = {"path": path, "typical_patient": True, "film_fraction": 0, "patch_shorter_ns": (1.3, 0.6, 0.2)}
    scenario = Scenario(**QUICK.model_dump(exclude_unset=True), **keys)
    with Emulator(scenario) as emulator, connect_ready(emulator) as cart, closing(Sounds(0.25)) as sounds:
        played = []
        cart.on_cue(lambda cue: (sounds.play(cue), played.append((cue, tape.stat().st_size // 2))))
        cart.start_scan()
        points = list(itertools.islice(cart.points(), 330))
        cart.stop_scan()
        truth = emulator.call("truth", device_ns=[point.device_ns for point in points])
    on, *pips, off = sounds_on(tape)
    assert tune(on[1]) == pytest.approx([392, 659], abs=10)
    assert pitch_hz(off[1][-4 * STEP :]) == pytest.approx(392, abs=10)
    assert [pitch_hz(samples) for _, samples in pips] == pytest.approx([1760] * max(len(pips), 2), abs=30)

    cue, taped_by_then = played[1]
    to_cue_ms = (cue.host_ns - truth["monotonic_ns"][truth["is_cancer"].index(True)]) / 1e6
    # The driver holds back up to 4,096 bytes of the file, so those had been mixed before the cue.
    to_sound_ms = 1000 * (max(pips[0][0] - taped_by_then - 2048, 0) + BUFFER_SAMPLES) / SAMPLES_PER_S
    print(f"\n{to_cue_ms:.0f} ms from cancer to the cue, and {to_sound_ms:.0f} more to its sound")
    assert 0 < to_cue_ms < 150 - to_sound_ms
