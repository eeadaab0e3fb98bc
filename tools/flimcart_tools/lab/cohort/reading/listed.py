"""A cohort's rows as files: from COHORT.csv, or from the lab's own run list."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from flimcart_kernel import InputError
from flimcart_kernel.instrument.calibration import MAX_CHANNELS
from flimcart_tools.files.names import plain, whole_number
from flimcart_tools.files.tables.spreadsheet import Row
from flimcart_tools.lab.labelling.classes import Classes
from flimcart_tools.lab.labelling.mask import is_picture
from flimcart_tools.lab.places.placing import PlaceFiles

COHORT_COLUMNS = ("patient", "scan", "labels")
RUN_LIST_COLUMNS = ("Patient", "Run", "Scan Context", "Include in Analysis")

_LAB_CONTEXTS = {"cavity": "cavity", "invivo": "surface", "exvivo": "specimen", "exv1": "specimen"}
_IN_FULL = "All Training and Evaluation"
_TRAINING_ONLY = "Healthy Training Only"


@dataclass(frozen=True, kw_only=True)
class Listed:
    """What one row names."""

    row: Row
    name: str  # of the scan, for people
    scan: Path
    labels: Path | int  # a file, or the class of every point
    background: Path | None
    detectors: tuple[Path, ...]
    place_files: PlaceFiles
    site: str
    context: str | None = None  # None is any that was asked for
    training_only: bool = False  # its healthy points train, and it is never judged

    @property
    def paths(self) -> list[Path]:
        """Every file but the labels."""
        background = [self.background] if self.background else []
        return [self.scan, *background, *self.place_files.paths, *self.detectors]

    @property
    def mask(self) -> Path | None:
        """The labels, if they are a picture."""
        return self.labels if isinstance(self.labels, Path) and is_picture(self.labels) else None


@dataclass(frozen=True)
class Archive:
    """How to find a row's files. Its methods raise `InputError` for a row that cannot be used."""

    roots: Sequence[Path]
    detectors: tuple[Path, ...]  # for the lab scans that name none
    track: bool

    def cohort_row(self, row: Row, classes: Classes) -> Listed:
        """A row of COHORT.csv."""
        for column in COHORT_COLUMNS:
            if not row[column]:
                raise InputError(f"its {column} is empty")
        given = [number for number in range(1, MAX_CHANNELS + 1) if row[f"detector{number}"]]
        if given != list(range(1, len(given) + 1)):
            raise InputError(f"it gives detector{given[-1]}, but not every one before it")
        scan = self._file(row, "scan")
        whole_class = classes.index(row["labels"])
        usual_detectors = self.detectors if scan.suffix.lower() == ".tdms" else ()
        return Listed(
            row=row,
            name=row["scan"],
            scan=scan,
            labels=self._file(row, "labels") if whole_class is None else whole_class,
            background=self._optional(row, "background"),
            detectors=tuple(self._file(row, f"detector{number}") for number in given) or usual_detectors,
            place_files=PlaceFiles(
                positions=self._optional(row, "positions"),
                refined_positions=self._optional(row, "refined_positions"),
                video=self._optional(row, "video"),
                reference_frame=_frame_number(row, "reference_frame"),
                track=self.track,
            ),
            site=row["site"],
        )

    def run(self, row: Row, contexts: Collection[str]) -> Listed:
        """A row of the lab's run list.

        It gives the raw scan if there are detectors, and otherwise the results: a cohort does not mix them.
        """
        use = row["Include in Analysis"]
        context = _LAB_CONTEXTS.get(plain(row["Scan Context"]))
        if context not in contexts:
            raise InputError(f"its Scan Context is {row['Scan Context'] or 'empty'}")
        if plain(use) not in (plain(_IN_FULL), plain(_TRAINING_ONLY)):
            raise InputError(f"its Include in Analysis is {use or 'empty'}")
        if not row["Patient"]:
            raise InputError("its Patient is empty")
        if self.detectors:
            scan = self._file(row, "Raw FLIm Data File (.tdms)")
        else:
            lite = row["Deconvolution File"].removesuffix(".mat") + "_lite.mat"
            scan = self._find(lite) or self._file(row, "Deconvolution File")
        plain_places = self._optional(row, "Non-MC Corrected Positions")
        refined_places = self._optional(row, "Refined Positions")
        return Listed(
            row=row,
            name=f"run {row['Run']}",
            scan=scan,
            labels=self._file(row, "Annotation File"),
            background=self._optional(row, "Background File") if self.detectors else None,
            detectors=self.detectors,
            place_files=PlaceFiles(
                positions=self._file(row, "Text File"),
                refined_positions=refined_places or plain_places,
                video=self._find(row["Video Path"]),  # an archive is often copied without its videos
                reference_frame=_frame_number(row, "MC Reference Frame"),
                corrected=refined_places not in (None, plain_places),
                track=self.track,
            ),
            site=row["Anatomy"],
            context=context,
            training_only=plain(use) == plain(_TRAINING_ONLY),
        )

    def _optional(self, row: Row, column: str) -> Path | None:
        return None if _is_blank(row[column]) else self._file(row, column)

    def _file(self, row: Row, column: str) -> Path:
        if _is_blank(row[column]):
            raise InputError(f"its {column} is empty")
        path = self._find(row[column])
        if path is None:
            raise InputError(f"its {column}, {self.roots[0] / row[column]}, is not a file that exists")
        return path

    def _find(self, name: str) -> Path | None:
        """Lists are written on Windows: with either slash, in any case, and perhaps with one in front."""
        name = name.replace("\\", "/")
        for root in self.roots:
            if (root / name).is_file():
                return root / name
            path = root
            for part in filter(None, name.split("/")):
                path = _child_in_any_case(path, part)
            if path.is_file():
                return path
        return None


def _child_in_any_case(folder: Path, name: str) -> Path:
    if folder.is_dir() and not (folder / name).exists():
        for child in folder.iterdir():
            if child.name.casefold() == name.casefold():
                return child
    return folder / name


def _is_blank(cell: str) -> bool:
    return cell.upper() in ("", "NA", "N/A")


def _frame_number(row: Row, column: str) -> int | None:
    if _is_blank(row[column]):
        return None
    number = whole_number(row[column])
    if not number:
        raise InputError(f"its {column} is {row[column]!r:.40}, not a frame's number from 1")
    return number
