/* Only these functions are compiled for AVX2, so the module still loads on a CPU without it. */
#include "simd.h"

#ifdef SIMD_X86
#include <immintrin.h>

#define AVX2 static __attribute__((target("avx2")))
#define PATH AVX2
#include "loops.h"

AVX2 inline __m256i load(const void *from) { return _mm256_loadu_si256(from); }

/* vpmuldq multiplies the even 32-bit lanes, so eight products are held as two sets of four. */
typedef struct {
    __m256i even, odd;
} Wide;

AVX2 inline __m256i load_odd(const int32_t *from) {
    return _mm256_castps_si256(_mm256_movehdup_ps(_mm256_loadu_ps((const float *)from)));
}

AVX2 inline Wide half(int shift) {
    __m256i value = _mm256_set1_epi64x((int64_t)1 << (shift - 1));
    return (Wide){value, value};
}

/* Stops GCC from reordering a long sum, which makes it spill its products. */
#define SETTLE(even, odd) __asm__("" : "+x"(even), "+x"(odd))

AVX2 inline Wide multiply_add(Wide sum, const int32_t *x, __m256i factor) {
    sum.even = _mm256_add_epi64(sum.even, _mm256_mul_epi32(load(x), factor));
    sum.odd = _mm256_add_epi64(sum.odd, _mm256_mul_epi32(load_odd(x), factor));
    SETTLE(sum.even, sum.odd);
    return sum;
}

/* The low 32 bits of a logical shift are those of an arithmetic one, for shifts up to 32. */
AVX2 inline __m256i narrow(Wide sum, int shift) {
    return _mm256_blend_epi32(_mm256_srli_epi64(sum.even, shift), _mm256_slli_epi64(sum.odd, 32 - shift), 0xAA);
}

AVX2 inline int32_t least16(__m256i x) {
    __m128i folded = _mm_min_epi16(_mm256_castsi256_si128(x), _mm256_extracti128_si256(x, 1));
    return (_mm_cvtsi128_si32(_mm_minpos_epu16(_mm_xor_si128(folded, _mm_set1_epi16(INT16_MIN)))) & 0xFFFF) - 32768;
}

AVX2 void extent16(const int16_t *x, int n, int32_t *low, int32_t *high) {
    __m256i least = load(x + n - 16), greatest = least;
    for (int i = 0; i < n - 16; i += 16) {
        least = _mm256_min_epi16(least, load(x + i));
        greatest = _mm256_max_epi16(greatest, load(x + i));
    }
    *low = least16(least);
    *high = ~least16(_mm256_xor_si256(greatest, _mm256_set1_epi16(-1)));
}

AVX2 void sum8(const int16_t *x, int n, int32_t *sums) {
    __m256i ones = _mm256_set1_epi16(1);
    for (int i = 0; i < n; i += 32) {
        __m256i fours = _mm256_hadd_epi32(_mm256_madd_epi16(load(x + i), ones), _mm256_madd_epi16(load(x + i + 16), ones));
        __m128i eights = _mm_hadd_epi32(_mm256_castsi256_si128(fours), _mm256_extracti128_si256(fours, 1));
        _mm_storeu_si128((__m128i *)(sums + i / 8), _mm_shuffle_epi32(eights, 0xD8));
    }
}

AVX2 int32_t dot16(const int16_t *a, const int16_t *b, int n) {
    __m256i sum = _mm256_setzero_si256();
    for (int i = 0; i < n; i += 16) sum = _mm256_add_epi32(sum, _mm256_madd_epi16(load(a + i), load(b + i)));
    __m128i folded = _mm_add_epi32(_mm256_castsi256_si128(sum), _mm256_extracti128_si256(sum, 1));
    folded = _mm_add_epi32(folded, _mm_shuffle_epi32(folded, 0x4E));
    return _mm_cvtsi128_si32(_mm_add_epi32(folded, _mm_shuffle_epi32(folded, 0xB1)));
}

