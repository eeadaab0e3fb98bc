"""Measures the colours round a blob's centre, on rings that follow its ellipse.

Each ring is sampled on 24 rays. The samples are then ranked, so that the measures are the same however the
frame is turned, and a probe across a few rays does not change them. It is compiled because many small
library calls cost far more than the arithmetic. Positions are x + iy, in pixels.
"""

from libc.math cimport M_PI, asinhf, cos, fabsf, floor, logf, pow, sin

from flimcart_firmware.beam.finder.pixels._picture cimport BLUE, GREEN, Picture, held, level, picture_of, sample, sort

cdef enum:
    BLUENESS = 3  # blue minus green, which follows the three colours
    MEASURES = 4
    RAYS = 24
    TYPICAL_RAY = 13  # by rank: just over the median, since a probe across the beam only takes blue away

    PROFILE_RINGS = 28  # in the search for the blob's radius
    WIDEST_RING = 90  # pixels
    BEYOND_PEAK = 3  # of those rings

    RINGS = 12  # that describe it
    ALIKE_RAYS = 10  # in ranks, the width of the closest bunch on a ring
    OUTLYING_RAYS = 2  # at each end of a ring's ranks
    FIRST_EDGE_RING = 1
    LAST_EDGE_RING = 8
    STEEP_RANKS = 3
    TEXTURES = 6  # of a ring: three kinds, in green and in blueness
    FEATURES = RINGS * MEASURES + (RINGS - 1) * MEASURES + RINGS * TEXTURES + STEEP_RANKS * MEASURES

ctypedef float Ring[MEASURES][RAYS]

ctypedef struct Rays:
    float centre_x, centre_y
    float x[RAYS]  # of each ray's step for a unit of radius
    float y[RAYS]

cdef float[RINGS] RING_RADII = [0.12, 0.3, 0.45, 0.6, 0.75, 0.88, 1, 1.12, 1.28, 1.5, 1.9, 2.6]  # in blob radii
cdef int[STEEP_RANKS] STEEP_RAYS = [4, 12, 20]
# In grey levels. They bring each kind of feature near 1, and the network was trained with them.
cdef float LEVEL_UNIT = 64
cdef float SLOPE_UNIT = 8
cdef float NOISE = 2

cdef float[PROFILE_RINGS] PROFILE_RADII = [pow(WIDEST_RING, i / (PROFILE_RINGS - 1.0)) for i in range(PROFILE_RINGS)]
cdef float[RAYS] COSINES = [cos(2 * M_PI * i / RAYS) for i in range(RAYS)]
cdef float[RAYS] SINES = [sin(2 * M_PI * i / RAYS) for i in range(RAYS)]


def mean_blue(image, centre, int side):
    """The mean of blue over a square of `side` pixels, whose centre may lie between pixels."""
    cdef Picture picture = picture_of(image)
    cdef double left = centre.real - (side - 1) / 2.0
    cdef double top = centre.imag - (side - 1) / 2.0
    cdef int first_row = <int>floor(top)
    cdef double down = top - first_row
    cdef double total = 0
    cdef int row
    for row in range(1, side):
        total += _blue_along(&picture, left, first_row + row, side)
    total += (1 - down) * _blue_along(&picture, left, first_row, side)
    total += down * _blue_along(&picture, left, first_row + side, side)
    return total / (side * side)


def fall_of_blueness(image, centre, stretch, double reach):
    """How the typical blueness falls outwards from its peak, within `reach` of the centre.

    Returns the whole fall in grey levels, and the radii by which a quarter, half and three quarters of it are done.
    """
    cdef Picture picture = picture_of(image)
    cdef Rays rays = _rays(centre, stretch)
    cdef float[PROFILE_RINGS] blueness
    cdef Ring ring
    cdef int count = 0
    while count < PROFILE_RINGS and PROFILE_RADII[count] < reach:
        _sample_ring(&picture, &rays, PROFILE_RADII[count], ring)
        sort(ring[BLUENESS], RAYS)
        blueness[count] = ring[BLUENESS][TYPICAL_RAY]
        count += 1
    if count <= BEYOND_PEAK:
        return 0.0, 0.0, 0.0, 0.0

    cdef int peak = 0
    cdef int index
    for index in range(count - BEYOND_PEAK):
        if blueness[index] > blueness[peak]:
            peak = index
    cdef int lowest = peak
    for index in range(peak, count):
        if blueness[index] < blueness[lowest]:
            lowest = index
    cdef float fall = blueness[peak] - blueness[lowest]
    return (
        fall,
        _radius_at(blueness, peak, lowest, blueness[peak] - 0.25 * fall),
        _radius_at(blueness, peak, lowest, blueness[peak] - 0.5 * fall),
        _radius_at(blueness, peak, lowest, blueness[peak] - 0.75 * fall),
    )


def ring_features(image, centre, stretch, double radius):
    """What the rings of a blob of this radius show, as the bytes of float32 features for the judge."""
    cdef Picture picture = picture_of(image)
    cdef Rays rays = _rays(centre, stretch)
    cdef Ring[RINGS] rings, ranked
    cdef int ring, measure
    for ring in range(RINGS):
        _sample_ring(&picture, &rays, radius * RING_RADII[ring], rings[ring])
        for measure in range(MEASURES):
            ranked[ring][measure] = rings[ring][measure]
            sort(ranked[ring][measure], RAYS)

    cdef float[FEATURES] features
    cdef float *unfilled = features
    unfilled = _add_typical_colours(ranked, unfilled)
    for ring in range(RINGS):
        unfilled = _add_textures(rings[ring], ranked[ring], unfilled)
    _add_edge_steepness(rings, unfilled)
    return (<char *>features)[:sizeof(features)]


