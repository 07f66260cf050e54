// The product of the pivots. `lanes` work-items share a matrix, and keep the product as fraction * 2^exponent, so
// that it cannot overflow. `piv` may be null, and so may the powers by which rows and columns were divided.
#include "checks/powers.h"

typedef struct {
    View lu, piv, row_powers, col_powers;
    long batch_count, n;
    long lanes;  // a power of two that divides THREADS
} Factors;

typedef struct {
    scalar fraction;
    long exponent;
    int lowest, highest;  // among the pivots' exponents, and 0
    int infinite;         // the matrix held an inf
} Product;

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
    a.infinite |= b.infinite;
    a.lowest = min(a.lowest, b.lowest);
    a.highest = max(a.highest, b.highest);
    return a;
}

// Only the first lane gets the whole product. `least` takes the place of each pivot that is smaller.
INLINE Product multiply(global scalar *lu, global const int *piv, global const int *row_powers, global const int *col_powers,
                        Factors f, long member, real least, local Product *products) {
    uint lanes = f.lanes, lane = ITEM % lanes;
    Product product = {ONE, 0, 0, 0, 0};
    for (int j = lane; j < (member < f.batch_count ? f.n : 0); j += lanes) {
        Product factor = {lu[at(f.lu, member, j, j)], 0, 0, 0, 0};
        if (key_of(factor.fraction) < as_key(least)) lu[at(f.lu, member, j, j)] = factor.fraction = from_real(least);
        bool swapped = piv && piv[at(f.piv, member, j, 0)] != j;
        factor.fraction = normalise(swapped ? -factor.fraction : factor.fraction, &factor.exponent);
        factor.lowest = factor.highest = factor.exponent;
        if (row_powers) {
            int of_column = col_powers[at(f.col_powers, member, 0, j)];
            factor.exponent += (long)row_powers[at(f.row_powers, member, 0, j)] + of_column;
            factor.infinite = of_column > INFINITE_POWER / 2;
        }
        product = times(product, factor);
    }
    ROLLED for (uint apart = lanes / 2; apart > 0; apart /= 2) {
        if (lane >= apart && lane < 2 * apart) products[ITEM] = product;
        barrier(CLK_LOCAL_MEM_FENCE);  // the upper half's products, to the lower half
        if (lane < apart) product = times(product, products[ITEM + apart]);
    }
    return product;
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

typedef struct {
    long first_group;
    View signs, logarithms, values, spans;
    Factors f;
    long wide;  // `values` are in double precision, whatever the factors' type
} DeterminantJob;

// Stores the sign, the logarithm of the modulus, and the value. `spans`, unless it is null, receives how many powers
// of two the pivots and 1 span, or 0 for a determinant of zero or NaN. Reports NaN and inf in the matrix or the pivots.
KERNEL determinant(global scalar *signs, global real *logarithms, global scalar *values, global int *spans,
                   global scalar *lu, global const int *piv, global const int *row_powers, global const int *col_powers,
                   global uint *status, DeterminantJob job) {
    SHARED Product products[THREADS];
    uint lanes = job.f.lanes;
    long member = (long)GROUP(job) * (THREADS / lanes) + ITEM / lanes;
    Product product = multiply(lu, piv, row_powers, col_powers, job.f, member, 0, products);
    if (ITEM % lanes || member >= job.f.batch_count) return;

    scalar fraction = product.infinite && is_zero(product.fraction) ? NOT_A_NUMBER : product.fraction;
    long exponent = product.exponent;
    real size = modulus(fraction);
    if (product.infinite || !is_finite(fraction)) report(status, NOT_FINITE);
    if (spans) spans[at(job.spans, member, 0, 0)] = size > 0 && isfinite(size) ? product.highest - product.lowest : 0;

    long place = at(job.values, member, 0, 0);
    if (job.wide) {
        global ulong *parts = (global ulong *)values + place * (1 + COMPLEX);
        parts[0] = double_bits(real_part(fraction), exponent);
        if (COMPLEX) parts[1] = double_bits(imaginary_part(fraction), exponent);
    } else {
        values[place] = is_finite(fraction) ? shifted(fraction, clamp(exponent, (long)-9999, (long)9999)) + ZERO : NOT_A_NUMBER;
    }
    signs[at(job.signs, member, 0, 0)] = size == 0 ? ZERO : fraction / size;
    int halved = size > 1.5f;  // so that the two terms cannot cancel for a determinant just under 1
    real log_of_2 = log((real)2);
    real logarithm = fma((real)(exponent + halved), log_of_2, log(ldexp(size, -halved)));
    logarithms[at(job.logarithms, member, 0, 0)] = product.infinite && size > 0 ? INFINITY : logarithm;
}

typedef struct {
    long first_group;
    View lines;
    Factors f;
    long inverse;
} AdjugateJob;

// The adjugate is the solution for det(A) times the identity, whose rows are windows on a line of 2n - 1 entries.
// This puts the determinant's fraction in the middle of that line, and takes its exponent from the columns' powers.
// The adjugate is continuous, so a singular matrix may be moved by about its rounding errors.
// For the `inverse`, the middle is 1, or NaN if there is no inverse.
KERNEL prepare_adjugate(global scalar *lines, global scalar *lu, global const int *piv, global const int *row_powers,
                        global int *col_powers, AdjugateJob job) {
    SHARED Product products[THREADS];
    int lanes = job.f.lanes, lane = ITEM % lanes;
    long member = (long)GROUP(job) * (THREADS / lanes) + ITEM / lanes;
    real least = job.inverse ? 0 : (real)EPSILON / 256;
    Product product = multiply(lu, piv, row_powers, col_powers, job.f, member, least, products);
    if (lane == 0) products[ITEM] = product;
    barrier(CLK_LOCAL_MEM_FENCE);  // the whole product, to the other lanes
    product = products[ITEM - lane];

    int n = member < job.f.batch_count ? job.f.n : 0;
    bool regular = is_finite(product.fraction) && !is_zero(product.fraction);
    scalar middle = !regular ? NOT_A_NUMBER : job.inverse ? ONE : product.fraction;
    int exponent = job.inverse ? 0 : clamp(product.exponent, (long)-2 * INFINITE_POWER, (long)2 * INFINITE_POWER);
    for (int k = lane; k < 2 * n - 1; k += lanes) lines[at(job.lines, member, k, 0)] = k == n - 1 ? middle : ZERO;
    for (int j = lane; j < n; j += lanes) col_powers[at(job.f.col_powers, member, 0, j)] -= exponent;
}
