"""Measures the chosen parts of the speed table, and prints it."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from flimcart_tools.bench.speed.demo_start import measure_demo
from flimcart_tools.bench.speed.figures import Figure
from flimcart_tools.bench.speed.inputs import Given
from flimcart_tools.bench.speed.lab_commands import (
    measure_lab_scan,
    measure_recording,
    measure_table,
    measure_train,
)
from flimcart_tools.bench.speed.live import measure_firmware, measure_frames
from flimcart_tools.bench.speed.parts import Part
from flimcart_tools.files.output import note, print_table

_MEASURES = {
    Part.FRAMES: measure_frames,
    Part.TABLE: measure_table,
    Part.SCAN: measure_lab_scan,
    Part.TRAIN: measure_train,
    Part.RECORDING: measure_recording,
    Part.FIRMWARE: measure_firmware,
    Part.DEMO: measure_demo,
}


def measure(parts: Iterable[Part], given: Given) -> Iterator[Figure]:
    """Each part works in a temporary folder, which is removed before the next begins."""
    for part in parts:
        note(f"Measuring: {part}.")
        with tempfile.TemporaryDirectory(prefix="flimcart-speed-") as scratch:
            yield from _MEASURES[part](given, Path(scratch))


def print_figures(figures: list[Figure]) -> None:
    """As a table for people."""
    rows = [["", "Measured", "Required", "Goal", "Meets", "From"]]
    for figure in figures:
        title, required, goal = figure.row.value
        measured = f"{figure.value:.3g}"
        rows.append([title, measured, _cell(required), _cell(goal), figure.outcome, figure.basis])
    print_table("Processor time, on simulated inputs unless others were given", rows)


def print_json(figures: list[Figure]) -> None:
    """As one object, with a key for each row."""
    rows = {
        figure.row.name.lower(): {
            "measured": figure.value,
            **figure.row.value._asdict(),
            "meets": figure.outcome,
            "from": figure.basis,
        }
        for figure in figures
    }
    print(json.dumps(rows, indent=2))


def _cell(target: float | None) -> str:
    return "" if target is None else f"{target:g}"
