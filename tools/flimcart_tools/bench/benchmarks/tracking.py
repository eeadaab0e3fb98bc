"""How well the tracker holds points, and whether it knows when it has not.

Each measure anchors points, moves the picture, and compares where they are located with the truth. It gives
the share of them that is `drawn`, the median and 95th percentile of their error in pixels at 720p, and the
share that is `wrong`: drawn over WRONG_PX from its tissue.
"""

import json
from collections import deque
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from flimcart.drawing.captions import Picture
from flimcart.tracking.tissue_view import Flags, Positions
from flimcart.tracking.tracker import TissueTracker
from flimcart_firmware.beam.finder.aiming_beam import BeamFinder
from flimcart_tools.bench.benchmarks.drawn_beams import compress
from flimcart_tools.files.video_file import VideoFile
from flimcart_tools.simulation.video.beam_spot import draw_beam, draw_probe
from flimcart_tools.simulation.video.footage import Footage
from flimcart_tools.simulation.video.tissue_motion import TissueMotion
from flimcart_tools.simulation.video.troubles import Pull, Slide, add_sensor_noise, add_smoke, change_light

FRAME_NS = 33_333_333
WRONG_PX = 20
SLIDE_PX = 180
PULL_PX = 200
SWEEP_RADII = np.array([0.25, 0.28])  # of the frame


def tissue_grid(frame: Picture) -> Positions:
    """A grid over the middle 70% of the frame, where it shows tissue: lit, and red rather than grey."""
    height, width = frame.shape[:2]
    across = np.linspace(0.15, 0.85, 24) * width
    down = np.linspace(0.15, 0.85, 14) * height
    grid = np.dstack(np.meshgrid(across, down)).reshape(-1, 2)
    columns, rows = grid.astype(int).T
    blue, green, red = frame[rows, columns].T.astype(float)
    return np.asarray(grid[(red > 30) & (red > 1.1 * np.minimum(blue, green))])


def errors_px(located: Positions, truth: Positions) -> Positions:
    """The distance of each point from its true place, or NaN if it was hidden."""
    return np.asarray(np.linalg.norm(located - truth, axis=1))


def cross_with_probe(frame: Picture, index: int) -> None:
    """Draw a wide probe and its beam, which wander over the frame as `index` goes up."""
    height, width = frame.shape[:2]
    xy = (width * (0.5 + 0.35 * np.sin(index / 17)), height * (0.5 + 0.35 * np.sin(index / 41)))
    draw_probe(frame, xy, width_px=60)
    draw_beam(frame, xy, radius_px=12)


def _in_view(xy_px: Positions, size: ArrayLike) -> Flags:
    return np.asarray(((xy_px > 0) & (xy_px < np.asarray(size))).all(axis=1))


def _summary(name: str, errors: Iterable[Positions]) -> dict[str, float]:
    every = np.concatenate(list(errors))
    drawn = every[np.isfinite(every)]
    median, high = np.percentile(drawn, (50, 95)) if len(drawn) else (np.nan, np.nan)
    return {
        f"{name}_drawn": len(drawn) / len(every),
        f"{name}_px_median": float(median),
        f"{name}_px_p95": float(high),
        f"{name}_wrong": float(np.mean(every > WRONG_PX)),
    }


def measure_known_warp(
    picture: Picture, frames: int = 150, seed: int = 0, *, troubled: bool = False
) -> dict[str, float]:
    """One frame under twice the emulator's motion, with a wide probe and a beam crossing.

    `troubled` adds smoke, changing light, sensor noise and compression.
    """
    size = picture.shape[1], picture.shape[0]
    motion = TissueMotion(size, seed, amount=2)
    source = np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2BGRA), np.uint8)
    tracker = TissueTracker()
    grid = tissue_grid(picture)
    errors = []
    for index in range(frames):
        frame = motion.render(source, index / 30)
        cross_with_probe(frame, index)
        if troubled:
            frame = add_smoke(change_light(frame, index / 30), index / 30)
            add_sensor_noise(frame, index, 2.5)
            frame = compress(frame)
        tracker.update(frame, index * FRAME_NS)
        if index == 0:
            anchors = tracker.anchor(grid, 0)
        elif index % 5 == 4:
            truth = motion.pixels_of(grid, index / 30)
            errors.append(errors_px(tracker.locate(anchors), truth)[_in_view(truth, size)])
    return _summary("troubled" if troubled else "warp", errors)


