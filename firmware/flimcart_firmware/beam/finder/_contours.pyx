"""Fits concentric ellipses to the contours of a patch's blueness.

It runs for every frame, and is compiled because NumPy's many small calls cost far more than the arithmetic.
"""

from libc.math cimport sqrtf
from libc.string cimport memset

cdef enum:
    SIDE = 32
    UNKNOWNS = 4  # the shift's x and y, and the stretch's
    ROUNDS = 5

WINDOW = SIDE

ctypedef float Plane[SIDE][SIDE]

# Each round of the fit forgives less (in samples) and lets the ellipse stretch more.
cdef float[ROUNDS] TOLERANCES = [4.5, 2.8, 1.8, 1.2, 1.2]
cdef float[ROUNDS] STIFFNESSES = [150, 25, 5, 2, 1.3]
cdef float SHIFT_STIFFNESS = 1e-3
cdef float MIDDLE = (SIDE - 1) / 2.0
cdef float[3] GAUSSIAN = [0.238994, 0.522011, 0.238994]  # a sigma of 0.8 samples
cdef float[3] SCHARR = [3, 10, 3]
cdef float[3] DIFFERENCE = [-1, 0, 1]


def fit_contours(const unsigned char[:, :, ::1] patch, float left, float top, float right, float bottom):
    """The shift from the patch's middle, the stretch, and the share of the gradients that fit.

    Only samples within the four bounds count. Lengths are samples from the middle.
    """
    cdef Plane blueness, smooth, gx, gy, weight
    cdef Plane[UNKNOWNS + 1] terms
    cdef double[UNKNOWNS] fit = [0, 0, 0, 0]
    cdef float x, y, length, tx, ty, taper, total = 1e-6, agreed = 0
    cdef int row, column, step
    if (patch.shape[0], patch.shape[1], patch.shape[2]) != (SIDE, SIDE, 3):
        raise ValueError(f"a patch is {SIDE} × {SIDE} pixels of three colours")
    for row in range(SIDE):
        for column in range(SIDE):
            blueness[row][column] = <int>patch[row, column, 0] - patch[row, column, 1]
    _filter(blueness, GAUSSIAN, GAUSSIAN, smooth)
    _filter(smooth, DIFFERENCE, SCHARR, gx)
    _filter(smooth, SCHARR, DIFFERENCE, gy)
    for row in range(SIDE):
        for column in range(SIDE):
            x, y = column - MIDDLE, row - MIDDLE
            length = sqrtf(gx[row][column] ** 2 + gy[row][column] ** 2) + <float>1e-3
            tx, ty = gy[row][column] / length, -gx[row][column] / length
            # A contour's tangent t at p is normal to p + stretch·conj(p) - shift: linear in both unknowns.
            terms[0][row][column], terms[1][row][column] = tx, ty
            terms[2][row][column], terms[3][row][column] = ty * y - tx * x, -tx * y - ty * x
            terms[4][row][column] = tx * x + ty * y
            taper = max(1 - ((x * x + y * y) / (SIDE * SIDE // 4)) ** 2, 0)
            weight[row][column] = length * taper if left <= x < right and top <= y < bottom else 0
            total += weight[row][column]
    for step in range(ROUNDS):
        agreed = _refit(terms, weight, total, TOLERANCES[step], STIFFNESSES[step], fit)
    return complex(fit[0], fit[1]), complex(fit[2], fit[3]), agreed


cdef void _filter(Plane source, const float* across, const float* down, Plane result) noexcept:
    """Three taps each way, mirrored at the edges."""
    cdef float[SIDE + 2] line
    cdef int row, column, above, below
    for row in range(SIDE):
        above, below = row - 1 if row else 1, row + 1 if row < SIDE - 1 else SIDE - 2
        for column in range(SIDE):
            line[column + 1] = down[0] * source[above][column] + down[2] * source[below][column]
            line[column + 1] += down[1] * source[row][column]
        line[0], line[SIDE + 1] = line[2], line[SIDE - 1]
        for column in range(SIDE):
            result[row][column] = (
                across[0] * line[column] + across[2] * line[column + 2] + across[1] * line[column + 1]
            )


cdef float _refit(
    Plane* terms, Plane weight, float total, float tolerance, float stiffness, double* fit
) noexcept:
    """One round of reweighted least squares. Returns the share of the weight that agreed with `fit`."""
    cdef float[SIDE] agreed
    cdef float[UNKNOWNS][UNKNOWNS + 1][SIDE] sums  # by column, so that the compiler can use vectors
    cdef double[UNKNOWNS][UNKNOWNS + 1] normal
    cdef float a = fit[0], b = fit[1], c = fit[2], d = fit[3], miss, share = 0
    cdef int row, column, i, j
    memset(sums, 0, sizeof(sums))
    for row in range(SIDE):
        for column in range(SIDE):
            miss = a * terms[0][row][column] + b * terms[1][row][column] + c * terms[2][row][column]
            miss = (miss + d * terms[3][row][column] - terms[4][row][column]) / tolerance
            miss = miss * miss + <float>1
            agreed[column] = weight[row][column] / (total * miss * miss)
            share += agreed[column]
        for i in range(UNKNOWNS):
            for j in range(i, UNKNOWNS + 1):
                for column in range(SIDE):
                    sums[i][j][column] += agreed[column] * terms[i][row][column] * terms[j][row][column]
    for i in range(UNKNOWNS):
        for j in range(UNKNOWNS + 1):
            normal[i][j] = normal[j][i] if j < i else 0
            for column in range(SIDE):
                normal[i][j] += sums[i][j][column]
        normal[i][i] += SHIFT_STIFFNESS if i < 2 else stiffness
    _solve(normal, fit)
    return share


cdef void _solve(double[UNKNOWNS][UNKNOWNS + 1] rows, double* solution) noexcept:
    """Gauss-Jordan. The stiffnesses keep the matrix positive definite, so it needs no pivoting."""
    cdef double factor
    cdef int pivot, i, j
    for pivot in range(UNKNOWNS):
        for i in range(UNKNOWNS):
            factor = rows[i][pivot] / rows[pivot][pivot] if i != pivot else 0
            for j in range(UNKNOWNS + 1):
                rows[i][j] -= factor * rows[pivot][j]
    for i in range(UNKNOWNS):
        solution[i] = rows[i][UNKNOWNS] / rows[i][i]
