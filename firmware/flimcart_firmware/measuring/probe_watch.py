"""Notices that the probe is no longer the one that the background was taken with."""

from flimcart_firmware.measuring.acquisition import RawPoint
from flimcart_kernel import PointStatus, Probe, Sampling
from flimcart_kernel.instrument.probe import ProbeEdges, describe_change

_EVERY = 16  # points, while all is well: a probe cannot be changed without a gap in the light
_CONVINCING = 8  # points in a row
_AGREEING_NS = 1.0


class ProbeWatch:
    """`change` says what is different, once enough points agree on it."""

    def __init__(self, probe: Probe, sampling: Sampling) -> None:
        self.change: str | None = None
        self._edges, self._volts_per_count = ProbeEdges(probe, sampling), sampling.volts_per_count
        self._trusted = 0  # points, until the next look
        self._changes_ns: list[float] = []

    def doubts(self, point: RawPoint, status: PointStatus) -> bool:
        """`status` is the kernel's."""
        if self.change:
            return True
        if status in (PointStatus.SATURATED, PointStatus.INTERFERENCE):  # its edges are out of shape
            self._trusted = 0
            return False
        good = status in (PointStatus.OK, PointStatus.BLOOD)
        if self._trusted > 0:
            self._trusted = self._trusted - 1 if good else 0
            if good:
                return False
        change_ns = self._edges.change_ns(point.counts.mean(axis=1) * self._volts_per_count)
        if change_ns is None:
            self._changes_ns, self._trusted = [], _EVERY * good
            return False
        self._changes_ns = [each for each in self._changes_ns if abs(each - change_ns) < _AGREEING_NS]
        self._changes_ns.append(change_ns)
        if len(self._changes_ns) == _CONVINCING:
            self.change = describe_change(sum(self._changes_ns) / _CONVINCING)
        return good or self.change is not None  # the kernel's own reason stands until then
