/* With AVX-512, one register holds the solver's 16 unknowns. */
#include "simd.h"

#ifdef SIMD_X86
#include <immintrin.h>

#define AVX512 static __attribute__((target("avx512f,avx512vl,avx512dq,avx512bw")))
#define PATH AVX512
#include "loops.h"

/* vpmuldq multiplies the even 32-bit lanes, so sixteen products are held as two sets of eight. */
typedef struct {
    __m512i even, odd;
} Wide;

AVX512 inline __m512i load(const void *from) { return _mm512_loadu_si512(from); }

/* Lengths are multiples of 8, so the last register may be half full. */
AVX512 inline __mmask16 lanes(int left) { return left < 16 ? 0xFF : 0xFFFF; }

AVX512 inline __m512i odd(__m512i x) { return _mm512_shuffle_epi32(x, 0xF5); }

AVX512 inline Wide half(int shift) {
    __m512i value = _mm512_set1_epi64((int64_t)1 << (shift - 1));
    return (Wide){value, value};
}

/* `factor` is read from its even lanes. */
AVX512 inline Wide multiply_add(Wide sum, __m512i x, __m512i factor) {
    return (Wide){_mm512_add_epi64(sum.even, _mm512_mul_epi32(x, factor)),
                  _mm512_add_epi64(sum.odd, _mm512_mul_epi32(odd(x), factor))};
}

AVX512 inline __m512i narrow(Wide sum, int shift) {
    return _mm512_mask_blend_epi32(0xAAAA, _mm512_srli_epi64(sum.even, shift), _mm512_slli_epi64(sum.odd, 32 - shift));
}

AVX512 inline __m512i products(__m512i a, __m512i b) {
    return _mm512_add_epi64(_mm512_mul_epi32(a, b), _mm512_mul_epi32(odd(a), odd(b)));
}

AVX512 inline int32_t least16(__m512i x) {
    __m256i half = _mm256_min_epi16(_mm512_castsi512_si256(x), _mm512_extracti64x4_epi64(x, 1));
    __m128i folded = _mm_min_epi16(_mm256_castsi256_si128(half), _mm256_extracti128_si256(half, 1));
    return (_mm_cvtsi128_si32(_mm_minpos_epu16(_mm_xor_si128(folded, _mm_set1_epi16(INT16_MIN)))) & 0xFFFF) - 32768;
}

AVX512 void extent16(const int16_t *x, int n, int32_t *low, int32_t *high) {
    __m512i least = load(x + n - 32), greatest = least;
    for (int i = 0; i < n - 32; i += 32) {
        least = _mm512_min_epi16(least, load(x + i));
        greatest = _mm512_max_epi16(greatest, load(x + i));
    }
    *low = least16(least);
    *high = ~least16(_mm512_xor_si512(greatest, _mm512_set1_epi16(-1)));
}

AVX512 void sum8(const int16_t *x, int n, int32_t *sums) {
    for (int i = 0; i < n; i += 32) {
        __m512i sum = _mm512_madd_epi16(load(x + i), _mm512_set1_epi16(1));
        sum = _mm512_add_epi32(sum, _mm512_shuffle_epi32(sum, 0x4E));
        sum = _mm512_permutexvar_epi32(_mm512_set4_epi32(12, 8, 4, 0), _mm512_add_epi32(sum, odd(sum)));
        _mm_storeu_si128((__m128i *)(sums + i / 8), _mm512_castsi512_si128(sum));
    }
}

AVX512 void fir16(const int16_t *const *x, const int16_t *const *taps, int count, int n, int32_t *restrict sum) {
    __m512i weave = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    for (int i = 0; i < n; i += 32) {
        __mmask32 used = n - i < 32 ? 0xFFFF : 0xFFFFFFFF;
        __m512i even = _mm512_setzero_si512(), odd = even;
        UNROLLED for (int record = 0; record < 4; record++) {
            if (record == 3 && count == 3) break;
            UNROLLED for (int k = 0; k < FIR_TAPS; k += 2) {
                __m512i pair = _mm512_broadcastd_epi32(_mm_loadu_si32(taps[record] + k));
                even = _mm512_add_epi32(even, _mm512_madd_epi16(_mm512_maskz_loadu_epi16(used, x[record] + i + k), pair));
                odd = _mm512_add_epi32(odd, _mm512_madd_epi16(_mm512_maskz_loadu_epi16(used, x[record] + i + k + 1), pair));
            }
        }
        _mm512_storeu_si512(sum + i, _mm512_permutex2var_epi32(even, weave, odd));
        if (n - i >= 32)
            _mm512_storeu_si512(sum + i + 16, _mm512_permutex2var_epi32(even, _mm512_add_epi32(weave, _mm512_set1_epi32(8)), odd));
    }
}

