"""What a layer of blood does to the light of the tissue under it."""

import numpy as np

from flimcart_kernel.arrays import Floats

# Haemoglobin's absorption in each channel, with the way in at 355 nm, from Prahl's table.
_ABSORPTION_PER_MM = np.array([147, 73, 76])
# Blood's own faint fluorescence, which is an assumption.
_GLOW = 0.002
_GLOW_NS = 2.0


def under_blood(lifetimes_ns: Floats, brightness: Floats, depth_mm: Floats) -> tuple[Floats, Floats]:
    """The lifetimes and brightness, each (..., 3), that reach the probe."""
    passed = np.exp(-_ABSORPTION_PER_MM * depth_mm[..., None])
    from_tissue = brightness * passed
    glow = _GLOW * (1 - passed)
    total = from_tissue + glow
    return (from_tissue * lifetimes_ns + glow * _GLOW_NS) / total, total
