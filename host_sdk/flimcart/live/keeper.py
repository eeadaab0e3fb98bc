"""Puts into the cart's recording all that the host knows and the cart does not.

That is the case as it grows, what the operator did, what was shown, and which frames are worth keeping.
"""

from typing import NamedTuple

import numpy as np

from flimcart.case.case import Case
from flimcart.case.ground.cavity import Cavity
from flimcart.case.ground.scale import Scale
from flimcart.case.storing.journal import Journal
from flimcart.client.cart import Cart
from flimcart.clock import now_ns
from flimcart.live import sightings
from flimcart.live.layers import STALE, STALE_NS
from flimcart.live.notes import Note, write_note
from flimcart.live.operator import scale_as_seen
from flimcart.placing.placing import Placing
from flimcart.recording.recorder import Recorder
from flimcart.recording.timeline import Shown, Timeline
from flimcart.tracking.anchors import site_of
from flimcart.tracking.patch_view import PatchView
from flimcart.video.crop import Crop

_LEAST_CAVITY_ZOOM = 0.7  # of that at which it was outlined; from further off, a face is round it


class _LastFrame(NamedTuple):
    recorder: Recorder
    frame_ns: int
    drawn_ns: int


class _Outlined(NamedTuple):
    cavity: Cavity
    zoom: float  # at which it was first seen, in frame heights to a tissue unit


class Keeper:
    """Writes the host's notes. With no recording, it only notes that something went `unrecorded`."""

    def __init__(self, cart: Cart, placing: Placing) -> None:
        self.unrecorded = False
        self._cart = cart
        self._placing = placing
        self._journal = Journal(placing.tracker)
        self._timeline = Timeline()
        self._sightings = sightings.Sightings()
        self._noted_crop: tuple[Recorder, Crop] | None = None
        self._noted_scale: tuple[Recorder, Scale] | None = None
        self._outlined: _Outlined | None = None
        self._last_frame: _LastFrame | None = None

    def prepare(self, case: Case) -> None:
        """Call before the case takes anything, so that a new recording starts from the case as it was."""
        recorder = self._cart.recorder
        if recorder:
            self._journal.attach(recorder, case, self._placing.frame_ns or now_ns())

    def note_staleness(self) -> None:
        """If the frames have stopped, note that the layer has held only a warning since."""
        if self._last_frame is None:
            return
        recorder, frame_ns, drawn_ns = self._last_frame
        if now_ns() - drawn_ns > STALE_NS:
            self._last_frame = None
            self._timeline.write(recorder, Shown(((str(STALE.kind), str(STALE)),)), frame_ns + STALE_NS)

    def note_point(self) -> None:
        """Call for each point that the case takes."""
        self._check_recording()

    def note_case(self, case: Case, host_ns: int) -> None:
        """Write what has changed in the case, without waiting for the next note to be due."""
        recorder = self._cart.recorder
        if recorder:
            self._journal.write(recorder, case, host_ns, at_once=True)

    def note_deed(self, note: Note, case: Case) -> None:
        """Record something that the operator has done to the case."""
        if note.topic != "scale" and not case.is_empty:
            self._check_recording()
        recorder = self._cart.recorder
        if recorder is None:
            return
        if note.topic != "scale":
            write_note(recorder, note)
        elif self._shows_tissue(case):
            self._note_scale(recorder, case)
        self.note_case(case, note.host_ns)

    def note_frame(self, recorder: Recorder, case: Case, shown: Shown, *, at_once: bool) -> None:
        """Call after each frame. With `at_once`, the case is written even if no note of it is due."""
        placing = self._placing
        if self._noted_crop != (recorder, placing.declared_crop):
            self._noted_crop = recorder, placing.declared_crop
            fields = {"edges": placing.declared_crop, "side_by_side": placing.side_by_side}
            write_note(recorder, Note("crop", fields, placing.frame_ns))
        shows_tissue = self._shows_tissue(case)
        if shows_tissue:
            self._note_scale(recorder, case)
            sighting = self._sightings.take(case, placing.tracker, placing.frame_ns)
            if sighting:
                recorder.add_note(sightings.TOPIC, sighting.to_note(), placing.frame_ns)
        self._journal.write(recorder, case, placing.frame_ns, at_once=at_once)
        self._timeline.write(recorder, shown, placing.frame_ns)
        recorder.judge_frame(placing.frame_ns, shows_tissue=shows_tissue)
        self._last_frame = _LastFrame(recorder, placing.frame_ns, now_ns())

    def _check_recording(self) -> None:
        recorder = self._cart.recorder
        if recorder is None or not recorder.active:
            self.unrecorded = True

    def _note_scale(self, recorder: Recorder, case: Case) -> None:
        """A scale is noted on the first frame that is kept, which may be long after it was given."""
        view = self._placing.tracker.view
        scale = case.scales.get(site_of(view.main_piece)) if view else None
        if view and scale and self._noted_scale != (recorder, scale):
            self._noted_scale = recorder, scale
            write_note(recorder, scale_as_seen(scale, view, self._placing.frame_ns))

    def _shows_tissue(self, case: Case) -> bool:
        """Whether the latest frame has any of the case's map, regions, marks or cavity in it."""
        tracker = self._placing.tracker
        view = tracker.view
        if view is None or case.is_empty:
            return False
        if case.cavity and self._shows_cavity(case.cavity, view):
            return True
        if tracker.withdrawn:
            return False
        return tracker.share_in(view) > 0 or bool(np.isfinite(tracker.locate(case.lasting_anchors())).any())

    def _shows_cavity(self, cavity: Cavity, view: PatchView) -> bool:
        """Whether the cavity's outline is in view, from about as near as it was drawn.

        No patch vouches for an outline, and the mesh still follows it as a scope is withdrawn.
        """
        pixels = view.pixels_of(cavity.outline, hidden=True)
        in_frame = ((pixels >= 0) & (pixels < view.size)).all(axis=1)
        if not in_frame.any():
            return False
        zoom = float(np.median(view.zoom_at(cavity.outline)[in_frame])) / view.size[1]
        if self._outlined is None or self._outlined.cavity is not cavity:
            self._outlined = _Outlined(cavity, zoom)
        return zoom >= _LEAST_CAVITY_ZOOM * self._outlined.zoom