AVX512 int64_t dot32(const int32_t *a, const int32_t *b, int n) {
    __m512i sum = _mm512_setzero_si512();
    int i = 0;
    for (; i + 16 <= n; i += 16) sum = _mm512_add_epi64(sum, products(load(a + i), load(b + i)));
    if (i < n) sum = _mm512_add_epi64(sum, products(_mm512_maskz_loadu_epi32(0xFF, a + i), _mm512_maskz_loadu_epi32(0xFF, b + i)));
    return _mm512_reduce_add_epi64(sum);
}

AVX512 void fir32(const int32_t *x, const int32_t *taps, int n, int32_t *out) {
    __m512i factors[FIR_TAPS];
    for (int k = 0; k < FIR_TAPS; k++) factors[k] = _mm512_set1_epi32(taps[k]);
    for (int i = 0; i < n; i += 16) {
        __mmask16 used = lanes(n - i);
        Wide sum = half(30);
        __m512i next = _mm512_maskz_loadu_epi32(used, x + i); /* one tap's odd lanes are the next one's even lanes */
        UNROLLED for (int k = 0; k < FIR_TAPS; k++) {
            sum.even = _mm512_add_epi64(sum.even, _mm512_mul_epi32(next, factors[k]));
            next = _mm512_maskz_loadu_epi32(used, x + i + k + 1);
            sum.odd = _mm512_add_epi64(sum.odd, _mm512_mul_epi32(next, factors[k]));
        }
        _mm512_mask_storeu_epi32(out + i, used, narrow(sum, 30));
    }
}

AVX512 void scale_add32(const int32_t *x, int32_t factor, int n, int32_t *y) {
    __m512i by = _mm512_set1_epi32(factor);
    int i = 0;
    for (; i + 16 <= n; i += 16)
        _mm512_storeu_si512(y + i, _mm512_add_epi32(load(y + i), narrow(multiply_add(half(30), load(x + i), by), 30)));
    if (i < n) {
        __m512i scaled = narrow(multiply_add(half(30), _mm512_maskz_loadu_epi32(0xFF, x + i), by), 30);
        _mm512_mask_storeu_epi32(y + i, 0xFF, _mm512_add_epi32(_mm512_maskz_loadu_epi32(0xFF, y + i), scaled));
    }
}

AVX512 void scale16(int32_t *x, int32_t factor, int shift) {
    _mm512_storeu_si512(x, narrow(multiply_add(half(shift), load(x), _mm512_set1_epi32(factor)), shift));
}

AVX512 void rotate32(int32_t cos, int32_t sin, int32_t *a, int32_t *b) {
    __m512i along = _mm512_set1_epi32(cos), across = _mm512_set1_epi32(sin), back = _mm512_set1_epi32(-sin);
    for (int i = 0; i < AXIS_VALUES; i += 16) {
        __m512i first = load(a + i), second = load(b + i);
        _mm512_storeu_si512(a + i, narrow(multiply_add(multiply_add(half(30), first, along), second, across), 30));
        _mm512_storeu_si512(b + i, narrow(multiply_add(multiply_add(half(30), second, along), first, back), 30));
    }
}

AVX512 int64_t deflate(const int32_t *axes, int count, const int32_t *from, int32_t *to, int32_t *along) {
    __m512i x = load(from);
    Wide sum = half(30);
    for (int j = 0; j < count; j++, axes += AXIS_VALUES) {
        /* Swapping and adding leaves the sum in every lane, ready to multiply by. */
        __m512i unit = load(axes), part = products(unit, x);
        part = _mm512_add_epi64(part, _mm512_shuffle_epi32(part, 0x4E));
        part = _mm512_add_epi64(part, _mm512_shuffle_i64x2(part, part, 0xB1));
        part = _mm512_add_epi64(part, _mm512_shuffle_i64x2(part, part, 0x4E));
        part = _mm512_srai_epi64(_mm512_add_epi64(part, half(30).even), 30);
        along[j] = _mm_cvtsi128_si32(_mm512_castsi512_si128(part));
        sum = multiply_add(sum, unit, part);
    }
    x = _mm512_sub_epi32(x, narrow(sum, 30));
    _mm512_storeu_si512(to, x);
    return _mm512_reduce_add_epi64(products(x, x));
}

/* A register of a block holds two columns of its eight rows. These are x[0] and x[1], to match. */
AVX512 inline __m512i pair(const int32_t *x) {
    return _mm512_mask_set1_epi32(_mm512_set1_epi32(x[0]), 0xFF00, x[1]);
}

