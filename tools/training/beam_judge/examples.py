"""The blobs that the beam finder picks out of generated pictures, and which of them are beams."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.beam.finder.beam_shape import Blob, Image, describe
from flimcart_firmware.beam.finder.candidates import candidates
from flimcart_firmware.beam.finder.spots import Spot
from training.beam_judge.backdrops import SIDE
from training.beam_judge.lights import shine, shine_broken

Example = tuple[NDArray[np.float32], bool]  # a blob's features, and whether it is the beam

TILE = 256
BEAMS_PER_BACKDROP = 16
VIEWS_PER_BACKDROP = 5
# From the beam, at half size. A blob between the two teaches nothing.
CENTRED_PX = 3.0
ASTRAY_PX = 6.0
VISIBLE = 22  # the blueness that a beam must add somewhere; on white tissue it adds none
VISIBLE_BROKEN = 70  # with less, a broken beam is like any wet glare


def make_examples(paint: Callable[[np.random.Generator], Image], seed: int) -> list[Example]:
    """The blobs of one backdrop: in several views, then with one smooth beam at a time."""
    rng = np.random.default_rng(seed)
    backdrop = paint(rng)
    examples = list(_without_beam(backdrop, rng))
    for tile, centre in _tiles(backdrop, rng):
        lit = shine(tile, centre, rng)
        if _added_blueness(tile, lit) >= VISIBLE:
            examples += _with_beam(lit, centre, CENTRED_PX, ASTRAY_PX, rng)
    return examples


def make_broken_examples(paint: Callable[[np.random.Generator], Image], seed: int) -> list[Example]:
    """The same with beams that are broken into glints, whose centres are far less sure."""
    rng = np.random.default_rng(seed)
    backdrop = paint(rng)
    examples = list(_without_beam(backdrop, rng))
    for tile, centre in _tiles(backdrop, rng):
        length_px = rng.uniform(45, 150)
        lit = shine_broken(tile, centre, length_px, rng)
        if _added_blueness(tile, lit) >= VISIBLE_BROKEN:
            examples += _with_beam(lit, centre, 0.11 * length_px, 0.3 * length_px, rng)
    return examples


def _tiles(backdrop: Image, rng: np.random.Generator) -> Iterator[tuple[Image, complex]]:
    """Random squares of the backdrop, each with a place for a beam near its middle."""
    for left, top in rng.integers(SIDE - TILE, size=(BEAMS_PER_BACKDROP, 2)):
        centre = complex(*rng.normal(TILE / 2, 25, 2).clip(12, TILE - 12))
        yield backdrop[top : top + TILE, left : left + TILE], centre


def _without_beam(backdrop: Image, rng: np.random.Generator) -> Iterator[Example]:
    """The blobs of the bare backdrop, turned and zoomed."""
    for _ in range(VIEWS_PER_BACKDROP):
        turn = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), 90.0 * rng.integers(4), rng.uniform(0.7, 1.8))
        image = _transmit(cv2.warpAffine(backdrop, turn, (SIDE, SIDE)), rng)
        for blob in _blobs(_another_camera(image, rng), 12):
            yield blob.features, False


def _added_blueness(tile: Image, lit: Image) -> float:
    """The most that the beam adds anywhere to blue over green."""
    added = cv2.blur(cv2.subtract(lit, tile, dtype=cv2.CV_16S), (7, 7))
    return float((added[..., 0] - added[..., 1]).max())


def _with_beam(
    lit: Image, centre: complex, centred_px: float, astray_px: float, rng: np.random.Generator
) -> Iterator[Example]:
    """The blobs of a lit tile that are clearly on the beam, or clearly off it."""
    image = _transmit(lit, rng)
    for blob in (*_blobs(image, 3), *_blobs(_another_camera(image, rng), 1)):
        miss_px = abs(blob.centre - (centre - 0.5 - 0.5j) / 2)
        if not centred_px < miss_px < astray_px + 0.3 * blob.radius:
            yield blob.features, miss_px <= centred_px


def _blobs(image: Image, limit: int) -> Iterator[Blob]:
    """Each candidate as the finder first sees it, and the best two again from their own centres."""
    for rank, start in enumerate(candidates(image, limit)):
        blob = describe(image, *start)
        if not blob:
            continue
        yield blob
        if rank < 2:
            again = describe(image, blob.centre, 1.4 * Spot(0j, blob.radius).reach)
            if again:
                yield again


def _another_camera(image: Image, rng: np.random.Generator) -> Image:
    """The picture with another white balance, and at times with a range short of full scale."""
    gains = rng.uniform(0.85, 1.15, 3)
    if rng.random() < 0.3:
        gains = rng.uniform(0.95, 1.05, 3) * rng.uniform(0.5, 1)
    return np.asarray(cv2.transform(image, np.diag(gains)), np.uint8)


def _transmit(frame: cv2.typing.MatLike, rng: np.random.Generator) -> Image:
    """Through a video link, and down to the finder's working size."""
    if rng.random() < 0.85:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))]
        frame = np.asarray(cv2.imdecode(cv2.imencode(".jpg", frame, quality)[1], cv2.IMREAD_COLOR))
    return np.asarray(cv2.resize(frame, None, fx=0.5, fy=0.5), np.uint8)
