"""`flimcart label` on one known frame: for a lab's scan or table, and for labels from a specimen."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart.drawing.captions import Picture
from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.lab.positions import HEIGHT_PX
from flimcart_tools.files.output import note
from flimcart_tools.files.writing.outputs import Output
from flimcart_tools.files.writing.pictures import write_png
from flimcart_tools.lab.labelling.classes import NO_CLASS, Classes, Indices
from flimcart_tools.lab.labelling.labels_file import write_labels
from flimcart_tools.lab.labelling.landmarks import Carrier
from flimcart_tools.lab.labelling.mask import Mask
from flimcart_tools.lab.labelling.painting import agreed_classes
from flimcart_tools.lab.labelling.reference_picture import Shown, picture_of_labels, picture_to_paint
from flimcart_tools.lab.places.placing import PlaceFiles
from flimcart_tools.lab.places.timed_points import read_timed_points

_BLANK_SHAPE = (HEIGHT_PX, HEIGHT_PX * 16 // 9, 3)  # of the picture that stands in for a missing frame
_BLANK_GREY = 128


@dataclass(frozen=True, eq=False)
class FrameLabeller:
    """One scan's points in one frame, which may be known only by those points' pixels."""

    frame: Picture | None
    shown: Shown
    numbers: NDArray[np.int64]  # of the points, as `analyze` gives them

    def export(self, output: Output) -> None:
        """Write the picture to paint."""
        if self.frame is None:
            raise InputError("there is no picture to paint on: give --video or --picture")
        write_png(output, picture_to_paint(self.frame, self.shown))
        print(f"Wrote {output.path}, with the scanned area outlined.")

    def label(
        self, masks: Sequence[Mask], carrier: Carrier | None, classes: Classes, out: Output, check: Output
    ) -> None:
        """Write the labels, and a picture to check them by. A point that two masks disagree on gets none.

        With a `carrier` the masks are of the specimen, and otherwise of the frame.
        """
        by_mask = np.array([self._carried(mask, carrier) if carrier else self._read(mask) for mask in masks])
        indices, unclear = agreed_classes(by_mask)
        if (indices == NO_CLASS).all():
            raise InputError(f"{masks[0].path}: no point lies well inside red, green or a class's colour")
        names = classes.names(indices)
        write_labels(out, self.numbers.tolist(), names, simulated=self.shown.simulated)
        print(", ".join(f"{count} {name or 'with no label'}" for name, count in Counter(names).most_common()))
        if unclear:
            note(f"{unclear} points have no label as their paint is in dispute or of another colour.")
        frame = np.full(_BLANK_SHAPE, _BLANK_GREY, np.uint8) if self.frame is None else self.frame
        write_png(check, picture_of_labels(frame, self.shown, classes.labels(indices)))
        print(f"Wrote {out.path}. Look at {check.path} to see that it is what you meant.")

    def _read(self, mask: Mask) -> Indices:
        height = HEIGHT_PX
        if self.frame is not None:
            height, width = self.frame.shape[:2]
            mask.require_shape_of(width, height)
        return mask.at(mask.from_frame(self.shown.pixels, height))

    def _carried(self, mask: Mask, carrier: Carrier) -> Indices:
        indices, unsure = carried_labels(mask, carrier, self.shown.pixels)
        print(
            f"{mask.path} is {'a' if carrier.mirrored else 'not a'} mirror image of the cavity. "
            f"The landmarks agree to {carrier.error_px / carrier.zoom:.1f} px, "
            f"which leaves {unsure} points by a border unsure."
        )
        return indices


def carried_labels(mask: Mask, carrier: Carrier, cavity_px: Floats) -> tuple[Indices, int]:
    """Each point's class on the specimen, and how many are too near a border to be given theirs."""
    specimen_px = carrier.to_specimen(cavity_px)
    indices = mask.at(specimen_px)
    unsure = (indices >= 0) & (mask.depth_px(specimen_px) <= carrier.doubt_px(cavity_px))
    indices[unsure] = NO_CLASS
    return indices, int(unsure.sum())


def open_frame_labeller(
    path: Path, files: PlaceFiles, picture: Path | None, scan: int | None, rate_hz: float | None
) -> FrameLabeller:
    """Place a lab scan, its results or a points table in its frame. `scan` chooses among a table's scans."""
    points = read_timed_points(path, rate_hz)
    scans = np.unique(points.scans).tolist()
    if scan is None and len(scans) == 1:
        scan = scans[0]
    if scan not in scans:
        raise InputError(f"{path}: it holds scans {', '.join(map(str, scans))}: name one with --scan")
    frame = files.picture(picture)
    placed = files.place(points.times_s, points.places_px)
    if placed is None:
        raise InputError(f"{path}: labels need each point's place: give --positions, or x_px and y_px")
    for caveat in (*points.caveats, *placed.notes, *placed.reference_notes()):
        note(f"{path}: {caveat}.")
    own = points.scans == scan
    shown = Shown(placed.in_reference()[own], path.name, points.simulated)
    return FrameLabeller(frame, shown, points.numbers[own])
