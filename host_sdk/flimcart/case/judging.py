"""Puts one map's points before the rule for findings. It changes nothing, so any thread may run it."""

from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np

from flimcart.case.ground.cavity import Cavity
from flimcart.case.ground.edges import Edges, unassessed_edges
from flimcart.case.ground.scale import Scale
from flimcart.case.point_rows import Rows, channels_of, is_placed
from flimcart.case.region import Region
from flimcart.tracking.anchors import site_of
from flimcart.tracking.tissue_view import Positions
from flimcart_findings import Cause, Finding, Points, Rule, find

_SCALE_SAMPLES = 64  # of a scan's places, whose median scale is the scan's


@dataclass(frozen=True)
class Terms:
    """All that a map's finding depends on, besides its points."""

    rule: Rule = field(default_factory=lambda: Rule.of_model(None, None))
    cavity: Cavity | None = None
    scales: dict[int, Scale] = field(default_factory=dict)  # by site
    is_over: bool = False  # the scan has ended, or will not be heard of again
    cut_short: bool = False
    lost_points: int = 0  # measured, but not among the rows
    no_calls: str | None = None  # why the cart gave none


@dataclass(frozen=True, eq=False)
class Judged:
    """A finding, and what it was worked out from."""

    finding: Finding
    rows: Rows  # those that it took in
    terms: Terms
    cavity: dict[int, Positions] | None  # the outline that applied, by piece
    edges: Edges

    @classmethod
    def of(cls, finding: Finding, rows: Rows, terms: Terms) -> "Judged":
        """For a finding that was made of these rows on these terms, and whose regions are the case's kind."""
        cavity = _cavity_by_piece(terms.cavity, _pieces_of(rows))
        return cls(finding, rows, terms, cavity, unassessed_edges(finding))

    @property
    def points(self) -> int:
        """How many of the map's rows it took in."""
        return len(self.rows)

    @property
    def regions(self) -> tuple[Region, ...]:
        return cast(tuple[Region, ...], self.finding.regions)

    @property
    def doubtful(self) -> tuple[Region, ...]:
        return cast(tuple[Region, ...], self.finding.doubtful)

    @property
    def has_a_say(self) -> bool:
        """Whether it was assessed, or only took in little of the cavity, as the rescan of a cut does."""
        return self.finding.cause in (None, Cause.PART_OF_CAVITY)

    def pieces_on(self, site: int) -> list[int]:
        """The pieces of that site on which it assessed any tissue."""
        return sorted({area.piece for area in self.finding.assessed if site_of(area.piece) == site})


def judge(rows: Rows, terms: Terms) -> Judged:
    """Search a map's rows. The regions that it finds have no numbers yet."""
    pieces = _pieces_of(rows)
    cavity = _cavity_by_piece(terms.cavity, pieces)
    finding = find(
        _points_of(rows),
        terms.rule,
        mm_per_px=_mm_per_unit(rows, pieces[0], terms.scales) if pieces else None,
        cavity=cavity,
        cut_short=terms.cut_short,
        lost_points=terms.lost_points,
    )
    if finding.cause == Cause.NO_CALLS and terms.no_calls:
        finding = replace(finding, reason=as_sentence(terms.no_calls))
    regions = tuple(Region.of(found, terms.scales) for found in finding.regions)
    doubtful = tuple(Region.of(found, terms.scales) for found in finding.doubtful)
    finding = replace(finding, regions=regions, doubtful=doubtful)
    return Judged(finding, rows, terms, cavity, unassessed_edges(finding))


def as_sentence(words: str) -> str:
    """The words with a capital and a full stop."""
    return f"{words[0].upper()}{words[1:].rstrip('.')}."


def _points_of(rows: Rows) -> Points:
    channels = channels_of(rows)

    def columns(name: str, count: int) -> Positions:
        """A field's first columns, each in one stretch of memory: the rows' own layout is slow to read."""
        return np.array(rows[name][:, :count], order="F")

    intensities = columns("intensities", channels)
    snr_db = columns("snr_db", channels)
    return Points(
        xy_px=np.ascontiguousarray(rows["xy"]),
        scores=np.ascontiguousarray(rows["score"]),
        lifetimes_ns=columns("lifetimes_ns", channels),
        intensities=intensities if np.isfinite(intensities).any() else None,
        snr_db=snr_db if np.isfinite(snr_db).any() else None,
        blood=np.ascontiguousarray(rows["blood"]),
        pieces=np.ascontiguousarray(rows["piece"]),
    )


def _pieces_of(rows: Rows) -> list[int]:
    """The pieces of tissue that the rows lie on, the one with the most first."""
    pieces, counts = np.unique(rows["piece"][is_placed(rows)], return_counts=True)
    return [int(piece) for piece in pieces[np.argsort(-counts, kind="stable")]]


def _mm_per_unit(rows: Rows, piece: int, scales: dict[int, Scale]) -> float | None:
    """The usual scale under the rows of one piece, if its site has a scale."""
    scale = scales.get(site_of(piece))
    if scale is None:
        return None
    on_piece = np.flatnonzero(is_placed(rows) & (rows["piece"] == piece))
    sample = on_piece[:: len(on_piece) // _SCALE_SAMPLES + 1]
    return float(np.median(scale.at(rows["xy"][sample])))


def _cavity_by_piece(cavity: Cavity | None, pieces: list[int]) -> dict[int, Positions] | None:
    """The outline goes with the largest piece of its site. A scan of some other site is not of the cavity."""
    for piece in pieces:
        if cavity and cavity.site == site_of(piece):
            return {piece: np.asarray(cavity.outline)}
    return None
