"""The lab's position files: where the aiming beam was in each frame of its video.

They are read as ImageReconstruction.m and ImageReconstructionFLImBrushMC.m of its MATLAB tool read them.
"""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import SHOTS_PER_POINT, InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.lab.cadence import DEFAULT_RATE_HZ
from flimcart_tools.files.lab.matlab import read_variables
from flimcart_tools.files.scan_kinds import is_matlab
from flimcart_tools.files.text import read_bytes

HEIGHT_PX = 720  # of the lab's video, and of every place here

_COLUMNS = ("1", "2", "3", "4", "5", "x", "y", "8", "time")
_X, _Y, _TIME = (_COLUMNS.index(name) for name in ("x", "y", "time"))
_POS_XY = slice(6, 8)  # the columns of a refined file's `pos`
_POINTS_A_FRAME = 4
_FRAME_STEPS_MS = (2, 1000)  # the shortest and longest that pass for a video's
_SPARE_FRAMES = 2  # by which a video may outlast its positions
_FEWEST_SHARED = 20  # places, to find more than a shift between two frames
_LEAST_SPREAD_PX = 10  # of those, as the standard deviation across their narrowest way
_STRAY_SHARE = 0.02  # of the places, which a beam finder may put off the picture
_LONGEST_GAP_S = 0.25  # between frames; a hand can turn in this time


@dataclass(frozen=True, eq=False)
class Positions:
    """The beam's place in each frame, at 720p."""

    frames_s: Floats  # each row's time since the first
    places_px: Floats  # NaN where the beam was not seen
    corrected: bool = False  # for motion, so that all are places in the reference frame
    caveats: tuple[str, ...] = ()

    def at(self, times_s: Floats) -> Floats:
        """[point, xy]: between two frames that show the beam, or else from the nearest frame if it does."""
        frames_s, firsts = np.unique(self.frames_s, return_index=True)
        places_px = self.places_px[firsts]
        after = np.searchsorted(frames_s, times_s).clip(1, len(frames_s) - 1)
        before = after - 1
        gap_s = frames_s[after] - frames_s[before]
        share = (times_s - frames_s[before]) / gap_s

        nearest = np.where(share < 0.5, before, after)
        reach_s = min(np.median(np.diff(frames_s)), _LONGEST_GAP_S / 2)
        is_near = np.abs(times_s - frames_s[nearest]) <= reach_s
        found_px = np.where(is_near[:, None], places_px[nearest], np.nan)

        between_px = places_px[before] + share[:, None] * (places_px[after] - places_px[before])
        is_between = (share >= 0) & (share <= 1) & (gap_s <= _LONGEST_GAP_S) & np.isfinite(between_px[:, 0])
        found_px[is_between] = between_px[is_between]
        return found_px


def read_positions(
    path: Path,
    refined: Path | None = None,
    height_px: int | None = None,
    reference_frame: int | None = None,
    *,
    corrected: bool = False,
) -> Positions:
    """Read a position `.txt`. Raises `InputError` for a bad file, or two that are not of one run.

    `refined` is a `.mat` whose places replace the text file's, and `corrected` says that those are known
    to be corrected for motion. `height_px` is the video's, if known. `reference_frame` counts from 1.
    """
    if is_matlab(path):
        raise InputError(f"{path}: it has no times: give it as the refined positions, beside the run's .txt")
    rows = _rows_as_the_cart_wrote_them(path)
    if rows is None:
        rows = _rows_of_any_table(path)
    times_ms = rows[:, 2]
    steps_ms = np.diff(np.unique(times_ms))
    shortest_ms, longest_ms = _FRAME_STEPS_MS
    if not steps_ms.size or not shortest_ms <= np.median(steps_ms) <= longest_ms:
        raise InputError(f"{path}: column 9 does not step like the times of video frames, in ms")

    places_px = _seen(rows)
    caveats: list[str] = []
    if refined:
        variables = read_variables(refined)
        corrected = corrected or "posmc" in variables
        places_px = _refined(refined, variables, reference_frame, caveats)
        if len(places_px) != len(times_ms):
            raise InputError(
                f"{refined}: it has {len(places_px)} rows, but {path} has {len(times_ms)}; "
                "give the two files of one run"
            )
    if np.isnan(places_px).all():
        where = "" if refined else " in columns 6 and 7"
        raise InputError(f"{refined or path}: no row has a position{where}")
    height_px = height_px or HEIGHT_PX
    if not corrected:  # motion may carry a corrected place out of the picture
        _require_within(refined or path, places_px, height_px)
    frames_s = (times_ms - times_ms[0]) / 1000
    return Positions(frames_s, places_px * (HEIGHT_PX / height_px), corrected, tuple(caveats))


def write_simulated_positions(path: Path, places_px: Floats, first_ms: float = 0.0) -> None:
    """Write a position file from each point's place. At the usual rates, every fourth point has a frame."""
    last = len(places_px) - 1
    points = np.union1d(np.arange(0, last, _POINTS_A_FRAME), [last])
    rows = np.zeros((len(points), len(_COLUMNS)))
    rows[:, [_X, _Y]] = places_px[points]
    rows[:, _TIME] = first_ms + points * 1000 * SHOTS_PER_POINT / DEFAULT_RATE_HZ
    np.savetxt(path, rows, "%.2f", "\t")


