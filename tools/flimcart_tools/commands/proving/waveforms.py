"""`flimcart waveforms`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_tools.files.writing.outputs import Overwrite


def waveforms(
    out: Annotated[Path, Option(help="The folder to write.")],
    scenario: Annotated[Path | None, Argument(help="The emulator's TOML file: see docs/bench.md.")] = None,
    points: Annotated[int, Option(min=1, max=3600, help="Of four shots each.")] = 120,
    overwrite: Overwrite = False,
) -> None:
    """Export the emulator's shots as CSV, for a waveform generator to play to a box in bench mode."""
    from flimcart_tools.bench.acceptance.generator import export_waveforms
    from flimcart_tools.bench.emulator.operation.scenario import load_scenario

    control_v = export_waveforms(load_scenario(scenario), points, out, overwrite=overwrite)
    print(f"Wrote simulated background.csv, scan.csv and truth.csv in {out}")
    print(f"Upload {out / 'bench.flimcal'} to the box, and add this to its config:\n")
    print(f"[bench]\ncontrol_v = {control_v}")
