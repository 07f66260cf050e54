// The determinant from the factors, as fraction * 2^exponent, so that no partial product overflows.
// A work-item to a matrix.
#include "common/launch.h"

typedef struct {
    long first_group;
    View fractions, exponents, lu, piv;
    long batch_count, n;
} Job;

// Moves the power of two out of x and into `exponent`.
INLINE scalar normalise(scalar x, long *exponent) {
    real size = larger(real_part(x), imaginary_part(x));
    int power = size != 0 && isfinite(size) ? ilogb(size) : 0;
    *exponent += power;
    return ldexp(x, -power);
}

KERNEL determinant(global scalar *fractions, global long *exponents, global const scalar *lu,
                   global const int *piv, Job job) {
    long member = (long)GROUP(job) * THREADS + ITEM, exponent = 0;
    if (member >= job.batch_count) return;
    scalar fraction = ONE;
    _Pragma("unroll 4") for (int j = 0; j < job.n; j++) {
        scalar factor = normalise(lu[at(job.lu, member, j, j)], &exponent);
        bool swapped = piv[at(job.piv, member, j, 0)] != j;
        fraction = normalise(minus_product(ZERO, fraction, swapped ? factor : -factor), &exponent);
    }
    fractions[at(job.fractions, member, 0, 0)] = fraction;
    exponents[at(job.exponents, member, 0, 0)] = exponent;
}
