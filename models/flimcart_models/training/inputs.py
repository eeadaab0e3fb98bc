"""What a model reads of a point: its reduced features, and perhaps the channels' shares of the light."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.planes import Planes
from flimcart_kernel.calls.tissues import Shares
from flimcart_models.patients import LabelledScan


class Spread(NamedTuple):
    mean: Floats
    covariance: Floats


@dataclass(frozen=True, eq=False)
class Inputs:
    reduction: Floats  # [feature, component]
    shares: Floats | None = None  # [channel, share], on log₂ intensities

    def with_shares(self, channels: int, chosen: Sequence[int]) -> "Inputs":
        """Each chosen channel's light, over that of the second of them."""
        each = np.eye(channels)[:, list(chosen)]
        return Inputs(self.reduction, np.delete(each, 1, axis=1) - each[:, 1:2])

    def of(self, scan: LabelledScan) -> Floats:
        """[point, input]. A share is NaN where it was not measured."""
        reduced = scan.features_ns @ self.reduction
        if self.shares is None:
            return reduced
        read = self.shares.any(axis=1)
        bits = np.full((len(reduced), read.sum()), np.nan)
        if scan.light is not None:
            np.log2(scan.light[:, read], out=bits, where=scan.light[:, read] > 0)
        return np.hstack([reduced, bits @ self.shares[read]])

    def into(self, space: Planes, healthy: Spread) -> tuple[Planes, Shares | None]:
        """The kernel's maps into a `space` of these inputs."""
        count = self.reduction.shape[1]
        on_features = space.weights[:, :count]
        on_shares = space.weights[:, count:]
        reduction = Planes(on_features @ self.reduction.T, space.offsets)
        if self.shares is None:
            return reduction, None
        # With no intensities, the shares are those that healthy tissue has with the same features.
        slopes = np.linalg.solve(healthy.covariance[:count, :count], healthy.covariance[:count, count:]).T
        intercepts = healthy.mean[count:] - slopes @ healthy.mean[:count]
        without_light = Planes(
            (on_features + on_shares @ slopes) @ self.reduction.T, space.offsets + on_shares @ intercepts
        )
        return reduction, Shares(Planes(on_shares @ self.shares.T, np.zeros(len(on_shares))), without_light)