def measure_scan(picture: Picture, frames: int = 300, seed: int = 0) -> dict[str, float]:
    """From the beam's light to the drawn point: a probe sweeps one frame that moves by a known formula."""
    size = picture.shape[1], picture.shape[0]
    motion = TissueMotion(size, seed)
    source = np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2BGRA), np.uint8)
    finder = BeamFinder()
    tracker = TissueTracker()
    anchors = []
    tissue = []
    errors = []
    for index in range(frames):
        radius = np.sqrt(0.02 + index / frames)
        place = size * (0.5 + 0.25 * radius * np.array([np.cos(25 * radius), np.sin(25 * radius)]))
        frame = motion.render(source, index / 30)
        x, y = motion.pixels_of(place, index / 30)
        draw_probe(frame, (x, y))
        draw_beam(frame, (x, y))
        add_sensor_noise(frame, index)
        frame = compress(frame)
        tracker.update(frame, index * FRAME_NS)
        found = finder.find(frame)
        if found and not finder.on_instrument:
            anchors.append(tracker.anchor(found, index * FRAME_NS)[0])
            tissue.append(place)
        if anchors and index % 5 == 4:
            errors.append(errors_px(tracker.locate(anchors), motion.pixels_of(tissue, index / 30)))
    return _summary("scan", errors) if errors else {}


def measure_playing_scan(
    footage: Footage, seeds: Iterable[int] = range(3), frames: int = 400
) -> dict[str, float]:
    """A probe sweeps the playing clip. Each point is judged for half a second, against an estimate.

    `playing_measured` keeps the points near a corner that the estimate has followed for all of that time.
    """
    errors = []
    measured = []
    frame_ns = round(1e9 / footage.fps)
    for seed in seeds:
        finder = BeamFinder()
        tracker = TissueTracker()
        middle, scale = footage.room(SWEEP_RADII)
        phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, 2)
        recent: deque[tuple[int, Positions, Positions]] = deque(maxlen=round(footage.fps / 2))
        for index in range(frames):
            x, y = footage.size * (
                middle + 0.7 * scale * SWEEP_RADII * np.sin(phases + np.divide(index, (29, 17)))
            )
            frame = footage.frame(index)
            draw_probe(frame, (x, y))
            draw_beam(frame, (x, y))
            frame = compress(frame)
            tracker.update(frame, index * frame_ns)
            shown = round(footage.clip_index(index))
            if index % 3 == 0:
                for then, tissue, anchor in recent:
                    truth = footage.pixels_of(tissue, index)[None]
                    if _in_view(truth, footage.size).all():
                        error = errors_px(tracker.locate(anchor), truth)
                        errors.append(error)
                        measured.append(error[footage.clip_motion.is_measured(truth, shown, then)])
            found = finder.find(frame)
            if found and not finder.on_instrument:
                tissue = footage.tissue_at((x, y), index)
                recent.append((shown, tissue, tracker.anchor(found, index * frame_ns)))
    count = sum(map(len, measured))
    if not count:
        return {}
    share = {"playing_measured_share": count / len(errors)}
    return _summary("playing", errors) | share | _summary("playing_measured", measured)


