// The determinant from the factors: its sign, the logarithm of its modulus, and its value in double precision.
// `lanes` work-items share a matrix, and keep the product as fraction * 2^exponent, so that it cannot overflow.
//
// `spans` receives how many powers of two the pivots and 1 span. Beyond `safe_span`, a multiplier or a pivot
// may have underflowed, which is reported as INACCURATE. The host may then factor the equilibrated matrix, and
// call `again` with its powers: results are replaced where the span has shrunk.
#include "checks/powers.h"

typedef struct {
    long first_group;
    View signs, logarithms, values, spans, lu, piv, row_powers, col_powers;
    long batch_count, n, safe_span, again;
    long lanes;  // a power of two that divides THREADS
} Job;

typedef struct {
    scalar fraction;
    long exponent;
    int lowest, highest;  // among the factors' exponents, and 0
} Product;

enum { SPAN_OF_ZERO = INT_MAX - 1, SPAN_OF_NAN };  // as in pivotsolve/algorithms/factors.py

// Moves the power of two out of x and into `exponent`.
INLINE scalar normalise(scalar x, long *exponent) {
    real size = larger(real_part(x), imaginary_part(x));
    int biased = as_key(size) >> FRACTION_BITS;
    if (!RARELY(biased == 0 || biased >= 2 * EXPONENT_BIAS)) {
        *exponent += biased - EXPONENT_BIAS;
        return x * as_real((Key)(2 * EXPONENT_BIAS - biased) << FRACTION_BITS);
    }
    int power = size != 0 && isfinite(size) ? ilogb(size) : 0;
    *exponent += power;
#if COMPLEX  // Oclgrind gets ldexp of a vector wrong
    return make_real2(ldexp(x.x, -power), ldexp(x.y, -power));
#else
    return ldexp(x, -power);
#endif
}

INLINE Product times(Product a, Product b) {
    a.exponent += b.exponent;
    a.fraction = normalise(minus_product(ZERO, a.fraction, -b.fraction), &a.exponent);
    a.lowest = min(a.lowest, b.lowest);
    a.highest = max(a.highest, b.highest);
    return a;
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
    SHARED Product products[THREADS];
    uint lanes = job.lanes, lane = ITEM % lanes;
    long member = (long)GROUP(job) * (THREADS / lanes) + ITEM / lanes;
    int n = member < job.batch_count ? job.n : 0;
    Product product = {ONE, 0, 0, 0};
    for (int j = lane; j < n; j += lanes) {
        Product factor = {lu[at(job.lu, member, j, j)], 0, 0, 0};
        bool swapped = piv && piv[at(job.piv, member, j, 0)] != j;
        factor.fraction = normalise(swapped ? -factor.fraction : factor.fraction, &factor.exponent);
        factor.lowest = factor.highest = factor.exponent;
        if (row_powers) factor.exponent += (long)row_powers[at(job.row_powers, member, 0, j)] + col_powers[at(job.col_powers, member, 0, j)];
        product = times(product, factor);
    }
    ROLLED for (uint apart = lanes / 2; apart > 0; apart /= 2) {
        if (lane >= apart && lane < 2 * apart) products[ITEM] = product;
        barrier(CLK_LOCAL_MEM_FENCE);  // the upper half's products, to the lower half
        if (lane < apart) product = times(product, products[ITEM + apart]);
    }
    if (lane || !n) return;

    scalar fraction = product.fraction;
    long exponent = product.exponent;
    int span = !is_finite(fraction) ? SPAN_OF_NAN : is_zero(fraction) ? SPAN_OF_ZERO : product.highest - product.lowest;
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
