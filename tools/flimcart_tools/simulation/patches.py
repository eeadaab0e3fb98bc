"""The shapes of simulated cancer, and the cuts that remove it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from flimcart_kernel.arrays import Floats

Shape = Literal["round", "strip", "foci"]

_LOBES = np.arange(2, 6)  # how many times each ripple of the edge goes round it
_RIPPLE = 0.25  # its standard deviation in the log of the radius, times that number
_STRIP_ASPECT = 4.0  # its length over its width
_FOCI = 3
_FOCI_APART = 1.3  # radii from their common middle
_REACH = 3.2  # in radii: no shape goes further
_SAMPLES_ACROSS = 96


@dataclass(frozen=True)
class Patch:
    """A patch of cancer, in tissue coordinates. Each cavity gives it an irregular edge."""

    x: float = 0.58
    y: float = 0.46
    radius: float = 0.07  # of a circle of about its area, in frame widths
    contrast: float | None = None  # None is the patient's own
    shape: Shape = "round"


class PatchEdge:
    """One patient's edge for a patch. Places are complex numbers, in patch radii from its middle."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._lobes = rng.normal(0, _RIPPLE / _LOBES) * np.exp(2j * np.pi * rng.random(len(_LOBES)))
        self._heading = np.exp(2j * np.pi * rng.random())

    def depth(self, shape: Shape, places: np.ndarray) -> Floats:
        """About how far inside the edge each place is, in radii. It is negative outside."""
        turned = places / self._heading
        if shape == "strip":
            stretch = np.sqrt(_STRIP_ASPECT)
            return np.asarray(self._in_blob(turned.real / stretch + 1j * turned.imag * stretch) / stretch)
        if shape == "foci":
            middles = _FOCI_APART * np.exp(2j * np.pi * np.arange(_FOCI) / _FOCI)
            shrink = np.sqrt(_FOCI)
            return np.asarray(self._in_blob((turned[..., None] - middles) * shrink).max(axis=-1) / shrink)
        return self._in_blob(turned)

    def samples(self, shape: Shape) -> np.ndarray:
        """An even grid of the places inside."""
        steps = np.linspace(-_REACH, _REACH, _SAMPLES_ACROSS)
        places = (steps + 1j * steps[:, None]).ravel()
        return np.asarray(places[self.depth(shape, places) >= 0])

    def along_cut(self, places: np.ndarray) -> Floats:
        """How far each place lies in the direction in which the surgeon cuts."""
        return np.asarray((places / self._heading).real)

    def _in_blob(self, places: np.ndarray) -> Floats:
        """How far inside a circle with a rippled edge each place is."""
        wobble = (np.exp(1j * np.angle(places)[..., None] * _LOBES) @ self._lobes).real
        return np.asarray(np.exp(wobble) - np.abs(places))