AVX2 void fir16(const int16_t *const *x, const int16_t *const *taps, int count, int n, int32_t *restrict sum) {
    for (int i = 0; i < n; i += 16) {
        __m256i even = _mm256_setzero_si256(), odd = even;
        UNROLLED for (int record = 0; record < 4; record++) {
            if (record == 3 && count == 3) break;
            UNROLLED for (int k = 0; k < FIR_TAPS; k += 2) {
                __m256i pair = _mm256_broadcastd_epi32(_mm_loadu_si32(taps[record] + k));
                even = _mm256_add_epi32(even, _mm256_madd_epi16(load(x[record] + i + k), pair));
                odd = _mm256_add_epi32(odd, _mm256_madd_epi16(load(x[record] + i + k + 1), pair));
                SETTLE(even, odd);
            }
        }
        __m256i low = _mm256_unpacklo_epi32(even, odd), high = _mm256_unpackhi_epi32(even, odd);
        _mm256_storeu_si256((__m256i *)(sum + i), _mm256_permute2x128_si256(low, high, 0x20));
        _mm256_storeu_si256((__m256i *)(sum + i + 8), _mm256_permute2x128_si256(low, high, 0x31));
    }
}

AVX2 inline int64_t dot32(const int32_t *a, const int32_t *b, int n) {
    __m256i sum = _mm256_setzero_si256();
    for (int i = 0; i < n; i += 8) {
        __m256i even = _mm256_mul_epi32(load(a + i), load(b + i));
        sum = _mm256_add_epi64(sum, _mm256_add_epi64(even, _mm256_mul_epi32(load_odd(a + i), load_odd(b + i))));
    }
    __m128i folded = _mm_add_epi64(_mm256_castsi256_si128(sum), _mm256_extracti128_si256(sum, 1));
    return _mm_cvtsi128_si64(_mm_add_epi64(folded, _mm_unpackhi_epi64(folded, folded)));
}

AVX2 void fir32(const int32_t *x, const int32_t *taps, int n, int32_t *out) {
    __m256i factors[FIR_TAPS];
    for (int k = 0; k < FIR_TAPS; k++) factors[k] = _mm256_set1_epi32(taps[k]);
    for (int i = 0; i < n; i += 8) {
        Wide sum = half(30);
        __m256i next = load(x + i); /* one tap's odd lanes are the next one's even lanes */
        UNROLLED for (int k = 0; k < FIR_TAPS; k++) {
            sum.even = _mm256_add_epi64(sum.even, _mm256_mul_epi32(next, factors[k]));
            next = load(x + i + k + 1);
            sum.odd = _mm256_add_epi64(sum.odd, _mm256_mul_epi32(next, factors[k]));
            SETTLE(sum.even, sum.odd);
        }
        _mm256_storeu_si256((__m256i *)(out + i), narrow(sum, 30));
    }
}

AVX2 void scale_add32(const int32_t *x, int32_t factor, int n, int32_t *y) {
    for (int i = 0; i < n; i += 8) {
        __m256i scaled = narrow(multiply_add(half(30), x + i, _mm256_set1_epi32(factor)), 30);
        _mm256_storeu_si256((__m256i *)(y + i), _mm256_add_epi32(load(y + i), scaled));
    }
}

AVX2 void rotate32(int32_t cos, int32_t sin, int32_t *a, int32_t *b) {
    __m256i along = _mm256_set1_epi32(cos), across = _mm256_set1_epi32(sin), back = _mm256_set1_epi32(-sin);
    for (int i = 0; i < AXIS_VALUES; i += 8) {
        Wide first = multiply_add(multiply_add(half(30), a + i, along), b + i, across);
        Wide second = multiply_add(multiply_add(half(30), b + i, along), a + i, back);
        _mm256_storeu_si256((__m256i *)(a + i), narrow(first, 30));
        _mm256_storeu_si256((__m256i *)(b + i), narrow(second, 30));
    }
}

AVX2 inline __m256i multiply_block(const int32_t *block, const int32_t *x, int shift) {
    Wide sum = half(shift);
    UNROLLED for (int column = 0; column < 16; column++) sum = multiply_add(sum, block + column * BLOCK_ROWS, _mm256_set1_epi32(x[column]));
    return narrow(sum, shift);
}

/* Two blocks at a time, which share each factor. */
AVX2 void matvec32(const int32_t *matrix, const int32_t *x, int rows, int columns, int shift, int32_t *out) {
    for (int row = 0; row < rows; row += 2 * BLOCK_ROWS, matrix += 2 * BLOCK_ROWS * columns) {
        int second = row + BLOCK_ROWS < rows ? BLOCK_ROWS : 0;
        Wide upper = half(shift), lower = upper;
        for (int first = 0; first < columns; first += 8) {
            UNROLLED for (int k = 0; k < 8; k++) {
                __m256i factor = _mm256_set1_epi32(x[first + k]);
                upper = multiply_add(upper, matrix + first * BLOCK_ROWS + k * BLOCK_ROWS, factor);
                lower = multiply_add(lower, matrix + (second * columns + first * BLOCK_ROWS) + k * BLOCK_ROWS, factor);
            }
        }
        _mm256_storeu_si256((__m256i *)(out + row), narrow(upper, shift));
        _mm256_storeu_si256((__m256i *)(out + row + second), narrow(lower, shift));
    }
}

