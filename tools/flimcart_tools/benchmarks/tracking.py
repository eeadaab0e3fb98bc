"""How well the tracker holds points, and what a frame costs to track and draw."""

import time

import cv2
import numpy as np

from flimcart.drawing.captions import Picture
from flimcart.drawing.overlay import Overlay
from flimcart.tracking.tissue_view import Positions
from flimcart.tracking.tracker import TissueTracker
from flimcart_tools.simulation.video.beam_spot import draw_beam, draw_probe
from flimcart_tools.simulation.video.footage import Footage
from flimcart_tools.simulation.video.tissue_motion import TissueMotion

FRAME_NS = 33_333_333
POINTS_PER_FRAME = 4


def tissue_grid(frame: Picture) -> Positions:
    """A grid over the middle 70% of the frame, where it is lit."""
    height, width = frame.shape[:2]
    grid = np.stack(
        np.meshgrid(np.linspace(0.15, 0.85, 24) * width, np.linspace(0.15, 0.85, 14) * height), -1
    )
    columns, rows = grid.reshape(-1, 2).astype(int).T
    return np.asarray(grid.reshape(-1, 2)[frame[rows, columns].max(axis=1) > 30])


def errors_px(located: Positions, truth: Positions) -> Positions:
    """A point that was not located counts as a frame's width away."""
    return np.asarray(np.nan_to_num(np.linalg.norm(located - truth, axis=1), nan=1280))


def cross_with_probe(frame: Picture, index: int) -> None:
    height, width = frame.shape[:2]
    xy = (width * (0.5 + 0.35 * np.sin(index / 17)), height * (0.5 + 0.35 * np.sin(index / 41)))
    draw_probe(frame, xy, width_px=60)
    draw_beam(frame, xy, radius_px=12)


def measure_known_warp(picture: Picture, frames: int = 300, seed: int = 0) -> dict[str, float]:
    """One frame under twice the emulator's motion, with a wide probe and a beam crossing."""
    motion = TissueMotion((picture.shape[1], picture.shape[0]), seed, amount=2)
    source = np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2BGRA), np.uint8)
    tracker, grid = TissueTracker(), tissue_grid(picture)
    for index in range(frames):
        frame = motion.render(source, index / 30)
        cross_with_probe(frame, index)
        tracker.update(frame, index * FRAME_NS)
        if index == 0:
            anchors = tracker.anchor(grid, 0)
    truth = motion.pixels_of(grid, (frames - 1) / 30)
    errors = errors_px(tracker.locate(anchors), truth)
    return {
        "warp_uncorrected_px_median": float(np.median(errors_px(grid, truth))),
        "warp_px_median": float(np.median(errors)),
        "warp_px_p95": float(np.percentile(errors, 95)),
    }


def measure_forward_and_back(footage: Footage) -> dict[str, float]:
    """Anchor a grid in every third frame, and locate it when that frame comes round on the way back."""
    tracker, last = TissueTracker(), footage.clip_frames - 1
    anchored, errors = {}, []
    for index in range(2 * last + 1):
        frame, shown = footage.frame(index), round(footage.clip_index(index))
        tracker.update(frame, index * FRAME_NS)
        if index < last and shown % 3 == 0:
            grid = tissue_grid(frame)
            anchored[shown] = grid, tracker.anchor(grid, index * FRAME_NS)
        elif shown in anchored:
            grid, anchors = anchored[shown]
            errors.append(errors_px(tracker.locate(anchors), grid))
    return {
        "return_px_median": float(np.median(np.concatenate(errors))),
        "return_px_p95": float(np.percentile(np.concatenate(errors), 95)),
        "return_worst_frame_px_median": max(float(np.median(each)) for each in errors),
        "return_worst_frame_px_p95": max(float(np.percentile(each, 95)) for each in errors),
    }


def measure_cost(footage: Footage, frames: int = 150) -> dict[str, float]:
    """Mean CPU time to track a frame, add its four points, and draw a map that covers most of it."""
    rng = np.random.default_rng(0)
    size = np.array(footage.size)

    def add_points(overlay: Overlay, tissue: Positions) -> None:
        cancer = np.linalg.norm(tissue - 0.4 * size, axis=1) < 70
        for xy, score in zip(tissue, rng.normal(2 * cancer - 0.6, 0.5), strict=True):
            overlay.add(xy, float(score), (4.8, 4.0, 3.6))

    overlays = {count: Overlay() for count in (10_800, 108_000)}
    for count, overlay in overlays.items():
        add_points(overlay, rng.uniform(0.1, 0.9, (count, 2)) * size)
    results = {}
    for height in (720, 1080):
        tracker, tracking_s, drawing_s = TissueTracker(), 0.0, dict.fromkeys(overlays, 0.0)
        for index in range(frames):
            frame = np.asarray(
                cv2.resize(footage.frame(index), None, fx=height / 720, fy=height / 720), np.uint8
            )
            cross_with_probe(frame, index)
            tissue = size * (0.5 + 0.3 * np.sin(np.array([index / 17, index / 41])))
            started_s = time.thread_time()
            tracker.update(frame, index * FRAME_NS)
            tracking_s += time.thread_time() - started_s
            # Turn about, so that both sizes of map meet the same load on the machine.
            for count in sorted(overlays, reverse=index % 2 == 0):
                started_s = time.thread_time()
                add_points(overlays[count], tissue + rng.normal(0, 3, (POINTS_PER_FRAME, 2)))
                overlays[count].draw(frame.copy(), tracker.view)
                drawing_s[count] += time.thread_time() - started_s
        for count in overlays:
            results[f"frame_ms_{height}p_{count}_points"] = 1e3 * (tracking_s + drawing_s[count]) / frames
    return results
