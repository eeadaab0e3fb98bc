"""The demo's summary and table of points, scored against the emulator's truth."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import flimcart
from flimcart.tracking.anchors import Anchors
from flimcart.tracking.tissue_view import TissueView
from flimcart_findings.outlines import contains
from flimcart_protocol.messages import middle_to_last_shot_ns
from flimcart_tools.bench.demo.truth import Truth
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.files.writing.outputs import Output
from flimcart_tools.files.writing.tables import write_csv

POINTS_HEADER = r"point,time_s,status,lifetime1_ns,.*,true_label,simulated"
CHECKED_FRAMES = 30
CHECKED_POINTS = 500  # in each of them
CLIP_TRUTH_S = 0.5

_NO_PLACE = (None, None)


@dataclass
class Record:
    """What the host saw of the scan."""

    points: list[flimcart.Point] = field(default_factory=list)
    anchors: dict[int, Anchors] = field(default_factory=dict)  # by place in `points`
    views: list[tuple[int, TissueView, int]] = field(default_factory=list)  # moment, view, anchors so far
    last_frame_ns: int = 0  # its true moment
    frames: int = 0
    frames_dropped: int = 0
    frames_lost: int = 0  # by the tracker


def summarise(
    record: Record, truth: Truth, emulator: Emulator, cart: flimcart.Cart, live: flimcart.LiveOverlay
) -> dict[str, Any]:
    def percentile(values: list[float], rank: int) -> float | None:
        return round(float(np.percentile(values, rank)), 3) if values else None

    def ms(delay_ns: int | None) -> float | None:
        return None if delay_ns is None else round(delay_ns / 1e6, 1)

    points = record.points
    to_last_shot_ns = middle_to_last_shot_ns(cart.info.shot_rate_hz)
    times = list(zip(points, truth.monotonic_ns, strict=True))
    latency_ms = [(point.received_host_ns - middle_ns - to_last_shot_ns) / 1e6 for point, middle_ns in times]
    clock_ms = [abs(point.host_ns - middle_ns) / 1e6 for point, middle_ns in times if point.host_ns]
    calls = [(point.label, true) for point, true in zip(points, truth.labels, strict=True) if point.label]
    misses = _placement_misses(record, truth, emulator)
    # A clip's truth is itself an estimate, which holds only across a short stretch of the clip.
    miss_px = [miss for miss, apart_s in misses if apart_s <= CLIP_TRUTH_S and not np.isnan(miss)]
    summary = {
        "simulated": True,
        "simd": cart.info.simd,
        "shots_fired": emulator.call("state")["shots_fired"] if points else 0,
        "points_received": len(points),
        "points_lost": cart.losses.points_lost + cart.losses.points_dropped,
        "fraction_called": _share([point.label is not None for point in points]),
        "fraction_blood": _share([point.status == "blood" for point in points]),
        "fraction_placed": _share([index in record.anchors for index in range(len(points))]),
        "latency_ms_median": percentile(latency_ms, 50),
        "latency_ms_p99": percentile(latency_ms, 99),
        "sensitivity": _share([label == "cancer" for label, true in calls if true == "cancer"]),
        "specificity": _share([label == "healthy" for label, true in calls if true == "healthy"]),
        "placement_px_median": percentile(miss_px, 50),
        "placement_px_p95": percentile(miss_px, 95),
        "fraction_drawn": _share([not np.isnan(miss) for miss, _ in misses]),
        **_answer(live.finding(), truth),
        "box_video_delay_ms": ms(cart.status.video_delay_ns),
        "host_video_delay_ms": ms(live.video_delay_ns),
        "clock_error_ms_max": percentile(clock_ms, 100),
        "frames": record.frames,
        "frames_dropped": record.frames_dropped,
        "frames_not_tracked": record.frames_lost,
    }
    if any(truth.clip_s):
        summary["whole_clip_px_median"] = percentile([miss for miss, _ in misses if not np.isnan(miss)], 50)
    return summary


def _answer(finding: flimcart.CaseFinding, truth: Truth) -> dict[str, Any]:
    """The finding, and how its outlines lie on the truth, in the last frame."""
    outlines_px = [each.on_screen.outline_px for each in finding.regions if each.on_screen]
    cancer = truth.scored_labels == "cancer"
    healthy = truth.scored_labels == "healthy"
    insides = [contains(outline, truth.scored_px) for outline in outlines_px]
    outlined = np.zeros(len(cancer), bool)
    for inside in insides:
        outlined |= inside
    on_patch = [(cancer & inside).sum() >= max((healthy & inside).sum(), 1) for inside in insides]
    labelled = bool((cancer | healthy).any())
    return {
        "answer": finding.line,
        "verdict": str(finding.verdict),
        "reason": finding.reason,
        "limit_px": None if finding.limit_px is None else round(finding.limit_px),
        "limit_mm": None if finding.limit_mm is None else round(finding.limit_mm, 1),
        "regions": len(finding.regions),
        "doubtful": len(finding.doubtful),
        "outlines_px": [outline.round(1).tolist() for outline in outlines_px],
        "cancer_outlined": _share(outlined[cancer].tolist()),
        "healthy_outlined": _share(outlined[healthy].tolist()),
        "patch_outlined": any(on_patch) if labelled else None,
        "regions_elsewhere": on_patch.count(False) if labelled else None,
    }


def _share(values: list[bool]) -> float | None:
    return round(float(np.mean(values)), 4) if values else None


def _placement_misses(record: Record, truth: Truth, emulator: Emulator) -> list[tuple[float, float]]:
    """In frames through the scan, how far each point was drawn from the tissue that it measured.

    It is NaN where the point was hidden. Each comes with how far apart in the clip the two were.
    """
    misses: list[tuple[float, float]] = []
    placed = list(record.anchors)
    view_step = len(record.views) // CHECKED_FRAMES + 1
    for moment_ns, view, count in record.views[::-view_step]:  # back from the last, which is always checked
        point_step = count // CHECKED_POINTS + 1
        indices = placed[:count:point_step]
        if not indices:
            continue
        true = emulator.call("truth_in_frame", xy=[truth.xy[i] for i in indices], moment_ns=moment_ns)
        true_px = np.array(true["xy_px"])
        drawn_px = view.pixels_of([record.anchors[i] for i in indices])
        miss_px = np.linalg.norm(drawn_px - true_px, axis=1)
        apart_s = np.abs([truth.clip_s[i] - true["clip_s"] for i in indices])
        in_view = ((true_px >= 0) & (true_px < view.size)).all(axis=1)
        misses += zip(miss_px[in_view].tolist(), apart_s[in_view].tolist(), strict=True)
    return misses


def write_points(
    output: Output, record: Record, truth: Truth, channels: int, regions: Sequence[flimcart.Region]
) -> None:
    """A points table, whose `x` and `y` are the beam's place in the frame."""
    header = ["point", "time_s", "status"]
    for name in ("lifetime{}_ns", "snr{}_db", "intensity{}"):
        header += [name.format(channel) for channel in range(1, channels + 1)]
    header += ["score", "label", "x", "y", "x_px", "y_px", "piece", "in_region"]
    if truth.table_points:
        header.append("table_point")
    header += ["true_label", "simulated"]

    def row_of(place: int, point: flimcart.Point) -> list[object]:
        time_s = (point.device_ns - record.points[0].device_ns) / 1e9
        anchor = record.anchors.get(place)
        row: list[object] = [point.index, round(time_s, 4), point.status]
        for values in (point.lifetimes_ns, point.snr_db, point.intensities):
            row += map(_cell, values)
        row += [_cell(point.score), point.label]
        row += map(_cell, point.position or _NO_PLACE)
        row += map(_cell, _NO_PLACE if anchor is None else anchor)
        row += _on_the_map(anchor, regions)
        if truth.table_points:
            row.append(truth.table_points[place])
        row += [truth.labels[place], "true"]
        return row

    write_csv(output, header, (row_of(place, point) for place, point in enumerate(record.points)))


def _on_the_map(anchor: Anchors | None, regions: Sequence[flimcart.Region]) -> tuple[int | None, int | None]:
    """Its piece of tissue, and the number of the region that it is in."""
    if anchor is None:
        return None, None
    piece = int(np.ravel(anchor.piece)[0])
    holding = (each.number for each in regions if each.piece == piece and each.contains(anchor).all())
    return piece, next(holding, None)


def _cell(value: float | None) -> float | None:
    return None if value is None or np.isnan(value) else float(f"{value:.8g}")
