"""What the emulated robot's camera sees before the probe and the beam are drawn, and how its tissue moves."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.tracking.tissue_view import Positions
from flimcart_tools.files.video_file import VideoFile, at_720p
from flimcart_tools.simulation.hand.routes import CAVITY_RADII_PX
from flimcart_tools.simulation.tissue import Cavity
from flimcart_tools.simulation.tissue_colours import apply_tint, cut_tint, tissue_tint
from flimcart_tools.simulation.video.camera_pose import USUAL, Pose
from flimcart_tools.simulation.video.cavity_picture import paint_cavity
from flimcart_tools.simulation.video.clip_motion import ClipMotion
from flimcart_tools.simulation.video.tissue_motion import TissueMotion

MAX_FPS = 31
MAX_CLIP_FRAMES = 600  # kept as JPEG, about 100 MB
_SURVEY_SIZE = (128, 72)
_MOSTLY = 0.9  # of a clip's frames
_WANDER_PX = (80, 70)  # the picture reaches this far past the frame, which wanders over it
_RIM_PX = 25  # past what the operator sweeps
_JPEG_QUALITY = 92
_ROOM_RADIUS = 32  # cells: the picture is stretched until an ellipse is a circle of this radius
_PULL_TO_MIDDLE = 0.1  # how much of its size an ellipse gives up to lie a frame's width nearer the middle
_LEAST_ROOM = 0.3  # of its size


class Footage:
    """A generated cavity, or the start of a clip played forward and back. Frames are 720 px high.

    Tissue coordinates are the pixels of frame 0. `motion` scales the generated cavity's `TissueMotion`.
    `patient` gives, for the frame's aspect, the cavity whose burns, fat and blood are painted on the tissue.
    The generated picture is large enough for each of the camera's `poses`.
    """

    def __init__(
        self,
        path: Path | None,
        seed: int = 0,
        motion: float = 0.0,
        patient: Callable[[float], Cavity] | None = None,
        poses: Sequence[Pose] = (USUAL,),
    ) -> None:
        self._clip: list[NDArray[np.uint8]] = []
        self._decoded: tuple[int, NDArray[np.uint8]] | None = None
        self._mostly_tissue = np.ones(_SURVEY_SIZE[::-1], bool)
        self.size = (1280, 720)
        self.source_size = self.size  # of a file's own frames
        self.fps = 30.0
        if path is None:
            self._generate(seed, patient(self._aspect) if patient else None, poses)
            self._motion = TissueMotion(self.size, seed, motion)
        else:
            self._load_clip(Path(path), patient)

    @property
    def clip_frames(self) -> int:
        """How many frames the clip has, or 0 for the generated cavity."""
        return len(self._clip)

    def frame(self, index: int, pose: Pose = USUAL) -> NDArray[np.uint8]:
        """A new BGR frame, which the caller may draw on."""
        if not self._clip:
            return self._motion.render(self._picture, index / self.fps, pose)
        wanted = round(self.clip_index(index))
        if self._decoded is None or self._decoded[0] != wanted:  # a still picture is decoded once
            self._decoded = wanted, np.asarray(cv2.imdecode(self._clip[wanted], cv2.IMREAD_COLOR), np.uint8)
        frame = self._decoded[1]
        return frame.copy() if pose == USUAL else pose.view_of(frame)

    def show_cut(self, cavity: Cavity) -> None:
        """Scorch the generated picture wherever this cavity has been cut. A clip cannot show a cut."""
        if not self._clip:
            picture = self._uncut.copy()
            apply_tint(picture, cut_tint(cavity, self._picture_grid(8)))
            self._picture = np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2BGRA), np.uint8)

    def room(self, radii: Positions) -> tuple[Positions, float]:
        """Where an ellipse keeps to tissue through the clip, nearest the middle; and how far it must shrink.

        Its radii and centre run from 0 to 1 across and down the frame.
        """
        size = np.rint(_ROOM_RADIUS / radii).astype(int).tolist()
        stretched = cv2.resize(self._mostly_tissue.astype(np.uint8), size)
        to_edge = cv2.distanceTransform(np.pad(stretched, 1), cv2.DIST_L2, 5)[1:-1, 1:-1]
        fits = np.minimum(to_edge / _ROOM_RADIUS, 1)
        places = _cell_middles(*size)
        merits = fits - _PULL_TO_MIDDLE * np.linalg.norm(places - 0.5, axis=2)
        best = np.unravel_index(merits.argmax(), fits.shape)
        if fits[best] <= _LEAST_ROOM:
            return np.full(2, 0.5), 1.0
        return places[best], float(fits[best])

    def clip_index(self, index: float) -> float:
        """The clip's own frame that plays at `index`."""
        last = len(self._clip) - 1
        return last - abs(index % (2 * last) - last) if last > 0 else 0

    def tissue_at(self, xy_px: ArrayLike, index: float) -> Positions:
        """The tissue at these pixels, (..., 2). `index` may fall between frames."""
        if self._clip:
            return self._between_frames(self.clip_motion.tissue_at, xy_px, index)
        return self._motion.tissue_at(xy_px, index / self.fps)

    def pixels_of(self, tissue_xy: ArrayLike, index: float) -> Positions:
        """Where this tissue is seen, (..., 2). `index` may fall between frames."""
        if self._clip:
            return self._between_frames(self.clip_motion.pixels_of, tissue_xy, index)
        return self._motion.pixels_of(tissue_xy, index / self.fps)

    @property
    def _aspect(self) -> float:
        return self.size[0] / self.size[1]

    def _load_clip(self, path: Path, patient: Callable[[float], Cavity] | None) -> None:
        video = VideoFile(path)
        stride = int(np.ceil(video.fps / MAX_FPS))
        self.fps = video.fps / stride
        self.clip_motion = ClipMotion()
        cavity = None
        shows_tissue = []
        for source in islice(video, 0, MAX_CLIP_FRAMES * stride, stride):
            frame = at_720p(source)
            self.source_size = (source.shape[1], source.shape[0])
            self.size = (frame.shape[1], frame.shape[0])
            self.clip_motion.add(frame)
            shows_tissue.append(_tissue_share(frame, _SURVEY_SIZE) > 0.5)
            if patient:
                cavity = cavity or patient(self._aspect)
                frame = self._tinted(frame, cavity)
            _, encoded = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
            self._clip.append(encoded)
        self._mostly_tissue = np.mean(shows_tissue, axis=0) > _MOSTLY

    def _generate(self, seed: int, cavity: Cavity | None, poses: Sequence[Pose]) -> None:
        """Paints a picture that reaches past everything that the camera will see."""
        reach = np.max([np.abs([pose.x - 0.5, pose.y - 0.5]) + pose.distance / 2 for pose in poses], axis=0)
        width, height = (2 * np.ceil(np.maximum(reach, 0.5) * self.size + _WANDER_PX)).astype(int).tolist()
        radii_px = tuple((CAVITY_RADII_PX + _RIM_PX).tolist()) if cavity else None
        self._uncut = paint_cavity((width, height), seed, bare=cavity is not None, radii_px=radii_px)
        if cavity:
            xy = self._picture_grid(4)
            radius = np.linalg.norm(
                (xy - 0.5) * self.size / (CAVITY_RADII_PX + _RIM_PX), axis=2, keepdims=True
            )
            _apply_tint(self._uncut, tissue_tint(cavity, xy, strength=np.clip((1.1 - radius) / 0.15, 0, 1)))
        self._picture = np.asarray(cv2.cvtColor(self._uncut, cv2.COLOR_BGR2BGRA), np.uint8)

    def _picture_grid(self, cell_px: int) -> Positions:
        """Tissue coordinates that cover the generated picture evenly."""
        height, width = self._uncut.shape[:2]
        middles = _cell_middles(width // cell_px, height // cell_px)
        return np.asarray((middles - 0.5) * (width, height) / self.size + 0.5)

    def _tinted(self, frame: NDArray[np.uint8], cavity: Cavity) -> NDArray[np.uint8]:
        """The clip's next frame with the cavity on its tissue, and not on its instruments."""
        tissue = self.clip_motion.tissue_at(_cell_middles(24, 14) * self.size - 0.5, len(self._clip))
        xy = np.asarray(cv2.resize((tissue + 0.5) / self.size, (96, 56)), float)
        tinted = frame.copy()
        _apply_tint(tinted, tissue_tint(cavity, xy))
        share = cv2.resize(_tissue_share(frame, (320, 180)), self.size)
        return np.asarray(cv2.blendLinear(tinted, frame, share, 1 - share), np.uint8)

    def _between_frames(
        self, mapping: Callable[[ArrayLike, int], Positions], xy: ArrayLike, index: float
    ) -> Positions:
        before, share = divmod(self.clip_index(index), 1)
        first = mapping(xy, int(before))
        if not share:
            return first
        return first + share * (mapping(xy, int(before) + 1) - first)


def _cell_middles(columns: int, rows: int) -> Positions:
    """The middle of each cell of a grid over the unit square, as (rows, columns, 2)."""
    return np.asarray((np.dstack(np.meshgrid(np.arange(columns), np.arange(rows))) + 0.5) / (columns, rows))


def _tissue_share(frame: NDArray[np.uint8], size: tuple[int, int]) -> NDArray[np.float32]:
    """How far each pixel is tissue: 0 on steel and black borders, and 1 on tissue or its glare."""
    blue, green, red = cv2.split(cv2.resize(frame, size).astype(np.float32))
    least = np.minimum(blue, green)
    redness = (red - least) / (red + 20) * 8 - 0.8
    is_glare = least > 215
    return np.asarray(np.clip(np.where(is_glare, redness + 2, redness), 0, 1), np.float32)


def _apply_tint(picture: NDArray[np.uint8], tint: NDArray[np.uint8]) -> None:
    """As `apply_tint`, but pale or orange tissue does not turn green."""
    green = picture[..., 1] / (picture[..., 2] + np.float32(1))
    apply_tint(picture, tint)
    picture[..., 1] = np.minimum(picture[..., 1], np.maximum(green, 0.75) * picture[..., 2])
