"""Millimetres from a stereo endoscope.

The two eyes are rectified at a reduced size, and semi-global block matching gives the depth of whatever
both see. A pixel at depth Z spans Z over the focal length, corrected for the lens's distortion there.
The calibration is in the form that OpenCV's `stereoCalibrate` gives and its `FileStorage` writes.
"""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.errors import FlimcartError

Floats = NDArray[np.float64]

MAX_FILE_BYTES = 1 << 20
NEAREST_MM = 20.0  # of tissue from the endoscope
FURTHEST_MM = 300.0

_NAMES = {
    "left_matrix": ("m1", "k1", "cameramatrix1", "leftcameramatrix", "cameramatrixleft"),
    "left_distortion": ("d1", "distcoeffs1", "leftdistortion", "distcoeffsleft"),
    "right_matrix": ("m2", "k2", "cameramatrix2", "rightcameramatrix", "cameramatrixright"),
    "right_distortion": ("d2", "distcoeffs2", "rightdistortion", "distcoeffsright"),
    "rotation": ("r", "rotation"),
    "translation_mm": ("t", "translation"),
}
_DISTORTION_TERMS = (4, 5, 8, 12, 14)  # as OpenCV's models of a lens have
_SHORTEST_BASELINE_MM = 1.0
_LONGEST_BASELINE_MM = 30.0
_LEAST_SIDEWAYS = 0.9  # of the baseline
_MOST_OFF_CENTRE = 0.15  # of the picture: its principal point, from its middle
_SUBPIXELS = 16  # the matcher's disparities are in sixteenths, and it searches a multiple of 16 of them
_MOST_SPREAD = 0.06  # of a cell's disparities, over their mean; more is an edge in depth
_DETAIL_GAIN = 4  # with which detail is given to the matcher, about mid-grey
_MATCHED_HEIGHT_PX = 240
_CELL_PX = 8  # of the reduced picture: each gives one reading
_LEAST_MATCHED = 0.6  # of a cell
_LEAST_CORRELATION = 0.7  # of a cell's detail in the two eyes: the matcher finds something for any pictures
_LEAST_CELLS = 0.25  # of those that both eyes see; fewer means that the calibration is not this camera's
_SAME_EYE = 0.25  # the eyes' difference, over their detail
_PLANE_READINGS = 6
_DARKEST = 20  # grey levels: a black border matches itself at any depth


class ScaleReadings(NamedTuple):
    """The size of a pixel at places over the left eye's picture. All are empty if the eyes did not match."""

    mm_per_px: Floats  # (n,), across the line of sight
    xy_px: Floats  # (n, 2)
    places_mm: Floats  # (n, 3), in the left camera's frame

    def distance_mm(self, a_px: ArrayLike, b_px: ArrayLike) -> float:
        """The straight distance between the tissue at two pixels, depth included. NaN with no readings."""
        return float(np.linalg.norm(self._place_mm(a_px) - self._place_mm(b_px)))

    def _place_mm(self, xy_px: ArrayLike) -> Floats:
        """The tissue's place at a pixel, on a plane fitted to the nearest readings."""
        if not len(self.xy_px):
            return np.full(3, np.nan)
        offsets_px = self.xy_px - np.asarray(xy_px)
        near = np.argsort(np.linalg.norm(offsets_px, axis=1))[:_PLANE_READINGS]
        design = np.column_stack([np.ones(len(near)), offsets_px[near]])
        plane = np.linalg.lstsq(design, self.places_mm[near], rcond=None)[0]
        return np.asarray(plane[0])  # its constant term, since the offsets count from the pixel


_NO_READINGS = ScaleReadings(np.empty(0), np.empty((0, 2)), np.empty((0, 3)))


