// NVIDIA's tensor cores. Every use has a portable twin.
//
//   TENSOR   0: fused multiply-adds; 1: FP64 tensor cores, 8 rows at a time (compute capability 8.0);
//            2: 16 rows at a time (9.0). Single precision is widened; update/halves.h splits it instead.
#include "common/launch.h"

#if TENSOR
// Adds an 8 x 4 block times a 4 x 8 one. Lane 4g + t gives entry (g, t) of the first and (t, g) of the
// second, and sums columns 2t and 2t + 1 of row g.
INLINE void mma_8_rows(double sums[2], double a, double b) {
    __asm__("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
            : "+d"(sums[0]), "+d"(sums[1]) : "d"(a), "d"(b));
}

INLINE void mma(double top[2], double bottom[2], double a_top, double a_bottom, double b) {
#if TENSOR == 2
    __asm__("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
            : "+d"(top[0]), "+d"(top[1]), "+d"(bottom[0]), "+d"(bottom[1]) : "d"(a_top), "d"(a_bottom), "d"(b));
#else
    mma_8_rows(top, a_top, b);
    mma_8_rows(bottom, a_bottom, b);
#endif
}

// The same for 8 terms, of which a[1] and b[1] have the last four. Needs TENSOR 2.
INLINE void mma_8_terms(double top[2], double bottom[2], const double a[2][2], const double b[2]) {
    __asm__("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+d"(top[0]), "+d"(top[1]), "+d"(bottom[0]), "+d"(bottom[1])
            : "d"(a[0][0]), "d"(a[0][1]), "d"(a[1][0]), "d"(a[1][1]), "d"(b[0]), "d"(b[1]));
}
#endif
