/* The solver's back-substitution. It is in C to be unrolled: as loops, it spends its time on missed branches. */
#ifndef FLIMCART_TRIANGLE_H
#define FLIMCART_TRIANGLE_H

#include "simd.h"

typedef struct ALIGNED { /* one of an orthonormal basis of the active rows; Q30, and rotated as one array */
    int32_t unit[16];
    int32_t r[16]; /* by slot: each active row's part along this axis */
} Axis;

typedef struct { /* of a norm: a vector times `factor`, over 2^shift, is a Q30 unit */
    int32_t factor;
    int shift;
} Inverse;

/* Solves r × multipliers = along, up to a positive factor that keeps every one below 2^28.
 * Returns those that are negative, one bit each.
 *
 * Nearly dependent rows make them huge. Clipping would make the method cycle, but a common factor
 * changes neither which row leaves nor x. With Q30 r, 16 products and `along` fit 63 bits. */
static inline uint32_t solve_multipliers(const Axis *axes, const int *slots, const Inverse *diagonals,
                                         const int32_t *along, int count, int32_t *multipliers) {
    int64_t totals[16];
    uint32_t negative = 0;
    UNROLLED for (int j = 0; j < 16; j++) {
        if (j == count) break;
        totals[j] = along[j] * ((int64_t)1 << 30);
    }
    UNROLLED for (int j = 15; j >= 0; j--) {
        if (j >= count) continue;
        int64_t total = totals[j] >> (diagonals[j].shift > 4 ? diagonals[j].shift - 4 : 0);
        if (seldom((uint64_t)(total + INT32_MAX) > 2 * (uint64_t)INT32_MAX)) {
            int excess = highest_bit(total < 0 ? -total : total) - 30;
            total >>= excess;
            UNROLLED for (int other = 0; other < j; other++) totals[other] >>= excess;
            for (int other = j + 1; other < 16 && other < count; other++) multipliers[other] >>= excess;
        }
        total = total * diagonals[j].factor >> 34;
        multipliers[j] = (int32_t)total;
        negative = 2 * negative + (total < 0);
        int slot = slots[j];
        UNROLLED for (int other = j - 1; other >= 0; other--) totals[other] -= axes[other].r[slot] * total;
    }
    return negative;
}

#endif
