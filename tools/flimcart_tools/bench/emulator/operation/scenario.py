"""What the emulator is asked to be. docs/bench.md lists the keys of a scenario file."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from flimcart.errors import FlimcartError
from flimcart.video.crop import checked_crop
from flimcart_firmware.configuration.config import AcquisitionConfig, CheckConfig, LimitsConfig, UsbConfig
from flimcart_firmware.configuration.toml_file import check_table, read_toml
from flimcart_kernel import MAX_CHANNELS, InputError
from flimcart_tools.bench.emulator.operation.patient import PatientKeys
from flimcart_tools.bench.emulator.operation.surgery import (
    FURTHEST_CAMERA,
    NEAREST_CAMERA,
    CameraMove,
    Cut,
    Withdrawal,
)
from flimcart_tools.bench.emulator.operation.toml_table import Seconds, Share, Table
from flimcart_tools.simulation.hand.routes import WORKING_DISTANCE_MM
from flimcart_tools.simulation.pulses import Optics
from flimcart_tools.simulation.standard import STANDARD_NS

# A file that people pass around must not be able to run a command or write a file.
_NOT_IN_FILES = ("firmware", "usb", "sent_log")

FaultKind = Literal[
    "missed_triggers",
    "saturation",
    "dead_channel",
    "broken_fibre",
    "open_interlock",
    "laser_error",
    "silent_laser",
    "stuck_gate",
    "aiming_ignores_gate",
    "slow_digitizer",
    "lost_video",
    "corrupted_bytes",
    "unplug",
    "detector_drift",
    "changed_probe",
    "pickup",
    "frozen_video",
    "beam_reflection",
]
Drift = Literal["wide_response", "afterpulse", "compression", "swapped_channels", "other_detectors"]
_KEYS_OF_ANY_FAULT = {"kind", "at_s", "for_s"}
_KEYS_OF_ONE_KIND = {
    "pickup": {"amplitude_v", "frequency_hz", "channel"},
    "detector_drift": {"drift"},
    "missed_triggers": {"fraction"},
    "dead_channel": {"channel"},
    "laser_error": {"laser"},
    "silent_laser": {"laser"},
    "slow_digitizer": {"delay_s"},
    "corrupted_bytes": {"bit_flips_per_byte"},
    "frozen_video": {"end"},
}


class Fault(Table):
    """`at_s` counts from the first scan's first shot. Without it, the fault is there from the start."""

    kind: FaultKind
    at_s: Seconds | None = None
    for_s: Seconds | None = None  # None is for good
    fraction: Share = 0.1
    channel: int = Field(default=1, ge=1, le=MAX_CHANNELS)
    laser: Literal["uv", "aiming"] = "uv"
    delay_s: float = Field(default=0.04, ge=0, le=1)
    bit_flips_per_byte: Share = 1e-4
    amplitude_v: float = Field(default=0.02, ge=0, le=1)
    frequency_hz: float = Field(default=5e5, ge=1e3, le=1e9)
    drift: Drift = "wide_response"
    end: Literal["box", "host", "both"] = "box"

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        stray = self.model_fields_set - _KEYS_OF_ANY_FAULT - _KEYS_OF_ONE_KIND.get(self.kind, set())
        if stray:
            raise ValueError(f"is of kind {self.kind}, which takes no {', '.join(sorted(stray))}")
        if self.for_s is not None and self.at_s is None:
            raise ValueError("has for_s, so it needs at_s")
        return self


class Waypoint(Table):
    at_s: Seconds
    x: Share
    y: Share
    distance_mm: float | None = Field(default=None, ge=0, le=200)  # None is the scenario's


class Blood(Table):
    x: Share
    y: Share
    radius: Share = 0.06  # in frame widths
    depth_mm: float = Field(default=1.0, gt=0, le=50)
    rinsed: bool = False  # the operator rinses it away before the second scan


class Steel(Table):
    """An instrument that comes in from the bottom of the frame, with its tip at (x, y)."""

    x: Share
    y: Share
    width: Share = 0.06


class LookAlike(Table):
    """Something in the picture that may pass for the aiming beam. A `beam` is a perfect likeness."""

    kind: Literal["pin", "glove", "nodule", "beam"]
    x: Share
    y: Share
    at_s: Seconds | None = None  # into each scan; None is from the start


class CoboltUnit(Table):
    """Which kind of aiming laser the emulated cart has."""

    commands: Literal["short", "scpi"] = "short"  # older units, or newer ones
    key_switch: bool = False
    key_delay_s: Seconds = 3.0  # until the operator turns the key that it waits for


class DigitizerKeys(Table):
    bits: int = Field(default=Optics.bits, ge=6, le=16)
    sample_rate_hz: float = Field(default=1e9 / Optics.sample_ns, ge=1.25e9, le=5e9)
    noise_v: float = Field(default=Optics.noise_v, ge=0, le=0.1)  # RMS in one shot, before rounding to bits

    @property
    def optics(self) -> Optics:
        """The usual probe, in records that last as long as the usual ones."""
        sample_ns = 1e9 / self.sample_rate_hz
        samples = round(Optics.record_samples * Optics.sample_ns / sample_ns)
        return Optics(sample_ns=sample_ns, record_samples=samples, noise_v=self.noise_v, bits=self.bits)


class Replay(Table):
    scan: Path
    background: Path


