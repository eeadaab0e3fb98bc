"""The integer tables that the kernel runs on, and the checks that keep it inside its buffers and its bits."""

from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.chain._chain import SIZES
from flimcart_kernel.errors import InputError
from flimcart_kernel.files.container import Arrays, Stored
from flimcart_kernel.instrument.calibration import MAX_CHANNELS, MAX_IRFS
from flimcart_kernel.instrument.sampling import Sampling
from flimcart_kernel.settings import Settings
from flimcart_kernel.tables.geometry import Geometry

Ints = NDArray[np.int32]

BLOCK_ROWS = 8
FIR_TAPS = 8
MAX_REFLECTION = 0.125
UNKNOWNS = SIZES["unknowns"]

_UNIT = 2**30 * 1.0001  # a Q30 unit vector, with room for rounding


@dataclass(frozen=True)
class ChainLimits:
    """Thresholds and time steps in the kernel's units. Levels are counts."""

    record_samples: int
    clip_low: int
    clip_high: int
    min_peak: int
    max_peak: int
    min_snr_power: int
    max_residual_q16: int
    sample_ns_q16: int
    step_ns_q16: int
    window_ns_q16: int
    max_steps: int


class Echo(NamedTuple):
    """A channel's reflection, in the kernel's units."""

    delay_q8: int  # samples
    gain_q30: int

    def check(self) -> None:
        _require(_within(self.delay_q8, FIR_TAPS * 256, 1 << 20), "the reflection's delay")
        _require(_within(self.gain_q30, 0, MAX_REFLECTION * 2**30), "the reflection's size")


