"""Cases made straight from points at known places, with no cart and no video."""

import dataclasses

import numpy as np

import flimcart
from flimcart.case.ground.cavity import Cavity
from flimcart.case.ground.scale import Scale
from flimcart.case.point_rows import make_row
from flimcart.tracking.anchors import Anchors, piece_number
from flimcart.tracking.tissue_view import TissueView
from support.host.scripted_host import SCAN, partly

WHOLE = (300, 200, 800, 520)  # left, top, right and bottom
PATCH = (450, 360, 55)  # x, y and radius


def circle(x, y, radius, corners=40):
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])


def sweep(box, patches=(), blood=(), piece=1, spacing=(6.0, 8.0)):
    """Rows of points over a box, `spacing` apart across and down, with cancer and blood in circles."""
    left, top, right, bottom = box
    x, y = np.meshgrid(np.arange(left, right, spacing[0]), np.arange(top, bottom, spacing[1]))
    xy = np.column_stack([x.ravel(), y.ravel()])
    rows = np.repeat(make_row(Anchors([(0, 0)], piece), -0.6, (4.3, 4.0, 3.7), (4, 4, 2)), len(xy))
    rows["xy"] = xy
    rows["score"] += np.random.default_rng(len(xy)).normal(0, 0.35, len(xy))
    for x, y, radius in patches:
        inside = np.hypot(*(xy - (x, y)).T) < radius
        rows["score"][inside] += 2.2
        rows["lifetimes_ns"][inside, 0] = 3.0
        rows["intensities"][inside, 0] = 2.0
    for x, y, radius in blood:
        inside = np.hypot(*(xy - (x, y)).T) < radius
        rows["score"][inside] = np.nan
        rows["blood"][inside] = True
    return rows


class ScannedCase(flimcart.Case):
    missed = 0  # how many scans the cart makes unseen before the next

    def scan(self, box=WHOLE, patches=(), blood=(), site=0, end="stopped", context="cavity", **keys):
        """Returns the case's finding after it. `keys` are those of `sweep`."""
        number = self.missed + (self.current.number if self.current else 0) + 1
        self.missed = 0
        scan, status = dataclasses.replace(SCAN, number=number, context=context), partly(flimcart.Status)
        self.follow_scan(scan, status)
        self.current.tissue.add(sweep(box, patches, blood, piece_number(site, number - 1), **keys))
        self.follow_scan(dataclasses.replace(scan, end=end), status)
        self.restate()
        return self.finding()

    def outline(self, corners):
        self.cavity = Cavity.inside(Anchors(corners, 1))
        self.restate()

    def scale(self, mm_per_unit):
        self.set_scale(0, Scale(np.zeros((1, 2)), np.array([mm_per_unit]), "host"))
        self.restate()


class StillView(TissueView):
    """Still tissue that is all of one piece."""

    def sheets(self):
        return [sheet._replace(piece=1) for sheet in super().sheets()]

    def tissue_at(self, xy_px):
        return Anchors(super().tissue_at(xy_px), 1)
