// Sizes of numbers, from their bits: that is cheap, and sees a subnormal that the device would read as zero.
#include "common/launch.h"

#if DOUBLE
#define SMALLEST_NORMAL DBL_MIN
#else
#define SMALLEST_NORMAL FLT_MIN
#endif

INLINE Key bits_of(real x) { return as_key(x) & ~(Key)0 >> 1; }

INLINE real magnitude(scalar x) { return as_real(key_of(x)); }  // |re| + |im|

// `larger(largest, modulus(entry))`, in fewer instructions.
INLINE real with_modulus(real largest, scalar entry) {
    return as_real(max(as_key(largest), bits_of(COMPLEX ? modulus(entry) : real_part(entry))));
}

// The largest real or imaginary part among some entries, by its leading 32 bits. Starts from 0.
typedef uint Peak;

INLINE Peak peak_with(Peak peak, scalar x) {
    peak = max(peak, leading_bits(bits_of(real_part(x))));
    return COMPLEX ? max(peak, leading_bits(bits_of(imaginary_part(x)))) : peak;
}

INLINE real value_of(Peak peak) { return as_real((Key)peak << (DOUBLE ? 32 : 0)); }
