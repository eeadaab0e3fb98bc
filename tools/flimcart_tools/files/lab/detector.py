"""The lab's detector `.mat` files, with the variables that docs/lab-files.md lists."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flimcart_kernel import Calibration, Detector, InputError
from flimcart_kernel.files.container import MAX_STORED_BYTES
from flimcart_tools.files.lab.matlab import read_variables
from flimcart_tools.files.names import plain

SIMULATED_SERIAL = "SIMULATED-"


def read_calibration(paths: Sequence[Path]) -> Calibration:
    """A cart's calibration from its detector files, in channel order. Raises `InputError`."""
    if len(paths) not in (3, 4):
        raise InputError(f"got {len(paths)} detector file(s); give one for each of the 3 or 4 channels")
    detectors = tuple(read_detector(Path(path)) for path in paths)
    simulated = any(each.serial.startswith(SIMULATED_SERIAL) for each in detectors)
    calibration = Calibration(detectors, simulated)
    try:
        calibration.require_usable(math.inf)
    except InputError as error:
        raise InputError(f"{', '.join(Path(path).name for path in paths)}: {error}") from error
    return calibration


def read_detector(path: Path) -> Detector:
    try:
        with path.open("rb") as file:
            is_tdms = file.read(4) == b"TDSm"
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if is_tdms:
        raise InputError(f"{path}: raw detector .tdms files are unsupported; give the detector's .mat file")
    variables = read_variables(path, MAX_STORED_BYTES)
    try:
        return _detector(variables)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def write_detector(path: Path, detector: Detector) -> None:
    import scipy.io

    variables = {
        "irf": detector.irf.T,
        "irfRawdt": detector.irf_step_ns,
        "irfV": detector.irf_control_v,
        "gain": detector.gain,
        "gainV": detector.gain_control_v,
        "serialNumber": detector.serial,
    }
    scipy.io.savemat(path, variables)


def _detector(variables: dict[str, Any]) -> Detector:
    only_upsampled = "irf" not in variables and "irfupsampled" in variables
    names = ["irfUpSampled", "irfdt"] if only_upsampled else ["irf", "irfRawdt"]
    names += ["irfV", "gain", "gainV"]
    missing = [name for name in names if plain(name) not in variables]
    if missing:
        raise InputError(f"not a detector file: it has no {', '.join(missing)}")
    try:
        arrays = [np.atleast_1d(variables[plain(name)]).astype(float) for name in names]
        irf, step_ns, irf_v, gain, gain_v = arrays
        if irf.size != len(irf) * len(irf_v) or gain.shape != gain_v.shape:
            raise ValueError
        # Sweeps may run downwards or repeat a voltage.
        irf_v, irf_order = np.unique(irf_v, return_index=True)
        irf = irf.reshape(len(irf), -1).T[irf_order]
        gain_v, gain_order = np.unique(gain_v, return_index=True)
        gain = gain[gain_order]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"{', '.join(names)} are not numeric arrays of matching sizes") from error
    serial = "".join(map(str, np.ravel(variables.get("serialnumber", "")))).strip()
    if not serial:  # then only the same curves are the same detector
        serial = "unnamed-" + hashlib.sha256(irf.tobytes() + gain.tobytes()).hexdigest()[:8]
    return Detector(serial, irf, float(step_ns[0]), irf_v, gain, gain_v)
