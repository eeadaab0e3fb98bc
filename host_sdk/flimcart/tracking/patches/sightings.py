"""Frames in which the patches were seen, kept so that lost patches can be found again.

Pulled tissue turns, stretches and catches the light anew, until its template no longer matches. But it often
comes back to a shape that it has had before. So some of the frames in which points were anchored are kept,
with the pose that each patch had there. Dense flow from such a frame to the present one then gives every lost
patch a guess at once, with no drift, and the frame gives the template to test that guess with.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike

from flimcart.tracking.frame.texture import FLAT, Texture
from flimcart.tracking.patches.flow import SCALE, Flow
from flimcart.tracking.patches.grid import Keys, Rows, as_places, find
from flimcart.tracking.patches.poses import AXES, CENTRE, HALF_PIXEL, Poses
from flimcart.tracking.tissue_view import TissueView

MAX_SIGHTINGS = 48  # about 5 MB
THUMBNAIL_SCALE = 0.25  # of `Texture.small`


@dataclass(frozen=True, eq=False)
class Sighting:
    """One frame, and the pose of each patch that it showed."""

    number: int  # in the order in which they were taken
    matt: MatLike  # these two are as in `Texture`
    small: MatLike
    thumbnail: MatLike
    mesh: TissueView
    keys: Keys
    poses: Poses

    def guess(self, texture: Texture, mesh: TissueView) -> Poses:
        """Where its patches seem to be in another frame."""
        # The camera's motion is taken out first, since flow cannot follow much of a turn or a zoom.
        to_place = as_places(mesh.grid.inverse_slope)
        across, down = self.mesh.grid.slope @ to_place
        shift = (self.mesh.grid.origin - mesh.grid.origin) @ to_place
        poses = self.poses.real * across + self.poses.imag * down
        poses[:, CENTRE] += shift

        # The same map, between the middles of the small pictures' pixels.
        corner = shift / SCALE + (across + down) / 2 - HALF_PIXEL
        matrix = np.array([[across.real, down.real, corner.real], [across.imag, down.imag, corner.imag]])
        aligned = cv2.warpAffine(self.small, matrix, self.small.shape[::-1], borderValue=(FLAT,))
        bent = Flow(aligned, texture.small).carry(poses)
        bent[:, AXES] = (bent[:, AXES] + poses[:, AXES]) / 2  # the flow's slopes are noisy
        return bent


class Sightings:
    """The sightings of the present scan."""

    def __init__(self) -> None:
        self.next_number = 0
        self._all: list[Sighting] = []

    def clear(self) -> None:
        """Forget them all. Their numbers go on."""
        self._all.clear()

    def add(self, texture: Texture, mesh: TissueView, keys: Keys, poses: Poses) -> None:
        """Keep this frame. Past the limit, drop the one that looks most like the one before it."""
        self._all.append(
            Sighting(self.next_number, texture.matt, texture.small, _thumbnail(texture), mesh, keys, poses)
        )
        self.next_number += 1
        if len(self._all) > MAX_SIGHTINGS:
            thumbnails = np.array([each.thumbnail for each in self._all])
            likeness = (thumbnails[1:-1] * thumbnails[:-2]).sum(axis=1)
            del self._all[1 + likeness.argmax()]

    def choose(self, texture: Texture, lost: Keys, first_numbers: Rows) -> Sighting | None:
        """The sighting that looks most like this frame, of those that show any of the `lost` patches.

        Each patch counts only in sightings from its `first_numbers` on.
        """
        thumbnail = _thumbnail(texture)
        for sighting in sorted(self._all, key=lambda each: -float(each.thumbnail @ thumbnail)):
            if (find(sighting.keys, lost[first_numbers <= sighting.number]) >= 0).any():
                return sighting
        return None


def _thumbnail(texture: Texture) -> MatLike:
    """A vector of unit length, fine enough to tell the tissue's shapes apart."""
    levels = cv2.resize(
        texture.small, None, fx=THUMBNAIL_SCALE, fy=THUMBNAIL_SCALE, interpolation=cv2.INTER_AREA
    )
    detail = np.subtract(levels, FLAT, dtype=np.float32).ravel()
    return np.asarray(detail / (np.linalg.norm(detail) + 1))
