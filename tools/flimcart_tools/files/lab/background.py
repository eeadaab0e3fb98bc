"""The lab's background `.tdms` files, laid out as docs/lab-files.md describes."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from nptdms import ChannelObject, GroupObject, RootObject, TdmsWriter
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_kernel.instrument.sampling import MAX_RECORD_SAMPLES
from flimcart_tools.files.lab.tdms import Group, Series, Tdms, index_tdms, open_file, waveform_step_ns
from flimcart_tools.files.lab.volts import mark_clipping, to_counts

_SHOTS_USED = 2000  # more would not make the mean any better than the points that it corrects


@dataclass(frozen=True, eq=False)
class LabBackground:
    """The fibre's own light, recorded in the air."""

    shots: NDArray[np.int16]  # [channel, shot, sample]
    control_v: Floats | None  # older files do not say
    sample_ns: float | None  # likewise


def read_background(path: Path) -> LabBackground:
    """Raises `InputError` for any other file."""
    with open_file(path) as file:
        try:
            return _parse(index_tdms(file))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error


def write_simulated_background(path: Path, volts: Floats, control_v: Floats) -> None:
    """Write [channel, shot, sample] volts, and each channel's control voltage."""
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


class _Layout(NamedTuple):
    """Where a file keeps each channel's records."""

    volts: list[Series]
    record_samples: list[float]
    control_v: Floats | None


def _parse(tdms: Tdms) -> LabBackground:
    volts, lengths, control_v = _layout(tdms)
    if len(set(lengths)) != 1 or lengths[0] % 1 or lengths[0] > MAX_RECORD_SAMPLES:
        raise InputError(
            f"its channels need one record length of at most {MAX_RECORD_SAMPLES}, not {lengths}"
        )
    samples = int(lengths[0])
    stored_shots = min(len(series) // samples for series in volts)
    shots = min(stored_shots, _SHOTS_USED)
    if not shots:
        raise InputError("cut short: a channel has no whole record")
    records_v = np.array([series.read(0, shots * samples).reshape(shots, samples) for series in volts])
    if not np.isfinite(records_v).all() or (control_v is not None and not np.isfinite(control_v).all()):
        raise InputError("it holds NaN or infinite samples")
    counts = to_counts(records_v)
    if shots > 1:  # an average has no flat tops to go by
        for records in counts:
            mark_clipping(records)
    return LabBackground(counts, control_v, waveform_step_ns(volts))


def _layout(tdms: Tdms) -> _Layout:
    groups = [group for group in tdms.numbered_channels() if _declares(group.series.get("rawbgdata"))]
    if groups:
        volts = [group.series["rawbgdata"] for group in groups]
        return _Layout(volts, [_record_samples(group) for group in groups], _control_v(groups))
    if "background" in tdms.groups:  # an older file, with one averaged record for each channel
        averaged = tdms.groups["background"].series
        volts = [averaged[name] for name in ("ch1", "ch2", "ch3", "ch4") if _declares(averaged.get(name))]
        return _Layout(volts, [series.declared for series in volts], None)
    if tdms.holds("Waveform") and tdms.holds("Voltage"):
        raise InputError("a scan file, where a background is needed; are the scan and background swapped?")
    raise InputError("not a background: it has neither channels with RawBgData nor a Background group")


def _record_samples(group: Group) -> float:
    shots = group.number("NumOfWFs") or 1
    return group.number("WFLength") or group.series["rawbgdata"].declared / shots


def _control_v(groups: list[Group]) -> Floats | None:
    """Each channel's control voltage, if all have one."""
    medians_v = []
    for group in groups:
        series = group.series.get("ctrlv")
        if not series:
            return None
        medians_v.append(float(np.median(series.read(0, min(len(series), _SHOTS_USED)))))
    return np.array(medians_v)


def _declares(series: Series | None) -> bool:
    return series is not None and series.declared > 0
