"""A report as DICOM: a secondary capture of each scan's picture, and one structured report of the findings.

The structured report follows template TID 1500 of DICOM PS3.16, by way of highdicom. No standard code names
our verdicts, so those have a private coding scheme. Each UID comes from what it names: a report that is made
again replaces itself in an archive, and a case's recordings share a study.
"""

import hashlib
import io
import json
import uuid
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from flimcart.drawing.captions import Picture
from flimcart.drawing.figure import Figure
from flimcart.recording.identity import Identity
from flimcart_kernel import InputError
from flimcart_tools.theatre.report.contents import Fields, Report

MAX_ACCESSION_BYTES = 16
MAX_PATIENT_ID_BYTES = 64

_SCHEME = "99FLIMCART"
_UTF_8 = "ISO_IR 192"
_NAMESPACE = uuid.UUID("6f0c1a52-3d1e-4b0a-9c57-1f4e8a27d9b3")  # ours, for UIDs under the root 2.25
_NO_PICTURE = (1280, 720)
_LATERALITY = {"left": "L", "right": "R"}
_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
_PIXELS = Code("{pixels}", "UCUM", "pixels")


def dicom_files(report: Report, stamp: str) -> dict[str, bytes]:
    """The content of each file, by its name. Each carries `stamp`, by which a later report knows it."""
    study = _Study(report.contents, stamp)
    scans = report.contents["scans"]
    pictures = {
        f"scan-{scan['scan']}.dcm": study.picture(scan, picture)
        for scan, picture in zip(scans, report.pictures, strict=True)
    }
    datasets = {**pictures, "findings.dcm": study.findings(list(pictures.values()))}
    return {name: _encoded(dataset) for name, dataset in datasets.items()}


def require_fits(identity: Identity) -> None:
    """Refuse identifiers that DICOM cannot hold: one that was shortened might be another patient's."""
    for name, most in (("patient_id", MAX_PATIENT_ID_BYTES), ("accession_number", MAX_ACCESSION_BYTES)):
        value = getattr(identity, name)
        if len(value.encode()) > most or "\\" in value:
            raise InputError(f"DICOM allows {name} up to {most} characters, and no backslash in it")


