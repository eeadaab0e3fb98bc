/* The definition of each primitive, and the path for CPUs with no other. */
#include "simd.h"

#define PATH static
#include "loops.h"

static int32_t rounded(int64_t sum, int shift) { return (int32_t)((sum + ((int64_t)1 << (shift - 1))) >> shift); }

static void extent16(const int16_t *x, int n, int32_t *low, int32_t *high) {
    int16_t least = x[0], greatest = x[0];
    for (int i = 1; i < n; i++) {
        least = x[i] < least ? x[i] : least;
        greatest = x[i] > greatest ? x[i] : greatest;
    }
    *low = least;
    *high = greatest;
}

static void sum8(const int16_t *x, int n, int32_t *sums) {
    for (int i = 0; i < n / 8; i++) {
        sums[i] = 0;
        for (int k = 0; k < 8; k++) sums[i] += x[8 * i + k];
    }
}

static int32_t dot16(const int16_t *a, const int16_t *b, int n) {
    int32_t sum = 0;
    for (int i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}

static void fir16(const int16_t *const *x, const int16_t *const *taps, int count, int n, int32_t *sum) {
    for (int i = 0; i < n; i++) {
        sum[i] = 0;
        for (int k = 0; k < count; k++) sum[i] += dot16(x[k] + i, taps[k], FIR_TAPS);
    }
}

static int64_t dot32(const int32_t *a, const int32_t *b, int n) {
    int64_t sum = 0;
    for (int i = 0; i < n; i++) sum += (int64_t)a[i] * b[i];
    return sum;
}

static void fir32(const int32_t *x, const int32_t *taps, int n, int32_t *out) {
    for (int i = 0; i < n; i++) out[i] = rounded(dot32(x + i, taps, FIR_TAPS), 30);
}

static void scale_add32(const int32_t *x, int32_t factor, int n, int32_t *y) {
    for (int i = 0; i < n; i++) y[i] += rounded((int64_t)factor * x[i], 30);
}

static void rotate32(int32_t cos, int32_t sin, int32_t *a, int32_t *b) {
    for (int i = 0; i < AXIS_VALUES; i++) {
        int64_t first = a[i], second = b[i];
        a[i] = rounded(cos * first + sin * second, 30);
        b[i] = rounded(cos * second - sin * first, 30);
    }
}

static void matvec32(const int32_t *matrix, const int32_t *x, int rows, int columns, int shift, int32_t *out) {
    for (int row = 0; row < rows; row++) {
        const int32_t *entry = matrix + row / BLOCK_ROWS * BLOCK_ROWS * columns + row % BLOCK_ROWS;
        int64_t sum = 0;
        for (int column = 0; column < columns; column++) sum += (int64_t)entry[column * BLOCK_ROWS] * x[column];
        out[row] = rounded(sum, shift);
    }
}

static void scale16(int32_t *x, int32_t factor, int shift) {
    for (int i = 0; i < 16; i++) x[i] = rounded((int64_t)factor * x[i], shift);
}

static int64_t deflate(const int32_t *axes, int count, const int32_t *from, int32_t *to, int32_t *along) {
    int64_t sums[16] = {0};
    for (int j = 0; j < count; j++, axes += AXIS_VALUES) {
        along[j] = rounded(dot32(axes, from, 16), 30);
        for (int i = 0; i < 16; i++) sums[i] += (int64_t)along[j] * axes[i];
    }
    for (int i = 0; i < 16; i++) to[i] = from[i] - rounded(sums[i], 30);
    return dot32(to, to, 16);
}

static Worst worst_row(const int32_t *matrix, const int32_t *x, uint32_t blocks, int32_t near, int32_t *products,
                       int32_t *row) {
    Worst worst = {INT32_MIN, 0};
    int32_t values[BLOCK_ROWS];
    int index = 0;
    for (int block = 0; block < 32; block++) {
        if (!(blocks >> block & 1)) continue;
        matvec32(matrix + block * BLOCK_ROWS * 16, x, BLOCK_ROWS, 16, 30, values);
        for (int i = 0; i < BLOCK_ROWS; i++) {
            if (products) {
                products[block * BLOCK_ROWS + i] = values[i];
                worst.near_blocks |= (uint32_t)(values[i] > near) << block;
            }
            if (values[i] > worst.value) worst.value = values[i], index = block * BLOCK_ROWS + i;
        }
    }
    copy_row(matrix, index, row);
    return worst;
}

const Simd *simd_scalar(void) {
    static const Simd path = {"scalar", extent16, sum8, dot16, fir16, add_shots, curvature, lower32, magnitude_bits,
                              dot32, fir32, scale_add32, matvec32, scale16, rotate32, deflate, worst_row, 0};
    return &path;
}
