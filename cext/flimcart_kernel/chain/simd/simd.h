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
static inline int lowest_bit(uint32_t value) {
    unsigned long index;
    _BitScanForward(&index, value);
    return (int)index;
}
#define prefetch(address) ((void)0)
#define seldom(condition) (condition)
#define UNROLLED
#define ALIGNED __declspec(align(64))
#else
static inline int highest_bit(uint64_t value) { return 63 - __builtin_clzll(value); }
static inline int lowest_bit(uint32_t value) { return __builtin_ctz(value); }
#define prefetch(address) __builtin_prefetch(address)
#define seldom(condition) __builtin_expect(condition, 0)
#define UNROLLED _Pragma("GCC unroll 16")
#define ALIGNED __attribute__((aligned(64)))
#endif

#define FIR_TAPS 8
#define BLOCK_ROWS 8
#define AXIS_VALUES 32 /* one of the solver's axes: a unit vector of 16, and 16 more that turn with it */

/* MSVC cannot compile single functions for a newer CPU, so it gets the scalar path. */
#if defined(__x86_64__) && !defined(_MSC_VER)
#define SIMD_X86
#endif

/* It starts on a cache line, and so does a struct that holds it. A vector that straddles two costs double. */
typedef struct ALIGNED {
    int32_t values[16];
} CacheLine;

typedef struct {
    int32_t value;
    uint32_t near_blocks;
} Worst;

/* The products of a cone's rows with an earlier x. */
typedef struct {
    int32_t x[16], products[32 * BLOCK_ROWS];
} Survey;

typedef struct {
    const char *name;
    /* Least and greatest of x[0..n), n >= 32. */
    void (*extent16)(const int16_t *x, int n, int32_t *low, int32_t *high);
    /* sums[i] is the sum of x[8i..8i+8); n is a multiple of 32. */
    void (*sum8)(const int16_t *x, int n, int32_t *sums);
    /* Sum of a[i] b[i] in 32 bits; n is a multiple of 16. */
    int32_t (*dot16)(const int16_t *a, const int16_t *b, int n);
    /* sum[i] is the sum of taps[k] . x[k][i..i+8) over 3 or 4 records, in 32 bits; n is a multiple of 16.
     * Reads x[k][0..n+7). */
    void (*fir16)(const int16_t *const *x, const int16_t *const *taps, int count, int n, int32_t *sum);
    /* total[i] is the sum of shots[k][start + i] over 3 or 4 shots. */
    void (*add_shots)(const int16_t *const *shots, int count, int start, int n, int32_t *total);
    /* out[i] = 2 x[i] - x[i-1] - x[i+1], scaled down until the magnitudes sum to under 2^15 plus rounding.
     * n is a multiple of 16, here and in the next two. */
    void (*curvature)(const int32_t *x, int n, int16_t *out);
    /* x[i] = (x[i] - offset) / 2^shift, rounded down. Only the result need fit 32 bits. */
    void (*lower32)(int32_t *x, int n, int32_t offset, int shift);
    /* The bitwise or of the magnitudes. */
    int32_t (*magnitude_bits)(const int32_t *x, int n);
    /* Sum of a[i] b[i] in 64 bits; n is a multiple of 8, here and below. */
    int64_t (*dot32)(const int32_t *a, const int32_t *b, int n);
    /* out[i] = taps . x[i..i+8), with Q30 taps. Reads x[0..n+8). */
    void (*fir32)(const int32_t *x, const int32_t *taps, int n, int32_t *out);
    /* y[i] += factor x[i] / 2^30. */
    void (*scale_add32)(const int32_t *x, int32_t factor, int n, int32_t *y);
    /* out = matrix . x / 2^shift, for shift 1 to 32. The matrix is stored as [rows / 8][columns][8],
     * and both are multiples of 8. */
    void (*matvec32)(const int32_t *matrix, const int32_t *x, int rows, int columns, int shift, int32_t *out);

    /* The rest are the solver's, on vectors of 16. */

    /* x[i] = factor x[i] / 2^shift, for shift 1 to 32. */
    void (*scale16)(int32_t *x, int32_t factor, int shift);
    /* Two axes: (a[i], b[i]) = (cos a[i] + sin b[i], cos b[i] - sin a[i]), with Q30 cos and sin. */
    void (*rotate32)(int32_t cos, int32_t sin, int32_t *a, int32_t *b);
    /* along[j] is the part of `from` on each Q30 axis, and `to` the rest. Returns the rest's sum of squares. */
    int64_t (*deflate)(const int32_t *axes, int count, const int32_t *from, int32_t *to, int32_t *along);
    /* Of the Q30 rows in some of a matrix's 32 blocks, one bit each, copies out the first whose product with x
     * is greatest. Returns that product. Unless `products` is null, it fills those blocks' part of it, and returns
     * the blocks that have one above `near`. */
    Worst (*worst_row)(const int32_t *matrix, const int32_t *x, uint32_t blocks, int32_t near, int32_t *products,
                       int32_t *row);
    /* Those of the surveyed `blocks` that may hold such a row, with a product above `tolerance`. It follows x's move
     * since the survey with the same unit rows in Q14, stored as [32][8][BLOCK_ROWS][2], and allows for their error.
     * So paths may differ here, but not in the row that is then found. Null where it would save no time. */
    uint32_t (*screen)(const int16_t *rows_q14, const Survey *survey, const int32_t *x, uint32_t blocks, int32_t tolerance);
} Simd;

/* Each is null on a CPU that cannot run it. */
const Simd *simd_scalar(void), *simd_avx2(void), *simd_avx512(void), *simd_neon(void);

/* The shift, of 1 to 14, that rounds to 16 bits a move whose greatest magnitude is `size`; or 0 if none does. */
static inline int screen_shift(uint32_t size) { return size >> 28 ? 0 : highest_bit((size + (size >> 6)) | 1 << 15) - 14; }

/* The most that a screened product is off. Rounding the rows costs 2^-15 of the move's summed magnitudes, and
 * rounding the move half a step on each of a row's entries, whose magnitudes sum to 4 at most. */
static inline int32_t screen_error(uint32_t summed_size, int shift) { return (summed_size >> 15) + (33 << shift >> 4) + 4; }

/* Copies a row of a matrix of 16 columns out of its block. */
static inline void copy_row(const int32_t *matrix, int index, int32_t *row) {
    const int32_t *entry = matrix + index / BLOCK_ROWS * BLOCK_ROWS * 16 + index % BLOCK_ROWS;
    for (int column = 0; column < 16; column++) row[column] = entry[column * BLOCK_ROWS];
}

#endif