@dataclass(frozen=True, eq=False)
class StereoCalibration:
    """A stereo endoscope's calibration, as OpenCV has it. `load` reads one.

    Each eye has a 3 × 3 camera matrix in pixels, and its lens's distortion coefficients. `rotation` and
    `translation_mm` lead from the left eye's frame to the right's.
    """

    left_matrix: Floats
    left_distortion: Floats
    right_matrix: Floats
    right_distortion: Floats
    rotation: Floats
    translation_mm: Floats
    size: tuple[int, int] | None = None  # of one eye when it was calibrated; None is the video's own

    @classmethod
    def load(cls, *paths: str | PathLike[str]) -> Self:
        """From OpenCV's YAML or XML, with M1, D1, M2, D2, R and T in one file or shared among several.

        T may be in millimetres or metres. Raises FlimcartError, naming what is missing or wrong.
        """
        entries = {name: value for path in paths for name, value in _read_entries(Path(path)).items()}
        where = ", ".join(map(str, paths))
        found = {}
        for field, names in _NAMES.items():
            name = next((each for each in names if each in entries), None)
            if name is None:
                raise FlimcartError(f"{where}: no {names[0].upper()} in it; it needs M1, D1, M2, D2, R and T")
            found[field] = entries[name]
        size = None
        if "imagewidth" in entries and "imageheight" in entries:
            size = (int(entries["imagewidth"].item()), int(entries["imageheight"].item()))
        problem = _misshapen(found)
        if problem:
            raise FlimcartError(f"{where}: {problem}")
        if found["rotation"].size == 3:  # a rotation vector
            found["rotation"] = np.asarray(cv2.Rodrigues(found["rotation"])[0], float)
        found["translation_mm"] = _in_mm(found["translation_mm"].reshape(3, 1), where)
        return cls(**found, size=size)