AVX2 void scale16(int32_t *x, int32_t factor, int shift) {
    for (int i = 0; i < 16; i += 8)
        _mm256_storeu_si256((__m256i *)(x + i), narrow(multiply_add(half(shift), x + i, _mm256_set1_epi32(factor)), shift));
}

/* The sum of both's eight products, in every lane. */
AVX2 inline __m256i total(Wide first, Wide second) {
    __m256i sum = _mm256_add_epi64(_mm256_add_epi64(first.even, first.odd), _mm256_add_epi64(second.even, second.odd));
    sum = _mm256_add_epi64(sum, _mm256_shuffle_epi32(sum, 0x4E));
    return _mm256_add_epi64(sum, _mm256_permute2x128_si256(sum, sum, 1));
}

AVX2 inline Wide spread(__m256i x) { return (Wide){x, _mm256_shuffle_epi32(x, 0xF5)}; }

AVX2 inline Wide times(Wide a, Wide b) { return (Wide){_mm256_mul_epi32(a.even, b.even), _mm256_mul_epi32(a.odd, b.odd)}; }

AVX2 int64_t deflate(const int32_t *axes, int count, const int32_t *from, int32_t *to, int32_t *along) {
    Wide front = spread(load(from)), back = spread(load(from + 8)), low = half(30), high = low;
    for (int j = 0; j < count; j++, axes += AXIS_VALUES) {
        __m256i part = total(times(spread(load(axes)), front), times(spread(load(axes + 8)), back));
        part = _mm256_srli_epi64(_mm256_add_epi64(part, half(30).even), 30);
        along[j] = _mm_cvtsi128_si32(_mm256_castsi256_si128(part));
        low = multiply_add(low, axes, part), high = multiply_add(high, axes + 8, part);
    }
    front = spread(_mm256_sub_epi32(front.even, narrow(low, 30))), back = spread(_mm256_sub_epi32(back.even, narrow(high, 30)));
    _mm256_storeu_si256((__m256i *)to, front.even);
    _mm256_storeu_si256((__m256i *)(to + 8), back.even);
    return _mm_cvtsi128_si64(_mm256_castsi256_si128(total(times(front, front), times(back, back))));
}

AVX2 inline __m256i greatest32(__m256i x) {
    x = _mm256_max_epi32(x, _mm256_permute2x128_si256(x, x, 1));
    x = _mm256_max_epi32(x, _mm256_shuffle_epi32(x, 0x4E));
    return _mm256_max_epi32(x, _mm256_shuffle_epi32(x, 0xB1));
}

AVX2 inline int32_t first32(__m256i x) { return _mm_cvtsi128_si32(_mm256_castsi256_si128(x)); }

AVX2 inline uint32_t any_above(__m256i x, __m256i limit) { return _mm256_movemask_epi8(_mm256_cmpgt_epi32(x, limit)) != 0; }

/* As copy_row, but in whole registers: a vector load must wait for smaller stores to retire. */
AVX2 inline void gather_row(const int32_t *rows, int index, int32_t *row) {
    const int32_t *entry = rows + (index & -BLOCK_ROWS) * 16 + (index & (BLOCK_ROWS - 1));
    for (int i = 0; i < 16; i += 8, entry += 8 * BLOCK_ROWS) {
        __m256i pairs[4];
        for (int k = 0; k < 4; k++)
            pairs[k] = _mm256_blend_epi32(_mm256_set1_epi32(entry[16 * k]), _mm256_set1_epi32(entry[16 * k + 8]), 0xAA);
        __m256i low = _mm256_blend_epi32(pairs[0], pairs[1], 0xCC), high = _mm256_blend_epi32(pairs[2], pairs[3], 0xCC);
        _mm256_storeu_si256((__m256i *)(row + i), _mm256_blend_epi32(low, high, 0xF0));
    }
}

