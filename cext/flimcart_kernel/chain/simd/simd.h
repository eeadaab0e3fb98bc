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
#else
static inline int highest_bit(uint64_t value) { return 63 - __builtin_clzll(value); }
#endif

#define FIR_TAPS 8
#define BLOCK_ROWS 8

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
    /* (a[i], b[i]) = (cos a[i] + sin b[i], cos b[i] - sin a[i]), with Q30 cos and sin. */
    void (*rotate32)(int32_t cos, int32_t sin, int n, int32_t *a, int32_t *b);
    /* out = matrix . x / 2^shift, for shift 1 to 32. Returns the first row with the greatest result.
     * The matrix is stored as [rows / 8][columns][8], and columns is a multiple of 8. */
    int (*matvec32)(const int32_t *matrix, const int32_t *x, int rows, int columns, int shift, int32_t *out);
} Simd;

extern const Simd simd_scalar;

/* This CPU's vector path, or null. */
const Simd *simd_vector(void);

#endif
