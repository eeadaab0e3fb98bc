"""What the numbers of a YUV frame mean, after ITU-R BT.601, BT.709 and BT.2020."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

Matrix = Literal["bt601", "bt709", "bt2020"]

_RED_AND_BLUE_IN_LUMA = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
_STANDARD_DEFINITION_LINES = 576
_NO_CHROMA = 128


@dataclass(frozen=True)
class ColourSpace:
    """The matrix and range of YUV frames. It has no effect on RGB ones.

    With no `matrix`, frames of over 576 lines are BT.709, and smaller ones BT.601. With `full_range`, luma
    runs from 0 to 255, and otherwise from 16 to 235. Raises ValueError for an unknown matrix.
    """

    matrix: Matrix | None = None
    full_range: bool = False

    def __post_init__(self) -> None:
        if self.matrix not in (None, *get_args(Matrix)):
            raise ValueError(f"a YUV matrix is one of {', '.join(get_args(Matrix))}, not {self.matrix!r}")

    def from_bgr(self, lines: int) -> NDArray[np.float64]:
        """The 3 × 4 affine map from blue, green and red to Y, U and V, for a frame of this height."""
        usual_matrix = "bt709" if lines > _STANDARD_DEFINITION_LINES else "bt601"
        red, blue = _RED_AND_BLUE_IN_LUMA[self.matrix or usual_matrix]
        luma = np.array([blue, 1 - red - blue, red])
        u = ((1, 0, 0) - luma) / (2 * (1 - blue))
        v = ((0, 0, 1) - luma) / (2 * (1 - red))
        black = 0 if self.full_range else 16
        luma_span = 255 if self.full_range else 219
        chroma_span = 255 if self.full_range else 224
        scaled = np.array([luma * luma_span, u * chroma_span, v * chroma_span]) / 255
        return np.column_stack([scaled, (black, _NO_CHROMA, _NO_CHROMA)])

    def to_bgr(self, lines: int) -> NDArray[np.float64]:
        """The inverse of `from_bgr`."""
        return np.linalg.inv(np.vstack([self.from_bgr(lines), (0, 0, 0, 1)]))[:3]