@dataclass(frozen=True, eq=False)
class ChannelTables:
    """_layout.pxd describes each table. Matrices are stored in blocks, as simd.h says."""

    geometry: Geometry
    echo_delay_q8: int
    echo_gain_q30: int
    coefficient_exponent: int
    irf_uv: Ints
    background: Ints
    projection: Ints
    cone: Ints
    coefficients: Ints
    decay: Ints

    @property
    def echo(self) -> Echo:
        return Echo(self.echo_delay_q8, self.echo_gain_q30)

    def check(self, record_samples: int) -> None:
        """Raise InputError for anything that could take the kernel outside a buffer, or overflow it."""
        self.geometry.check(record_samples)
        irfs = len(self.irf_uv)
        decay_rows = SIZES["summary_rows"] + SIZES["cdf_nodes"]
        _require(1 <= irfs <= MAX_IRFS, "the number of IRFs")
        self.echo.check()
        _require(_within(self.coefficient_exponent, 0, 20), "the coefficients' scale")
        _require_array(self.irf_uv, (irfs,), "irf_uv")
        _require_array(self.background, (irfs, SIZES["templates"], self.geometry.span_samples), "background")
        plateau = self.background[..., : self.geometry.plateau_samples].astype(float)
        _require(np.abs(self.background.astype(float)).max() <= _UNIT, "background")
        _require(np.linalg.norm(plateau, axis=-1).max() <= _UNIT, "background")
        for name, shape in {
            "projection": (irfs, UNKNOWNS // BLOCK_ROWS, self.geometry.fit_samples),
            "cone": (irfs, SIZES["cone_rows"] // BLOCK_ROWS, UNKNOWNS),
            "coefficients": (irfs, UNKNOWNS // BLOCK_ROWS, UNKNOWNS),
            "decay": (decay_rows // BLOCK_ROWS, UNKNOWNS),
        }.items():
            _require_array(getattr(self, name), (*shape, BLOCK_ROWS), name)
            _require(np.linalg.norm(from_blocks(getattr(self, name)), axis=-1).max() <= _UNIT, name)
        for name in ("projection", "coefficients"):  # neither may lengthen a vector
            rows = from_blocks(getattr(self, name)).astype(float)
            most_squared_stretch = np.linalg.eigvalsh(rows @ rows.swapaxes(1, 2)).max()
            _require(most_squared_stretch <= _UNIT**2, name)


@dataclass(frozen=True, eq=False)
class Tables(Stored):
    """Everything that the kernel needs for one cart and probe. An instance has passed every check."""

    KIND = "tables"
    VERSION = 1

    sampling: Sampling
    settings: Settings
    limits: ChainLimits
    channels: tuple[ChannelTables, ...]
    taps_q13: NDArray[np.int16]
    taps_q30: Ints
    node_ns_q16: Ints
    gain_curves: Floats  # [channel][control voltage, inverse gain][point]; for reporting intensities only

    def __post_init__(self) -> None:
        limits = self.limits
        _require(all(_within(value, -(2**31), 2**31 - 1) for value in vars(limits).values()), "the limits")
        _require(limits.record_samples == self.sampling.record_samples, "the record length")
        _require(limits.min_snr_power >= 1 and _within(limits.max_residual_q16, 0, 1 << 16), "the gates")
        _require(_within(limits.max_steps, 1, 10_000), "the solver's bound")
        times = (limits.sample_ns_q16, limits.step_ns_q16, limits.window_ns_q16)
        _require(all(_within(time, 1 << 10, 1 << 22) for time in times), "the time steps")
        for taps, dtype, unit in ((self.taps_q13, np.int16, 2**13), (self.taps_q30, np.int32, 2**30)):
            _require_array(taps, (SIZES["phases"], FIR_TAPS), "the taps", dtype)
            _require(np.abs(taps.astype(float)).sum(axis=1).max() < 1.9 * unit, "the taps")
        _require(bool((self.taps_q13.sum(axis=1) == 2**13).all()), "the taps")
        _require_array(self.node_ns_q16, (SIZES["cdf_nodes"],), "the CDT's times")
        _require(0 <= self.node_ns_q16.min() <= self.node_ns_q16.max() <= 1 << 22, "the CDT's times")
        _require(1 <= len(self.channels) <= MAX_CHANNELS, "the number of channels")
        curves = self.gain_curves
        _require_array(curves, (len(self.channels), 2, max(curves.shape[-1], 2)), "gains", np.float64)
        _require(bool(np.isfinite(curves).all() and (np.diff(curves[:, 0]) > 0).all()), "gains")
        for channel in self.channels:
            channel.check(limits.record_samples)

    def with_echoes(self, echoes: Sequence[Echo]) -> Self:
        """The same tables with another reflection in each channel. Only that is checked again."""
        channels = []
        for channel, echo in zip(self.channels, echoes, strict=True):
            echo.check()
            channels.append(replace(channel, echo_delay_q8=echo.delay_q8, echo_gain_q30=echo.gain_q30))
        changed = copy(self)
        object.__setattr__(changed, "channels", tuple(channels))
        return changed

    def _parts(self) -> tuple[dict[str, Any], Arrays]:
        arrays: dict[str, NDArray[Any]] = {}
        stored = _split(self, "", arrays)
        stored["channels"] = [_split(each, f"{n}.", arrays) for n, each in enumerate(self.channels)]
        return stored, arrays

    @classmethod
    def _from_parts(cls, fields: dict[str, Any], arrays: Arrays) -> Self:
        def arrays_of(owner: str) -> dict[str, Any]:
            """The arrays that are named OWNER.NAME, by NAME. The tables' own have no owner."""
            owned = {}
            for full_name, array in arrays.items():
                prefix, _, name = full_name.rpartition(".")
                if prefix == owner:
                    owned[name] = array
            return owned

        channels = []
        for number, stored in enumerate(fields["channels"]):
            parts = stored | arrays_of(str(number))
            parts["geometry"] = Geometry(**stored["geometry"])
            channels.append(ChannelTables(**parts))
        return cls(
            Sampling(**fields["sampling"]),
            Settings(**fields["settings"]),
            ChainLimits(**fields["limits"]),
            tuple(channels),
            **arrays_of(""),
        )


def to_blocks(matrix: Floats) -> Floats:
    """(..., rows, columns) as (..., rows / 8, columns, 8)."""
    return matrix.reshape(*matrix.shape[:-2], -1, BLOCK_ROWS, matrix.shape[-1]).swapaxes(-1, -2)


def from_blocks(blocks: Ints) -> Floats:
    """The inverse of `to_blocks`, as floats."""
    return blocks.swapaxes(-1, -2).reshape(*blocks.shape[:-3], -1, blocks.shape[-2]).astype(float)


def _split(item: Tables | ChannelTables, prefix: str, arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    """Move a dataclass's arrays into `arrays`, and return its other fields as JSON values."""
    stored = {}
    for field in fields(item):
        value = getattr(item, field.name)
        if isinstance(value, np.ndarray):
            arrays[prefix + field.name] = value
        elif not isinstance(value, tuple):
            stored[field.name] = value if isinstance(value, int) else asdict(value)
    return stored


def _within(value: object, low: float, high: float) -> bool:
    return isinstance(value, int) and low <= value <= high


def _require(condition: bool | np.bool_, what: str) -> None:
    if not condition:
        raise InputError(f"corrupt tables: {what} out of range; build them again")


def _require_array(array: NDArray[Any], shape: tuple[int, ...], name: str, dtype: type = np.int32) -> None:
    if array.dtype != dtype or array.shape != shape or not array.flags.c_contiguous:
        raise InputError(f"corrupt tables: {name} has the wrong shape or type; build them again")
    array.flags.writeable = False  # it must stay as it was checked
