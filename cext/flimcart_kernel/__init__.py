"""The integer chain from raw shots to a score, its tables and its file formats."""

from flimcart_kernel.calibration import Calibration, Detector
from flimcart_kernel.errors import InputError, ProbeError
from flimcart_kernel.sampling import SHOTS_PER_POINT, Sampling

__all__ = ["SHOTS_PER_POINT", "Calibration", "Detector", "InputError", "ProbeError", "Sampling"]
