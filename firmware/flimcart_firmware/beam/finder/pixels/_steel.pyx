"""Tells whether a spot lies on tissue, or is a reflection on an instrument.

Steel is far less red than tissue. The spot is on steel if grey runs on from two opposite sides of it, or
fills its surroundings, and that grey leads out of the picture. The probe itself comes up to the beam from
one side only. Char and fascia are as grey as steel, but are islands.

Lengths are pixels of the frame at the size at which it is searched, and positions are x + iy.
"""

from libc.math cimport M_PI, cos, sin

from flimcart_firmware.beam.finder.pixels._picture cimport (
    BLUE, COLOURS, GREEN, RED, Picture, held, level, picture_of, sample, sort
)

cdef enum:
    RAYS = 32
    RAY_SAMPLES = 8
    GREY_SAMPLES = 6  # of those, which make a ray steel
    SHAFT_RAYS = 4  # to each side of a ray, over which a shaft's width is taken
    GRID_ROWS = 12  # of the pixels that give the tissue's redness
    GRID_COLUMNS = 24
    TURNS = 2  # to each side of a ray, that are tried on the way out

cdef float STEEL_REDNESS = 0.3  # of the tissue's
cdef float MIN_REDNESS = 0.12  # of the tissue; below this the video has no colour to go by
# In grey levels:
cdef float LIT_RED = 40
cdef float LIT_GREEN = 25
cdef float HALO_RED = 215  # the beam's halo on pale tissue is as short of red as steel is, but far brighter
cdef float DARK_NOISE = 8

cdef double FILLED = 0.55  # the share of the rays that are steel, where it fills the surroundings
cdef double BROAD = 0.4  # and where it is broader than the probe
cdef double WIDE_SHAFT = 10  # half the width of a shaft that broad; the probe is thinner
cdef double TURN = 0.04  # radians
cdef double FIRST_STEP_OUT = 20
cdef double STEP_OUT = 8
cdef double FURTHEST_OUT = 720
cdef double RED_ON_THE_WAY = 0.15  # the share of the way out that may look like tissue


def lies_on_instrument(frame, double zoom, part, corner, centre, double radius):
    """Whether the spot of this centre and radius is on steel.

    `frame` is the whole frame, `zoom` times the searched size. `part` is the spot's surroundings at that size,
    with its top left at `corner`.
    """
    cdef Picture whole = picture_of(frame)
    cdef Picture surroundings = picture_of(part)
    cdef float tissue_redness = _tissue_redness(&whole)
    if tissue_redness < MIN_REDNESS:
        return False
    cdef float steel_redness = STEEL_REDNESS * tissue_redness
    cdef double x = centre.real
    cdef double y = centre.imag
    cdef double x_in_part = x - corner.real
    cdef double y_in_part = y - corner.imag

    cdef bint[RAYS] steel, through
    cdef int ray
    for ray in range(RAYS):
        steel[ray] = _is_grey_along(&surroundings, x_in_part, y_in_part, _angle(ray), radius, steel_redness)
    for ray in range(RAYS):
        through[ray] = _runs_through(steel, ray)
    cdef double steel_share = <double>_count_near(steel, 0, 0, RAYS - 1) / RAYS
    if steel_share <= FILLED and not _count_near(through, 0, 0, RAYS - 1):
        return False

    # The probe leads out from an island of char too, but is thin.
    cdef bint broad = steel_share > BROAD
    cdef bint *directions = &steel[0] if broad else &through[0]
    cdef double half_width = WIDE_SHAFT if broad else 0
    cdef int turn
    for ray in range(RAYS):
        if directions[ray]:
            for turn in range(-TURNS, TURNS + 1):
                if _leads_out(&whole, zoom, x, y, _angle(ray) + turn * TURN, half_width, steel_redness):
                    return True
    return False


cdef double _angle(int ray) noexcept:
    return 2 * M_PI * ray / RAYS


