"""The lab's `_lite.mat` results, as Algorithms/saveDeconLite.m of its MATLAB tool writes them."""

from pathlib import Path
from typing import Any

import numpy as np

from flimcart_kernel import SHOTS_PER_POINT, InputError
from flimcart_kernel.arrays import Floats
from flimcart_kernel.instrument.calibration import MAX_CHANNELS
from flimcart_tools.files.lab.cadence import DEFAULT_RATE_HZ
from flimcart_tools.files.lab.matlab import read_variables
from flimcart_tools.files.names import by_plain_name, plain
from flimcart_tools.files.scan_kinds import is_matlab, is_points_table
from flimcart_tools.files.tables.points_table import (
    PointsTable,
    point_status,
    read_points_table,
)

LAB_TOOL = "lab_tool"


def read_lifetimes(
    path: Path, min_snr_db: float | None = None, rate_hz: float | None = None
) -> PointsTable | None:
    """Read a points table or the lab's results. None for a scan with waveforms."""
    if is_matlab(path):
        return read_results(path, min_snr_db, rate_hz)
    return read_points_table(path, min_snr_db) if is_points_table(path) else None


def read_results(path: Path, min_snr_db: float | None = None, rate_hz: float | None = None) -> PointsTable:
    """Read it as a points table. Its lifetimes are the lab tool's, which differ a little from the kernel's.

    `rate_hz` is the laser's, for a file that has none. Raises `InputError`.
    """
    variables = read_variables(path)
    channels = _channels(path, variables)
    lifetimes_ns = _by_channel(path, channels, "Lg_LTs")
    points = len(lifetimes_ns)

    def if_saved(name: str) -> Floats | None:
        return _by_channel(path, channels, name, points) if plain(name) in channels[0] else None

    intensities = if_saved("Lg_INTsGainCorrected")
    snr_db = if_saved("SNR")
    return PointsTable(
        path=path,
        numbers=np.arange(points),
        status=point_status(lifetimes_ns, snr_db, min_snr_db),
        lifetimes_ns=lifetimes_ns,
        intensities=intensities,
        snr_db=snr_db,
        places_px=None,
        scans=np.ones(points, np.int64),
        contexts=np.full(points, "", object),
        times_s=np.arange(points) * SHOTS_PER_POINT / _rate_hz(path, channels[0], rate_hz),
        simulated=bool(np.any(variables.get("simulated", False))),
        lifetimes_by=LAB_TOOL,
    )


def write_simulated_results(path: Path, lifetimes_ns: Floats, intensities: Floats, snr_db: Floats) -> None:
    """Write arrays of [point, channel] as the lab's tool would."""
    import scipy.io

    structs = {
        f"Ch{channel + 1}DataObj": {
            "laserRepRate": DEFAULT_RATE_HZ,
            "Lg_LTs": lifetimes_ns[:, channel],
            "Lg_INTsGainCorrected": intensities[:, channel],
            "SNR": snr_db[:, channel],
        }
        for channel in range(lifetimes_ns.shape[1])
    }
    scipy.io.savemat(path, {**structs, "Simulated": True}, oned_as="column")


def _channels(path: Path, variables: dict[str, Any]) -> list[dict[str, Any]]:
    """Each channel's fields, by their plain names. A cart with three channels may save an empty fourth."""
    channels = []
    for number in range(1, MAX_CHANNELS + 1):
        struct = variables.get(f"ch{number}dataobj")
        fields = by_plain_name(struct.items()) if isinstance(struct, dict) else {}
        if not np.size(fields.get(plain("Lg_LTs"), ())):
            break
        channels.append(fields)
    if not channels:
        raise InputError(
            f"{path}: it has no struct Ch1DataObj with Lg_LTs. The lab's full results are MATLAB objects, "
            "which only MATLAB reads: give the _lite.mat that its saveDeconLite writes"
        )
    return channels


def _by_channel(path: Path, channels: list[dict[str, Any]], name: str, points: int | None = None) -> Floats:
    """One field of every channel as [point, channel], with NaN for anything that is not finite."""
    try:
        # A logarithm of a negative peak makes MATLAB's whole array complex.
        columns = [np.ravel(np.real(fields[plain(name)])).astype(float) for fields in channels]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not every channel has numbers in {name}") from error
    counts = [len(each) for each in columns]
    if set(counts) != {points or counts[0]}:
        raise InputError(f"{path}: its channels' {name} have {counts} values, not {points or counts[0]} each")
    values = np.column_stack(columns)
    return np.where(np.isfinite(values), values, np.nan)


def _rate_hz(path: Path, fields: dict[str, Any], given_hz: float | None) -> float:
    stated = np.ravel(fields.get(plain("laserRepRate"), ()))
    is_stated = stated.size and stated.dtype.kind in "fiu" and stated[0] > 0
    rate_hz = float(stated[0]) if is_stated else given_hz
    if rate_hz is None or not 0 < rate_hz < np.inf:
        raise InputError(f"{path}: it has no laserRepRate, which times its points: give --rate")
    return rate_hz
