"""Works out how the host's picture is zoomed, shifted or mirrored, from the beam's path in both videos.

Each axis has a scale and a shift, which are fitted to pairs of places: the beam as the box saw it, and
the spot in the host's frame. Pairs drawn at random find the inliers, and least squares refines the fit.
If the delay is unknown, that is done for every delay, and one must fit clearly best.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flimcart.placing.beam_path import BeamPath, Floats
from flimcart.placing.glow import PIXELS, Glow
from flimcart.tracking.tissue_view import Flags
from flimcart.video.crop import Crop

# Lengths are pixels of the host's frame, at 1280 × 720.
_PIXELS = np.array(PIXELS)
MIN_FRAMES = 20
MIN_SPREAD_PX = 12  # the standard deviation along an axis, for its scale to show
INLIER_PX = 12
MAX_RMS_PX = 6
MIN_INLIERS = 0.8
DISTINCT_NS = 60_000_000  # another delay, this far off, must fit much worse
RIVAL_MISS = (2, 3)  # how much worse: a factor and then pixels more, with the crop as it is
RIVAL_COST = (1.6, 1)  # and with a crop fitted for each delay
MIN_TURN_PX = 4  # of the beam's travel in 30 ms
STANDING_SHARE = 0.6  # of the frames: a spot that keeps its place in more is a look-alike
SCALE_LIMITS = (0.25, 5)  # of the host's picture, against the box's
_TRIALS = 16
_TURN_DELAYS = 3  # the delays that are tried lie 10 ms apart, so this is 30 ms


class CropFit(NamedTuple):
    """A crop and a delay, and how closely they put the box's path on the host's spots."""

    crop: Crop
    delay_ns: int
    rms_px: float


class _AxesFit(NamedTuple):
    """host = scale × box + shift, for x and for y."""

    scale: Floats
    shift: Floats
    cost_px: float  # counts the outliers too
    rms_px: float  # of the inliers


def typical_miss_px(frames: Sequence[Glow], path: BeamPath, crop: Crop, delay_ns: int) -> float:
    """The median distance from where the box saw the beam to the frame's nearest spot."""
    across, down = crop.to_host(*path.at([frame.host_ns - delay_ns for frame in frames]))
    places = zip(frames, across.tolist(), down.tolist(), strict=True)
    return float(np.median([frame.nearest(x, y).miss_px(x, y) for frame, x, y in places]))


def fit_crop(
    frames: Sequence[Glow], path: BeamPath, delays_ns: Sequence[int], before: Crop
) -> CropFit | None:
    """The one crop and delay that put the box's path on the frames' spots, if there is one."""
    times_ns, host = _travelling_spots(frames)
    if len(times_ns) < MIN_FRAMES:
        return None
    moments_ns = times_ns - np.array(delays_ns)[:, None]
    boxes = np.stack(path.at(moments_ns), axis=-1) * _PIXELS  # [delay, frame, xy]
    if len(delays_ns) > 1:
        # The simplest cause first: the crop is right, and only the delay is wrong.
        shown = (boxes - np.multiply(before[:2], _PIXELS)) / before.extent
        misses_px = np.median(np.linalg.norm(shown - host, axis=-1), axis=1)
        best = int(misses_px.argmin())
        if misses_px[best] < MAX_RMS_PX:
            is_distinct = _best_rival(misses_px, delays_ns, best) > np.polyval(RIVAL_MISS, misses_px[best])
            return CropFit(before, delays_ns[best], misses_px[best]) if is_distinct else None
        likely = len(boxes) // 4
        if not _turns(boxes[likely], boxes[likely + _TURN_DELAYS]):
            return None
    fits = [_fit(box, host, before) for box in boxes]
    costs_px = np.array([fit.cost_px if fit else np.inf for fit in fits])
    best = int(costs_px.argmin())
    fit = fits[best]
    if fit is None or _best_rival(costs_px, delays_ns, best) < np.polyval(RIVAL_COST, fit.cost_px):
        return None
    left, top = (-fit.shift / _PIXELS / fit.scale).tolist()
    right, bottom = ((1 - fit.shift / _PIXELS) / fit.scale).tolist()
    return CropFit(Crop(left, top, right, bottom), delays_ns[best], fit.rms_px)


