/* Every 64-bit Arm CPU has NEON, so there is nothing to detect. */
#include "simd.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define PATH static
#include "loops.h"

typedef struct {
    int64x2_t low, high;
} Wide;

static inline Wide zero(void) { return (Wide){vdupq_n_s64(0), vdupq_n_s64(0)}; }

static inline Wide multiply_add(Wide sum, int32x4_t a, int32x4_t b) {
    return (Wide){vmlal_s32(sum.low, vget_low_s32(a), vget_low_s32(b)), vmlal_high_s32(sum.high, a, b)};
}

static inline int32x4_t narrow(Wide sum, int shift) {
    int64x2_t right = vdupq_n_s64(-shift);
    return vmovn_high_s64(vmovn_s64(vrshlq_s64(sum.low, right)), vrshlq_s64(sum.high, right));
}

static void extent16(const int16_t *x, int n, int32_t *low, int32_t *high) {
    int16x8_t least = vld1q_s16(x + n - 8), greatest = least;
    for (int i = 0; i < n - 8; i += 8) {
        least = vminq_s16(least, vld1q_s16(x + i));
        greatest = vmaxq_s16(greatest, vld1q_s16(x + i));
    }
    *low = vminvq_s16(least);
    *high = vmaxvq_s16(greatest);
}

static void sum8(const int16_t *x, int n, int32_t *sums) {
    for (int i = 0; i < n; i += 32) {
        int32x4_t pairs[4];
        for (int k = 0; k < 4; k++) pairs[k] = vpaddlq_s16(vld1q_s16(x + i + 8 * k));
        vst1q_s32(sums + i / 8, vpaddq_s32(vpaddq_s32(pairs[0], pairs[1]), vpaddq_s32(pairs[2], pairs[3])));
    }
}

static int32_t dot16(const int16_t *a, const int16_t *b, int n) {
    int32x4_t low = vdupq_n_s32(0), high = low;
    for (int i = 0; i < n; i += 8) {
        int16x8_t left = vld1q_s16(a + i), right = vld1q_s16(b + i);
        low = vmlal_s16(low, vget_low_s16(left), vget_low_s16(right));
        high = vmlal_high_s16(high, left, right);
    }
    return vaddvq_s32(vaddq_s32(low, high));
}

static void fir16(const int16_t *const *x, const int16_t *const *taps, int count, int n, int32_t *restrict sum) {
    for (int i = 0; i < n; i += 8) {
        int32x4_t low = vdupq_n_s32(0), high = low;
        for (int record = 0; record < count; record++) {
            int16x8_t factors = vld1q_s16(taps[record]);
            UNROLLED for (int k = 0; k < FIR_TAPS; k++) {
                int16x8_t samples = vld1q_s16(x[record] + i + k);
                low = vmlal_n_s16(low, vget_low_s16(samples), factors[k]);
                high = vmlal_high_n_s16(high, samples, factors[k]);
            }
        }
        vst1q_s32(sum + i, low);
        vst1q_s32(sum + i + 4, high);
    }
}

static inline int64_t dot32(const int32_t *a, const int32_t *b, int n) {
    Wide sum = zero();
    for (int i = 0; i < n; i += 4) sum = multiply_add(sum, vld1q_s32(a + i), vld1q_s32(b + i));
    return vaddvq_s64(vaddq_s64(sum.low, sum.high));
}

static void fir32(const int32_t *restrict x, const int32_t *restrict taps, int n, int32_t *restrict out) {
    for (int i = 0; i < n; i += 4) {
        Wide sum = zero();
        for (int k = 0; k < FIR_TAPS; k++) sum = multiply_add(sum, vld1q_s32(x + i + k), vdupq_n_s32(taps[k]));
        vst1q_s32(out + i, narrow(sum, 30));
    }
}

static void scale_add32(const int32_t *x, int32_t factor, int n, int32_t *y) {
    for (int i = 0; i < n; i += 4) {
        int32x4_t scaled = narrow(multiply_add(zero(), vld1q_s32(x + i), vdupq_n_s32(factor)), 30);
        vst1q_s32(y + i, vaddq_s32(vld1q_s32(y + i), scaled));
    }
}

static void rotate32(int32_t cos, int32_t sin, int32_t *a, int32_t *b) {
    int32x4_t along = vdupq_n_s32(cos), across = vdupq_n_s32(sin), back = vdupq_n_s32(-sin);
    for (int i = 0; i < AXIS_VALUES; i += 4) {
        int32x4_t first = vld1q_s32(a + i), second = vld1q_s32(b + i);
        vst1q_s32(a + i, narrow(multiply_add(multiply_add(zero(), first, along), second, across), 30));
        vst1q_s32(b + i, narrow(multiply_add(multiply_add(zero(), second, along), first, back), 30));
    }
}

static inline int32x4x2_t multiply_block(const int32_t *block, const int32_t *x, int columns, int shift) {
    Wide upper = zero(), lower = zero();
    for (int column = 0; column < columns; column++, block += BLOCK_ROWS) {
        int32x4_t factor = vld1q_dup_s32(x + column);
        upper = multiply_add(upper, vld1q_s32(block), factor);
        lower = multiply_add(lower, vld1q_s32(block + 4), factor);
    }
    return (int32x4x2_t){{narrow(upper, shift), narrow(lower, shift)}};
}

