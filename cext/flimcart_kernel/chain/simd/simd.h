/* Vector primitives. Every path returns the same bits: sums are exact, and rounding is half up.
 * None saturates; each caller states why its values fit. Pointers need no alignment. */
#ifndef FLIMCART_SIMD_H
#define FLIMCART_SIMD_H

#include <stdint.h>

#ifdef _MSC_VER
#include <intrin.h>
static inline int highest_bit(uint64_t value) {
    unsigned long index;
    _BitScanReverse64(&index, value);
    return (int)index;
}
#define prefetch(address) ((void)0)
#else
static inline int highest_bit(uint64_t value) { return 63 - __builtin_clzll(value); }
#define prefetch(address) __builtin_prefetch(address)
#endif

#define FIR_TAPS 8
#define BLOCK_ROWS 8
#define AXIS_VALUES 32 /* one of the solver's axes: a unit vector of 16, and 16 more that turn with it */

/* MSVC cannot compile single functions for a newer CPU, so it gets the scalar path. */
#if defined(__x86_64__) && !defined(_MSC_VER)
#define SIMD_X86
#endif

typedef struct {
    int32_t value;
    uint32_t near_blocks;
} Worst;

typedef struct {
    const char *name;
    /* Least and greatest of x[0..n), n >= 16. */
    void (*extent16)(const int16_t *x, int n, int32_t *low, int32_t *high);
    /* sums[i] is the sum of x[8i..8i+8); n is a multiple of 32. */
    void (*sum8)(const int16_t *x, int n, int32_t *sums);
    /* Sum of a[i] b[i] in 32 bits; n is a multiple of 16. */
    int32_t (*dot16)(const int16_t *a, const int16_t *b, int n);
    /* sum[i] += taps . x[i..i+8) in 32 bits; n is a multiple of 16. Reads x[0..n+7). */
    void (*fir16)(const int16_t *x, const int16_t *taps, int n, int32_t *sum);
    /* Sum of a[i] b[i] in 64 bits; n is a multiple of 8, here and below. */
    int64_t (*dot32)(const int32_t *a, const int32_t *b, int n);
    /* out[i] = taps . x[i..i+8), with Q30 taps. Reads x[0..n+7). */
    void (*fir32)(const int32_t *x, const int32_t *taps, int n, int32_t *out);
    /* y[i] += factor x[i] / 2^30. */
    void (*scale_add32)(const int32_t *x, int32_t factor, int n, int32_t *y);
    /* out = matrix . x / 2^shift, for shift 1 to 32. The matrix is stored as [rows / 8][columns][8]. */
    void (*matvec32)(const int32_t *matrix, const int32_t *x, int rows, int columns, int shift, int32_t *out);

    /* The rest are the solver's, on vectors of 16. */

    /* x[i] = factor x[i] / 2^shift, for shift 1 to 32. */
    void (*scale16)(int32_t *x, int32_t factor, int shift);
    /* Two axes: (a[i], b[i]) = (cos a[i] + sin b[i], cos b[i] - sin a[i]), with Q30 cos and sin. */
    void (*rotate32)(int32_t cos, int32_t sin, int32_t *a, int32_t *b);
    /* along[j] is the part of `from` on each Q30 axis, and `to` the rest. Returns the rest's sum of squares. */
    int64_t (*deflate)(const int32_t *axes, int count, const int32_t *from, int32_t *to, int32_t *along);
    /* Of the Q30 rows in some of a matrix's 32 blocks, one bit each, copies out the first whose product with x
     * is greatest. Returns that product, and the blocks that have one above `near`. */
    Worst (*worst_row)(const int32_t *matrix, const int32_t *x, uint32_t blocks, int32_t near, int32_t *row);
} Simd;

/* Each is null on a CPU that cannot run it. */
const Simd *simd_scalar(void), *simd_avx2(void), *simd_avx512(void), *simd_neon(void);

/* Copies a row of a matrix of 16 columns out of its block. */
static inline void copy_row(const int32_t *matrix, int index, int32_t *row) {
    const int32_t *entry = matrix + index / BLOCK_ROWS * BLOCK_ROWS * 16 + index % BLOCK_ROWS;
    for (int column = 0; column < 16; column++) row[column] = entry[column * BLOCK_ROWS];
}

#endif
