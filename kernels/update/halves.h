// Single-precision operands in the form that the fast tensor cores take. Each number is split into a high and a low
// half of 11 bits each, and a product is high * high + high * low + low * high.
//
//   SPLIT   1: the halves are TF32, one to a word. They have float32's range, and the product is as good as float32's.
//           2: they are float16, two to a word, and twice as fast. Each line is first scaled by a power of two to just
//              under float16's largest number, so an entry far below its line's largest loses digits.
//
// A line is a row of A or a column of B. A row of the packed matrix holds the lines of one tile: for every 8 words of
// depth, a Step for every 8 lines; and at its end, for float16, the factors that undo the scaling.
#include "common/fetch.h"

#define FLOAT16 (SPLIT == 2)
#define LOW_SCALE (FLOAT16 ? 1 : 0x1p11f)  // a low half is stored so much larger, to underflow no sooner than its number

typedef struct ALIGNED {
    uint at[4];
} Words;

typedef struct {
    Words high[2][8], low[2][8];  // [the first or the last 4 words][line]
} Step;

// The nearest halves of SPLIT numbers.
INLINE uint to_halves(const float *x) {
#if !FLOAT16
    uint cut = as_uint(x[0]) & ~0x1fffu, nearest = cut + (as_uint(x[0]) & 0x1000) * 2;
    return (cut & 0x7fffffff) < 0x7f7fe000 ? nearest : cut;  // not up to infinity
#elif PTX || defined(__CUDACC__)
    uint word;
    __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(x[0]), "f"(x[1]));
    return word;
#else
    ushort bits[2];  // not a uint: an optimiser may assume that a half never lies in one
    vstore_half_rte(x[0], 0, (private half *)bits);
    vstore_half_rte(x[1], 1, (private half *)bits);
    return bits[0] | (uint)bits[1] << 16;
#endif
}

INLINE float half_in(uint word, int which) {
#if !FLOAT16
    return as_float(word);
#elif PTX || defined(__CUDACC__)
    float x;
    __asm__("{ .reg .b16 h; cvt.u16.u32 h, %1; cvt.f32.f16 %0, h; }" : "=f"(x) : "r"(word >> 16 * which));
    return x;
#else
    ushort bits = word >> 16 * which;
    return vload_half(0, (const private half *)&bits);
#endif
}