def _travelling_spots(frames: Sequence[Glow]) -> tuple[Floats, Floats]:
    """The times and pixels of each frame's brightest spot, leaving out look-alikes and ragged spots."""
    every = np.array([spot.xy for frame in frames for spot in frame.spots]) * _PIXELS
    times_ns = []
    places = []
    for frame in frames:
        for spot in frame.spots:
            place = spot.xy * _PIXELS
            seen_here = np.count_nonzero(np.hypot(*(every - place).T) < 2 * INLIER_PX)
            if seen_here <= STANDING_SHARE * len(frames):
                if spot.crisp:
                    times_ns.append(frame.host_ns)
                    places.append(place)
                break
    return np.array(times_ns), np.array(places)


def _best_rival(costs_px: Floats, delays_ns: Sequence[int], best: int) -> float:
    """The lowest cost of the delays that are far from the best."""
    is_far = abs(np.subtract(delays_ns, delays_ns[best])) > DISTINCT_NS
    return float(costs_px[is_far].min(initial=np.inf))


def _turns(box: Floats, earlier: Floats) -> bool:
    """Whether the path bends enough to be timed, given its places now and a little earlier.

    On a line or a short arc, a later video looks just like one that is shifted and zoomed.
    """
    centred = box - box.mean(axis=0)
    lag = box - earlier - (box - earlier).mean(axis=0)
    unexplained = lag - centred * (centred * lag).sum(axis=0) / ((centred**2).sum(axis=0) + 1)
    return bool(np.sqrt((unexplained**2).sum(axis=1).mean()) > MIN_TURN_PX)


def _fit(box: Floats, host: Floats, before: Crop) -> _AxesFit | None:
    """Fit each axis to these pairs of pixels, (n, 2). None if they cover too little, or fit badly."""
    moving = box.std(axis=0) >= MIN_SPREAD_PX
    if box.std(axis=0).max() < 3 * MIN_SPREAD_PX:  # one pale organ can shift the spot for a while
        return None
    inliers = _rough_inliers(box, host, moving, before)
    for _ in range(2):
        if inliers.mean() < MIN_INLIERS:
            return None
        source = box[inliers]
        target = host[inliers]
        centred = source - source.mean(axis=0)
        scale = _completed((centred * target).sum(axis=0) / ((centred**2).sum(axis=0) + 1), moving, before)
        shift = (target - scale * source).mean(axis=0)
        squares = ((box * scale + shift - host) ** 2).sum(axis=1)
        inliers = squares < INLIER_PX**2
    if inliers.mean() < MIN_INLIERS or (moving & (box[inliers].std(axis=0) < MIN_SPREAD_PX)).any():
        return None
    rms_px = float(np.sqrt(squares[inliers].mean()))
    least, most = SCALE_LIMITS
    if rms_px > MAX_RMS_PX or abs(scale).min() <= least or abs(scale).max() >= most:
        return None
    cost_px = float(np.sqrt(np.minimum(squares, INLIER_PX**2).mean()))
    return _AxesFit(scale, shift, cost_px, rms_px)


def _rough_inliers(box: Floats, host: Floats, moving: Flags, before: Crop) -> Flags:
    """The most pairs that agree with a scale and shift taken from two of them, drawn at random."""
    first, second = np.random.default_rng(0).integers(len(box), size=(2, _TRIALS))
    run = box[first] - box[second]
    scales = _completed((host[first] - host[second]) / np.where(abs(run) < 1, 1, run), moving, before)
    away = (box - box[first, None]) * scales[:, None] - (host - host[first, None])
    near = (away**2).sum(axis=-1) < (2 * INLIER_PX) ** 2
    return np.asarray(near[near.sum(axis=1).argmax()])


def _completed(scales: Floats, moving: Flags, before: Crop) -> Floats:
    """These scales, but with the other axis's zoom for an axis along which the beam has not moved."""
    zooms = abs(scales * before.extent)[..., ::-1]
    return np.where(moving, scales, zooms / before.extent)