cdef double _blue_along(const Picture *picture, double left, int row, int length) noexcept:
    """The sum of blue over `length` pixels of a row, from a place that may lie between two."""
    cdef int first = <int>floor(left)
    cdef double across = left - first
    cdef int total = 0
    cdef int column
    row = held(row, picture.height)
    for column in range(first + 1, first + length):
        total += level(picture, held(column, picture.width), row, BLUE)
    cdef int first_blue = level(picture, held(first, picture.width), row, BLUE)
    cdef int last_blue = level(picture, held(first + length, picture.width), row, BLUE)
    return total + (1 - across) * first_blue + across * last_blue


cdef Rays _rays(centre, stretch) except *:
    """Each ray is its direction d, less stretch·conj(d) / 2."""
    cdef Rays rays
    cdef float stretch_x = stretch.real / 2
    cdef float stretch_y = stretch.imag / 2
    cdef int ray
    rays.centre_x = centre.real
    rays.centre_y = centre.imag
    for ray in range(RAYS):
        rays.x[ray] = COSINES[ray] - stretch_x * COSINES[ray] - stretch_y * SINES[ray]
        rays.y[ray] = SINES[ray] - stretch_y * COSINES[ray] + stretch_x * SINES[ray]
    return rays


cdef void _sample_ring(const Picture *picture, const Rays *rays, float radius, Ring ring) noexcept:
    cdef float[BLUENESS] bgr
    cdef int ray, colour
    for ray in range(RAYS):
        sample(picture, rays.centre_x + radius * rays.x[ray], rays.centre_y + radius * rays.y[ray], bgr)
        for colour in range(BLUENESS):
            ring[colour][ray] = bgr[colour]
        ring[BLUENESS][ray] = bgr[BLUE] - bgr[GREEN]


cdef float _radius_at(const float *blueness, int peak, int lowest, float wanted) noexcept:
    """Where the blueness first falls below `wanted`, between those two rings. Rises on the way are ignored."""
    cdef float least = blueness[peak]
    cdef float share
    cdef int ring
    for ring in range(peak + 1, lowest + 1):
        if blueness[ring] < wanted:
            share = (least - wanted) / (least - blueness[ring])
            return PROFILE_RADII[ring - 1] + share * (PROFILE_RADII[ring] - PROFILE_RADII[ring - 1])
        least = min(least, blueness[ring])
    return PROFILE_RADII[lowest]


# Each of these three writes its features, and returns where the next go.

cdef float *_add_typical_colours(Ring *ranked, float *features) noexcept:
    """Each ring's colour, and then its change from the ring inside it."""
    cdef int ring, measure
    cdef float change
    for ring in range(RINGS):
        for measure in range(MEASURES):
            features[measure] = ranked[ring][measure][TYPICAL_RAY] / LEVEL_UNIT
        features += MEASURES
    for ring in range(1, RINGS):
        for measure in range(MEASURES):
            change = ranked[ring][measure][TYPICAL_RAY] - ranked[ring - 1][measure][TYPICAL_RAY]
            features[measure] = asinhf(change / SLOPE_UNIT)
        features += MEASURES
    return features


cdef float *_add_textures(Ring ring, Ring ranked, float *features) noexcept:
    """Round one ring: how alike its most alike rays are, how far all of them spread, and how rough it is."""
    features[0] = _closest_bunch(ranked[GREEN])
    features[1] = _closest_bunch(ranked[BLUENESS])
    features[2] = _spread(ranked[GREEN])
    features[3] = _spread(ranked[BLUENESS])
    features[4] = _roughness(ring[GREEN])
    features[5] = _roughness(ring[BLUENESS])
    cdef int texture
    for texture in range(TEXTURES):
        features[texture] = logf(features[texture] + NOISE)
    return features + TEXTURES


cdef float *_add_edge_steepness(Ring *rings, float *features) noexcept:
    """Each ray's steepest step outwards, by rank. Paint and glare end in one steep step, and light fades."""
    cdef float[RAYS] steepest
    cdef float step
    cdef int measure, ray, ring, rank
    for measure in range(MEASURES):
        for ray in range(RAYS):
            steepest[ray] = 0
            for ring in range(FIRST_EDGE_RING, LAST_EDGE_RING):
                step = fabsf(rings[ring + 1][measure][ray] - rings[ring][measure][ray])
                steepest[ray] = max(steepest[ray], step)
        sort(steepest, RAYS)
        for rank in range(STEEP_RANKS):
            features[rank * MEASURES + measure] = logf(steepest[STEEP_RAYS[rank]] + NOISE)
    return features + STEEP_RANKS * MEASURES


cdef float _closest_bunch(const float *ranked) noexcept:
    cdef float closest = ranked[RAYS - 1] - ranked[0]
    cdef int rank
    for rank in range(RAYS - ALIKE_RAYS):
        closest = min(closest, ranked[rank + ALIKE_RAYS] - ranked[rank])
    return closest


cdef float _spread(const float *ranked) noexcept:
    return ranked[RAYS - 1 - OUTLYING_RAYS] - ranked[OUTLYING_RAYS]


cdef float _roughness(const float *by_ray) noexcept:
    """The mean size of the second difference."""
    cdef float total = 0
    cdef int ray
    for ray in range(1, RAYS - 1):
        total += fabsf(by_ray[ray - 1] - 2 * by_ray[ray] + by_ray[ray + 1])
    return total / (RAYS - 2)
