"""Smooths measurements on a grid as a thin plate would, and fills the gaps between them.

The fit minimises Σ weight·|x − measured|² + stiffness·bending(x), where bending is the sum of the squared
second differences. Any affine x bends by nothing. Bending ties each node only to those within two columns,
so the equations fall into blocks that touch only their neighbours, and are solved one block at a time.
"""

import cv2
import numpy as np

from flimcart.tracking.tissue_view import Numbers, Places

MAX_BLOCK_NODES = 99  # for a larger matrix, OpenCV wakes the threads of its BLAS library


class ThinPlate:
    """A plate of `rows` by `columns` nodes. `columns` must be even, unless the plate fits in one block."""

    def __init__(self, rows: int, columns: int, stiffness: float) -> None:
        # Nodes are numbered down the columns.
        bending = (
            np.kron(_squared_differences(columns, 0), _squared_differences(rows, 2))
            + np.kron(_squared_differences(columns, 1), _squared_differences(rows, 1)) * 2
            + np.kron(_squared_differences(columns, 2), _squared_differences(rows, 0))
        )
        size = rows * columns if rows * columns <= MAX_BLOCK_NODES else 2 * rows
        count = rows * columns // size
        blocks = np.reshape(stiffness * bending, (count, size, count, size))
        self._diagonal = np.array([blocks[i, :, i] for i in range(count)])
        self._upper = [blocks[i, :, i + 1].copy() for i in range(count - 1)]

    def fit(self, measured: Places, weight: Numbers) -> Places:
        """Fit (rows, columns) values of x + iy. Every weight must be above 0."""
        count, size = self._diagonal.shape[:2]
        diagonal = self._diagonal.copy()
        diagonal.reshape(count, -1)[:, :: size + 1] += weight.T.reshape(count, size)
        right = (measured * weight).T.copy().view(np.float64).reshape(count, size, 2)

        # Eliminate each block from the next, solve the last, and substitute back.
        carried = []
        for i, upper in enumerate(self._upper):
            _, inverse = cv2.invert(diagonal[i], flags=cv2.DECOMP_CHOLESKY)
            carried.append(inverse @ upper)
            right[i] = inverse @ right[i]
            diagonal[i + 1] -= upper.T @ carried[i]
            right[i + 1] -= upper.T @ right[i]
        _, right[-1] = cv2.solve(diagonal[-1], right[-1], flags=cv2.DECOMP_CHOLESKY)
        for i in reversed(range(count - 1)):
            right[i] -= carried[i] @ right[i + 1]
        return right.view(np.complex128).reshape(measured.shape[::-1]).T.copy()


def _squared_differences(count: int, order: int) -> Numbers:
    """The matrix M for which xᵀMx is the sum of the squared differences of this order."""
    operator = np.diff(np.eye(count), order, axis=0)
    return operator.T @ operator
