// Operands for mixed precision, in the form that the float16 tensor cores take.
//
// Each line, meaning a row of A or a column of B, is scaled by a power of two to just under float16's largest
// number. Each entry is then split into a high and a low float16, which together keep 22 bits. A product is
// high * high + high * low + low * high.
//
// A row of the packed matrix holds 16 lines: a Square for every 16 terms, then the 16 factors that undo the scaling.
// In a Square, lane 4g + t has terms 4t .. 4t + 3 of lines g and g + 8, two to a word.
#include "common/fetch.h"

#define SQUARE_WORDS 256

typedef struct ALIGNED {
    uint at[4];
} Words;

typedef struct {
    Words high[32], low[32];
} Square;

// The word with a lane's first or second pair of terms, of its upper or lower line. The instruction sets the order.
INLINE int word_of(bool of_a, int line, int pair) { return of_a ? line + 2 * pair : 2 * line + pair; }

INLINE uint to_halves(float first, float second) {
    uint word;
#if PTX || defined(__CUDACC__)
    __asm__("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
#else
    ushort bits[2];  // not `word` itself: an optimiser may assume that a half never lies in a uint
    vstore_half_rte(first, 0, (private half *)bits);
    vstore_half_rte(second, 1, (private half *)bits);
    word = bits[0] | (uint)bits[1] << 16;
#endif
    return word;
}

INLINE float half_in(uint word, int which) {
#if PTX || defined(__CUDACC__)
    float x;
    __asm__("{ .reg .b16 h; cvt.u16.u32 h, %1; cvt.f32.f16 %0, h; }" : "=f"(x) : "r"(word >> 16 * which));
    return x;
#else
    ushort bits = word >> 16 * which;
    return vload_half(0, (const private half *)&bits);
#endif
}