AVX2 Worst worst_row(const int32_t *rows, const int32_t *x, uint32_t blocks, int32_t near, int32_t *products, int32_t *row) {
    __m256i greatest = _mm256_set1_epi32(INT32_MIN), where = _mm256_setzero_si256();
    uint32_t near_blocks = 0;
    for (; blocks; blocks &= blocks - 1) {
        int block = lowest_bit(blocks);
        __m256i values = multiply_block(rows + block * BLOCK_ROWS * 16, x, 30);
        if (products) {
            _mm256_storeu_si256((__m256i *)(products + block * BLOCK_ROWS), values);
            near_blocks |= any_above(values, _mm256_set1_epi32(near)) << block;
        }
        where = _mm256_blendv_epi8(where, _mm256_set1_epi32(block * BLOCK_ROWS), _mm256_cmpgt_epi32(values, greatest));
        greatest = _mm256_max_epi32(greatest, values);
    }
    __m256i top = greatest32(greatest);
    where = _mm256_add_epi32(where, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    where = _mm256_blendv_epi8(_mm256_set1_epi32(255), where, _mm256_cmpeq_epi32(greatest, top));
    gather_row(rows, least16(_mm256_or_si256(where, _mm256_slli_epi32(where, 16))), row);
    return (Worst){first32(top), near_blocks};
}

AVX2 uint32_t screen(const int16_t *rows_q14, const Survey *survey, const int32_t *x, uint32_t blocks, int32_t tolerance) {
    __m256i low = _mm256_sub_epi32(load(x), load(survey->x)), high = _mm256_sub_epi32(load(x + 8), load(survey->x + 8));
    int shift = screen_shift((uint32_t)first32(greatest32(_mm256_max_epi32(_mm256_abs_epi32(low), _mm256_abs_epi32(high)))));
    if (!shift) return blocks;
    __m256i size = _mm256_add_epi32(_mm256_abs_epi32(low), _mm256_abs_epi32(high));
    size = _mm256_add_epi32(size, _mm256_permute2x128_si256(size, size, 1));
    size = _mm256_add_epi32(size, _mm256_shuffle_epi32(size, 0x4E));
    int32_t error = screen_error((uint32_t)first32(_mm256_add_epi32(size, _mm256_shuffle_epi32(size, 0xB1))), shift);

    __m256i down = _mm256_set1_epi32(shift), half_step = _mm256_set1_epi32(1 << (shift - 1));
    __m256i move = _mm256_packs_epi32(_mm256_srav_epi32(_mm256_add_epi32(low, half_step), down),
                                      _mm256_srav_epi32(_mm256_add_epi32(high, half_step), down));
    __m256i pairs[8], guesses[32], best = _mm256_set1_epi32(INT32_MIN), back = _mm256_set1_epi32(14 - shift);
    static const int packed_at[8] = {0, 1, 4, 5, 2, 3, 6, 7};
    UNROLLED for (int k = 0; k < 8; k++) pairs[k] = _mm256_permutevar8x32_epi32(move, _mm256_set1_epi32(packed_at[k]));
    for (uint32_t left = blocks; left; left &= left - 1) {
        int block = lowest_bit(left);
        const int16_t *entries = rows_q14 + block * BLOCK_ROWS * 16;
        __m256i sum = _mm256_setzero_si256();
        UNROLLED for (int k = 0; k < 8; k++) sum = _mm256_add_epi32(sum, _mm256_madd_epi16(load(entries + 16 * k), pairs[k]));
        guesses[block] = _mm256_add_epi32(_mm256_srav_epi32(sum, back), load(survey->products + block * BLOCK_ROWS));
        best = _mm256_max_epi32(best, guesses[block]);
    }
    __m256i beaten = _mm256_max_epi32(_mm256_sub_epi32(greatest32(best), _mm256_set1_epi32(2 * error)),
                                      _mm256_set1_epi32(tolerance - error));
    uint32_t suspects = 0;
    for (; blocks; blocks &= blocks - 1) suspects |= blocks & -blocks & -any_above(guesses[lowest_bit(blocks)], beaten);
    return suspects;
}

const Simd *simd_avx2(void) {
    static const Simd path = {"avx2", extent16, sum8, dot16, fir16, add_shots, curvature, lower32, magnitude_bits,
                              dot32, fir32, scale_add32, matvec32, scale16, rotate32, deflate, worst_row, screen};
    return __builtin_cpu_supports("avx2") ? &path : 0;
}
#else
const Simd *simd_avx2(void) { return 0; }
#endif
