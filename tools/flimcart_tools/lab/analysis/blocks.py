"""What the analysis of any kind of scan gives: its points, a block at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_findings import Finding, Rule
from flimcart_kernel import Calibration, Kernel, Model, PointResults, PointStatus
from flimcart_kernel.arrays import Floats
from flimcart_kernel.results import RAW_POINT
from flimcart_tools.lab.places.placing import Placed

STATUS_NAMES = np.array([each.name.lower() for each in PointStatus], object)  # by the kernel's number

# The statuses that come from the file, and not from the light.
INCOMPLETE = "incomplete"
NAN_SAMPLES = "nan_samples"
LOST = "lost"
NO_SHOTS = "no_raw_shots"

_CHANNEL_FIELDS = [each.name for each in fields(PointResults) if each.name not in ("raw", "score")]


class Shots(NamedTuple):
    """Some points' raw shots, with what it takes to fit them again."""

    kernel: Kernel
    calibration: Calibration
    counts: NDArray[np.int16]  # [point, channel, shot, sample]
    control_v: Floats  # [point, channel]


@dataclass(frozen=True, eq=False)
class AnalyzedBlock:
    """Some successive points."""

    first_point: int
    status: NDArray[Any]  # a `str` for each: "ok", or the reason for no call
    points: PointResults
    shots: tuple[tuple[list[int], Shots], ...] = ()  # each with the block's rows that it holds

    @property
    def rows(self) -> slice:
        """Its place among all the points."""
        return slice(self.first_point, self.first_point + len(self.status))


class Identities(NamedTuple):
    """The columns that say which point, scan and context each row belongs to."""

    numbers: NDArray[np.int64]
    scans: NDArray[np.int64]  # a resumed scan has the number of the one that it carries on
    contexts: NDArray[Any]
    untrusted: NDArray[np.bool_] | None = None  # where the cart could give no calls, if it ever could not
    sites: NDArray[Any] | None = None  # if a recorded scan named one


class Analysis(ABC):
    """A lab scan, a recording or a points table. `scan` is always a number among `Identities.scans`."""

    points: int
    channels: int
    simulated: bool

    @abstractmethod
    def identities(self) -> Identities: ...

    @abstractmethod
    def timed_blocks(self) -> Iterator[tuple[AnalyzedBlock, Floats]]:
        """Every row in order, with its seconds since the first point."""

    @abstractmethod
    def has_places(self) -> bool:
        """Whether the points can be placed. It tracks no video, as `places_px` may have to."""

    @abstractmethod
    def rule(self, scan: int) -> Rule:
        """The findings' rule of the model that made this scan's calls."""

    @abstractmethod
    def caveats(self) -> Iterator[str]:
        """What the user should know, beyond the points' statuses. Complete once the blocks have been read."""

    def placed(self) -> Placed | None:
        """How a lab's files placed the points, which may be slow. None for a recording, or with no places."""
        return None

    def places_px(self) -> Floats | None:
        """[point, xy] on the tissue at 720p, NaN where it is unknown."""
        placed = self.placed()
        return placed.places_px if placed else None

    def mm_per_px(self, scan: int) -> float | None:
        """The scale of this scan's places, if it is known."""
        return None

    def cavity(self, scan: int) -> dict[int, NDArray[np.float64]] | None:
        """The operator's outline of the cavity by piece of tissue, if there is one."""
        return None

    def is_cut_short(self, scan: int) -> bool:
        """Whether a fault ended this scan, or its file breaks off."""
        return False

    def recorded_finding(self, scan: int) -> Finding | None:
        """The finding that the surgeon was shown, if the points are still as they were then."""
        return None

    def disagreement(self) -> str | None:
        """Once the blocks have been read: how they differ from a box's results, where they should not."""
        return None


class WaveformAnalysis(Analysis):
    """A scan that has its raw shots."""

    @abstractmethod
    def one_point(self, point: int) -> Shots:
        """Raises `InputError` if that point's shots were not saved."""


def rule_in(model: Model | None) -> Rule:
    """The rule for findings that a model holds, or else one that goes by scores alone."""
    return Rule.of_model(model.finding_rule, model.region_threshold) if model else Rule.of_model(None)


def no_points(count: int, channels: int, *, with_raw: bool = True) -> PointResults:
    """Rows to fill in. Without `with_raw`, the kernel's own integers are read-only and take no memory."""
    unmeasured = np.zeros((), RAW_POINT)
    unmeasured["status"] = PointStatus.WEAK  # any but OK, so that a row that stays empty has no features
    raw = np.broadcast_to(unmeasured, count)
    by_channel = {name: np.full((count, channels), np.nan) for name in _CHANNEL_FIELDS}
    return PointResults(raw=raw.copy() if with_raw else raw, score=np.full(count, np.nan), **by_channel)


def rows_by_scan(scans: NDArray[np.int64]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each scan's number and its rows, both in rising order."""
    if not len(scans):
        return
    order = np.argsort(scans, kind="stable")
    starts = np.flatnonzero(np.diff(scans[order])) + 1
    for rows in np.split(order, starts):
        yield int(scans[rows[0]]), rows
