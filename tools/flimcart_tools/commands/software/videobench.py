"""`flimcart videobench`"""

from pathlib import Path
from typing import Annotated, Literal

import typer


def videobench(
    part: Annotated[Literal["beam", "tracking", "cost", "regions"], typer.Argument(help="What to measure.")],
    clips: Annotated[
        list[Path] | None,
        typer.Argument(help="Surgical footage with no beam. By default, a generated cavity."),
    ] = None,
    cavities: Annotated[int, typer.Option(min=1, help="Simulated patients, for regions.")] = 100,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure the beam finder, the tracker, a frame's cost or the region search, on one core."""
    import json

    import cv2

    from flimcart_tools.bench.benchmarks import beams, frame_cost, regions, tracking
    from flimcart_tools.simulation.video.footage import Footage

    cv2.setNumThreads(1)

    def measure(clip: Path | None) -> dict[str, float]:
        if part == "regions":
            return regions.measure_regions(cavities)
        footage = Footage(clip, motion=1)
        if part == "beam":
            return beams.measure_beams(footage)
        if part == "cost":
            # First, before other work has left memory for it to reuse.
            long_case = frame_cost.measure_long_case(footage)
            figures = frame_cost.measure_cost(footage) | frame_cost.measure_stereo(footage)
            for key, value in frame_cost.measure_stereo(footage, size=frame_cost.ULTRA_HD).items():
                figures[f"{key}_4k"] = value
            return figures | long_case
        playing = (
            tracking.measure_playing_scan(footage) | tracking.measure_forward_and_back(footage)
            if footage.clip_frames > 1
            else {}
        )
        labelled = tracking.measure_labels(clip) if clip and clip.with_suffix(".json").is_file() else {}
        picture = footage.frame(0)
        known = tracking.measure_known_warp(picture) | tracking.measure_known_warp(picture, troubled=True)
        deformed = tracking.measure_sliding(picture) | tracking.measure_pulling(picture)
        return known | tracking.measure_scan(picture) | deformed | playing | labelled

    results = {}
    for clip in [*clips] if clips and part != "regions" else (None,):
        name = str(clip or "simulated")
        results[name] = measure(clip)
        if not as_json:
            print(name, *(f"  {key:38}{value:8.3f}" for key, value in results[name].items()), sep="\n")
    if as_json:
        print(json.dumps(results, indent=2))
