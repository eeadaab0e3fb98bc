"""Notices that the probe is no longer the one that the background was taken with."""

from flimcart_firmware.measuring.shots.acquisition import RawPoint
from flimcart_kernel import SHOTS_PER_POINT, PointStatus, Probe, Sampling
from flimcart_kernel.instrument.probe import ProbeEdges, describe_change

_GOOD = (PointStatus.OK, PointStatus.BLOOD)
_OUT_OF_SHAPE = (PointStatus.SATURATED, PointStatus.INTERFERENCE)
_GAP = 8  # bad points in a row. Changing a probe takes far longer, so the next good point is looked at
_EVERY = 60  # points, otherwise
_CONVINCING = 8  # points in a row
_AGREEING_NS = 1.0


class ProbeWatch:
    """`change` says what is different, once enough points agree on it."""

    def __init__(self, probe: Probe, sampling: Sampling) -> None:
        self.change: str | None = None
        self._edges = ProbeEdges(probe, sampling)
        self._volts_per_count = sampling.volts_per_count
        self._trusted = 0  # points, until the next look
        self._gap = 0  # bad points in a row
        self._changes_ns: list[float] = []

    def doubts(self, point: RawPoint, status: PointStatus) -> bool:
        """Whether this point, to which the kernel gave `status`, may be another probe's."""
        if self.change:
            return True
        self._trusted -= 1
        if status in _GOOD:
            self._gap = 0
            return self._trusted <= 0 and self._looks_changed(point, trust=_EVERY)
        self._gap += 1
        if self._gap == _GAP:
            self._trusted = 0
        # Looking costs more than the kernel does, so a point with no call is looked at only now and then.
        is_due = bool(self._changes_ns) or self._gap % _EVERY == _GAP
        if is_due and self._trusted <= 0 and status not in _OUT_OF_SHAPE:
            self._looks_changed(point, trust=0)
        return self.change is not None  # the kernel's own reason stands until then

    def _looks_changed(self, point: RawPoint, trust: int) -> bool:
        """Compare the point with the background. If they agree, the next `trust` points are not looked at."""
        means_v = point.counts.sum(axis=1) * (self._volts_per_count / SHOTS_PER_POINT)
        change_ns = self._edges.change_ns(means_v)
        if change_ns is None:
            self._changes_ns = []
            self._trusted = trust
            return False
        self._changes_ns = [each for each in self._changes_ns if abs(each - change_ns) < _AGREEING_NS]
        self._changes_ns.append(change_ns)
        if len(self._changes_ns) == _CONVINCING:
            self.change = describe_change(sum(self._changes_ns) / _CONVINCING)
        return True
