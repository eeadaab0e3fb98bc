"""A case at one moment. Nothing in it ever changes, so any thread may read it, and keep it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from flimcart.case.case_finding import CaseFinding
from flimcart.case.ground.cavity import Cavity
from flimcart.case.ground.scale import Scale
from flimcart.case.judging import Judged
from flimcart.case.point_rows import Rows
from flimcart.case.scan_map import Mark
from flimcart.case.tissue_map import TissueMap
from flimcart.tracking.anchors import Anchors


@dataclass(frozen=True, eq=False)
class CaseSnapshot:
    """All that is shown of a case. While a scan runs, `finding` lags behind its `rows`."""

    finding: CaseFinding
    rows: Rows  # the latest scan's points
    judged: Judged  # that scan's own finding
    map_key: object  # the same for all snapshots of one map
    marks: tuple[Mark, ...] = ()
    cavity: Cavity | None = None
    scales: Mapping[int, Scale] = field(default_factory=dict)  # by site
    trace: Anchors | None = None  # the cavity's rim so far, while the beam is tracing it

    @classmethod
    def of_map(cls, tissue: TissueMap) -> Self:
        """The snapshot of a map that is in no case."""
        return cls(CaseFinding.of(tissue.known.finding, None), tissue.rows, tissue.known, tissue)
