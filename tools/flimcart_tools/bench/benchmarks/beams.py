"""How often and how exactly the beam finder finds beams drawn on footage, and how often it invents one."""

import time
from copy import deepcopy

import numpy as np

from flimcart.drawing.captions import Picture
from flimcart_firmware.beam.finder.aiming_beam import BeamFinder
from flimcart_tools.bench.benchmarks.drawn_beams import (
    BEAM_KINDS,
    compress,
    draw_blue_clutter,
    draw_random_beam,
)
from flimcart_tools.bench.benchmarks.tracking import tissue_grid
from flimcart_tools.simulation.video.beam_spot import draw_probe, draw_reflection
from flimcart_tools.simulation.video.footage import Footage

FOUND_WITHIN_PX = 10
SWEEPS = 6
SPELL_FRAMES = 25  # of one kind of beam


def measure_beams(footage: Footage, trials: int = 300, seed: int = 0) -> dict[str, float]:
    """Each single beam meets a new finder, so none is helped by the frame before. Moving beams are."""
    rng = np.random.default_rng(seed)
    frames = footage.clip_frames or trials

    def find(finder: BeamFinder, frame: Picture, times_s: list[float]) -> tuple[float, float] | None:
        started_s = time.thread_time()
        xy = finder.find(frame)
        times_s.append(time.thread_time() - started_s)
        return xy

    errors_px = []
    with_beam_s: list[float] = []
    without_s: list[float] = []
    in_clutter = []
    for trial in range(trials):
        frame = footage.frame(int(rng.integers(frames)))
        cluttered = frame.copy()
        drawn = draw_random_beam(frame, BEAM_KINDS[trial % len(BEAM_KINDS)], rng)
        xy = find(BeamFinder(), compress(frame), with_beam_s)
        errors_px.append(_miss_px(xy, drawn))
        draw_blue_clutter(cluttered, rng)
        in_clutter.append(BeamFinder().find(compress(cluttered)) is not None)
    finder = BeamFinder()
    false = [find(finder, footage.frame(index), without_s) is not None for index in range(frames)]
    found = np.array(errors_px) < FOUND_WITHIN_PX
    dim = np.resize([kind == "dim patch" for kind in BEAM_KINDS], trials)
    return {
        "beams_found": float(found.mean()),
        "bright_beams_found": float(found[~dim].mean()),
        "dim_patches_found": float(found[dim].mean()),
        "beam_error_px_median": float(np.median(errors_px)),
        **_measure_sweeps(footage, trials, rng),
        **_measure_reflections(footage, trials // 3, rng),
        "false_finds": float(np.mean(false)),
        "false_finds_in_blue_clutter": float(np.mean(in_clutter)),
        "find_ms_with_beam": 1e3 * float(np.mean(with_beam_s)),
        "find_ms_without": 1e3 * float(np.mean(without_s)),
    }


def _measure_sweeps(footage: Footage, frames: int, rng: np.random.Generator) -> dict[str, float]:
    """A beam sweeps the middle of the playing clip, and changes its kind every second or so.

    Now and then a copy of the finder is shown the frame with the beam gone out, as it is in a blink.
    """
    errors_px = []
    false = []
    for sweep in range(SWEEPS):
        finder = BeamFinder()
        phases = rng.uniform(0, 2 * np.pi, 2)
        for index, seed in enumerate(np.repeat(rng.integers(2**31, size=frames), SPELL_FRAMES)[:frames]):
            x, y = footage.size * (0.5 + 0.25 * np.sin(phases + np.divide(index, (29, 17))))
            frame = footage.frame(index)
            kind = BEAM_KINDS[(sweep + index // SPELL_FRAMES) % len(BEAM_KINDS)]
            if index % 5 == 4:
                false.append(deepcopy(finder).find(frame) is not None)
            draw_random_beam(frame, kind, np.random.default_rng(seed), (x, y))
            errors_px.append(_miss_px(finder.find(compress(frame)), (x, y)))
    return {
        "moving_beams_found": float(np.mean(np.less(errors_px, FOUND_WITHIN_PX))),
        "moving_beam_error_px_median": float(np.median(errors_px)),
        "false_finds_once_it_goes_out": float(np.mean(false)),
    }


def _measure_reflections(footage: Footage, trials: int, rng: np.random.Generator) -> dict[str, float]:
    """Of the spots that are found: those on steel that are refused, and those on tissue that wrongly are."""
    refused: dict[bool, list[bool]] = {False: [], True: []}
    for trial in range(2 * trials):
        frame = footage.frame(int(rng.integers(footage.clip_frames or trials)))
        on_steel = bool(trial % 2)
        x, y = rng.choice(tissue_grid(frame))
        if on_steel:
            draw_reflection(frame, (x, y), lit=True)
        else:
            draw_probe(frame, (x, y))
            draw_random_beam(frame, BEAM_KINDS[trial // 2 % (len(BEAM_KINDS) - 1)], rng, (x, y))
        finder = BeamFinder()
        if finder.find(compress(frame)):
            refused[on_steel].append(finder.on_instrument)
    return {
        "reflections_placed": refused[True].count(False) / trials,
        "beams_taken_for_reflections": refused[False].count(True) / trials,
    }


def _miss_px(found: tuple[float, float] | None, drawn: tuple[float, float]) -> float:
    return np.inf if found is None else float(np.hypot(*np.subtract(found, drawn)))