def _rows_as_the_cart_wrote_them(path: Path) -> Floats | None:
    """Each row's x, y and ms, if the file is only numbers between tabs, in order of time. Otherwise None.

    That is nearly every file, and reading it so spares a lab scan the time that polars takes to load.
    """
    content = read_bytes(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # of an empty file
            table = np.loadtxt(io.BytesIO(content), delimiter="\t", comments=None, ndmin=2)
        rows = table[:, [_X, _Y, _TIME]]
    except (ValueError, IndexError):
        return None
    return None if _out_of_order(rows[:, 2]).size else rows


def _rows_of_any_table(path: Path) -> Floats:
    """Each row's x, y and ms, however a spreadsheet saved them."""
    from flimcart_tools.files.tables.spreadsheet import read_headless

    sheet = read_headless(path, _COLUMNS)
    rows = sheet.matrix(["x", "y", "time"], gaps=True)
    bad = _out_of_order(rows[:, 2])
    if bad.size:
        raise sheet.row(bad[0]).error("its time, in column 9, is missing or earlier than the row before's")
    return rows


def _out_of_order(times_ms: Floats) -> NDArray[np.intp]:
    """The rows whose time is missing, or earlier than the one before."""
    known_ms = np.where(np.isfinite(times_ms), times_ms, np.nan)
    return np.flatnonzero(~(np.diff(known_ms, prepend=-np.inf) >= 0))


def _require_within(path: Path, places_px: Floats, height_px: int) -> None:
    y_px = places_px[np.isfinite(places_px[:, 1]), 1]
    if np.mean(y_px > height_px) > _STRAY_SHARE:
        raise InputError(
            f"{path}: its y reaches {y_px.max():.0f}, so its video is over "
            f"{height_px} px high: give that video, or scale the places to that height"
        )


def _refined(
    path: Path, variables: dict[str, Any], reference_frame: int | None, caveats: list[str]
) -> Floats:
    try:
        if "posmc" in variables:
            return _motion_corrected(variables["posmc"], reference_frame, caveats)
        pos = variables.get("pos", ())
        if np.ndim(pos) == 2 and np.shape(pos)[1] >= _POS_XY.stop:
            return _seen(variables["pos"][:, _POS_XY])
        return _seen(variables["posnew"][:, :2])
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{path}: it has no positions in pos(:,7:8), pos_new(:,1:2) or posMC") from error


def _motion_corrected(by_frame: Any, reference_frame: int | None, caveats: list[str]) -> Floats:
    """Every place as the reference frame shows it, from `posMC`.

    Its cell i holds the places so far, as frame i shows them, so only the last cell has them all. For an
    earlier frame, the places that the two cells share give an affine map from the one frame to the other.
    Early in a scan they are too few for that, and give only a shift.
    """
    is_one_cell = isinstance(by_frame, np.ndarray) and by_frame.ndim == 2
    cells = [by_frame] if is_one_cell else by_frame
    in_last = _without_origin(_seen(cells[-1]))
    if reference_frame is None:
        return in_last
    if reference_frame > len(in_last) + _SPARE_FRAMES:
        raise InputError(f"its posMC is of {len(in_last)} frames, and so of no frame {reference_frame}")

    # A frame from before the beam was first seen has no places, so the first that has some stands in for it.
    for frame in range(min(reference_frame, len(cells)), len(cells) + 1):
        in_reference = _seen(cells[frame - 1])[: len(in_last)]
        shared = np.flatnonzero(np.isfinite(in_reference[:, 0] + in_last[: len(in_reference), 0]))
        if shared.size:
            break
    if abs(frame - reference_frame) > _SPARE_FRAMES:
        caveats.append(f"posMC has no place in frame {reference_frame}, so the nearest with one stands in")
    if len(in_reference) == len(in_last):
        return np.where(np.isnan(in_last), np.nan, in_reference)
    if len(shared) < _FEWEST_SHARED or _narrowest_spread_px(in_last[shared]) < _LEAST_SPREAD_PX:
        caveats.append(
            f"posMC has few places in frame {frame}, so only the tissue's shift since is allowed for"
        )
        return np.asarray(in_last + np.mean(in_reference[shared] - in_last[shared], axis=0))
    terms = np.column_stack([in_last, np.ones(len(in_last))])
    affine = np.linalg.lstsq(terms[shared], in_reference[shared])[0]
    return np.asarray(terms @ affine)


def _narrowest_spread_px(places_px: Floats) -> float:
    least_variance = np.linalg.eigvalsh(np.cov(places_px.T))[0]
    return float(np.sqrt(max(least_variance, 0)))


def _seen(places: Any) -> Floats:
    """The first two columns, with NaN where the beam was not seen, which the lab writes as 0, 0."""
    places_px = np.array(np.atleast_2d(places)[:, :2], float).reshape(-1, 2)
    unseen = ~np.isfinite(places_px).all(axis=1) | (places_px == 0).all(axis=1)
    places_px[unseen] = np.nan
    return places_px


def _without_origin(places_px: Floats) -> Floats:
    """The places, with NaN for those of an unseen beam.

    Motion correction works in a crop, and moves each 0, 0 to that crop's top left corner. So if the place
    nearest the top left occurs more than once, it is that corner.
    """
    sums = places_px.sum(axis=1)
    in_corner = sums == np.nanmin(sums, initial=np.inf)
    return np.where(in_corner[:, None], np.nan, places_px) if in_corner.sum() > 1 else places_px
