"""`flimcart calibrate`"""

import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from flimcart_tools.files.writing.outputs import Output, Outputs, Overwrite

if TYPE_CHECKING:
    from flimcart import Cart
    from flimcart_kernel import Calibration


def calibrate(
    source: Annotated[list[str], Argument(help="A cart's URL, or a detector .mat file for each channel.")],
    out: Annotated[Path | None, Option(help="The file to write. By default it is named by the time.")] = None,
    dye_ns: Annotated[list[float] | None, Option(help="The dye's lifetime, or one for each channel.")] = None,
    max_v: Annotated[float, Option(min=1, max=10, help="The highest control voltage to try.")] = 4.6,
    points: Annotated[int, Option(min=15, max=240, help="To average at each voltage.")] = 60,
    replace: Annotated[bool, Option("--replace", help="Upload it even to a box that has one.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Make a cart's calibration, by sweeping its APDs on a reference dye or from its detector files."""
    import flimcart
    from flimcart_tools.files.lab.detector import read_calibration
    from flimcart_tools.files.writing.kinds import irreplaceable

    out = out or Path(time.strftime("cart-%Y%m%d-%H%M%S.flimcal"))
    is_url = len(source) == 1 and re.match(r"\w\w+:", source[0])  # one letter would be a Windows drive
    if not is_url:
        files = [Path(each) for each in source]
        calibration = read_calibration(files)
        _save(calibration, Outputs("calibrate", files, overwrite=overwrite).claim(out, irreplaceable))
        return
    output = Outputs("calibrate", overwrite=overwrite).claim(out, irreplaceable)
    with flimcart.connect(source[0]) as cart:
        _save(_measure(cart, dye_ns, max_v, points), output)
        if replace or cart.status.calibration_sha256 is None:
            cart.upload_calibration(out)
            print("The box now uses it. It gives calls once `flimcart check` has passed.")
        else:
            print("The box keeps the calibration that it had. --replace would upload this one.")


def _measure(cart: "Cart", dye_ns: list[float] | None, max_v: float, points: int) -> "Calibration":
    import numpy as np

    import flimcart
    from flimcart_kernel import InputError, Sampling
    from flimcart_protocol.messages import Target
    from flimcart_tools import prompts
    from flimcart_tools.bench.acceptance.dye_sweep import calibrate_on_dye
    from flimcart_tools.files.output import note

    info = cart.info
    lifetimes_ns = prompts.dye_lifetimes(cart, dye_ns)
    placed: list[Target] = []
    prompts.confirm_laser(cart)

    def fire(target: Target, control_v: Sequence[float]) -> tuple[Sequence[float], Any]:
        if target not in placed:
            prompts.place_probe(cart, target)
            note(f"Sweeping the control voltages {'in the air' if target == 'air' else 'on the dye'}.")
            placed.append(target)
        if target == "air" and cart.status.dose_share:
            cart.probe_moved()  # the operator holds it in the air for the whole sweep
        cart.sample(target, control_v, points)
        raw = [event for event in cart.poll() if isinstance(event, flimcart.Waveforms)]
        if len(raw) < points / 2:
            raise InputError(f"only {len(raw)} of {points} points arrived: check the cable")
        return raw[-1].control_v, np.concatenate([each.shots for each in raw], axis=1)

    counts = np.iinfo(np.int16)  # the host is not told where the digitizer clips
    sampling = Sampling(info.sample_ns, info.record_samples, info.volts_per_count, counts.min, counts.max)
    return calibrate_on_dye(fire, sampling, lifetimes_ns, max_v, info.serial, simulated=not info.real_laser)


def _save(calibration: "Calibration", output: Output) -> None:
    output.write_bytes(calibration.to_bytes())
    for channel, detector in enumerate(calibration.detectors, 1):
        print(
            f"Channel {channel}: {detector.serial}, {len(detector.irf)} impulse responses, "
            f"gain up to {detector.gain.max():.0f} at {detector.max_control_v:.2f} V"
        )
    print(f"Wrote {output.path}{', marked simulated' if calibration.simulated else ''}")
