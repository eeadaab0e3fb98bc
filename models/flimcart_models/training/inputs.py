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
    """A point's inputs are its features times `reduction`, and then its log₂ intensities times `shares`."""

    reduction: Floats  # [feature, component]
    shares: Floats | None = None  # [channel, share]

    def with_shares(self, channels: int, chosen: Sequence[int]) -> "Inputs":
        """Adds the light of each of the `chosen` channels, over that of the second of them."""
        selectors = np.eye(channels)[:, list(chosen)]
        second = selectors[:, 1:2]
        return Inputs(self.reduction, np.delete(selectors, 1, axis=1) - second)

    def of(self, scan: LabelledScan) -> Floats:
        """The scan's [point, input]. A share is NaN where it was not measured."""
        reduced = scan.features_ns @ self.reduction
        if self.shares is None:
            return reduced
        is_read = self.shares.any(axis=1)
        bits = np.full((len(reduced), is_read.sum()), np.nan)
        if scan.light is not None:
            light = scan.light[:, is_read]
            np.log2(light, out=bits, where=light > 0)
        return np.hstack([reduced, bits @ self.shares[is_read]])

    def kernel_maps(self, space: Planes, healthy: Spread) -> tuple[Planes, Shares | None]:
        """Splits a map from these inputs into the kernel's maps: from the features, and from the light.

        `healthy` is the spread of healthy tissue's inputs, which stands in for light that was not measured.
        """
        components = self.reduction.shape[1]
        on_components = space.weights[:, :components]
        on_shares = space.weights[:, components:]
        reduction = Planes(on_components @ self.reduction.T, space.offsets)
        if self.shares is None:
            return reduction, None
        of_light = Planes(on_shares @ self.shares.T, np.zeros(len(on_shares)))
        # With no intensities, the shares are those that healthy tissue has with the same features.
        covariance = healthy.covariance[:components]
        slopes = np.linalg.solve(covariance[:, :components], covariance[:, components:]).T
        intercepts = healthy.mean[components:] - slopes @ healthy.mean[:components]
        without_light = Planes(
            (on_components + on_shares @ slopes) @ self.reduction.T, space.offsets + on_shares @ intercepts
        )
        return reduction, Shares(of_light, without_light)
