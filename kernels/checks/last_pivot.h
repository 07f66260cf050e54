// The last pivot of a tiny matrix, where people expect [[1, 2], [3, 6]] to be singular.
//
// That pivot is a - l * u. If it is zero in exact arithmetic, a fused multiply-add still leaves the rounding
// error of the multiplier l, which is under half an EPSILON of the product. So little is taken for zero. That
// changes `a` by less than its own rounding, and never applies where l * u is exact.
#include "common/launch.h"

INLINE bool is_rounding(real pivot, real product) { return pivot == 0 || fabs(pivot) * (2 / EPSILON) < fabs(product); }

INLINE scalar last_pivot_of(scalar pivot, scalar l, scalar u) {
    scalar product = minus_product(ZERO, l, u);
    bool noise = is_rounding(real_part(pivot), real_part(product)) & is_rounding(imaginary_part(pivot), imaginary_part(product));
    return noise ? ZERO : pivot;
}