class _Study:
    def __init__(self, contents: Fields, stamp: str) -> None:
        if len(contents["cases"]) > 1:
            raise InputError("this recording holds several cases, and cannot be filed under one patient")
        if not contents["scans"]:
            raise InputError("no scan was recorded, so there is nothing to write as DICOM")
        self._contents = contents
        self._stamp = stamp
        self._case = contents["cases"][0]
        identity = contents["identity"]
        # An archive would merge all patients that have no ID.
        self._patient_id = identity["patient_id"] or f"FLIM-{self._case['case']}"[:MAX_PATIENT_ID_BYTES]
        self._study_uid = _uid(self._case["case"], self._patient_id, identity["accession_number"])
        self._recording_uid = _uid(self._study_uid, json.dumps(contents | {"recording": None}))
        self._notice = "SIMULATED, RESEARCH ONLY" if contents["simulated"] else "RESEARCH ONLY"

    def picture(self, scan: Fields, bgr: Picture | None) -> Dataset:
        """A scan with no video gets a blank picture, so that its finding has something to refer to."""
        if bgr is None:
            width, height = _NO_PICTURE
            bgr = np.zeros((height, width, 3), np.uint8)
            caption = Figure(status=scan["line"], simulated=self._contents["simulated"])
            caption.draw(_NO_PICTURE).blend_into(bgr)
        recorded = self._recorded
        image = hd.sc.SCImage(
            pixel_array=np.ascontiguousarray(bgr[..., ::-1]),
            photometric_interpretation="RGB",
            bits_allocated=8,
            coordinate_system="PATIENT",
            patient_orientation=("L", "F"),  # highdicom needs one; it is emptied below
            study_instance_uid=self._study_uid,
            series_instance_uid=_uid(self._recording_uid, "pictures"),
            series_number=1,
            sop_instance_uid=_uid(
                self._recording_uid, str(scan["scan"]), hashlib.sha256(bgr.tobytes()).hexdigest()
            ),
            instance_number=scan["scan"],
            manufacturer="flimcart",
            patient_id=self._patient_id,
            accession_number=self._contents["identity"]["accession_number"],
            study_date=recorded.date() if recorded else None,
            study_time=recorded.time() if recorded else None,
            series_description=f"FLIm scans ({self._notice})",
        )
        image.PatientOrientation = []  # a scope's picture has none
        image.Laterality = _LATERALITY.get(self._contents["identity"]["side"], "")
        image.BurnedInAnnotation = "YES"
        image.LossyImageCompression = "01"
        image.ImageComments = f"{self._notice}. Scan {scan['scan']}. {scan['line']}"
        return self._marked(image)

    def findings(self, images: list[Dataset]) -> Dataset:
        device = hd.sr.DeviceObserverIdentifyingAttributes(
            uid=_uid("flimcart"), name=self._contents["software"]
        )
        groups = [
            group
            for scan, image in zip(self._contents["scans"], images, strict=True)
            for group in self._groups(scan, image)
        ]
        content = hd.sr.MeasurementReport(
            observation_context=hd.sr.ObservationContext(
                observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
            ),
            procedure_reported=_code("flim", "Fluorescence lifetime imaging"),
            imaging_measurements=groups,
            title=codes.DCM.ImagingMeasurementReport,
        )
        content[0].ContentSequence.append(self._case_evaluations())
        document = hd.sr.ComprehensiveSR(
            evidence=images,
            content=content[0],
            series_instance_uid=_uid(self._recording_uid, "findings"),
            series_number=2,
            sop_instance_uid=_uid(*(image.SOPInstanceUID for image in images), "findings"),
            instance_number=1,
            manufacturer="flimcart",
            is_complete=True,
            series_description=f"FLIm findings ({self._notice})",
        )
        return self._marked(document)

    @property
    def _recorded(self) -> datetime | None:
        recorded_utc = self._contents["recorded_utc"]
        return datetime.fromisoformat(recorded_utc) if recorded_utc else None

    def _case_evaluations(self) -> hd.sr.ContainerContentItem:
        """What is said of the case as a whole."""
        texts = [
            ("notice", "Notice", f"{self._notice}. Not a medical device."),
            ("case_line", "Finding of the case", self._case["line"]),
        ]
        for name in ("site", "side", "operator"):
            texts.append((name, name.capitalize(), self._contents["identity"][name]))
        for each in self._case["earlier_regions"]:
            what = each["region"] or "doubtful"
            texts.append(("earlier", "Earlier region", f"Scan {each['scan']}, {what}: {each['words']}"))
        for flaw in self._contents["flaws"]:
            texts.append(("flaw", "Flaw", flaw))
        verdict = _verdict(self._case["verdict"])
        items: list[hd.sr.ContentItem] = [
            hd.sr.CodeContentItem(_code("case_verdict", "Verdict of the case"), verdict, "CONTAINS")
        ]
        items += [_text(value, meaning, text) for value, meaning, text in texts if text]
        container = hd.sr.ContainerContentItem(_EVALUATIONS, relationship_type="CONTAINS")
        container.ContentSequence = hd.sr.ContentSequence(items)
        return container

    def _groups(self, scan: Fields, image: Dataset) -> Iterator[Any]:
        """The measurement groups: one for the scan, and one for each of its regions and doubtful places."""
        name = f"Scan {scan['scan']}"
        source = hd.sr.SourceImageForMeasurementGroup.from_source_image(image)
        limit = _length(
            _code("limit", "Smallest patch that would be found"), scan["limit_mm"], scan["limit_px"]
        )
        group = hd.sr.MeasurementsAndQualitativeEvaluations(
            tracking_identifier=self._tracking(name),
            measurements=limit,
            qualitative_evaluations=[
                hd.sr.QualitativeEvaluation(_code("verdict", "Verdict"), _verdict(scan["verdict"]))
            ],
            source_images=[source],
        )
        for text in (scan["line"], *scan["caveats"]):
            group[0].ContentSequence.append(_text("scan_line", "Finding of the scan", text))
        yield group
        for index, region in enumerate(scan["regions"] + scan["doubtful"], 1):
            verdict = "suspicious" if region["region"] else "doubtful"
            common: dict[str, Any] = {
                "tracking_identifier": self._tracking(
                    f"{name}, {verdict} region {region['region'] or index}"
                ),
                "finding_type": _verdict(verdict),
                "measurements": _length(codes.SCT.Diameter, region["diameter_mm"], region["diameter_px"]),
            }
            if len(region["outline_px"] or ()) < 3:
                yield hd.sr.MeasurementsAndQualitativeEvaluations(source_images=[source], **common)
                continue
            # DICOM counts from a pixel's corner, and closes an outline by repeating its start.
            outline_px = np.add([*region["outline_px"], region["outline_px"][0]], 0.5)
            outline = hd.sr.ImageRegion(
                graphic_type=hd.sr.GraphicTypeValues.POLYLINE,
                graphic_data=outline_px.clip(0, (image.Columns, image.Rows)),
                source_image=hd.sr.SourceImageForRegion.from_source_image(image),
            )
            yield hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(referenced_region=outline, **common)

    def _tracking(self, name: str) -> hd.sr.TrackingIdentifier:
        return hd.sr.TrackingIdentifier(uid=_uid(self._study_uid, name), identifier=name)

    def _marked(self, dataset: Dataset) -> Dataset:
        """The dataset, with what every file of the study says of itself."""
        dataset.SpecificCharacterSet = _UTF_8
        dataset.ContentQualification = "RESEARCH"
        dataset.StudyDescription = f"FLIm ({self._notice})"
        dataset.SoftwareVersions = [self._contents["software"], self._stamp]
        dataset.TimezoneOffsetFromUTC = "+0000"
        return dataset


def _uid(*names: str) -> str:
    return f"2.25.{uuid.uuid5(_NAMESPACE, json.dumps(names)).int}"


def _code(value: str, meaning: str) -> Code:
    return Code(value, _SCHEME, meaning)


def _verdict(verdict: str) -> Code:
    return _code(str(verdict), verdict.replace("_", " ").capitalize())


def _text(value: str, meaning: str, text: str) -> hd.sr.TextContentItem:
    return hd.sr.TextContentItem(_code(value, meaning), text, "CONTAINS")


def _length(name: Code, mm: float | None, px: float | None) -> list[hd.sr.Measurement] | None:
    """A measurement in millimetres where there is a scale, and otherwise in pixels."""
    if mm is not None:
        return [hd.sr.Measurement(name, mm, codes.UCUM.Millimeter)]
    return None if px is None else [hd.sr.Measurement(name, px, _PIXELS)]


def _encoded(dataset: Dataset) -> bytes:
    content = io.BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()
