"""From a path and some options to the analysis of whichever kind of scan that is."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from flimcart.recording.reader import Recording, is_recording
from flimcart_kernel import Calibration, InputError, Model, Settings
from flimcart_tools.files.lab.detector import read_calibration
from flimcart_tools.files.lab.matlab import is_matlab
from flimcart_tools.files.lab.results import read_lifetimes
from flimcart_tools.files.lab.scan import open_scan
from flimcart_tools.files.output import note
from flimcart_tools.files.tables.points_table import PointsTable
from flimcart_tools.lab.analysis.blocks import Analysis
from flimcart_tools.lab.analysis.recorded.recording_analysis import RecordingAnalysis
from flimcart_tools.lab.analysis.scan_analysis import ScanAnalysis
from flimcart_tools.lab.analysis.table_analysis import TableAnalysis
from flimcart_tools.lab.places.placing import PlaceFiles

_USUAL_CONTEXT = "cavity"
_PLACE_OPTIONS = ("positions", "refined_positions", "video", "reference_frame")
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
        """Each field is the argument of its name, so the command and `read_scan` must both offer them all."""
        values = {field.name: arguments[field.name] for field in fields(cls)}
        values.update({name: Path(values[name]) for name in _FILES if values[name] is not None})
        values["detectors"] = [Path(each) for each in values["detectors"] or ()]
        return cls(**values)

    @property
    def inputs(self) -> list[Path | None]:
        return [*(getattr(self, name) for name in _FILES), *self.detectors]

    @property
    def is_recording(self) -> bool:
        return is_recording(self.scan) or self.scan.suffix.lower() == ".flimrec"

    @cached_property
    def table(self) -> PointsTable | None:
        """None unless the scan is a points table, or the lab's results."""
        return None if self.is_recording else read_lifetimes(self.scan, self.min_snr, self.rate)

    @cached_property
    def place_files(self) -> PlaceFiles:
        return PlaceFiles(
            positions=self.positions,
            refined_positions=self.refined_positions,
            video=self.video,
            reference_frame=self.reference_frame,
            track=self.track,
        )

    @contextmanager
    def open(self) -> Iterator[Analysis]:
        if self.detectors and self.calibration:
            raise InputError("give either --detectors or --calibration")
        model = Model.load(self.model) if self.model else None
        context = self.context or _USUAL_CONTEXT
        if self.site:
            model = _for_site(model, self.site)
        elif model and model.sites and not self.is_recording:
            note(f"With no --site ({', '.join(model.sites)}), the model's general healthy tissue is used.")
        if self.is_recording:
            self._refuse("a recording has its own", "background", "rate", "context", *_PLACE_OPTIONS)
            changed = model or self.lab_settings or self.min_snr is not None
            with Recording(self.scan) as recording:
                settings = partial(self._settings, model) if changed else None
                yield RecordingAnalysis(recording, model, settings, self._calibration(), rescore=self.rescore)
        elif self.table:
            unused = "background", "detectors", "calibration", "lab_settings", "exponentials"
            self._refuse("it has no waveforms, and so no use for", *unused)
            if not is_matlab(self.scan):
                self._refuse("a points table gives times as time_s, and not by", "rate")
            if self.video:
                self.table.require_pixels()
            if self.table.places_px is not None:
                self._refuse("it gives places as x_px and y_px, and not by", "positions")
            yield TableAnalysis(self.table, model, context, self.place_files)
        else:
            calibration = self._calibration()
            with open_scan(self.scan, self.rate) as scan:
                if calibration is None:
                    raise InputError(
                        f"{self.scan}: give either its {scan.channels} detector files or --calibration"
                    )
                settings_in_use = self._settings(model, Settings())
                yield ScanAnalysis(
                    scan, self.background, calibration, settings_in_use, model, context, self.place_files
                )

    def _refuse(self, why: str, *options: str) -> None:
        for option in options:
            if getattr(self, option):
                name = option.replace("_", "-")
                raise InputError(f"{self.scan}: {why} {name}: leave out --{name}")

    def _calibration(self) -> Calibration | None:
        if self.calibration:
            return Calibration.load(self.calibration)
        return read_calibration(self.detectors) if self.detectors else None

    def _settings(self, model: Model | None, usual: Settings) -> Settings:
        if self.lab_settings:
            usual = Settings.lab()
        elif model:
            usual = replace(usual, **model.settings.features())
        return usual if self.min_snr is None else replace(usual, min_snr_db=self.min_snr)


def _for_site(model: Model | None, site: str) -> Model:
    if model is None:
        raise InputError("--site chooses among a model's sites: give --model")
    if model.site_named(site) is None:
        held = ", ".join(model.sites) or "none"
        note(f"{site} is not one of the model's sites ({held}), so its general healthy tissue is used.")
    return model.for_site(site)
