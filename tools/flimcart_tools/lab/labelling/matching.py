"""Finds which frame was painted. Paint programs keep no metadata, so it goes by the picture's texture.

The parts of the painting that are bare of paint are correlated with each candidate frame. The closest few of
each scan are then compared as `--export` would have drawn them, outline and caption included. A frame that
`--export` gives by default is preferred unless another is clearly closer.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.drawing.captions import Picture
from flimcart.recording.reader import Recording
from flimcart_kernel import InputError
from flimcart_tools.lab.labelling.painting import Painting, is_same_shape, thumbnail
from flimcart_tools.lab.labelling.placed_scan import PlacedScan, Reference
from flimcart_tools.lab.labelling.reference_picture import picture_to_paint

Plane = NDArray[np.float32]

_SHORTLIST = 3  # of each scan
_WHOLLY_BARE = 0.99  # of the pixels that make up one of a thumbnail's
_PAINT_MARGIN = np.ones((7, 7))  # paint's edge reaches this far into the texture
# Texture is the difference of two blurs, in a thumbnail's pixels, and saturates at a few grey levels.
_FINE_BLUR_PX = 0.7
_COARSE_BLUR_PX = 2
_FULL_TEXTURE_LEVELS = 3
_FAINTEST_TEXTURE = 0.15
_MIN_TEXTURED = 0.02  # of the picture, bare of paint, to know it by
_MIN_LIKENESS = 0.7
_CLEARLY_BETTER = 0.7  # one match's shortfall from 1, over another's
# A picture shows its tissue in colour if enough of it has the frame's colours, and varies as those do.
_SAME_COLOUR_LEVELS = 16
_COLOURED_LEVELS = 24
_MIN_IN_COLOUR = 0.05
_MIN_COLOUR_LIKENESS = 0.5
_PAINT_ON_GREY = "paint on the grey picture that --export writes"


class _Match(NamedTuple):
    likeness: float  # a correlation
    reference: Reference

    def rank(self) -> tuple[float, int]:
        return self.likeness, self.reference.number

    def is_clearly_better(self, other: "_Match") -> bool:
        return 1 - self.likeness < _CLEARLY_BETTER * (1 - other.likeness)


class _BareTexture:
    """A painting's texture where there is no paint."""

    def __init__(self, painting: Painting) -> None:
        wholly_bare = thumbnail(painting.bare.astype(np.float32)) > _WHOLLY_BARE
        self._bare = cv2.erode(wholly_bare.astype(np.uint8), _PAINT_MARGIN) > 0
        self._texture = self._texture_of(painting.bgr)

    def is_enough(self) -> bool:
        return bool((np.abs(self._texture) > _FAINTEST_TEXTURE).sum() >= _MIN_TEXTURED * self._bare.size)

    def likeness(self, picture: Picture | None) -> float:
        return 0.0 if picture is None else _correlation(self._texture, self._texture_of(picture))

    def _texture_of(self, picture: Picture) -> Plane:
        return _texture(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY))[self._bare]


def find_reference(
    painting: Painting, recording: Recording, scans: Sequence[PlacedScan], exported: Sequence[Reference]
) -> Reference:
    """The frame that was painted. Raises `InputError` if it is none, or could be of several scans.

    `exported` are the frames that the same options export, for paint that hides the whole picture.
    """
    texture = _BareTexture(painting)
    if not texture.is_enough():
        return _only_reference(painting, exported)
    matches = [_best_match(texture, recording, scan, exported) for scan in scans]
    best, *others = sorted(matches, key=_Match.rank, reverse=True)
    frame = best.reference.frame(recording)
    if frame is not None and _shows_tissue_colour(painting, frame):
        raise InputError(
            f"{painting.path}: its tissue is in colour, which passes for paint: {_PAINT_ON_GREY}"
        )
    if best.likeness < _MIN_LIKENESS:
        raise InputError(
            f"{painting.path}: it matches no frame of {recording.path}: {_PAINT_ON_GREY}, "
            "and do not crop, turn or frame it"
        )
    if others and not best.is_clearly_better(others[0]):
        raise InputError(f"{painting.path}: it could be of more than one scan: name it with --scan")
    return best.reference


def _best_match(
    texture: _BareTexture, recording: Recording, scan: PlacedScan, exported: Sequence[Reference]
) -> _Match:
    def as_exported(reference: Reference) -> _Match:
        frame = reference.frame(recording)
        picture = None if frame is None else picture_to_paint(frame, reference.shown())
        return _Match(texture.likeness(picture), reference)

    ranked = sorted(scan.candidates, key=lambda each: -texture.likeness(each.frame(recording)))
    usual = [as_exported(each) for each in exported if each.placed is scan]
    shortlist = [as_exported(each) for each in ranked[:_SHORTLIST] if each not in exported]
    best = max(usual + shortlist, key=_Match.rank)
    best_usual = max(usual, key=_Match.rank, default=best)
    # Borders and on-screen text are the same in every frame, and may be all that is left bare.
    return best if best.is_clearly_better(best_usual) else best_usual


def _only_reference(painting: Painting, exported: Sequence[Reference]) -> Reference:
    """For a painting that shows too little of its frame to know it by."""
    if not painting.has_flat_colours:
        raise InputError(
            f"{painting.path}: it is in colour all over, which passes for paint: {_PAINT_ON_GREY}"
        )
    if len(exported) > 1:
        raise InputError(
            f"{painting.path}: too little of the frame shows to know it: name it with --scan and --at"
        )
    width, height = exported[0].view.size
    if not is_same_shape(painting.size, (width, height)):
        raise InputError(
            f"{painting.path}: it has another shape than the {width}×{height} frame: do not crop it"
        )
    return exported[0]


def _shows_tissue_colour(painting: Painting, frame: Picture) -> bool:
    """Thin red paint can have the tissue's colour too, but does not vary as that does."""
    painted = thumbnail(painting.bgr)
    filmed = thumbnail(frame)
    same_colour = cv2.absdiff(painted, filmed).max(axis=2) < _SAME_COLOUR_LEVELS
    alike = same_colour & (np.ptp(filmed, axis=2) > _COLOURED_LEVELS)
    if alike.mean() < _MIN_IN_COLOUR:
        return False

    def redness(picture: Picture) -> Plane:
        return np.asarray(_texture(cv2.cvtColor(picture, cv2.COLOR_BGR2YCrCb)[..., 1])[alike])

    return _correlation(redness(painted), redness(filmed)) > _MIN_COLOUR_LIKENESS


def _texture(plane: NDArray[Any]) -> Plane:
    """Fine detail, clipped so that glare, captions and pen marks count for no more than tissue."""
    small = thumbnail(plane).astype(np.float32)
    detail = cv2.GaussianBlur(small, (0, 0), _FINE_BLUR_PX) - cv2.GaussianBlur(small, (0, 0), _COARSE_BLUR_PX)
    return np.asarray(np.tanh(detail / _FULL_TEXTURE_LEVELS))


def _correlation(first: Plane, second: Plane) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))
