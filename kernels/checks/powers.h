// Powers of two by which rows and columns are divided. All is done on exponents, so nothing leaves the
// type's range on the way, and a subnormal counts even where the device would read it as zero.
#include "checks/magnitude.h"

#define INFINITE_POWER (1 << 28)  // inf is taken for two to this power
#define VOID_POWER (1 << 30)      // of a line that no scaling makes finite; as in pivotsolve/algorithms/geequ.py

#define SUBNORMAL_POWER (1 - EXPONENT_BIAS - FRACTION_BITS)

// Returns x / 2^power, which is normal, zero or NaN.
INLINE real split_power(real x, int *power) {
    Key bits = bits_of(x);
    bool subnormal = bits >> FRACTION_BITS == 0, infinite = bits == bits_of(INFINITY);
    *power = subnormal ? SUBNORMAL_POWER : infinite ? INFINITE_POWER : 0;
    return subnormal | infinite ? copysign(infinite ? (real)1 : (real)bits, x) : x;
}

// As ilogb, for a number that is not zero.
INLINE int power_of(scalar x) {
    int power;
    real size = split_power(as_real(max(bits_of(real_part(x)), bits_of(imaginary_part(x)))), &power);
    return power + (int)(bits_of(size) >> FRACTION_BITS) - EXPONENT_BIAS;
}

INLINE bool is_zero(scalar x) { return (bits_of(real_part(x)) | bits_of(imaginary_part(x))) == 0; }

INLINE real shifted_part(real x, int shift) {
    int power;
    x = split_power(x, &power);
    return ldexp(x, clamp(power + shift, -9999, 9999));
}

// x * 2^shift
INLINE scalar shifted(scalar x, int shift) {
#if COMPLEX
    return make_real2(shifted_part(x.x, shift), shifted_part(x.y, shift));
#else
    return shifted_part(x, shift);
#endif
}
