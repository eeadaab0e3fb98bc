"""Every message on the wire. docs/protocol.md gives their order and meaning.

`device_ns` is the box's monotonic clock and `host_ns` the host's. They never mix.
"""

from dataclasses import dataclass
from typing import Literal, dataclass_transform

import numpy as np
from numpy.typing import NDArray

from flimcart_protocol.codes import Ending, PointStatus, State, Step

Context = Literal["surface", "specimen", "cavity", "standard"]  # the last is a dye, not a patient
Target = Literal["air", "standard"]
Label = Literal["healthy", "cancer"]
FileKind = Literal["model", "calibration"]

SHOTS_PER_POINT = 4
MAX_UPLOAD_BYTES = 16 << 20
CHUNK_BYTES = 32 << 10
MAX_PADDING_BYTES = 4096
MAX_SAMPLE_POINTS = 240
DOSE_WARNING_SHARE = 0.5
INTENSITY_UNIT = "V·ns"  # the area under the decay, as a detector at a gain of 1 would give it


def middle_to_last_shot_ns(shot_rate_hz: float) -> float:
    """From a point's `device_ns`, the middle of its shots, to the last of them. Latency counts from there."""
    return (SHOTS_PER_POINT - 1) / 2 * 1e9 / shot_rate_hz


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Message:
    """Each subclass is a frozen dataclass with keyword-only fields."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


# From the host


class Command(Message):
    """Sent again until the `Reply` with this `request` arrives. The box carries it out once."""

    request: int = 0


class Hello(Command):
    """Asks for control of the cart. Answered by `Welcome`, or by a `Reply` that refuses.

    It begins a new case, unless `case` names one that the box knows. With `numbers_scans`, it takes up any.
    """

    case: str | None = None
    utc_s: float | None = None  # the host's Unix time, since a box may have no calendar of its own
    numbers_scans: bool = False  # the host will say in `StartScan` how far the case's scans have got


class Goodbye(Command):
    """Stops any emission and gives up control."""


class NewCase(Command):
    """Drops the last patient's background and numbers scans from 1 again."""


class CaptureBackground(Command):
    """Fires the lasers with the probe in the air. Answered when the cart is ready to scan."""


class StartScan(Command):
    """Answered when emission begins. With `resume`, it carries on with the case's last scan.

    A box forgets a case's scans when it restarts, so the host says which was the last.
    """

    context: Context  # with `resume`, that of the last scan
    resume: bool = False
    last_number: int = 0
    last_resumes: int | None = None
    site: str | None = None  # one of `Status.sites`; with `resume`, that of the last scan
    last_unknown: bool = False  # the host joined the case, and cannot say whether it has had a scan


class Check(Command):
    """Fires the lasers with the probe on a dye. Answered with the result in `Status.check`."""

    dye_ns: tuple[float, ...] = ()  # one lifetime, one for each channel, or none for the box's own


class Sample(Command):
    """Fires the lasers at fixed gains, with or without a calibration. Answered after its `Waveforms`."""

    target: Target
    control_v: tuple[float, ...]
    points: int


class Stop(Command):
    """Ends a warm-up, background or scan. Never refused. Answered after the scan's last point."""


class ProbeMoved(Command):
    """The operator's word that the probe has left the spot whose UV dose is being counted."""


class ResetFault(Command):
    """Answered when the self-check has passed or failed again."""


class StreamWaveforms(Command):
    """Asks for the raw shots of every n-th point, or of none with 0."""

    every: int


class Upload(Command):
    """One piece of a file, in order. The last piece is answered once the file is checked and in use."""

    kind: FileKind
    total_bytes: int
    offset: int
    data: bytes


class Heartbeat(Message):
    """Echoes a `Token`. `idle_ms` is how long ago the application last asked for points."""

    token: int
    idle_ms: int


class Ping(Message):
    """Up to MAX_PADDING_BYTES of `padding` come back, so that a host can test transfers of any size."""

    host_ns: int
    padding: bytes | None = None


class Fetch(Message):
    """Asks for part of a file that `Status` names by its SHA-256. Ask again if no `Piece` comes."""

    sha256: str
    offset: int
    length: int  # up to CHUNK_BYTES


# From the box


class Piece(Message):
    """`total_bytes` is 0 if the box no longer has that file."""

    sha256: str
    total_bytes: int
    offset: int
    data: bytes


class Token(Message):
    token: int


class Pong(Message):
    host_ns: int
    received_device_ns: int
    sent_device_ns: int
    padding: bytes | None = None


class Fault(Message):
    """`cause` is the first hazard, and `also` those that arose while it was latched. `detail` covers all."""

    cause: str
    detail: str
    device_ns: int
    also: tuple[str, ...] = ()


class DyeCheck(Message):
    """The latest dye check with the calibration in use. Calls need one that `passed` and has not expired."""

    passed: bool
    summary: str  # a sentence for the operator, with the likely cause of a failure
    dye_ns: tuple[float, ...]
    errors_ns: tuple[float, ...]  # of each channel's mean lifetime; NaN where none could be measured
    lowest_gains: tuple[float, ...]
    highest_gains: tuple[float, ...]
    utc_s: float
    expired: bool = False


class Reflection(Message):
    """Takes the place of the tables' own values, for each point that has `reflection_measured`."""

    delay_q8: tuple[int, ...]
    gain_q30: tuple[int, ...]


class Background(Message):
    """What the background capture measured of the probe."""

    pulse_ns: float
    fibre_length_m: float
    control_v: tuple[float, ...]
    shots_sha256: str  # of its raw shots: little-endian int16, [channel, shot, sample]
    tables_sha256: str  # of the kernel's tables, as they are before the reflection is measured
    reflection: Reflection | None = None