class StereoScale:
    """Measures the scale from a pair of frames. `size` is the width and height of one eye, in pixels.

    Raises FlimcartError if the calibration is not for eyes of that size.
    """

    def __init__(self, calibration: StereoCalibration, size: tuple[int, int]) -> None:
        self.size = size
        left = _resized(calibration.left_matrix, calibration.size or size, size)
        right = _resized(calibration.right_matrix, calibration.size or size, size)
        _require_centred(left, size)
        self._left_matrix = left
        self._left_distortion = calibration.left_distortion
        self._reduced = (round(size[0] * _MATCHED_HEIGHT_PX / size[1]), _MATCHED_HEIGHT_PX)
        small_left = _resized(left, size, self._reduced)
        small_right = _resized(right, size, self._reduced)
        left_turn, right_turn = cv2.stereoRectify(
            small_left,
            calibration.left_distortion,
            small_right,
            calibration.right_distortion,
            self._reduced,
            calibration.rotation,
            calibration.translation_mm,
        )[:2]
        self._to_rectified = np.asarray(left_turn, float)
        # Both eyes are rectified to the left one's lens: OpenCV's own choice fails for strong distortion.
        self._lens = small_left
        self._left_map = _rectifying_map(
            small_left, calibration.left_distortion, self._to_rectified, self._lens, self._reduced
        )
        self._right_map = _rectifying_map(
            small_right,
            calibration.right_distortion,
            np.asarray(right_turn, float),
            self._lens,
            self._reduced,
        )
        self._depth_times_disparity = self._lens[0, 0] * float(np.linalg.norm(calibration.translation_mm))
        widest_disparity_px = self._depth_times_disparity / NEAREST_MM
        self._disparities = _SUBPIXELS * int(np.ceil(widest_disparity_px / _SUBPIXELS))
        self._matcher = cv2.StereoSGBM.create(
            numDisparities=self._disparities,
            blockSize=7,
            P1=200,
            P2=1600,
            disp12MaxDiff=1,
            uniquenessRatio=15,
            speckleWindowSize=100,
            speckleRange=1,
        )

    def measure(self, left: NDArray[np.uint8], right: NDArray[np.uint8]) -> ScaleReadings:
        """The scale over the picture, from the two eyes' BGR frames of one moment.

        They may be of any size that has the shape of `size`. If they do not match, there are no readings.
        """
        left = self._grey(left)
        right = self._grey(right)
        # A console in its 2D mode sends one eye twice, which would pass for a flat scene at some depth.
        if cv2.norm(_detail(left), _detail(right)) <= _SAME_EYE * cv2.norm(_detail(left)):
            return _NO_READINGS
        left = np.asarray(cv2.remap(left, self._left_map, None, cv2.INTER_LINEAR), np.uint8)
        right = np.asarray(cv2.remap(right, self._right_map, None, cv2.INTER_LINEAR), np.uint8)
        disparities_px = self._cell_disparities(left, right)
        cells_lit_in_both = (_cell_means(np.minimum(left, right) > _DARKEST) > _LEAST_MATCHED).sum()
        rows, columns = np.nonzero(~np.isnan(disparities_px))
        if len(rows) < max(_LEAST_CELLS * cells_lit_in_both, _PLANE_READINGS):
            return _NO_READINGS
        middles_px = (np.column_stack([columns, rows]) + 0.5) * _CELL_PX - 0.5
        rays = np.column_stack([middles_px, np.ones(len(rows))]) @ np.linalg.inv(self._lens).T
        depths_mm = self._depth_times_disparity / disparities_px[rows, columns]
        return self._readings_at((rays * depths_mm[:, None]) @ self._to_rectified)

    def _readings_at(self, places_mm: Floats) -> ScaleReadings:
        """The scale at each place comes from the pixels that a square millimetre there covers."""
        xy_px = self._projected(places_mm)
        across_px = self._projected(places_mm + np.array([1, 0, 0])) - xy_px
        down_px = self._projected(places_mm + np.array([0, 1, 0])) - xy_px
        px_per_mm = np.sqrt(np.abs(np.linalg.det(np.stack([across_px, down_px], axis=1))))
        inside = ((xy_px >= 0) & (xy_px < self.size)).all(axis=1)
        return ScaleReadings(1 / px_per_mm[inside], xy_px[inside], places_mm[inside])

    def _grey(self, frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        # Two steps, because averaging by a whole factor is several times quicker.
        doubled = cv2.resize(frame, (2 * self._reduced[0], 2 * self._reduced[1]))
        grey = cv2.resize(
            cv2.cvtColor(doubled, cv2.COLOR_BGR2GRAY), self._reduced, interpolation=cv2.INTER_AREA
        )
        return np.asarray(grey, np.uint8)

    def _cell_disparities(self, left: NDArray[np.uint8], right: NDArray[np.uint8]) -> Floats:
        """Each cell's mean disparity in pixels. NaN where too little matched, or it straddles an edge."""
        left_detail = _detail(left)
        right_detail = _detail(right)
        subpixels = self._matcher.compute(self._for_matcher(left_detail), self._for_matcher(right_detail))
        disparity = subpixels[:, self._disparities :].astype(np.float32) / _SUBPIXELS
        matched = (disparity > self._depth_times_disparity / FURTHEST_MM) & (left > _DARKEST)
        share = np.maximum(_cell_means(matched), 1e-9)
        mean = _cell_means(disparity * matched) / share
        variance = _cell_means(disparity**2 * matched) / share - mean**2
        level = variance < (_MOST_SPREAD * mean) ** 2

        y, x = np.indices(left.shape)
        in_right = np.dstack([x - disparity, y]).astype(np.float32)
        twin = np.asarray(cv2.remap(right_detail, in_right, None, cv2.INTER_LINEAR), np.float32)
        strength = np.sqrt(_cell_means(left_detail**2) * _cell_means(twin**2))
        alike = _cell_means(left_detail * twin) > _LEAST_CORRELATION * strength
        return np.where((share >= _LEAST_MATCHED) & level & alike, mean, np.nan)

    def _for_matcher(self, detail: NDArray[np.float32]) -> NDArray[np.uint8]:
        """As bytes, and padded: the matcher leaves out a strip at the left as wide as its search."""
        levels = np.asarray(cv2.convertScaleAbs(detail, alpha=_DETAIL_GAIN, beta=128), np.uint8)
        return np.pad(levels, ((0, 0), (self._disparities, 0)))

    def _projected(self, places_mm: Floats) -> Floats:
        """The left eye's pixels of these places."""
        unmoved = np.zeros(3)
        xy_px, _ = cv2.projectPoints(places_mm, unmoved, unmoved, self._left_matrix, self._left_distortion)
        return np.asarray(xy_px[:, 0], float)


def _rectifying_map(
    matrix: Floats, distortion: Floats, turn: Floats, lens: Floats, size: tuple[int, int]
) -> NDArray[np.float32]:
    """A map for `cv2.remap`. It leaves black the rim where a fitted distortion runs wild and folds back."""
    source = cv2.initUndistortRectifyMap(matrix, distortion, turn, lens, size, cv2.CV_32FC2)[0]
    stretch = np.linalg.det(np.stack(np.gradient(source, axis=(1, 0)), axis=-1))
    _, parts = cv2.connectedComponents(((stretch > 0.5) & (stretch < 2)).astype(np.uint8))
    source[parts != parts[size[1] // 2, size[0] // 2]] = -1
    return np.asarray(source, np.float32)


def _detail(grey: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The picture less its shading, which differs between the eyes."""
    levels = grey.astype(np.float32)
    return np.asarray(cv2.GaussianBlur(levels, (0, 0), 0.7) - cv2.blur(levels, (7, 7)), np.float32)


def _cell_means(values: NDArray[np.floating] | NDArray[np.bool_]) -> Floats:
    rows, columns = (extent // _CELL_PX for extent in values.shape)
    whole_cells = values[: rows * _CELL_PX, : columns * _CELL_PX].astype(np.float32)
    return np.asarray(cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_AREA), float)


def _read_entries(path: Path) -> dict[str, Floats]:
    """A file's numbers and matrices, by name in lower case with no underscores."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise FlimcartError(f"{path}: it is over {MAX_FILE_BYTES >> 20} MB, so it is no calibration")
        text = path.read_text("utf-8-sig")
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        nodes = {name: storage.getNode(name) for name in storage.root().keys()}  # noqa: SIM118 (it is no dict)
        return {
            name.lower().replace("_", ""): np.asarray(node.mat() if node.isMap() else node.real(), float)
            for name, node in nodes.items()
            if node.isInt() or node.isReal() or (node.isMap() and not node.getNode("dt").empty())
        }
    except OSError as error:
        raise FlimcartError(f"{path}: cannot read the stereo calibration: {error.strerror}") from None
    except (cv2.error, SystemError, UnicodeError):
        raise FlimcartError(f"{path}: it is not a calibration as OpenCV's FileStorage writes one") from None


def _misshapen(matrices: dict[str, Floats]) -> str | None:
    """What is wrong with the first of these that cannot be a camera's, or None."""
    for field, matrix in matrices.items():
        if field.endswith("matrix"):
            fits = matrix.shape == (3, 3) and matrix[0, 0] > 0 and matrix[1, 1] > 0
        elif field.endswith("distortion"):
            fits = matrix.size in _DISTORTION_TERMS
        else:
            fits = matrix.size == 3 or (field == "rotation" and matrix.shape == (3, 3))
        if not (fits and np.isfinite(matrix).all()):
            meaning = field.removesuffix("_mm").replace("_", " ")
            return f"its {_NAMES[field][0].upper()} is not a camera's {meaning}"
    return None


def _in_mm(translation: Floats, where: str) -> Floats:
    """The translation in millimetres, from millimetres or metres. Its length tells which."""
    baseline = float(np.linalg.norm(translation))
    if -translation[0, 0] < _LEAST_SIDEWAYS * baseline:
        raise FlimcartError(f"{where}: its T does not put the second eye to the right of the first")
    for unit_mm in (1, 1000):
        if _SHORTEST_BASELINE_MM <= baseline * unit_mm <= _LONGEST_BASELINE_MM:
            return translation * unit_mm
    raise FlimcartError(
        f"{where}: its eyes are {baseline:.3g} apart, which is neither millimetres nor metres"
    )


def _resized(matrix: Floats, size: tuple[int, int], wanted: tuple[int, int]) -> Floats:
    """A camera matrix for pictures of `size`, as it is once they are scaled to `wanted`."""
    across, down = np.divide(wanted, size)
    resizing = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
    return np.asarray(resizing @ matrix)


def _require_centred(matrix: Floats, size: tuple[int, int]) -> None:
    """Refuse a calibration that was made at another size: it would give wrong millimetres.

    Most files state no size, so the principal point has to tell.
    """
    if (np.abs(matrix[:2, 2] / size - 0.5) > _MOST_OFF_CENTRE).any():
        raise FlimcartError(
            f"the stereo calibration is centred on {matrix[0, 2]:.0f}, {matrix[1, 2]:.0f}, so it is not for "
            f"eyes of {size[0]} by {size[1]}: add image_width and image_height to it"
        )
