"""The two steps of `flimcart label`, for any kind of scan: export a picture, then read the paint on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flimcart.recording.reader import is_meant_as_recording
from flimcart_kernel import InputError
from flimcart_tools.files.video_file import VideoFile
from flimcart_tools.files.writing.kinds import irreplaceable, stamped
from flimcart_tools.files.writing.outputs import Outputs
from flimcart_tools.files.writing.pictures import write_png
from flimcart_tools.lab.labelling.classes import read_classes
from flimcart_tools.lab.labelling.frame_labeller import FrameLabeller, open_frame_labeller
from flimcart_tools.lab.labelling.labeller import check_path, open_labeller
from flimcart_tools.lab.labelling.landmarks import read_landmarks
from flimcart_tools.lab.labelling.mask import read_by_class, read_mask
from flimcart_tools.lab.labelling.reference_picture import in_grey
from flimcart_tools.lab.places.placing import PlaceFiles


@dataclass(frozen=True)
class ScanToLabel:
    """A file, and the options that choose its scan and frame. Raises `InputError` for one it cannot use."""

    path: Path
    scan: int | None
    at_s: float | None  # for a recording
    files: PlaceFiles  # for any other, as are these
    picture: Path | None
    rate_hz: float | None

    def __post_init__(self) -> None:
        if self.is_recording:
            if self.files.paths or self.picture or self.files.reference_frame or self.rate_hz:
                raise InputError(
                    f"{self.path}: a recording has its own video, times and places; --at chooses the frame"
                )
        elif self.at_s is not None:
            raise InputError(
                f"{self.path}: --at is for a recording; --reference-frame chooses this one's frame"
            )

    @property
    def is_recording(self) -> bool:
        return is_meant_as_recording(self.path)

    def on_one_frame(self) -> FrameLabeller:
        if not self.is_recording:
            return open_frame_labeller(self.path, self.files, self.picture, self.scan, self.rate_hz)
        with open_labeller(self.path, self.scan, self.at_s) as labeller:
            return labeller.on_only_frame()


def export_pictures(source: ScanToLabel, outputs: Outputs, path: Path, specimen: Path | None) -> None:
    """Write the reference frames to paint, and beside them any photograph of the specimen in grey."""
    if path.suffix.lower() != ".png":
        raise InputError(f"{path}: a reference frame's name must end in .png")
    first = outputs.claim(path, irreplaceable)
    if specimen:
        grey = outputs.claim(path.with_stem(f"{path.stem}-specimen"), irreplaceable)
        write_png(grey, in_grey(VideoFile(specimen).frame(1)))
        print(f"Wrote {grey.path}: paint the sections' labels on it.")
    if source.is_recording:
        with open_labeller(source.path, source.scan, source.at_s) as labeller:
            labeller.export(first, outputs)
    else:
        source.on_one_frame().export(first)


def read_paint(
    source: ScanToLabel,
    outputs: Outputs,
    painted: Sequence[Path],
    out: Path,
    landmarks: Path | None,
    classes: Path | None,
) -> None:
    """Write the labels to `out`, and beside it the pictures to check them by."""
    table = outputs.claim(out, irreplaceable)
    known = read_classes(classes)
    if source.is_recording and not landmarks:  # each picture's frame is found by its texture
        checks = [outputs.claim(check_path(out, index), stamped) for index in range(len(painted))]
        paintings = [read_by_class(path, known) for path in painted]
        with open_labeller(source.path, source.scan, source.at_s) as labeller:
            labeller.label(paintings, known, table, checks)
    else:
        check = outputs.claim(check_path(out, 0), stamped)
        carrier = read_landmarks(landmarks) if landmarks else None
        masks = [read_mask(path, known) for path in painted]
        source.on_one_frame().label(masks, carrier, known, table, check)
