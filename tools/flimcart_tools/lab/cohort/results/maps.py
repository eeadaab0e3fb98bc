"""Each scan's labels beside a model's calls and regions, as in the paper's Fig. 2."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_findings import Region, Verdict, is_cancer
from flimcart_kernel.arrays import Floats
from flimcart_models.judging.scans import JudgedScan, ScanResult
from flimcart_models.patients import CANCER, HEALTHY, UNLABELLED
from flimcart_tools.files.writing.pictures import picture_uri
from flimcart_tools.lab.cohort.study import Study

_PANEL_PX = np.array([300, 200])
_BORDER_PX = 18
_DOT_RADII_PX = (1.5, 4)
_DOT_OVER_SPACING = 0.6
_FRACTION_BITS = 4  # of the places that OpenCV draws at
_MOST_MAPS = 120
_MOST_DOTS = 20_000
_BLACK = (0, 0, 0)
# In BGR, as the page's legend has them. Colour-blind readers can tell them apart.
_COLOURS = {UNLABELLED: (200, 200, 200), HEALTHY: (233, 180, 86), CANCER: (0, 94, 213)}


class PatientMap(NamedTuple):
    caption: str
    picture: str  # for an `img` element's `src`


def patient_maps(study: Study, key: str) -> Iterator[PatientMap]:
    """The maps of one model. Scans with cancer come first, and then those whose verdict needs a look."""
    pairs: list[tuple[JudgedScan, ScanResult]] = []
    for fold in study.folds[key]:
        pairs += zip(study.measured.judged[fold.patient], fold.scans, strict=True)

    def urgency(pair: tuple[JudgedScan, ScanResult]) -> tuple[bool, int]:
        _, result = pair
        return not result.has_cancer, list(Verdict).index(result.finding.verdict)

    for scan, result in sorted(pairs, key=urgency)[:_MOST_MAPS]:
        picture = _side_by_side(scan, result)
        if study.simulated:
            cv2.putText(picture, "SIMULATED", (4, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.35, _BLACK, 1, cv2.LINE_AA)
        layout = ", in rows by scan order" if scan.places_px is None else ""
        caption = f"Patient {result.patient}, {scan.name}{layout}: {result.finding.reason}"
        yield PatientMap(caption, picture_uri(picture))


def _side_by_side(scan: JudgedScan, result: ScanResult) -> NDArray[np.uint8]:
    calls = np.where(is_cancer(result.scores), CANCER, HEALTHY)
    calls[np.isnan(result.scores)] = UNLABELLED
    if scan.places_px is None:
        places = _in_rows(len(calls))
        called = _panel(places, calls)
    else:
        places = scan.places_px
        called = _panel(places, calls, result.finding.regions, result.finding.doubtful)
    return np.hstack([_panel(places, scan.labels), called])


def _in_rows(count: int) -> Floats:
    """Places that fill a panel row by row."""
    width, height = _PANEL_PX
    rows, columns = np.divmod(np.arange(count), int(np.ceil(np.sqrt(count * width / height))))
    return np.column_stack([columns, rows]).astype(float)


def _panel(
    places: Floats,
    labels: NDArray[np.integer],
    regions: Sequence[Region] = (),
    doubtful: Sequence[Region] = (),
) -> NDArray[np.uint8]:
    """A dot for each point, scaled to fill the panel."""
    width, height = _PANEL_PX
    panel = np.full((height, width, 3), 255, np.uint8)
    placed = np.flatnonzero(np.isfinite(places[:, 0]))
    extent = np.maximum(np.ptp(places[placed], axis=0), 1)
    middle = places[placed].min(axis=0) + extent / 2
    scale = ((_PANEL_PX - 2 * _BORDER_PX) / extent).min()

    def in_panel(xy: Floats) -> NDArray[np.int32]:
        panel_px = (xy - middle) * scale + _PANEL_PX / 2
        return np.asarray(np.rint(panel_px * 2**_FRACTION_BITS), np.int32)

    shown = placed[:: len(placed) // _MOST_DOTS + 1]
    spacing_px = scale * np.sqrt(extent.prod() / len(shown))
    radius = round(np.clip(_DOT_OVER_SPACING * spacing_px, *_DOT_RADII_PX) * 2**_FRACTION_BITS)
    for centre, label in zip(in_panel(places[shown]).tolist(), labels[shown].tolist(), strict=True):
        cv2.circle(panel, centre, radius, _COLOURS[label], cv2.FILLED, cv2.LINE_AA, _FRACTION_BITS)
    for areas, thickness_px in ((regions, 2), (doubtful, 1)):
        outlines = [in_panel(area.outline) for area in areas]
        cv2.polylines(panel, outlines, True, _BLACK, thickness_px, cv2.LINE_AA, _FRACTION_BITS)
    return panel
