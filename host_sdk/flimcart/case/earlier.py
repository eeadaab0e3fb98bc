"""What has become of the regions of a case's earlier scans.

A region is settled when later scans have found nothing at nearly all of it (`rescans.py`). Three kinds can
never be rescanned: one of the surface that has been cut out, one on a specimen, and one whose site the
tracker no longer recognises. Such a region stops counting when the operator says that all of it was cut out,
and a scan of the cavity has been assessed in its place.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cache
from typing import NamedTuple

from flimcart.case.ground.footprint import Footprint
from flimcart.case.judging import Judged
from flimcart.case.region import Region
from flimcart.case.rescans import SETTLED_SHARE, Followed
from flimcart_protocol.messages import Context


class RegionState(StrEnum):
    """What later scans say of a region."""

    STILL_SUSPICIOUS = auto()
    NOTHING_FOUND = auto()
    NOT_RESCANNED = auto()
    CUT_OUT = auto()


class JudgedScan(NamedTuple):
    """One of a case's scans, with its finding."""

    number: int
    judged: Judged
    context: Context = "cavity"
    cut_out: frozenset[int] = frozenset()  # as in `ScanMap`

    @property
    def in_patient(self) -> bool:
        return is_in_patient(self.context)


@dataclass(frozen=True, eq=False, kw_only=True)
class EarlierRegion:
    """A region, or a doubtful place, of a scan before the latest.

    Attributes:
        scan, context: the number and the context of the scan that found it.
        doubtful: whether it was only a doubtful place.
        rescanned_share: of its area, by all later scans together.
        by_scan: the last scan that had a say.
        continued: whether a later region lies on it, and now stands for it.
        too_thinly: whether the last scan over it could have missed a region so small.
        site_lost: whether the cavity was last assessed on tissue that was not recognised as this region's.
        cut_out: whether the operator has said that all of it was cut out.
    """

    scan: int
    region: Region
    doubtful: bool
    state: RegionState
    rescanned_share: float
    by_scan: int | None
    continued: bool
    context: Context = "cavity"
    too_thinly: bool = False
    site_lost: bool = False
    cut_out: bool = False

    @property
    def is_open(self) -> bool:
        """Whether it still counts against the case."""
        return self.state not in (RegionState.NOTHING_FOUND, RegionState.CUT_OUT)

    @property
    def name(self) -> str:
        """Its name in a sentence, such as "region 1 of scan 2"."""
        what = "a doubtful place" if self.doubtful else f"region {self.region.number}"
        return f"{what} of scan {self.scan}"

    @property
    def words(self) -> str:
        """Its state, as a surgeon would say it."""
        if self.state == RegionState.NOTHING_FOUND:
            return "rescanned, nothing found"
        if self.state == RegionState.CUT_OUT:
            return "on the specimen" if self.context == "specimen" else "cut out"
        if self.cut_out and self.context != "cavity":
            return "cut out, and the cavity is not assessed"
        if self.context == "specimen":
            return "on the specimen, and not noted as all cut out"
        if self.site_lost:
            return "on tissue that is no longer recognised, and not noted as cut out"
        if self.state == RegionState.STILL_SUSPICIOUS:
            return "still doubtful" if self.doubtful and not self.continued else "still suspicious"
        if self.too_thinly:
            return "rescanned too thinly for its size"
        tenths = int(10 * self.rescanned_share)
        words = f"only {10 * tenths}% rescanned" if tenths else "not rescanned"
        return f"{words}, and not noted as cut out" if self.context == "surface" else words


class _Entry(NamedTuple):
    scan: JudgedScan  # that found it
    doubtful: bool
    followed: Followed


@dataclass(frozen=True, eq=False)
class Ledger:
    """Some scans in order, with what those after each have said of its regions.

    It never changes, so any thread may use it. A case keeps the ledger of all but its latest scan, so that
    each new finding of that scan costs one say for each region, however many scans there have been.
    """

    scans: tuple[JudgedScan, ...] = ()
    entries: tuple[_Entry, ...] = ()

    def after(self, scan: JudgedScan) -> "Ledger":
        """The ledger with one more scan."""
        entries = list(self._heard_by(scan))
        for regions, doubtful in ((scan.judged.regions, False), (scan.judged.doubtful, True)):
            for region in regions:
                entries.append(_Entry(scan, doubtful, Followed.of(region, scan.judged, doubtful=doubtful)))
        return Ledger((*self.scans, scan), tuple(entries))

    def regions_at(self, latest: JudgedScan) -> tuple[EarlierRegion, ...]:
        """The ledger's regions and doubtful places, as this scan after them leaves them."""
        cavity = self.last_assessed_cavity(latest)
        return tuple(_earlier_region(entry, cavity) for entry in self._heard_by(latest))

    def last_assessed_cavity(self, latest: JudgedScan) -> JudgedScan | None:
        """The last scan of the cavity that had a say, among the ledger's and this one."""
        newest_first = (latest, *reversed(self.scans))
        return next(
            (scan for scan in newest_first if scan.context == "cavity" and scan.judged.has_a_say), None
        )

    def _heard_by(self, scan: JudgedScan) -> Iterator[_Entry]:
        @cache
        def footprint_on(site: int) -> Footprint:
            return Footprint(scan.judged.finding, scan.judged.pieces_on(site))

        for entry in self.entries:
            # A specimen looks like the tissue that it came from, and says nothing of what is left there.
            if scan.judged.has_a_say and scan.in_patient == entry.scan.in_patient:
                footprint = footprint_on(entry.followed.region.site)
                yield entry._replace(followed=entry.followed.after(scan.number, scan.judged, footprint))
            else:
                yield entry


def is_in_patient(context: Context) -> bool:
    """Whether a scan of this context is of the patient, and not of a specimen or a dye."""
    return context in ("surface", "cavity")


def _earlier_region(entry: _Entry, cavity: JudgedScan | None) -> EarlierRegion:
    """`cavity` is the case's last assessed scan of the cavity."""
    scan, doubtful, followed = entry
    region = followed.region
    share = float(followed.rescanned.mean())
    continued = bool(followed.suspicious.any())
    if continued or followed.doubtful.any():
        state = RegionState.STILL_SUSPICIOUS
    elif share >= SETTLED_SHARE:
        state = RegionState.NOTHING_FOUND
    else:
        state = RegionState.NOT_RESCANNED

    cavity_since = cavity if cavity and cavity.number > scan.number else None
    site_lost = False
    if scan.context == "cavity":
        site_lost = cavity_since is not None and not cavity_since.judged.pieces_on(region.site)
        is_answered_for = site_lost
    elif scan.context == "specimen":
        is_answered_for = cavity is not None  # a specimen may wait on the table while its cavity is scanned
    else:
        is_answered_for = cavity_since is not None
    cut_out = region.number in scan.cut_out
    if cut_out and is_answered_for and state != RegionState.NOTHING_FOUND:
        state = RegionState.CUT_OUT
    return EarlierRegion(
        scan=scan.number,
        region=region,
        doubtful=doubtful,
        state=state,
        rescanned_share=share,
        by_scan=followed.by_scan,
        continued=continued,
        context=scan.context,
        too_thinly=followed.too_thinly,
        site_lost=site_lost,
        cut_out=cut_out,
    )
