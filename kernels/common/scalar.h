// The number type of a program, and its arithmetic.
//
//   DOUBLE    1 for float64 and complex128, 0 for float32 and complex64
//   COMPLEX   1 for the complex types, stored as (re, im)
//   PTX       the compute capability whose instructions may be used, as 75 for 7.5; 0 for portable code
//
// Every fused multiply-add is written out and the compiler may add none, so two kernels that do the
// same steps give the same bits.
#include "common/dialect.h"

#ifndef PTX
#define PTX 0
#endif

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#if DOUBLE
typedef double real;
typedef double2 real2;
typedef ulong Key;
#define make_real2 make_double2
#define as_key as_ulong
#define as_real as_double
#define EPSILON DBL_EPSILON
#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#else
typedef float real;
typedef float2 real2;
typedef uint Key;
#define make_real2 make_float2
#define as_key as_uint
#define as_real as_float
#define EPSILON FLT_EPSILON
#define FRACTION_BITS 23
#define EXPONENT_BIAS 127
#endif
#define SCALAR_BYTES (4 << (DOUBLE + COMPLEX))

#if COMPLEX
typedef real2 scalar;
#define NOT_A_NUMBER make_real2(NAN, NAN)
INLINE scalar from_real(real x) { return make_real2(x, 0); }
INLINE real real_part(scalar x) { return x.x; }
INLINE real imaginary_part(scalar x) { return x.y; }
INLINE scalar conjugate(scalar x) { return make_real2(x.x, -x.y); }
// By components: Intel's compiler gets a vector times a number wrong when it vectorises across work-items.
INLINE scalar times_real(scalar x, real factor) { return make_real2(x.x * factor, x.y * factor); }
INLINE bool is_finite(scalar x) { return isfinite(x.x) && isfinite(x.y); }
INLINE scalar minus_product(scalar c, scalar a, scalar b) {
    return make_real2(fma(a.y, b.y, fma(-a.x, b.x, c.x)), fma(-a.y, b.x, fma(-a.x, b.y, c.y)));
}
#else
typedef real scalar;
#define NOT_A_NUMBER ((real)NAN)
INLINE scalar from_real(real x) { return x; }
INLINE real real_part(scalar x) { return x; }
INLINE real imaginary_part(scalar x) { return 0; }
INLINE scalar conjugate(scalar x) { return x; }
INLINE scalar times_real(scalar x, real factor) { return x * factor; }
INLINE bool is_finite(scalar x) { return isfinite(x); }
INLINE scalar minus_product(scalar c, scalar a, scalar b) { return fma(-a, b, c); }
#endif

#define ZERO from_real(0)
#define ONE from_real(1)

INLINE scalar conjugate_if(bool wanted, scalar x) { return wanted ? conjugate(x) : x; }

// Sizes order as their bits do, and a NaN ranks above infinity instead of failing every comparison.
#if COMPLEX
INLINE Key key_of(scalar x) { return as_key(fabs(x.x) + fabs(x.y)) & ~(Key)0 >> 1; }
#else
INLINE Key key_of(scalar x) { return as_key(x) & ~(Key)0 >> 1; }
#endif
INLINE uint leading_bits(Key key) { return key >> (DOUBLE ? 32 : 0); }

// The larger of two magnitudes; a NaN wins.
INLINE real larger(real a, real b) { return as_real(max(as_key(fabs(a)), as_key(fabs(b)))); }

// A number prepared for many divisions. `scale` is the power of two that brings it close to 1, so
// `inverse` neither overflows nor underflows. 0 / 0 gives 0: elimination goes on past a zero pivot.
typedef struct {
    scalar scaled, inverse;
    real scale;
} Divisor;

// For x near 1, to about a unit in the last place; `divide` corrects the rest.
INLINE real reciprocal(real x) {
#if PTX && DOUBLE
    real r;
    __asm__("rcp.approx.ftz.f64 %0, %1;" : "=d"(r) : "d"(x));
    real error = fma(-x, r, 1.0);
    return fma(fma(error, error, error), r, r);
#elif PTX
    real r;
    __asm__("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x));
    return r;
#else
    return 1 / x;
#endif
}

// The power of two that brings a number of this size close to 1, or that power's inverse.
INLINE real scale_for(Key key, bool inverse) {
    const uint one = 1u << FRACTION_BITS % 32;
    uint exponent = min(leading_bits(key) & -one, (2 * EXPONENT_BIAS - 2) * one);
    return as_real((Key)(inverse ? exponent + one : (2 * EXPONENT_BIAS - 1) * one - exponent) << (DOUBLE ? 32 : 0));
}

INLINE real modulus(scalar x) {
#if COMPLEX  // the hypot of NVIDIA's two compilers differs in the last bit
    scalar scaled = times_real(x, scale_for(key_of(x), false));
    return sqrt(fma(scaled.x, scaled.x, scaled.y * scaled.y)) * scale_for(key_of(x), true);
#else
    return fabs(x);
#endif
}

INLINE Divisor divisor_of(scalar x) {
    Key key = key_of(x);
    Divisor d;
    d.scale = scale_for(key, false);
    d.scaled = key ? times_real(x, d.scale) : ONE;
#if COMPLEX
    d.inverse = times_real(conjugate(d.scaled), reciprocal(fma(d.scaled.x, d.scaled.x, d.scaled.y * d.scaled.y)));
#else
    d.inverse = reciprocal(d.scaled);
#endif
    return d;
}

// Good to a few units in the last place.
INLINE scalar divide_roughly(scalar x, Divisor d) { return minus_product(ZERO, -times_real(x, d.scale), d.inverse); }

// Corrects that by the remainder, so that x / x is exactly 1.
INLINE scalar divide(scalar x, Divisor d) {
    scalar quotient = divide_roughly(x, d);
    x = times_real(x, d.scale);
    quotient = minus_product(quotient, -minus_product(x, quotient, d.scaled), d.inverse);
#if COMPLEX  // where the correction leaves a trace of an imaginary part, and equal rows would not cancel
    if ((x.x == d.scaled.x) & (x.y == d.scaled.y)) quotient = ONE;
#endif
    return quotient;
}