class Scenario(Table, PatientKeys):
    video: Path | None = None
    detectors: tuple[Path, ...] = ()
    calibrated: bool = True  # False is a new box, which has no calibration
    checked: bool = True  # False is a cart that has not passed a dye check today
    model: Path | None = None  # the demo's model if None
    sample: Literal["tissue", "dye"] = "tissue"  # a scan of context "standard" is always of the dye
    dye_ns: tuple[Annotated[float, Field(ge=0.1, le=30)], ...] = Field(
        default=(STANDARD_NS,), min_length=1, max_length=MAX_CHANNELS
    )
    blood: tuple[Blood, ...] = Field(default=(), max_length=16)
    steel: tuple[Steel, ...] = Field(default=(), max_length=16)
    replay: Replay | None = None
    measured: Path | None = None  # a points table, played in place of the patient and the sweep
    cut: tuple[Cut, ...] = Field(default=(), max_length=16)
    sweep: Literal["hand", "spiral"] = "hand"
    sweep_s: float = Field(default=30.0, gt=0)  # for the probe to cover the cavity once
    path: tuple[Waypoint, ...] = Field(default=(), max_length=10_000)  # in place of that sweep
    distance_mm: float = Field(default=WORKING_DISTANCE_MM, ge=0, le=200)
    shot_rate_hz: float = Field(default=480.0, ge=50, le=2000)
    camera: bool = True
    beam: Literal["smooth", "broken"] = "smooth"  # wet, lumpy tissue breaks it into glints
    look_alike: tuple[LookAlike, ...] = Field(default=(), max_length=16)
    camera_distance: float = Field(default=1.0, ge=NEAREST_CAMERA, le=FURTHEST_CAMERA)  # over the usual
    camera_move: tuple[CameraMove, ...] = Field(default=(), max_length=100)
    withdrawal: tuple[Withdrawal, ...] = Field(default=(), max_length=100)
    box_video_delay_s: float = Field(default=0.1, ge=0, le=0.5)
    motion: float = Field(default=1.0, ge=0, le=3)  # of the generated cavity; 0 holds it still
    host_video_delay_s: float = Field(default=0.06, ge=0, le=0.5)
    stereo: bool = False  # the host's video has both eyes, side by side; the box taps the left
    host_crop: tuple[float, float, float, float] = (0, 0, 1, 1)  # within the box's; left > right is a mirror
    clock_drift_ppm: float = Field(default=0.0, ge=-1000, le=1000)
    controller_speed: float = Field(default=1.0, ge=1, le=50)  # 1 is as slow as the real laser controllers
    digitizer: DigitizerKeys = DigitizerKeys()
    aiming_laser: CoboltUnit = CoboltUnit()
    port: int = Field(default=0, ge=0, le=65535)  # on loopback; 0 is any that is free
    fault: tuple[Fault, ...] = Field(default=(), max_length=10_000)
    limits: LimitsConfig = LimitsConfig()
    acquisition: AcquisitionConfig = AcquisitionConfig()
    check: CheckConfig = CheckConfig(dye_ns=[STANDARD_NS])
    firmware: tuple[str, ...] = ()  # a command to run in place of this installation's flimcartd
    usb: UsbConfig | None = None  # also be a real USB gadget, where the machine can
    sent_log: Path | None = None  # gets `cable.digest` of each frame as it left the box

    @property
    def inputs(self) -> list[Path | None]:
        """The files that it reads."""
        replayed = [self.replay.scan, self.replay.background] if self.replay else []
        return [self.video, self.model, self.measured, *self.detectors, *replayed]

    @field_validator("dye_ns", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return [value] if isinstance(value, int | float) else value

    @field_validator("host_crop")
    @classmethod
    def _a_crop(cls, edges: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
        try:
            checked_crop(edges)
        except FlimcartError as error:
            raise ValueError(f"is wrong: {error}") from error
        return edges

    @field_validator("path")
    @classmethod
    def _in_order(cls, path: tuple[Waypoint, ...]) -> tuple[Waypoint, ...]:
        if any(late.at_s <= early.at_s for early, late in pairwise(path)):
            raise ValueError("needs a rising at_s")
        return path

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.replay and not self.detectors:
            raise ValueError("[replay] needs the `detectors` that took the scan")
        if self.replay and self.digitizer != DigitizerKeys():
            raise ValueError("[replay] has its scan's own digitizer, so it takes no [digitizer]")
        if self.measured and (self.replay or self.path or self.cut):
            raise ValueError(
                "`measured` has its own tissue and path, so it takes no [replay], path or [[cut]]"
            )
        return self


def load_scenario(path: Path | None, **overrides: object) -> Scenario:
    """The scenario in a TOML file, or the default one, with any `overrides` that are not None.

    The file's own paths are relative to it. Raises InputError, naming the key that is wrong.
    """
    tables = read_toml(path) if path else {}
    try:
        for key in _NOT_IN_FILES:
            if key in tables:
                raise InputError(f"{key} is not a setting here")
        if path:
            _resolve(tables, ("video", "model", "measured", "detectors"), path.parent)
            _resolve(tables.get("replay"), ("scan", "background"), path.parent)
        given = {key: value for key, value in overrides.items() if value is not None}
        return check_table(Scenario, tables | given)
    except InputError as error:
        raise InputError(f"{path}: {error}" if path else str(error)) from None


def _resolve(table: Any, keys: tuple[str, ...], folder: Path) -> None:
    """Make the paths under these keys relative to `folder`, in place."""

    def resolved(value: object) -> object:
        if isinstance(value, list):
            return [resolved(each) for each in value]
        return folder / Path(value).expanduser() if isinstance(value, str) else value

    if isinstance(table, dict):
        table.update({key: resolved(table[key]) for key in keys if key in table})
