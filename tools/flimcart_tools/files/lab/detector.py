"""The lab's detector `.mat` files."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.io
from pymatreader import read_mat

from flimcart_kernel import Calibration, Detector, InputError
from flimcart_kernel.files.container import MAX_STORED_BYTES
from flimcart_tools.files.names import by_plain_name, plain

SIMULATED_SERIAL = "SIMULATED-"


def read_calibration(paths: Sequence[Path]) -> Calibration:
    """A cart's calibration from its detector files, in channel order."""
    if len(paths) not in (3, 4):
        raise InputError(f"got {len(paths)} detector file(s); give one for each of the 3 or 4 channels")
    detectors = tuple(read_detector(Path(path)) for path in paths)
    calibration = Calibration(detectors, any(each.serial.startswith(SIMULATED_SERIAL) for each in detectors))
    try:
        calibration.require_usable(math.inf)
    except InputError as error:
        raise InputError(f"{', '.join(Path(path).name for path in paths)}: {error}") from error
    return calibration


def read_detector(path: Path) -> Detector:
    try:
        with path.open("rb") as file:
            return _parse(path, file.read(MAX_STORED_BYTES + 1))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def write_detector(path: Path, detector: Detector) -> None:
    variables = {
        "irf": detector.irf.T,
        "irfRawdt": detector.irf_step_ns,
        "irfV": detector.irf_control_v,
        "gain": detector.gain,
        "gainV": detector.gain_control_v,
        "serialNumber": detector.serial,
    }
    scipy.io.savemat(path, variables)


def _parse(path: Path, data: bytes) -> Detector:
    if data.startswith(b"TDSm"):
        raise InputError("raw detector .tdms files are unsupported; give the detector's .mat file")
    if len(data) > MAX_STORED_BYTES:
        raise InputError(f"larger than the {MAX_STORED_BYTES >> 20} MB that a detector file may be")
    try:
        variables = by_plain_name(read_mat(path).items())
    except Exception as error:  # the parsers raise whatever they first trip on
        raise InputError(f"damaged, or not a MATLAB .mat file ({error})") from error

    upsampled = "irf" not in variables and "irfupsampled" in variables
    names = [*(("irfUpSampled", "irfdt") if upsampled else ("irf", "irfRawdt")), "irfV", "gain", "gainV"]
    if missing := [name for name in names if plain(name) not in variables]:
        raise InputError(f"not a detector file: it has no {', '.join(missing)}")
    try:
        irf, step_ns, irf_v, gain, gain_v = (np.atleast_1d(variables[plain(n)]).astype(float) for n in names)
        if irf.size != len(irf) * len(irf_v) or gain.shape != gain_v.shape:
            raise ValueError
        # Sweeps may run downwards or repeat a voltage.
        irf_v, irf_order = np.unique(irf_v, return_index=True)
        gain_v, gain_order = np.unique(gain_v, return_index=True)
        irf, gain = irf.reshape(len(irf), -1).T[irf_order], gain[gain_order]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"{', '.join(names)} are not numeric arrays of matching sizes") from error
    serial = "".join(map(str, np.ravel(variables.get("serialnumber", "")))).strip()
    # With no serial number, only the same curves are the same detector.
    serial = serial or "unnamed-" + hashlib.sha256(irf.tobytes() + gain.tobytes()).hexdigest()[:8]
    return Detector(serial, irf, float(step_ns[0]), irf_v, gain, gain_v)
