"""`flimcart label` on a recording: writing pictures to paint, and reading labels from them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart.drawing.captions import Picture
from flimcart.recording.reader import Recording
from flimcart.recording.scans import recorded_scans, total_points
from flimcart_kernel import InputError
from flimcart_models.patients import CANCER, HEALTHY
from flimcart_tools.files.output import note
from flimcart_tools.files.writing.kinds import irreplaceable
from flimcart_tools.files.writing.outputs import Output, Outputs
from flimcart_tools.files.writing.pictures import write_png
from flimcart_tools.lab.labelling.classes import NO_CLASS, Classes, Indices
from flimcart_tools.lab.labelling.frame_labeller import FrameLabeller
from flimcart_tools.lab.labelling.labels_file import write_labels
from flimcart_tools.lab.labelling.matching import find_reference
from flimcart_tools.lab.labelling.painting import Painting, agreed_classes
from flimcart_tools.lab.labelling.placed_scan import PlacedScan, Reference, place_scans
from flimcart_tools.lab.labelling.reference_picture import picture_of_labels, picture_to_paint


@dataclass(frozen=True)
class Labeller:
    """A recording's placed scans, and the frames of them to paint. `open_labeller` makes one."""

    recording: Recording
    points: int  # in the whole recording
    scans: list[PlacedScan]  # that a painted picture may be of
    references: list[Reference]  # to export

    def export(self, first: Output, outputs: Outputs) -> None:
        """Write a picture to paint for each reference. Those after the first get numbered names."""
        further = [
            outputs.claim(_numbered(first.path, index), irreplaceable)
            for index in range(1, len(self.references))
        ]
        for output, reference in zip([first, *further], self.references, strict=True):
            write_png(output, picture_to_paint(self._frame(reference), reference.shown()))
            scan = reference.placed.scan
            shown = np.isfinite(reference.pixels()[:, 0]).sum()
            print(f"Wrote {output.path}: {scan}. It shows {shown} of those {scan.points}.")

    def label(
        self, paintings: Sequence[Painting], classes: Classes, out: Output, checks: Sequence[Output]
    ) -> None:
        """Write the labels, and for each painting a picture to check them by."""
        references = [find_reference(each, self.recording, self.scans, self.references) for each in paintings]
        by_painting = [self._read_paint(*pair) for pair in zip(paintings, references, strict=True)]
        indices, unclear = agreed_classes(np.array(by_painting))
        labels = classes.labels(indices)
        simulated = any(placed.scan.status.simulated for placed in self.scans)
        write_labels(out, range(self.points), classes.names(indices), simulated=simulated)
        for placed in dict.fromkeys(reference.placed for reference in references):
            print(_tally(placed, labels[placed.scan.rows]))
        if unclear:
            note(f"{unclear} points have no label as their paint is mixed, in dispute or of another colour.")
        for check, reference in zip(checks, references, strict=True):
            own = labels[reference.placed.scan.rows]
            write_png(check, picture_of_labels(self._frame(reference), reference.shown(), own))
        names = ", ".join(str(each.path) for each in checks)
        print(f"Wrote {out.path}. Look at {names} to see that it is what you meant.")

    def on_only_frame(self) -> FrameLabeller:
        """The exported frame, which landmarks lie on. Raises `InputError` if several were exported."""
        if len(self.references) > 1:
            raise InputError(
                f"{self.recording.path}: it exports {len(self.references)} frames: "
                "name the one that the landmarks are on with --scan and --at, as its caption gives them"
            )
        (reference,) = self.references
        numbers = np.arange(self.points)[reference.placed.scan.rows]
        return FrameLabeller(self._frame(reference), reference.shown(), numbers)

    def _read_paint(self, painting: Painting, reference: Reference) -> Indices:
        """The paint on every point of the recording. Only those of the reference's scan can have any."""
        indices = np.full(self.points, NO_CLASS, np.int8)
        indices[reference.placed.scan.rows] = painting.codes_at(reference.pixels(), reference.view.size)
        if not (indices >= 0).any():
            raise InputError(
                f"{painting.path}: no red or green paint, or class's colour, lies on a point: "
                "paint inside the outline"
            )
        return indices

    def _frame(self, reference: Reference) -> Picture:
        frame = reference.frame(self.recording)
        if frame is None:
            raise InputError(f"{self.recording.path}: that frame is damaged: choose another with --at")
        return frame


@contextmanager
def open_labeller(path: Path, ordinal: int | None, at_s: float | None) -> Iterator[Labeller]:
    """Open a recording to label the scan of this number, on its frame at this time.

    With no scan named, the cavity scans are exported, or every scan if there are none.
    """
    with Recording(path) as recording:
        scans = recorded_scans(recording)
        chosen = [key for key, scan in scans.items() if ordinal in (None, scan.ordinal)]
        if not chosen:
            raise InputError(f"{path}: it holds {', '.join(map(str, scans.values())) or 'no scan'}")
        if not recording.frames_host_ns:
            raise InputError(f"{path}: it was recorded with no video")
        placed = place_scans(recording, chosen)
        for flaw in recording.flaws():
            note(f"{path}: {flaw}.")
        if not placed:
            raise InputError(
                f"{path}: no point can be placed: the cart saw no beam, or the video shows no tissue"
            )
        cavities = [each for each in placed if each.scan.context == "cavity"]
        references = [reference for each in cavities or placed for reference in each.references(at_s)]
        yield Labeller(recording, total_points(scans), placed, references)


def check_path(out: Path, index: int) -> Path:
    """Where the picture to check labels by goes, for the painting of this index."""
    return _numbered(out.with_name(f"{out.stem}-check.png"), index)


def _numbered(path: Path, index: int) -> Path:
    return path.with_stem(f"{path.stem}-{index + 1}") if index else path


def _tally(placed: PlacedScan, labels: NDArray[np.int8]) -> str:
    cancer = np.count_nonzero(labels == CANCER)
    healthy = np.count_nonzero(labels == HEALTHY)
    neither = len(labels) - cancer - healthy
    unplaced = placed.scan.points - placed.placed_points
    return f"{placed.scan}: {cancer} cancer, {healthy} healthy, {neither} neither ({unplaced} unplaced)"
