"""Centres a blob, by fitting concentric ellipses to the contours of its blueness (blue minus green).

The square round the blob is resampled to 32 × 32. At each sample the gradient gives the contour's tangent,
which for an ellipse is linear in the ellipse's shift and stretch. So least squares finds both. The fit is
repeated with less weight on gradients that disagree, so that the edge of a probe across the beam does not pull.

It runs for every frame, and is compiled because many small library calls cost far more than the arithmetic.
Positions are x + iy, in pixels.
"""

from libc.math cimport floor, lrint, sqrtf
from libc.string cimport memset

from flimcart_firmware.beam.finder.pixels._picture cimport BLUE, GREEN, Picture, held, level, picture_of

cdef enum:
    SIDE = 32  # samples
    TAPS = 3
    ROUNDS = 5

cdef enum:  # the unknowns, and after them the right-hand side of their equations
    SHIFT_X, SHIFT_Y, STRETCH_X, STRETCH_Y, UNKNOWNS

ctypedef float Plane[SIDE][SIDE]

ctypedef struct Taps:  # the pixels of a row or a column that make one sample
    int pixels[TAPS]
    float weights[TAPS]
    bint inside  # the sample lies in the picture

cdef double SPAN_SCALES = 4.4  # the square's side
cdef float MIDDLE = (SIDE - 1) / 2.0
# Each round of the fit forgives less (in samples) and lets the ellipse stretch more.
cdef float[ROUNDS] TOLERANCES = [4.5, 2.8, 1.8, 1.2, 1.2]
cdef float[ROUNDS] STIFFNESSES = [150, 25, 5, 2, 1.3]
cdef float SHIFT_STIFFNESS = 1e-3
cdef float[TAPS] GAUSSIAN = [0.238994, 0.522011, 0.238994]  # a sigma of 0.8 samples
cdef float[TAPS] SCHARR = [3, 10, 3]
cdef float[TAPS] DIFFERENCE = [-1, 0, 1]


def fit_contours(image, start, double scale):
    """Fit the blob within about twice `scale` of `start`, in a BGR picture.

    Returns its centre; its stretch, which is 0 for a circle; and the share of the gradients that fit.
    """
    cdef Picture picture = picture_of(image)
    cdef int span = max(lrint(SPAN_SCALES * scale), 1)
    cdef Taps[SIDE] columns, rows
    _place_samples(start.real, span, picture.width, columns)
    _place_samples(start.imag, span, picture.height, rows)

    cdef Plane blueness, weight
    cdef Plane[UNKNOWNS + 1] terms
    _resample_blueness(&picture, columns, rows, blueness)
    _set_equations(blueness, columns, rows, terms, weight)

    cdef double[UNKNOWNS] fit = [0, 0, 0, 0]
    cdef float agreed = 0
    cdef int step
    for step in range(ROUNDS):
        agreed = _refit(terms, weight, TOLERANCES[step], STIFFNESSES[step], fit)

    # The fitted shift is that of centre + stretch·conj(centre), which this undoes.
    cdef double determinant = max(1 - fit[STRETCH_X] ** 2 - fit[STRETCH_Y] ** 2, 0.5)
    cdef double pixels = span / (SIDE * determinant)
    cdef double x = fit[SHIFT_X] - fit[STRETCH_X] * fit[SHIFT_X] - fit[STRETCH_Y] * fit[SHIFT_Y]
    cdef double y = fit[SHIFT_Y] - fit[STRETCH_Y] * fit[SHIFT_X] + fit[STRETCH_X] * fit[SHIFT_Y]
    return start + complex(x * pixels, y * pixels), complex(fit[STRETCH_X], fit[STRETCH_Y]), agreed


cdef void _place_samples(double middle, int span, int extent, Taps *samples) noexcept:
    """Along one axis: cut `span` pixels round `middle`, then stretch them to SIDE, both by linear interpolation."""
    cdef double step = <double>span / SIDE
    cdef double first = middle - (span - 1) / 2.0
    cdef int first_pixel = <int>floor(first)
    cdef float cut_share = first - first_pixel
    cdef float stretch_share
    cdef double in_cut
    cdef int index, tap
    for index in range(SIDE):
        in_cut = min(max((index + 0.5) * step - 0.5, 0), span - 1)
        stretch_share = in_cut - <int>in_cut
        for tap in range(TAPS):
            samples[index].pixels[tap] = held(first_pixel + <int>in_cut + tap, extent)
        samples[index].weights[0] = (1 - stretch_share) * (1 - cut_share)
        samples[index].weights[2] = stretch_share * cut_share
        samples[index].weights[1] = 1 - samples[index].weights[0] - samples[index].weights[2]
        samples[index].inside = 0 <= middle + (index - MIDDLE) * step < extent


cdef void _resample_blueness(const Picture *picture, Taps *columns, Taps *rows, Plane blueness) noexcept:
    """Each line of pixels is resampled once, and kept for the next row of samples, which often needs it too."""
    cdef float[TAPS][SIDE] lines
    cdef int[TAPS] line_numbers = [-1, -1, -1]
    cdef int row, column, tap, y, slot
    memset(blueness, 0, sizeof(Plane))
    for row in range(SIDE):
        for tap in range(TAPS):
            y = rows[row].pixels[tap]
            slot = y % TAPS
            if line_numbers[slot] != y:
                line_numbers[slot] = y
                _resample_line(picture, y, columns, lines[slot])
            for column in range(SIDE):
                blueness[row][column] += rows[row].weights[tap] * lines[slot][column]


