"""A region as the case keeps it: numbered, on a named piece of tissue, and with its size in millimetres."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import flimcart_findings
from flimcart.case.ground.scale import Scale
from flimcart.case.ground.shapes import even_path
from flimcart.tracking.anchors import Anchor, Anchors, as_anchors, site_of
from flimcart.tracking.tissue_view import Positions, TissueView


@dataclass(frozen=True, eq=False)
class OnScreen:
    """Where a region is in one frame, in that frame's pixels. It may run past the frame's edge."""

    centre_px: tuple[float, float]
    outline_px: Positions  # (n, 2); NaN for a part that is far out of view
    diameter_px: float
    approximate: bool  # most of its tissue is hidden or gone, so it lies where the tissue around it puts it


@dataclass(frozen=True, eq=False, kw_only=True)
class Region(flimcart_findings.Region):
    """A suspicious region, or a doubtful place.

    `centre`, `outline` and `diameter` are in tissue coordinates, on the piece of tissue numbered `piece`:
    `TissueTracker.locate` takes the first two. `number` is a region's label on the picture, and 0 for a
    doubtful place. It changes only as the scan ends, to close any gap that passing regions have left.
    `diameter_mm` is None with no scale. `on_screen` is given by `LiveCase.finding` and `LiveCase.regions`,
    while the region is in view.
    """

    centre: Anchor
    number: int = 0
    diameter_mm: float | None = None
    on_screen: OnScreen | None = None

    @classmethod
    def of(cls, found: flimcart_findings.Region, scales: Mapping[int, Scale]) -> Self:
        """The rule's region as the case keeps it, with no number yet. `scales` is by site."""
        scale = scales.get(site_of(found.piece))
        values: dict[str, Any] = {field.name: getattr(found, field.name) for field in fields(found)}
        values["centre"] = Anchor(*found.centre, found.piece)
        values["outline"] = Anchors(found.outline, found.piece)
        values["diameter_mm"] = found.diameter * float(scale.at(found.centre)[0]) if scale else None
        return cls(**values)

    @property
    def site(self) -> int:
        """The site that it lies on. Regions of one site share their tissue coordinates, from scan to scan."""
        return site_of(self.piece)

    @cached_property
    def path(self) -> Anchors:
        """The outline in even steps, back to its start."""
        path, _ = even_path(self.outline)
        return Anchors(path, self.piece)

    @cached_property
    def path_is_open(self) -> NDArray[np.bool_]:
        """For each place of `path`, whether the scan left the region open there."""
        _, edges = even_path(self.outline)
        return np.asarray(self.open_edges, bool)[edges]

    def seen_in(self, view: TissueView | None) -> Self:
        """The same region, with its place in this view."""
        if view is None:
            return self
        centre = as_anchors(self.centre)
        x, y = view.pixels_of(centre, hidden=True)[0].tolist()
        if not np.isfinite(x):
            return self
        zoom = float(np.nanmedian(view.zoom_at(as_anchors([centre, self.path]))))
        hidden_share = np.isnan(view.pixels_of(self.path)[:, 0]).mean()
        on_screen = OnScreen(
            centre_px=(x, y),
            outline_px=view.pixels_of(self.outline, hidden=True),
            diameter_px=self.diameter * zoom,
            approximate=bool(hidden_share > 0.5),
        )
        return replace(self, on_screen=on_screen)
