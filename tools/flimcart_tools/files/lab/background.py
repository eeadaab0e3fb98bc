"""The lab's background `.tdms` files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nptdms import ChannelObject, GroupObject, RootObject, TdmsWriter
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_kernel.instrument.sampling import MAX_RECORD_SAMPLES
from flimcart_tools.files.lab.tdms import Series, Tdms, index_tdms, open_file, waveform_step_ns
from flimcart_tools.files.lab.volts import mark_clipping, to_counts

_SHOTS_USED = 2000  # more would not make the mean any better than the points that it corrects


@dataclass(frozen=True, eq=False)
class LabBackground:
    shots: NDArray[np.int16]  # [channel, shot, sample]
    control_v: Floats | None  # older files do not say
    sample_ns: float | None  # likewise


def read_background(path: Path) -> LabBackground:
    with open_file(path) as file:
        try:
            return _parse(index_tdms(file))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error


def write_simulated_background(path: Path, volts: Floats, control_v: Floats) -> None:
    objects = [RootObject({"Simulated": True})]
    for channel, records in enumerate(volts):
        name = f"Channel {channel + 1}"
        objects += [
            GroupObject(name, {"NumOfWFs": len(records), "WFLength": records.shape[1]}),
            ChannelObject(name, "RawBgData", records.astype(np.float32).ravel()),
            ChannelObject(name, "CtrlV", np.full(len(records), control_v[channel])),
        ]
    with TdmsWriter(path) as writer:
        writer.write_segment(objects)


def _parse(tdms: Tdms) -> LabBackground:
    groups = [group for group in tdms.numbered_channels() if _declares(group.series.get("rawbgdata"))]
    control_v = None
    if groups:
        data = [group.series["rawbgdata"] for group in groups]
        lengths = [
            group.number("WFLength") or series.declared / (group.number("NumOfWFs") or 1)
            for group, series in zip(groups, data, strict=True)
        ]
        voltages = [series for group in groups if (series := group.series.get("ctrlv"))]
        if len(voltages) == len(groups):
            control_v = np.array(
                [float(np.median(each.read(0, min(len(each), _SHOTS_USED)))) for each in voltages]
            )
    elif "background" in tdms.groups:
        averaged = tdms.groups["background"].series
        data = [averaged[name] for name in ("ch1", "ch2", "ch3", "ch4") if _declares(averaged.get(name))]
        lengths = [series.declared for series in data]
    elif tdms.holds("Waveform") and tdms.holds("Voltage"):
        raise InputError("a scan file, where a background is needed; are the scan and background swapped?")
    else:
        raise InputError("not a background: it has neither channels with RawBgData nor a Background group")

    if len(set(lengths)) != 1 or lengths[0] % 1 or lengths[0] > MAX_RECORD_SAMPLES:
        raise InputError(
            f"its channels need one record length of at most {MAX_RECORD_SAMPLES}, not {lengths}"
        )
    samples = int(lengths[0])
    shots = min(*(len(series) // samples for series in data), _SHOTS_USED)
    if not shots:
        raise InputError("cut short: a channel has no whole record")
    volts = np.array([series.read(0, shots * samples).reshape(shots, samples) for series in data])
    if not np.isfinite(volts).all() or (control_v is not None and not np.isfinite(control_v).all()):
        raise InputError("it holds NaN or infinite samples")
    counts = to_counts(volts)
    for records in counts if shots > 1 else ():  # an average has no flat tops to go by
        mark_clipping(records)
    return LabBackground(counts, control_v, waveform_step_ns(data))


def _declares(series: Series | None) -> bool:
    return series is not None and series.declared > 0
