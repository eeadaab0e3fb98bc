"""What a layer of blood does to the light of the tissue under it."""

import numpy as np

from flimcart_kernel.arrays import Floats

# Haemoglobin's absorption in each channel, with the way in at 355 nm, from Prahl's table.
_ABSORPTION_PER_MM = np.array([147, 73, 76])
_GLOW, _GLOW_NS = 0.002, 2.0  # its own faint fluorescence; an assumption


def under_blood(lifetimes_ns: Floats, brightness: Floats, depth_mm: Floats) -> tuple[Floats, Floats]:
    """The lifetimes and brightness, each (..., 3), that reach the probe."""
    passed = np.exp(-_ABSORPTION_PER_MM * depth_mm[..., None])
    through, glow = brightness * passed, _GLOW * (1 - passed)
    return (through * lifetimes_ns + glow * _GLOW_NS) / (through + glow), through + glow
