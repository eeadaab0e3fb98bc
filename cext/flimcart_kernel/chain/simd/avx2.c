/* Only these functions are compiled for AVX2, so the module still loads on a CPU without it. */
#include "simd.h"

#ifdef SIMD_X86
#include <immintrin.h>

#define AVX2 static __attribute__((target("avx2")))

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

AVX2 inline Wide multiply_add(Wide sum, const int32_t *x, __m256i factor) {
    return (Wide){_mm256_add_epi64(sum.even, _mm256_mul_epi32(load(x), factor)),
                  _mm256_add_epi64(sum.odd, _mm256_mul_epi32(load_odd(x), factor))};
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

AVX2 void fir16(const int16_t *x, const int16_t *taps, int n, int32_t *sum) {
    __m256i pairs[FIR_TAPS / 2];
    for (int k = 0; k < FIR_TAPS / 2; k++) pairs[k] = _mm256_broadcastd_epi32(_mm_loadu_si32(taps + 2 * k));
    for (int i = 0; i < n; i += 16) {
        __m256i even = _mm256_setzero_si256(), odd = even;
        for (int k = 0; k < FIR_TAPS / 2; k++) {
            even = _mm256_add_epi32(even, _mm256_madd_epi16(load(x + i + 2 * k), pairs[k]));
            odd = _mm256_add_epi32(odd, _mm256_madd_epi16(load(x + i + 2 * k + 1), pairs[k]));
        }
        __m256i low = _mm256_unpacklo_epi32(even, odd), high = _mm256_unpackhi_epi32(even, odd);
        __m256i *out = (__m256i *)(sum + i);
        _mm256_storeu_si256(out, _mm256_add_epi32(load(out), _mm256_permute2x128_si256(low, high, 0x20)));
        _mm256_storeu_si256(out + 1, _mm256_add_epi32(load(out + 1), _mm256_permute2x128_si256(low, high, 0x31)));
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
        for (int k = 0; k < FIR_TAPS; k++) sum = multiply_add(sum, x + i + k, factors[k]);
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

/* Inlined with a constant column count, so that the solver's 16 columns unroll. */
AVX2 inline __attribute__((always_inline)) __m256i
multiply_block(const int32_t *restrict block, const int32_t *restrict x, int columns, int shift) {
    Wide sum = half(shift);
#pragma GCC unroll 16
    for (int column = 0; column < columns; column++)
        sum = multiply_add(sum, block + column * BLOCK_ROWS, _mm256_set1_epi32(x[column]));
    return narrow(sum, shift);
}

AVX2 void matvec32(const int32_t *restrict matrix, const int32_t *restrict x, int rows, int columns, int shift,
                   int32_t *restrict out) {
    for (int row = 0; row < rows; row += BLOCK_ROWS, matrix += BLOCK_ROWS * columns) {
        __m256i results = columns == 16 ? multiply_block(matrix, x, 16, shift) : multiply_block(matrix, x, columns, shift);
        _mm256_storeu_si256((__m256i *)(out + row), results);
    }
}

AVX2 void scale16(int32_t *x, int32_t factor, int shift) {
    for (int i = 0; i < 16; i += 8)
        _mm256_storeu_si256((__m256i *)(x + i), narrow(multiply_add(half(shift), x + i, _mm256_set1_epi32(factor)), shift));
}

AVX2 int64_t deflate(const int32_t *axes, int count, const int32_t *from, int32_t *to, int32_t *along) {
    Wide low = half(30), high = low;
    for (int j = 0; j < count; j++, axes += AXIS_VALUES) {
        along[j] = (int32_t)((dot32(axes, from, 16) + (1 << 29)) >> 30);
        low = multiply_add(low, axes, _mm256_set1_epi32(along[j]));
        high = multiply_add(high, axes + 8, _mm256_set1_epi32(along[j]));
    }
    _mm256_storeu_si256((__m256i *)to, _mm256_sub_epi32(load(from), narrow(low, 30)));
    _mm256_storeu_si256((__m256i *)(to + 8), _mm256_sub_epi32(load(from + 8), narrow(high, 30)));
    return dot32(to, to, 16);
}

AVX2 Worst worst_row(const int32_t *matrix, const int32_t *x, uint32_t blocks, int32_t near, int32_t *row) {
    __m256i greatest = _mm256_set1_epi32(INT32_MIN), where = _mm256_setzero_si256();
    uint32_t near_blocks = 0;
    for (; blocks; blocks &= blocks - 1) {
        int block = __builtin_ctz(blocks);
        __m256i values = multiply_block(matrix + block * BLOCK_ROWS * 16, x, 16, 30);
        near_blocks |= (uint32_t)(_mm256_movemask_epi8(_mm256_cmpgt_epi32(values, _mm256_set1_epi32(near))) != 0) << block;
        where = _mm256_blendv_epi8(where, _mm256_set1_epi32(block * BLOCK_ROWS), _mm256_cmpgt_epi32(values, greatest));
        greatest = _mm256_max_epi32(greatest, values);
    }
    __m256i top = _mm256_max_epi32(greatest, _mm256_permute2x128_si256(greatest, greatest, 1));
    top = _mm256_max_epi32(top, _mm256_shuffle_epi32(top, 0x4E));
    top = _mm256_max_epi32(top, _mm256_shuffle_epi32(top, 0xB1));
    where = _mm256_add_epi32(where, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    where = _mm256_blendv_epi8(_mm256_set1_epi32(255), where, _mm256_cmpeq_epi32(greatest, top));
    copy_row(matrix, least16(_mm256_or_si256(where, _mm256_slli_epi32(where, 16))), row);
    return (Worst){_mm_cvtsi128_si32(_mm256_castsi256_si128(top)), near_blocks};
}

const Simd *simd_avx2(void) {
    static const Simd path = {"avx2", extent16, sum8, dot16, fir16, dot32, fir32,
                              scale_add32, matvec32, scale16, rotate32, deflate, worst_row};
    return __builtin_cpu_supports("avx2") ? &path : 0;
}
#else
const Simd *simd_avx2(void) { return 0; }
#endif
