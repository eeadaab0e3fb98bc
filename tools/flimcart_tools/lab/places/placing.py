"""From a lab's position files and video to places on the tissue.

A position file gives places in the video. They are places on the tissue too if the lab corrected them for
motion. If not, the video is tracked. With no video, the camera and the tissue are taken to have kept still.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.lab.positions import Positions, read_positions

if TYPE_CHECKING:
    from flimcart_tools.lab.places.video_tracking import ReferenceView

STILL_CAMERA = "a still camera and still tissue are assumed"


@dataclass(frozen=True, eq=False)
class Placed:
    """A scan's places, and how they were come by."""

    places_px: Floats  # on the tissue, at 720p; NaN where it is unknown
    view: "ReferenceView | None" = None  # of the reference frame, if the places were tracked
    still_camera: bool = False
    caveats: tuple[str, ...] = ()
    tracked: bool = False
    unseen: int = 0  # points at which the beam was not seen
    untracked: int = 0  # other points, whose tissue was not

    @property
    def notes(self) -> list[str]:
        """All that the user should know of the places on the tissue."""
        notes = list(self.caveats)
        if self.unseen:
            notes.append(
                f"{self.unseen} points have no place, as the position file does not show the beam then"
            )
        if self.untracked:
            notes.append(
                f"{self.untracked} points have no place, as the video does not show their tissue then"
            )
        if self.still_camera:
            notes.append(f"with no tracked video and no motion-corrected positions, {STILL_CAMERA}")
        return notes

    def reference_notes(self) -> list[str]:
        """What the user should also know when the points are labelled or drawn in the reference frame."""
        hidden = np.isnan(self.in_reference()[:, 0]) & np.isfinite(self.places_px[:, 0])
        if not hidden.any():
            return []
        return [
            f"{hidden.sum()} points are neither labelled nor drawn, as their tissue is hidden or pulled out "
            "of shape in the reference frame: another frame may show them"
        ]

    def in_reference(self, places_px: Floats | None = None) -> Floats:
        """The points, or other places on the same tissue, as pixels of the reference frame at 720p.

        They are NaN where the tracker does not recognise their tissue in that frame.
        """
        if not self.tracked:
            return np.array(self.places_px if places_px is None else places_px)
        if self.view is None:
            raise InputError("the video's last frame shows no tissue: name another with --reference-frame")
        return self.view.points_px.copy() if places_px is None else self.view.pixels_of(places_px)


@dataclass(frozen=True, kw_only=True)
class PlaceFiles:
    """The files that place a scan's points. Each is read only when it is needed."""

    positions: Path | None = None
    refined_positions: Path | None = None  # a .mat, whose places replace those of `positions`
    video: Path | None = None
    reference_frame: int | None = None  # from 1, as the lab counts. By default the last
    corrected: bool = False  # the refined positions are known to be in the reference frame
    track: bool = True

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.positions, self.refined_positions, self.video) if path]

    @property
    def tracks(self) -> bool:
        """Whether `place` will track the video, which is slow."""
        if not (self.video and self.track):
            return False
        return not (self.beam and self.beam.corrected)

    @cached_property
    def frame_size(self) -> tuple[int, int] | None:
        """The video's width and height."""
        if self.video is None:
            return None
        from flimcart_tools.files.video_file import VideoFile  # it loads OpenCV

        height_px, width_px = next(iter(VideoFile(self.video))).shape[:2]
        return width_px, height_px

    @cached_property
    def beam(self) -> Positions | None:
        """The aiming beam's place in each frame, if there is a position file."""
        if self.positions is None:
            if self.refined_positions:
                raise InputError(f"{self.refined_positions}: it has no times: give the position .txt too")
            return None
        height_px = self.frame_size[1] if self.frame_size else None
        return read_positions(
            self.positions, self.refined_positions, height_px, self.reference_frame, corrected=self.corrected
        )

    def gives_places(self) -> bool:
        """Whether there is a position file. Raises `InputError` for a bad one, or a video with none."""
        if self.beam is None and self.video:
            raise InputError(f"{self.video}: a video needs the beam's places in it: give --positions")
        return self.beam is not None

    def place(self, times_s: Floats, in_video_px: Floats | None = None) -> Placed | None:
        """Place the points of these times, or give None if nothing says where they were.

        `in_video_px` are a table's own places, which stand where there is no position file.
        """
        beam = self.beam
        caveats = beam.caveats if beam else ()
        unseen = 0
        if beam:
            in_video_px = beam.at(times_s)
            unseen = int(np.isnan(in_video_px[:, 0]).sum())
        if in_video_px is None:
            self.gives_places()  # which refuses a video that has nothing to track
            return None
        if not (self.video and self.tracks):
            still_camera = beam is not None and not beam.corrected
            return Placed(in_video_px, still_camera=still_camera, caveats=caveats, unseen=unseen)
        from flimcart_tools.lab.places.video_tracking import FilmedScan, track_places  # it loads OpenCV

        filmed = FilmedScan(self.video, beam.frames_s if beam else None, times_s, in_video_px)
        anchors, view = track_places(filmed, self.reference_frame)
        untracked = int((np.isnan(anchors[:, 0]) & np.isfinite(in_video_px[:, 0])).sum())
        return Placed(anchors, view, caveats=caveats, tracked=True, unseen=unseen, untracked=untracked)

    def picture(self, given: Path | None = None) -> NDArray[np.uint8] | None:
        """The reference frame, 720 px high: the picture given, or else the video's. None with neither."""
        from flimcart_tools.files.video_file import VideoFile, at_720p

        if given:
            return at_720p(VideoFile(given).frame())
        return at_720p(VideoFile(self.video).frame(self.reference_frame)) if self.video else None
