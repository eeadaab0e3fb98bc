"""The demo's summary and table of points, scored against the emulator's truth."""

import csv
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import flimcart
from flimcart.tracking.tissue_view import Positions, TissueView
from flimcart_protocol.messages import SHOTS_PER_POINT
from flimcart_tools.emulator.launcher import Emulator

CHECKED_FRAMES = 30
CHECKED_POINTS = 500  # in each of them
CLIP_TRUTH_S = 0.5
TRUTH_POINTS = 100


@dataclass
class Record:
    """What the host saw of the scan."""

    points: list[flimcart.Point] = field(default_factory=list)
    anchors: dict[int, Positions] = field(default_factory=dict)  # by place in `points`
    views: list[tuple[int, TissueView, int]] = field(default_factory=list)  # moment, view, anchors so far
    frames: int = 0
    frames_dropped: int = 0
    frames_lost: int = 0  # by the tracker


def fetch_truth(emulator: Emulator, points: list[flimcart.Point]) -> dict[str, list[Any]]:
    """A little at a time, because the emulated lasers cannot answer the firmware meanwhile."""
    truth: dict[str, list[Any]] = defaultdict(list)
    for first in range(0, len(points), TRUTH_POINTS):
        stamps_ns = [point.device_ns for point in points[first : first + TRUTH_POINTS]]
        for name, values in emulator.call("truth", device_ns=stamps_ns).items():
            truth[name] += values
    return truth


def summarise(
    record: Record, truth: dict[str, Any], emulator: Emulator, cart: flimcart.Cart, live: flimcart.LiveOverlay
) -> dict[str, Any]:
    def mean(values: list[bool]) -> float | None:
        return round(float(np.mean(values)), 4) if values else None

    def percentile(values: list[float], rank: int) -> float | None:
        return round(float(np.percentile(values, rank)), 3) if values else None

    def ms(delay_ns: int | None) -> float | None:
        return None if delay_ns is None else round(delay_ns / 1e6, 1)

    points, to_last_shot_ns = record.points, (SHOTS_PER_POINT - 1) / 2 * 1e9 / cart.info.shot_rate_hz
    times = list(zip(points, truth["monotonic_ns"], strict=True))
    latency_ms = [(point.received_host_ns - middle_ns - to_last_shot_ns) / 1e6 for point, middle_ns in times]
    clock_ms = [abs(point.host_ns - middle_ns) / 1e6 for point, middle_ns in times if point.host_ns]
    calls = [
        (point.label, cancer) for point, cancer in zip(points, truth["is_cancer"], strict=True) if point.label
    ]
    misses = _placement_misses(record, truth, emulator)
    # A clip's truth is itself an estimate, which holds only across a short stretch of the clip.
    miss_px = [miss for miss, apart_s in misses if apart_s <= CLIP_TRUTH_S]
    summary = {
        "simulated": True,
        "simd": cart.info.simd,
        "shots_fired": emulator.call("state")["shots_fired"] if points else 0,
        "points_received": len(points),
        "points_lost": cart.losses.points_lost + cart.losses.points_dropped,
        "fraction_called": mean([point.label is not None for point in points]),
        "fraction_placed": mean([index in record.anchors for index in range(len(points))]),
        "latency_ms_median": percentile(latency_ms, 50),
        "latency_ms_p99": percentile(latency_ms, 99),
        "sensitivity": mean([label == "cancer" for label, cancer in calls if cancer]),
        "specificity": mean([label == "healthy" for label, cancer in calls if not cancer]),
        "placement_px_median": percentile(miss_px, 50),
        "placement_px_p95": percentile(miss_px, 95),
        "regions": len(live.overlay.regions()),
        "box_video_delay_ms": ms(cart.status.video_delay_ns),
        "host_video_delay_ms": ms(live.video_delay_ns),
        "clock_error_ms_max": percentile(clock_ms, 100),
        "frames": record.frames,
        "frames_dropped": record.frames_dropped,
        "frames_not_tracked": record.frames_lost,
    }
    if any(truth["clip_s"]):
        summary["whole_clip_px_median"] = percentile([miss for miss, _ in misses], 50)
    return summary


def _placement_misses(record: Record, truth: dict[str, Any], emulator: Emulator) -> list[tuple[float, float]]:
    """In frames through the scan, how far each point was drawn from the tissue that it measured.

    Each miss comes with how far apart in the clip the point and the frame were.
    """
    misses: list[tuple[float, float]] = []
    placed = list(record.anchors)
    for moment_ns, view, count in record.views[:: -(len(record.views) // CHECKED_FRAMES + 1)]:
        if indices := placed[: count : count // CHECKED_POINTS + 1]:
            true = emulator.call("truth_in_frame", xy=[truth["xy"][i] for i in indices], moment_ns=moment_ns)
            true_px = np.array(true["xy_px"])
            drawn_px = view.pixels_of([record.anchors[i] for i in indices])
            miss_px = np.nan_to_num(np.linalg.norm(drawn_px - true_px, axis=1), nan=view.size[0])
            apart_s = np.abs([truth["clip_s"][i] - true["clip_s"] for i in indices])
            in_view = ((true_px >= 0) & (true_px < view.size)).all(axis=1)
            misses += zip(miss_px[in_view].tolist(), apart_s[in_view].tolist(), strict=True)
    return misses


def write_points(path: Path, points: list[flimcart.Point], truth: dict[str, Any], channels: int) -> None:
    numbers = range(1, channels + 1)
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        per_channel = [f"lifetime{n}_ns" for n in numbers] + [f"snr{n}_db" for n in numbers]
        rows.writerow(
            ["point", "time_s", "status", *per_channel, "score", "label", "x", "y", "true_label", "simulated"]
        )
        for point, cancer in zip(points, truth["is_cancer"], strict=True):
            time_s = (point.device_ns - points[0].device_ns) / 1e9
            rows.writerow(
                [point.index, f"{time_s:.4f}", point.status]
                + [_cell(value) for value in (*point.lifetimes_ns, *point.snr_db, point.score)]
                + [
                    point.label,
                    *map(_cell, point.position or (None, None)),
                    "cancer" if cancer else "healthy",
                    "true",
                ]
            )


def _cell(value: float | None) -> str:
    return "" if value is None or np.isnan(value) else f"{value:.5g}"