/* The sums of a block's rows, in order. */
AVX512 inline __m512i row_sums(Wide sum) {
    __m512i first = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11), second = _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15);
    return _mm512_add_epi64(_mm512_permutex2var_epi64(sum.even, first, sum.odd),
                            _mm512_permutex2var_epi64(sum.even, second, sum.odd));
}

AVX512 inline __m512i block_of_16(const int32_t *block, const __m512i *pairs, int shift) {
    Wide sum = {_mm512_setzero_si512(), _mm512_setzero_si512()};
    UNROLLED for (int k = 0; k < 8; k++) sum = multiply_add(sum, load(block + 16 * k), pairs[k]);
    return _mm512_srai_epi64(_mm512_add_epi64(row_sums(sum), half(shift).even), shift);
}

AVX512 inline void load_pairs(const int32_t *x, __m512i *pairs) {
    __m512i all = load(x), index = _mm512_setr_epi64(0, 0, 0, 0, 1, 1, 1, 1);
    UNROLLED for (int k = 0; k < 8; k++) pairs[k] = _mm512_permutexvar_epi32(_mm512_add_epi64(index, _mm512_set1_epi64(2 * k)), all);
}

AVX512 void matvec32(const int32_t *matrix, const int32_t *x, int rows, int columns, int shift, int32_t *out) {
    __m512i pairs[8];
    if (columns == 16) load_pairs(x, pairs);
    for (int row = 0; row < rows; row += BLOCK_ROWS, matrix += BLOCK_ROWS * columns) {
        __m512i results;
        if (columns == 16) {
            results = block_of_16(matrix, pairs, shift);
        } else {
            Wide sum = {_mm512_setzero_si512(), _mm512_setzero_si512()};
            for (int column = 0; column < columns; column += 2)
                sum = multiply_add(sum, load(matrix + column * BLOCK_ROWS), pair(x + column));
            results = _mm512_srai_epi64(_mm512_add_epi64(row_sums(sum), half(shift).even), shift);
        }
        _mm256_storeu_si256((__m256i *)(out + row), _mm512_cvtepi64_epi32(results));
    }
}

AVX512 Worst worst_row(const int32_t *matrix, const int32_t *x, uint32_t blocks, int32_t near, int32_t *products,
                       int32_t *row) {
    __m512i pairs[8], greatest = _mm512_set1_epi64(INT64_MIN), limit = _mm512_set1_epi64(near);
    uint32_t near_blocks = 0;
    load_pairs(x, pairs);
    for (; blocks; blocks &= blocks - 1) {
        int block = lowest_bit(blocks);
        __m512i values = block_of_16(matrix + block * BLOCK_ROWS * 16, pairs, 30);
        if (products) {
            _mm256_storeu_si256((__m256i *)(products + block * BLOCK_ROWS), _mm512_cvtepi64_epi32(values));
            near_blocks |= (uint32_t)(_mm512_cmpgt_epi64_mask(values, limit) != 0) << block;
        }
        /* The row rides in the low byte, so that one maximum finds both. */
        __m512i rank = _mm512_sub_epi64(_mm512_setr_epi64(255, 254, 253, 252, 251, 250, 249, 248), _mm512_set1_epi64(8 * block));
        greatest = _mm512_max_epi64(greatest, _mm512_or_si512(_mm512_slli_epi64(values, 8), rank));
    }
    int64_t best = _mm512_reduce_max_epi64(greatest);
    int index = 255 - (int)(best & 255);
    const int32_t *block = matrix + index / BLOCK_ROWS * BLOCK_ROWS * 16;
    __m512i pick = _mm512_add_epi32(_mm512_set4_epi32(24, 16, 8, 0), _mm512_set1_epi32(index % BLOCK_ROWS)), entries = pick;
    UNROLLED for (int k = 0; k < 4; k++)
        entries = _mm512_mask_mov_epi32(entries, 0xF << 4 * k, _mm512_permutex2var_epi32(load(block + 32 * k), pick, load(block + 32 * k + 16)));
    _mm512_storeu_si512(row, entries);
    return (Worst){(int32_t)(best >> 8), near_blocks};
}

const Simd *simd_avx512(void) {
    static Simd path;
    if (!(__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")))
        return 0;
    const Simd *avx2 = simd_avx2();
    path = (Simd){"avx512", extent16, sum8, avx2->dot16, fir16, add_shots, curvature, lower32, magnitude_bits,
                  dot32, fir32, scale_add32, matvec32, scale16, rotate32, deflate, worst_row, 0};
    return &path;
}
#else
const Simd *simd_avx512(void) { return 0; }
#endif
