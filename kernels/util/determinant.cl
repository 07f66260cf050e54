// The determinant from the factors: its sign, the logarithm of its modulus, and its value in double precision.
// A work-item takes a matrix, and keeps the product as fraction * 2^exponent, so that it cannot overflow.
//
// `spans` receives how many powers of two the pivots and 1 span. Beyond `safe_span`, a multiplier or a pivot
// may have underflowed, which is reported as INACCURATE. The host may then factor the equilibrated matrix, and
// call `again` with its powers: results are replaced where the span has shrunk.
#include "checks/powers.h"

typedef struct {
    long first_group;
    View signs, logarithms, values, spans, lu, piv, row_powers, col_powers;
    long batch_count, n, safe_span, again;
} Job;

enum { SPAN_OF_ZERO = INT_MAX - 1, SPAN_OF_NAN };  // as in pivotsolve/algorithms/factors.py

// Moves the power of two out of x and into `exponent`.
INLINE scalar normalise(scalar x, long *exponent) {
    real size = larger(real_part(x), imaginary_part(x));
    int power = size != 0 && isfinite(size) ? ilogb(size) : 0;
    *exponent += power;
#if COMPLEX  // Oclgrind gets ldexp of a vector wrong
    return make_real2(ldexp(x.x, -power), ldexp(x.y, -power));
#else
    return ldexp(x, -power);
#endif
}

// The bits of the double x * 2^exponent. Zero has no sign.
INLINE ulong double_bits(real x, long exponent) {
#if DOUBLE
    return as_ulong(ldexp(x, (int)clamp(exponent, (long)-9999, (long)9999)) + 0.0);
#else  // in integers, since the device may have no doubles
    if (x == 0) return 0;
    ulong sign = (ulong)(x < 0) << 63, infinity = (ulong)0x7ff << 52;
    if (!isfinite(x)) return sign | infinity | (ulong)(x != x) << 51;
    long biased = exponent + ilogb(x) + 1023;
    ulong digits = (ulong)(uint)ldexp(fabs(x), 23 - ilogb(x)) << 29;
    if (biased > 0) return sign | (biased > 2046 ? infinity : ((ulong)(biased - 1) << 52) + digits);
    int shift = min(1 - biased, (long)60);
    ulong rounded = (digits + ((ulong)1 << (shift - 1)) - 1 + (digits >> shift & 1)) >> shift;
    return rounded ? sign | rounded : 0;
#endif
}

KERNEL determinant(global scalar *signs, global real *logarithms, global ulong *values, global int *spans,
                   global const scalar *lu, global const int *piv, global const int *row_powers,
                   global const int *col_powers, global uint *status, Job job) {
    long member = (long)GROUP(job) * THREADS + ITEM, exponent = 0;
    if (member >= job.batch_count) return;
    scalar fraction = ONE;
    int lowest = 0, highest = 0;
    _Pragma("unroll 4") for (int j = 0; j < job.n; j++) {
        long power = 0;
        scalar factor = normalise(lu[at(job.lu, member, j, j)], &power);
        bool swapped = piv[at(job.piv, member, j, 0)] != j;
        fraction = normalise(minus_product(ZERO, fraction, swapped ? factor : -factor), &exponent);
        exponent += power;
        lowest = min(lowest, (int)power);
        highest = max(highest, (int)power);
    }
    for (int j = 0; j < (row_powers ? job.n : 0); j++)
        exponent += (long)row_powers[at(job.row_powers, member, 0, j)] + col_powers[at(job.col_powers, member, 0, j)];

    int span = !is_finite(fraction) ? SPAN_OF_NAN : is_zero(fraction) ? SPAN_OF_ZERO : highest - lowest;
    spans += at(job.spans, member, 0, 0);
    int before = job.again ? *spans : SPAN_OF_NAN;
    if (min(span, before) == SPAN_OF_NAN) report(status, NOT_FINITE);
    if (span > job.safe_span) report(status, INACCURATE);
    if (job.again && span >= before) return;
    *spans = span;

    values += at(job.values, member, 0, 0) * (1 + COMPLEX);
    values[0] = double_bits(real_part(fraction), exponent);
    if (COMPLEX) values[1] = double_bits(imaginary_part(fraction), exponent);
    real size = modulus(fraction);
    signs[at(job.signs, member, 0, 0)] = size == 0 ? ZERO : fraction / size;
    int halved = size > 1.5f;  // so that the two terms cannot cancel for a determinant just under 1
    real log_of_2 = log((real)2);
    real logarithm = fma((real)(exponent + halved), log_of_2, log(ldexp(size, -halved)));
    logarithms[at(job.logarithms, member, 0, 0)] = exponent > INFINITE_POWER / 2 && size > 0 ? INFINITY : logarithm;
}
