/* The definition of each primitive, and the path for CPUs with no other. */
#include "simd.h"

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

static void fir16(const int16_t *x, const int16_t *taps, int n, int32_t *sum) {
    for (int i = 0; i < n; i++) sum[i] += dot16(x + i, taps, FIR_TAPS);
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

static void rotate32(int32_t cos, int32_t sin, int n, int32_t *a, int32_t *b) {
    for (int i = 0; i < n; i++) {
        int64_t first = a[i], second = b[i];
        a[i] = rounded(cos * first + sin * second, 30);
        b[i] = rounded(cos * second - sin * first, 30);
    }
}

static int matvec32(const int32_t *matrix, const int32_t *x, int rows, int columns, int shift, int32_t *out) {
    int best = 0;
    for (int row = 0; row < rows; row++) {
        const int32_t *entry = matrix + row / BLOCK_ROWS * BLOCK_ROWS * columns + row % BLOCK_ROWS;
        int64_t sum = 0;
        for (int column = 0; column < columns; column++) sum += (int64_t)entry[column * BLOCK_ROWS] * x[column];
        out[row] = rounded(sum, shift);
        best = out[row] > out[best] ? row : best;
    }
    return best;
}

const Simd simd_scalar = {"scalar", extent16, sum8, dot16, fir16, dot32, fir32, scale_add32, rotate32, matvec32};

#if !defined(__x86_64__) && !defined(__aarch64__)
const Simd *simd_vector(void) { return 0; }
#endif
