"""From a path and some options to the analysis of whichever kind of scan that is.

Each kind's reader is imported only when it is needed, since loading one takes longer than a short scan does.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from flimcart.recording.reader import Recording, is_meant_as_recording
from flimcart_kernel import Calibration, InputError, Model, Settings
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.lab.detector import read_calibration
from flimcart_tools.files.output import note
from flimcart_tools.files.scan_kinds import holds_lifetimes, is_matlab
from flimcart_tools.lab.analysis.blocks import Analysis
from flimcart_tools.lab.places.placing import PlaceFiles
from flimcart_tools.lab.trained_with import other_site

if TYPE_CHECKING:
    from flimcart_tools.files.tables.points_table import OwnColumn, PointsTable

_USUAL_CONTEXT = "cavity"
_PLACE_OPTIONS = ("positions", "refined_positions", "video", "reference_frame")
_WAVEFORM_OPTIONS = ("background", "detectors", "calibration", "lab_settings", "exponentials")
_FILES = ("scan", "background", "calibration", "model", "positions", "refined_positions", "video")


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `flimcart analyze` that decide its results."""

    scan: Path
    background: Path | None = None
    detectors: Sequence[Path] = ()
    calibration: Path | None = None
    model: Path | None = None
    positions: Path | None = None
    refined_positions: Path | None = None
    video: Path | None = None
    reference_frame: int | None = None
    track: bool = True
    rate: float | None = None
    context: str | None = None
    site: str | None = None
    lab_settings: bool = False
    min_snr: float | None = None
    rescore: bool = False
    exponentials: int | None = None

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Build it from a caller's `locals()`. The command and `read_scan` each take every field by name."""
        values = {field.name: arguments[field.name] for field in fields(cls)}
        values.update({name: Path(values[name]) for name in _FILES if values[name] is not None})
        values["detectors"] = [Path(each) for each in values["detectors"] or ()]
        return cls(**values)

    @property
    def inputs(self) -> list[Path | None]:
        """Every file that is read, and None for each that was not given."""
        return [*(getattr(self, name) for name in _FILES), *self.detectors]

    @property
    def is_recording(self) -> bool:
        return is_meant_as_recording(self.scan)

    @cached_property
    def table(self) -> "PointsTable | None":
        """The scan's contents if it is a points table or the lab's results, and otherwise None."""
        if self.is_recording or not holds_lifetimes(self.scan):
            return None
        from flimcart_tools.files.lab.results import read_lifetimes

        return read_lifetimes(self.scan, self.min_snr, self.rate)

    @property
    def own_columns(self) -> Sequence["OwnColumn"]:
        """The columns that a lab added to its points table."""
        return self.table.own_columns if self.table else ()

    @cached_property
    def place_files(self) -> PlaceFiles:
        return PlaceFiles(
            positions=self.positions,
            refined_positions=self.refined_positions,
            video=self.video,
            reference_frame=self.reference_frame,
            track=self.track,
        )

    def places_px(self, analysis: Analysis) -> Floats | None:
        """The points' places. None if there are none, or if a recording's are not wanted."""
        wanted = self.track or not self.is_recording
        return analysis.places_px() if wanted and analysis.has_places() else None

    def open(self) -> AbstractContextManager[Analysis]:
        """For a `with` block. Raises `InputError` for a bad file, or an option that this scan cannot use."""
        if self.detectors and self.calibration:
            raise InputError("give either --detectors or --calibration")
        model = self._model()
        if self.is_recording:
            return self._open_recording(model)
        if self.table:
            return nullcontext(self._table_analysis(self.table, model))
        return self._open_lab_scan(model)

    @contextmanager
    def _open_recording(self, model: Model | None) -> Iterator[Analysis]:
        from flimcart_tools.lab.analysis.recorded.recording_analysis import RecordingAnalysis

        self._refuse("a recording has its own", "background", "rate", "context", *_PLACE_OPTIONS)
        changed = model or self.lab_settings or self.min_snr is not None
        settings = partial(self._settings, model) if changed else None
        with Recording(self.scan) as recording:
            yield RecordingAnalysis(recording, model, settings, self._calibration(), rescore=self.rescore)

    def _table_analysis(self, table: "PointsTable", model: Model | None) -> Analysis:
        from flimcart_tools.lab.analysis.table_analysis import TableAnalysis

        self._refuse("it has no waveforms, and so no use for", *_WAVEFORM_OPTIONS)
        if not is_matlab(self.scan):
            self._refuse("a points table gives times as time_s, and not by", "rate")
        if self.video:
            table.require_pixels()
        if table.places_px is not None:
            self._refuse("it gives places as x_px and y_px, and not by", "positions")
        return TableAnalysis(table, model, self.context or _USUAL_CONTEXT, self.place_files)

    @contextmanager
    def _open_lab_scan(self, model: Model | None) -> Iterator[Analysis]:
        from flimcart_tools.files.lab.scan import open_scan
        from flimcart_tools.lab.analysis.scan_analysis import ScanAnalysis

        calibration = self._calibration()
        with open_scan(self.scan, self.rate) as scan:
            if calibration is None:
                raise InputError(
                    f"{self.scan}: give either its {scan.channels} detector files or --calibration"
                )
            settings = self._settings(model, Settings())
            context = self.context or _USUAL_CONTEXT
            yield ScanAnalysis(scan, self.background, calibration, settings, model, context, self.place_files)

    def _refuse(self, why: str, *options: str) -> None:
        """Raise `InputError` if one of these options was given. `why` runs on into the option's name."""
        for option in options:
            if getattr(self, option):
                name = option.replace("_", "-")
                raise InputError(f"{self.scan}: {why} {name}: leave out --{name}")

    def _model(self) -> Model | None:
        """Load the model. With `site`, only that site's part is kept, so a scan's own site is ignored."""
        if self.model is None:
            if self.site:
                raise InputError("--site chooses among a model's sites: give --model")
            return None
        model = Model.load(self.model)
        if not self.site:
            return model
        other = other_site(model, self.site)
        if other:
            note(f"{other}.")
        return replace(model.for_site(self.site), sites={})

    def _calibration(self) -> Calibration | None:
        if self.calibration:
            return Calibration.load(self.calibration)
        return read_calibration(self.detectors) if self.detectors else None

    def _settings(self, model: Model | None, usual: Settings) -> Settings:
        """The kernel's settings, from those that it would have had with no options."""
        if self.lab_settings:
            usual = Settings.lab()
        elif model:
            usual = replace(usual, **model.settings.features())
        return usual if self.min_snr is None else replace(usual, min_snr_db=self.min_snr)