static void matvec32(const int32_t *matrix, const int32_t *x, int rows, int columns, int shift, int32_t *out) {
    for (int row = 0; row < rows; row += BLOCK_ROWS, matrix += BLOCK_ROWS * columns)
        vst1q_s32_x2(out + row, multiply_block(matrix, x, columns, shift));
}

static void scale16(int32_t *x, int32_t factor, int shift) {
    for (int i = 0; i < 16; i += 4)
        vst1q_s32(x + i, narrow(multiply_add(zero(), vld1q_s32(x + i), vdupq_n_s32(factor)), shift));
}

static int64_t deflate(const int32_t *axes, int count, const int32_t *from, int32_t *to, int32_t *along) {
    Wide sums[4] = {zero(), zero(), zero(), zero()};
    for (int j = 0; j < count; j++, axes += AXIS_VALUES) {
        along[j] = (int32_t)((dot32(axes, from, 16) + (1 << 29)) >> 30);
        for (int k = 0; k < 4; k++) sums[k] = multiply_add(sums[k], vld1q_s32(axes + 4 * k), vdupq_n_s32(along[j]));
    }
    for (int k = 0; k < 4; k++) vst1q_s32(to + 4 * k, vsubq_s32(vld1q_s32(from + 4 * k), narrow(sums[k], 30)));
    return dot32(to, to, 16);
}

static Worst worst_row(const int32_t *matrix, const int32_t *x, uint32_t blocks, int32_t near, int32_t *products,
                       int32_t *row) {
    Worst worst = {INT32_MIN, 0};
    int32_t values[BLOCK_ROWS] = {0};
    int first = 0, i = 0;
    for (; blocks; blocks &= blocks - 1) {
        int block = lowest_bit(blocks);
        int32x4x2_t eight = multiply_block(matrix + block * BLOCK_ROWS * 16, x, 16, 30);
        int32_t top = vmaxvq_s32(vmaxq_s32(eight.val[0], eight.val[1]));
        if (products) {
            vst1q_s32_x2(products + block * BLOCK_ROWS, eight);
            worst.near_blocks |= (uint32_t)(top > near) << block;
        }
        if (top > worst.value) {
            worst.value = top, first = block * BLOCK_ROWS;
            vst1q_s32_x2(values, eight);
        }
    }
    while (i < BLOCK_ROWS - 1 && values[i] != worst.value) i++;
    copy_row(matrix, first + i, row);
    return worst;
}

static uint32_t screen(const int16_t *rows_q14, const Survey *survey, const int32_t *x, uint32_t blocks, int32_t tolerance) {
    int32x4_t move[4];
    uint32x4_t greatest = vdupq_n_u32(0), summed = greatest;
    for (int k = 0; k < 4; k++) {
        move[k] = vsubq_s32(vld1q_s32(x + 4 * k), vld1q_s32(survey->x + 4 * k));
        uint32x4_t size = vreinterpretq_u32_s32(vabsq_s32(move[k]));
        greatest = vmaxq_u32(greatest, size), summed = vaddq_u32(summed, size);
    }
    int shift = screen_shift(vmaxvq_u32(greatest));
    if (!shift) return blocks;
    int32_t error = screen_error(vaddvq_u32(summed), shift), tops[32], best = INT32_MIN;

    int16x8_t pairs[8];
    for (int k = 0; k < 4; k++) {
        int32x2_t two = vreinterpret_s32_s16(vmovn_s32(vrshlq_s32(move[k], vdupq_n_s32(-shift))));
        pairs[2 * k] = vreinterpretq_s16_s32(vdupq_lane_s32(two, 0));
        pairs[2 * k + 1] = vreinterpretq_s16_s32(vdupq_lane_s32(two, 1));
    }
    for (uint32_t left = blocks; left; left &= left - 1) {
        int block = lowest_bit(left);
        int32x4_t top = vdupq_n_s32(INT32_MIN);
        UNROLLED for (int first = 0; first < BLOCK_ROWS; first += 4) {
            int32x4_t low = vdupq_n_s32(0), high = low;
            UNROLLED for (int k = 0; k < 8; k++) {
                int16x8_t entries = vld1q_s16(rows_q14 + block * BLOCK_ROWS * 16 + 16 * k + 2 * first);
                low = vmlal_s16(low, vget_low_s16(entries), vget_low_s16(pairs[k]));
                high = vmlal_high_s16(high, entries, pairs[k]);
            }
            int32x4_t change = vshlq_s32(vpaddq_s32(low, high), vdupq_n_s32(shift - 14));
            top = vmaxq_s32(top, vaddq_s32(change, vld1q_s32(survey->products + block * BLOCK_ROWS + first)));
        }
        tops[block] = vmaxvq_s32(top);
        best = tops[block] > best ? tops[block] : best;
    }
    uint32_t suspects = 0;
    int32_t beaten = (best - error > tolerance ? best - error : tolerance) - error;
    for (; blocks; blocks &= blocks - 1) suspects |= (uint32_t)(tops[lowest_bit(blocks)] > beaten) << lowest_bit(blocks);
    return suspects;
}

const Simd *simd_neon(void) {
    static const Simd path = {"neon", extent16, sum8, dot16, fir16, add_shots, curvature, lower32, magnitude_bits,
                              dot32, fir32, scale_add32, matvec32, scale16, rotate32, deflate, worst_row, screen};
    return &path;
}
#else
const Simd *simd_neon(void) { return 0; }
#endif
