"""The viewer's sounds: a short, quiet one for each cue, which differ in pitch, rhythm and direction."""

import os
from contextlib import suppress

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # read on import; stdout is for results

import numpy as np
import pygame
from numpy.typing import NDArray

from flimcart import Cue, CueKind

SAMPLES_PER_S = 22_050
BUFFER_SAMPLES = 256  # 12 ms
_FADE_S = 0.008  # with none, a note clicks
_SIGNED_16_BITS = -16  # as pygame writes it
_FULL_SCALE = 32_767
_POLL_MS = 10

# Each is a row of (Hz, seconds), where 0 Hz is a rest.
TUNES = {
    CueKind.SUSPICIOUS: ((1760, 0.04), (0, 0.02), (1760, 0.04)),
    CueKind.NO_CALL: ((220, 0.18),),
    CueKind.LASERS_ON: ((392, 0.08), (523, 0.08), (659, 0.12)),
    CueKind.LASERS_OFF: ((659, 0.08), (523, 0.08), (392, 0.12)),
    CueKind.FAULT: ((1175, 0.16), (831, 0.16), (1175, 0.16), (831, 0.16), (1175, 0.16), (831, 0.16)),
}


class Sounds:
    """`trouble` says why there is no sound, on a computer that cannot give any. Any thread may `play`."""

    def __init__(self, volume: float) -> None:
        """`volume` is each sound's peak, as a share of full scale."""
        self.muted = False
        self.trouble = ""
        self._sounds = {}
        try:
            # With no changes allowed, SDL converts to whatever the device wants.
            pygame.mixer.init(
                SAMPLES_PER_S, _SIGNED_16_BITS, channels=1, buffer=BUFFER_SAMPLES, allowedchanges=0
            )
            self._sounds = {kind: pygame.mixer.Sound(buffer=_samples(kind, volume).data) for kind in CueKind}
        except pygame.error as error:
            self.trouble = f"no sound: {error}"

    def play(self, cue: Cue) -> None:
        """Muting silences the tissue's cues alone: the lasers and faults are always heard."""
        about_tissue = cue.kind in (CueKind.SUSPICIOUS, CueKind.NO_CALL)
        if self._sounds and not (self.muted and about_tissue):
            with suppress(pygame.error):  # the mixer has just been closed
                self._sounds[cue.kind].play()

    def close(self) -> None:
        """Lets the last sound end, which is that of the lasers going off."""
        while self._sounds and pygame.mixer.get_busy():
            pygame.time.wait(_POLL_MS)
        pygame.mixer.quit()


def _samples(kind: CueKind, volume: float) -> NDArray[np.int16]:
    notes = []
    for pitch_hz, seconds in TUNES[kind]:
        times_s = np.arange(round(seconds * SAMPLES_PER_S)) / SAMPLES_PER_S
        fade = np.minimum(np.minimum(times_s, seconds - times_s) / _FADE_S, 1)
        notes.append(fade * np.sin(2 * np.pi * pitch_hz * times_s))
    return np.asarray(np.rint(np.concatenate(notes) * volume * _FULL_SCALE), np.int16)
