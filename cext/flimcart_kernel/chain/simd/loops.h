/* Primitives that a compiler vectorises well. Each path includes them, with PATH as its functions' attributes. */

PATH void add_shots(const int16_t *const *shots, int count, int start, int n, int32_t *restrict total) {
    const int16_t *a = shots[0] + start, *b = shots[1] + start, *c = shots[2] + start, *d = shots[count - 1] + start;
    int16_t fourth = count == 4 ? -1 : 0;
    for (int i = 0; i < n; i++) total[i] = a[i] + b[i] + c[i] + (int16_t)(d[i] & fourth);
}

PATH void curvature(const int32_t *restrict x, int n, int16_t *restrict out) {
    int32_t total = n;
    n &= -16;
    for (int i = 0; i < n; i++) {
        int32_t bend = 2 * x[i] - x[i - 1] - x[i + 1];
        total += (bend < 0 ? -bend : bend) >> 2;
    }
    int shift = highest_bit((uint32_t)total | 1 << 12) - 12;
    for (int i = 0; i < n; i++) out[i] = (int16_t)((2 * x[i] - x[i - 1] - x[i + 1] + (1 << shift >> 1)) >> shift);
}

PATH void lower32(int32_t *x, int n, int32_t offset, int shift) {
    int32_t whole = offset >> shift, part = offset & ((1 << shift) - 1);
    for (int i = 0; i < (n & -16); i++) x[i] = ((x[i] - part) >> shift) - whole;
}

PATH int32_t magnitude_bits(const int32_t *x, int n) {
    int32_t bits = 0;
    for (int i = 0; i < (n & -16); i++) bits |= x[i] < 0 ? -x[i] : x[i];
    return bits;
}
