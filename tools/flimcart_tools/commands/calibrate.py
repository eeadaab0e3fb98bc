from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def calibrate(
    detectors: Annotated[list[Path], Argument(help="A detector file (.mat) for each channel, in order.")],
    out: Annotated[Path, Option(help="The calibration file to write.")],
) -> None:
    """Turn a cart's detector files into the calibration file that the box loads."""
    from flimcart_tools.lab_files.detector import read_calibration
    from flimcart_tools.output import prepare_output

    calibration = read_calibration(detectors)
    prepare_output(out, detectors)
    calibration.save(out)
    for channel, detector in enumerate(calibration.detectors, 1):
        print(
            f"Channel {channel}: {detector.serial}, {len(detector.irf)} impulse responses, "
            f"gain up to {detector.gain.max():.0f} at {detector.max_control_v:.2f} V"
        )
    print(f"Wrote {out}")
