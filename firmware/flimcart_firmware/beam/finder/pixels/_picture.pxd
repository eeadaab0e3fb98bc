# Reads a BGR picture from compiled code. Pixel centres are at whole numbers, and its edge pixels go on for ever.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport fmaxf, fminf
from libc.stdint cimport uint8_t

cdef enum:
    BLUE, GREEN, RED, COLOURS

ctypedef struct Picture:
    const uint8_t *pixels
    int width
    int height
    Py_ssize_t row_bytes
    Py_ssize_t pixel_bytes
    Py_ssize_t colour_bytes


cdef inline Picture picture_of(image) except *:
    """A view of an array, for as long as the caller holds that. A typed memoryview costs far more to make."""
    cdef Py_buffer view
    cdef Picture picture
    PyObject_GetBuffer(image, &view, PyBUF_STRIDES)
    try:
        if view.ndim != 3 or view.shape[2] != COLOURS or view.itemsize != 1 or view.len == 0:
            raise ValueError("a picture is rows × columns × three colours of one byte")
        picture.pixels = <const uint8_t *>view.buf
        picture.height = view.shape[0]
        picture.width = view.shape[1]
        picture.row_bytes = view.strides[0]
        picture.pixel_bytes = view.strides[1]
        picture.colour_bytes = view.strides[2]
    finally:
        PyBuffer_Release(&view)
    return picture


cdef inline int held(int index, int extent) noexcept:
    """The nearest of the indices from 0 to extent - 1."""
    return min(max(index, 0), extent - 1)


cdef inline int level(const Picture *picture, int column, int row, int colour) noexcept:
    """One colour of a pixel that is inside the picture."""
    return picture.pixels[row * picture.row_bytes + column * picture.pixel_bytes + colour * picture.colour_bytes]


cdef inline void sample(const Picture *picture, float x, float y, float *bgr) noexcept:
    """The colour at any place, interpolated between four pixels and rounded to whole grey levels."""
    x = fminf(fmaxf(x, 0), picture.width - 1)
    y = fminf(fmaxf(y, 0), picture.height - 1)
    cdef int left = <int>x
    cdef int top = <int>y
    cdef int right = held(left + 1, picture.width)
    cdef int bottom = held(top + 1, picture.height)
    cdef float across = x - left
    cdef float down = y - top
    cdef float upper, lower
    cdef int colour
    for colour in range(COLOURS):
        upper = level(picture, left, top, colour)
        upper += across * (level(picture, right, top, colour) - upper)
        lower = level(picture, left, bottom, colour)
        lower += across * (level(picture, right, bottom, colour) - lower)
        bgr[colour] = <int>(upper + down * (lower - upper) + <float>0.5)


cdef inline void sort(float *values, int count) noexcept:
    """Insertion sort, which is the quickest for a few dozen."""
    cdef int done, slot
    cdef float value
    for done in range(1, count):
        value = values[done]
        slot = done
        while slot > 0 and values[slot - 1] > value:
            values[slot] = values[slot - 1]
            slot -= 1
        values[slot] = value