cdef void _resample_line(const Picture *picture, int y, Taps *columns, float *line) noexcept:
    cdef int column, tap, x
    cdef float total
    for column in range(SIDE):
        total = 0
        for tap in range(TAPS):
            x = columns[column].pixels[tap]
            total += columns[column].weights[tap] * (level(picture, x, y, BLUE) - level(picture, x, y, GREEN))
        line[column] = total


cdef void _set_equations(Plane blueness, Taps *columns, Taps *rows, Plane *terms, Plane weight) noexcept:
    """One equation for each sample. Its weight is its gradient's strength, and the weights add up to 1."""
    cdef Plane smooth, gradient_x, gradient_y
    _filter(blueness, GAUSSIAN, GAUSSIAN, smooth)
    _filter(smooth, DIFFERENCE, SCHARR, gradient_x)
    _filter(smooth, SCHARR, DIFFERENCE, gradient_y)

    cdef float x, y, strength, tangent_x, tangent_y, outwards, taper
    cdef float total = 1e-6
    cdef int row, column
    for row in range(SIDE):
        y = row - MIDDLE
        for column in range(SIDE):
            x = column - MIDDLE
            strength = sqrtf(gradient_x[row][column] ** 2 + gradient_y[row][column] ** 2) + <float>1e-3
            tangent_x = gradient_y[row][column] / strength
            tangent_y = -gradient_x[row][column] / strength
            # The tangent at p is normal to p + stretch·conj(p) - shift.
            terms[SHIFT_X][row][column] = tangent_x
            terms[SHIFT_Y][row][column] = tangent_y
            terms[STRETCH_X][row][column] = tangent_y * y - tangent_x * x
            terms[STRETCH_Y][row][column] = -tangent_x * y - tangent_y * x
            terms[UNKNOWNS][row][column] = tangent_x * x + tangent_y * y
            weight[row][column] = strength
        for column in range(SIDE):
            x = column - MIDDLE
            outwards = (x * x + y * y) / (SIDE * SIDE // 4)  # 1 at the square's sides
            taper = 1 - outwards * outwards
            if taper < 0 or not (columns[column].inside and rows[row].inside):
                taper = 0
            weight[row][column] *= taper
            total += weight[row][column]
    for row in range(SIDE):
        for column in range(SIDE):
            weight[row][column] /= total


cdef void _filter(Plane source, const float *across, const float *down, Plane result) noexcept:
    """Three taps each way, mirrored at the edges."""
    cdef float[SIDE + 2] line
    cdef int row, column, above, below
    for row in range(SIDE):
        above = row - 1 if row > 0 else 1
        below = row + 1 if row < SIDE - 1 else SIDE - 2
        for column in range(SIDE):
            line[column + 1] = down[0] * source[above][column] + down[2] * source[below][column]
            line[column + 1] += down[1] * source[row][column]
        line[0] = line[2]
        line[SIDE + 1] = line[SIDE - 1]
        for column in range(SIDE):
            result[row][column] = (
                across[0] * line[column] + across[2] * line[column + 2] + across[1] * line[column + 1]
            )


cdef float _refit(Plane *terms, Plane weight, float tolerance, float stiffness, double *fit) noexcept:
    """One round of reweighted least squares, which improves `fit`. Returns the weight that agreed with it."""
    # Sums are kept for each column, so that the compiler can use vectors.
    cdef float[SIDE] agreed, agreed_sums
    cdef float[UNKNOWNS][UNKNOWNS + 1][SIDE] sums
    cdef float[UNKNOWNS] scaled_fit
    cdef float scale = 1 / tolerance
    cdef float miss, penalty
    cdef int row, column, i, j
    for i in range(UNKNOWNS):
        scaled_fit[i] = fit[i] * scale
    memset(sums, 0, sizeof(sums))
    memset(agreed_sums, 0, sizeof(agreed_sums))
    for row in range(SIDE):
        for column in range(SIDE):
            miss = -scale * terms[UNKNOWNS][row][column]
            for i in range(UNKNOWNS):
                miss += scaled_fit[i] * terms[i][row][column]
            penalty = miss * miss + <float>1
            agreed[column] = weight[row][column] / (penalty * penalty)
            agreed_sums[column] += agreed[column]
        for i in range(UNKNOWNS):
            for j in range(i, UNKNOWNS + 1):
                for column in range(SIDE):
                    sums[i][j][column] += agreed[column] * terms[i][row][column] * terms[j][row][column]

    cdef double[UNKNOWNS][UNKNOWNS + 1] normal
    for i in range(UNKNOWNS):
        for j in range(UNKNOWNS + 1):
            normal[i][j] = normal[j][i] if j < i else _total(sums[i][j])
        normal[i][i] += SHIFT_STIFFNESS if i < STRETCH_X else stiffness
    _solve(normal, fit)
    return _total(agreed_sums)


cdef double _total(const float *by_column) noexcept:
    cdef double total = 0
    cdef int column
    for column in range(SIDE):
        total += by_column[column]
    return total


cdef void _solve(double[UNKNOWNS][UNKNOWNS + 1] rows, double *solution) noexcept:
    """Gauss-Jordan. The stiffnesses keep the matrix positive definite, so it needs no pivoting."""
    cdef double factor
    cdef int pivot, i, j
    for pivot in range(UNKNOWNS):
        for i in range(UNKNOWNS):
            if i != pivot:
                factor = rows[i][pivot] / rows[pivot][pivot]
                for j in range(UNKNOWNS + 1):
                    rows[i][j] -= factor * rows[pivot][j]
    for i in range(UNKNOWNS):
        solution[i] = rows[i][UNKNOWNS] / rows[i][i]