class Scan(Message):
    """The latest scan. `end` is None until its last point has been sent, and then the reason."""

    case: str
    number: int
    context: Context
    started_device_ns: int
    points: int
    end: Ending | None
    resumes: int | None = None  # the first scan of the map that this one carries on
    no_calls: str | None = None  # why its points have lifetimes only
    site: str | None = None  # whose healthy tissue the model used for it; None is the general model


class Counters(Message):
    """Totals since the firmware started."""

    shots: int = 0
    shots_unused: int = 0  # left over at the end of an emission, or cut off by a gap
    shots_sampled: int = 0  # in a background, a sample or a dye check
    missed_triggers: int = 0  # pulses that were due while the gate was open, and were not digitised
    overruns: int = 0
    points: int = 0
    frames: int = 0
    frames_dropped: int = 0
    frames_damaged: int = 0  # they arrived, but could not be decoded
    messages_dropped: int = 0  # the host did not read them in time
    damaged_input: int = 0


class Status(Message):
    """Sent four times a second, on each change of state, and inside every `Reply`."""

    device_ns: int
    state: State
    emitting: bool
    fault: Fault | None
    simulated: bool
    case: str
    background: Background | None
    scan: Scan | None
    calibration_sha256: str | None
    model_sha256: str | None
    no_calls: str | None  # why points get lifetimes only
    control_v: tuple[float, ...]
    gains: tuple[float, ...]
    video: bool  # frames are arriving at the tap
    video_delay_ns: int | None
    processing_us_mean: float  # per point, since the last periodic status
    processing_us_max: float
    counters: Counters
    simulated_input: bool = False  # the pulses themselves are, so a simulated model may call them
    last_shot_device_ns: int | None = None  # of the latest pulse that the digitizer saw
    region_threshold: float | None = None  # of a model of format 2
    check: DyeCheck | None = None
    dose_share: float = 0.0  # of the UV limit, on the spot under the beam
    notices: tuple[str, ...] = ()  # what the operator should know or do now
    interrupted_case: str | None = None  # one with a scan, whose host left with no Goodbye and may resume it
    sites: tuple[str, ...] = ()  # the anatomical sites for which the model has healthy tissue of their own
    video_frozen: bool = False  # frames arrive at the tap, but repeat one picture
    video_size: tuple[int, ...] | None = None  # the width and height of the frames at the tap
    finding_rule: str | None = None  # the model's, for `flimcart_findings.Rule.of_model`
    last_stop: int = 0  # the highest `request` of a stop that was obeyed in this session

    @property
    def dose_warning(self) -> bool:
        """Whether to tell the operator to move the probe."""
        return self.emitting and self.dose_share >= DOSE_WARNING_SHARE


class Welcome(Message):
    """The cart describes itself."""

    request: int
    serial: str
    firmware_version: str
    simd: str
    channels: int
    shot_rate_hz: float
    sample_ns: float
    record_samples: int
    volts_per_count: float
    status: Status
    real_laser: bool = True  # it may be, even when the stream is marked simulated
    chain_revision: int = 1  # of the arithmetic from shots to scores
    wavelengths_nm: tuple[float, ...] = ()  # the centre of each channel's band
    intensity_unit: str = INTENSITY_UNIT
    read_only: bool = False  # this is another host's shared stream


class Reply(Message):
    """`error` is None when the command was carried out. Otherwise `detail` gives the facts."""

    request: int
    error: str | None
    detail: str
    status: Status | None
    remedy: Step | None = None  # the command that puts it right, for the host to word as its own


class Measurement(Message):
    """One point: four shots through the kernel. `device_ns` is the middle of the four.

    `status` is "ok", or the reason why the point has no call. Tuples have one value a channel.
    """

    scan: int
    index: int
    device_ns: int
    simulated: bool
    status: PointStatus
    label: Label | None
    score: float | None  # above 0 is cancer
    lifetimes_ns: tuple[float, ...]  # NaN where there is none
    intensities: tuple[float, ...]
    snr_db: tuple[float, ...]
    control_v: tuple[float, ...]
    reflection_measured: bool  # False for a case's first points, which assume the usual reflection
    adaptation: tuple[int, ...] = ()  # all that the score took from earlier points


class Waveforms(Message):
    """The raw shots of one point, as the kernel got them."""

    scan: int
    index: int
    control_v: tuple[float, ...]
    counts: bytes

    @property
    def shots(self) -> NDArray[np.int16]:
        """ADC counts, [channel, shot, sample]."""
        return np.frombuffer(self.counts, "<i2").reshape(len(self.control_v), SHOTS_PER_POINT, -1)


class Beam(Message):
    """The aiming beam in one video frame. `x` and `y` run from 0 to 1 between the frame's edges.

    They are None where no beam was seen. `device_ns` is when the camera saw the scene: the frame's
    arrival less `video_delay_ns`. While that delay is None it is the arrival, and places no point.
    """

    device_ns: int
    video_delay_ns: int | None
    x: float | None
    y: float | None


class Blinks(Message):
    """Every switch of the aiming laser from the start of a blink pattern to `until_device_ns`."""

    edges_device_ns: tuple[int, ...]
    lit: tuple[bool, ...]  # after each edge
    until_device_ns: int


COMMANDS = (
    Hello,
    Goodbye,
    NewCase,
    CaptureBackground,
    StartScan,
    Check,
    Sample,
    Stop,
    ProbeMoved,
    ResetFault,
    StreamWaveforms,
    Upload,
)
FIRING = (CaptureBackground, StartScan, Check, Sample)
STOPPING = (Stop, Goodbye)
REPORTS = (Welcome, Reply, Token, Pong, Piece, Status, Measurement, Waveforms, Beam, Blinks)