cdef float _redness(float blue, float green, float red) noexcept:
    return (red - min(blue, green)) / (red + DARK_NOISE)


cdef float _pixel_redness(const Picture *frame, int column, int row) noexcept:
    return _redness(
        level(frame, column, row, BLUE), level(frame, column, row, GREEN), level(frame, column, row, RED)
    )


cdef float _tissue_redness(const Picture *frame) noexcept:
    """The upper quartile of a few of the frame's lit pixels."""
    cdef float[GRID_ROWS * GRID_COLUMNS] rednesses
    cdef int count = 0
    cdef int row_step = frame.height // GRID_ROWS + 1
    cdef int column_step = frame.width // GRID_COLUMNS + 1
    cdef int i, j, row, column
    for i in range(GRID_ROWS):
        for j in range(GRID_COLUMNS):
            row = i * row_step
            column = j * column_step
            if row < frame.height and column < frame.width and level(frame, column, row, RED) > LIT_RED:
                rednesses[count] = _pixel_redness(frame, column, row)
                count += 1
    sort(rednesses, count)
    return rednesses[count * 3 // 4] if count else 0


cdef bint _is_grey_along(
    const Picture *part, double x, double y, double angle, double radius, float steel_redness
) noexcept:
    """Whether a ray is mostly grey, from just outside the spot to a little over a radius further."""
    cdef double nearest = 1.3 * radius + 3
    cdef double step = (radius + 12) / (RAY_SAMPLES - 1)
    cdef double distance
    cdef float[COLOURS] bgr
    cdef int grey = 0
    cdef int index
    for index in range(RAY_SAMPLES):
        distance = nearest + index * step
        sample(part, x + distance * cos(angle), y + distance * sin(angle), bgr)
        if bgr[GREEN] > LIT_GREEN and bgr[RED] < HALO_RED:
            grey += _redness(bgr[BLUE], bgr[GREEN], bgr[RED]) < steel_redness
    return grey >= GREY_SAMPLES


cdef int _count_near(const bint *rays, int middle, int first, int last) noexcept:
    """How many rays are set, from `first` to `last` steps round from the middle one."""
    cdef int count = 0
    cdef int step
    for step in range(first, last + 1):
        count += rays[(middle + step + RAYS) % RAYS]
    return count


cdef bint _runs_through(const bint *steel, int ray) noexcept:
    """One shaft is about as wide on both sides of the spot. The thin probe, opposite another instrument, is not."""
    cdef int opposite = ray + RAYS // 2
    if not (steel[ray] and _count_near(steel, opposite, -1, 1)):
        return False
    cdef int width = _count_near(steel, ray, -SHAFT_RAYS, SHAFT_RAYS)
    cdef int opposite_width = _count_near(steel, opposite, -SHAFT_RAYS, SHAFT_RAYS)
    return 2 * min(width, opposite_width) >= max(width, opposite_width)


cdef bint _leads_out(
    const Picture *frame, double zoom, double x, double y, double angle, double half_width, float steel_redness
) noexcept:
    """Whether both sides of a band in this direction stay grey as far as the frame's edge."""
    cdef double along_x = cos(angle)
    cdef double along_y = sin(angle)
    cdef double distance, aside, frame_x, frame_y
    cdef int inside = 0
    cdef int red = 0
    cdef int side, column, row
    for side in range(-1, 2, 2):
        aside = side * half_width
        distance = FIRST_STEP_OUT
        while distance < FURTHEST_OUT:
            frame_x = zoom * (x + distance * along_x - aside * along_y)
            frame_y = zoom * (y + distance * along_y + aside * along_x)
            if 0 <= frame_x < frame.width and 0 <= frame_y < frame.height:
                column = held(<int>(frame_x + 0.5), frame.width)
                row = held(<int>(frame_y + 0.5), frame.height)
                inside += 1
                red += _pixel_redness(frame, column, row) >= steel_redness
            distance += STEP_OUT
    return red <= RED_ON_THE_WAY * inside