def measure_sliding(picture: Picture, seeds: Iterable[int] = range(4), frames: int = 60) -> dict[str, float]:
    """Part of one frame slides over the rest. `covered` points are drawn where they lie, but under it."""
    size = np.array(picture.shape[1::-1])
    y, x = np.indices(picture.shape[:2])
    grid = tissue_grid(picture)
    errors = []
    wrong = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        heading = rng.uniform(0, 2 * np.pi)
        middle_x, middle_y = size * rng.uniform(0.4, 0.6, 2)
        along = np.array([np.cos(heading), np.sin(heading)])
        if seed % 2:  # a whole side of the view, or an organ within it
            piece = (x - middle_x) * np.cos(heading + 0.6) + (y - middle_y) * np.sin(heading + 0.6) < 0
        else:
            piece = np.hypot((x - middle_x) / 0.2 / size[0], (y - middle_y) / 0.27 / size[1]) < 1
        slide = Slide(picture, piece)
        tracker = TissueTracker()
        for index in range(frames + 10):
            shift_px = SLIDE_PX * min(index / frames, 1) * along
            frame = slide.render(shift_px)
            add_sensor_noise(frame, index)
            tracker.update(frame, index * FRAME_NS)
            if index == 0:
                anchors = tracker.anchor(grid, 0)
            elif index > frames / 2 and index % 5 == 4:
                truth, visible = slide.pixels_of(grid, shift_px)
                miss_px = errors_px(tracker.locate(anchors), truth)
                errors.append(miss_px[visible & _in_view(truth, size)])
                wrong.append((np.mean(miss_px > WRONG_PX), np.mean(~visible & (miss_px <= WRONG_PX))))
    off, covered = np.mean(wrong, axis=0).tolist()
    return _summary("sliding", errors) | {"sliding_wrong": off, "sliding_covered": covered}


def measure_pulling(picture: Picture, seeds: Iterable[int] = range(4), frames: int = 45) -> dict[str, float]:
    """One frame is grasped and jerked aside, which stretches it by up to 70%, and is then half let go."""
    size = np.array(picture.shape[1::-1])
    grid = tissue_grid(picture)
    errors = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        heading = rng.uniform(0, 2 * np.pi)
        pull = Pull(picture, size * rng.uniform(0.35, 0.65, 2), 0.85 * PULL_PX)
        tracker = TissueTracker()
        for index in range(frames):
            reach_px = PULL_PX * np.sin(0.75 * np.pi * index / frames) ** 2
            drag_px = reach_px * np.array([np.cos(heading), np.sin(heading)])
            frame = pull.render(drag_px)
            add_sensor_noise(frame, index, 2)
            tracker.update(compress(frame), index * FRAME_NS)
            if index == 0:
                anchors = tracker.anchor(grid, 0)
            elif index > frames / 4 and index % 2:
                truth = pull.pixels_of(grid, drag_px)
                errors.append(errors_px(tracker.locate(anchors), truth)[_in_view(truth, size)])
    return _summary("pulling", errors)


def measure_forward_and_back(footage: Footage, every: int = 15) -> dict[str, float]:
    """Anchor a grid in `every` n-th frame, and locate it when that frame comes round on the way back."""
    tracker = TissueTracker()
    last = footage.clip_frames - 1
    anchored = {}
    errors = []
    for index in range(2 * last + 1):
        frame = footage.frame(index)
        shown = round(footage.clip_index(index))
        tracker.update(frame, index * FRAME_NS)
        if index < last and shown % every == 0:
            grid = tissue_grid(frame)
            anchored[shown] = grid, tracker.anchor(grid, index * FRAME_NS)
        elif shown in anchored:
            grid, anchors = anchored[shown]
            errors.append(errors_px(tracker.locate(anchors), grid))
    return _summary("return", errors)


def measure_labels(clip: Path) -> dict[str, float]:
    """Follow points that a data set's authors labelled.

    The JSON file beside the clip gives each point's [x, y], or null, by frame number from 0.
    A frame whose labels all repeat the first frame's was never labelled, and is passed over.
    """
    labels = {
        int(number): np.array([xy or (np.nan, np.nan) for xy in points], float)
        for number, points in json.loads(clip.with_suffix(".json").read_text()).items()
    }
    tracker = TissueTracker()
    errors = []
    for index, frame in enumerate(VideoFile(clip)):
        tracker.update(frame, index * FRAME_NS)
        if index == 0:
            anchors = tracker.anchor(labels[0], 0)
        elif index in labels and not np.array_equal(labels[index], labels[0]):
            in_sight = np.isfinite(labels[index][:, 0])
            errors += errors_px(tracker.locate(anchors), labels[index])[in_sight].tolist()
    return {
        "labels": len(errors),
        "labels_drawn": float(np.isfinite(errors).sum()),
        "labels_px_max": float(np.fmax.reduce(errors, initial=0)),
        "labels_wrong": float(np.sum(np.array(errors) > WRONG_PX)),
    }
