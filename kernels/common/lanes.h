// NVIDIA's warp instructions. Every use has a portable twin.
#include "common/launch.h"

#if PTX
// The maximum over each aligned run of `lanes` work-items of a warp.
INLINE uint lanes_max(uint x, const int lanes) {
#if PTX >= 80
    if (lanes >= 16) {
        uint own = x;
        UNROLL for (int run = 0; run < 32 / lanes; run++) {
            uint largest = ITEM % 32 / lanes == run ? own : 0;
            __asm__ volatile("redux.sync.max.u32 %0, %0, 0xffffffff;" : "+r"(largest));
            x = ITEM % 32 / lanes == run ? largest : x;
        }
        return x;
    }
#endif
    UNROLL for (int step = 1; step < lanes; step *= 2) {
        uint other;
        __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;" : "=r"(other) : "r"(x), "r"(step));
        x = max(x, other);
    }
    return x;
}

// A bit for each lane of the warp.
INLINE uint lanes_vote(bool yes) {
    uint mask;
    __asm__ volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; }"
                     : "=r"(mask) : "r"((uint)yes));
    return mask;
}

// The `x` of lane j % lanes in each aligned run of `lanes`.
INLINE uint lanes_broadcast_word(uint x, int j, const int lanes) {
    __asm__ volatile("shfl.sync.idx.b32 %0, %0, %1, %2, 0xffffffff;" : "+r"(x) : "r"(j), "r"((32 - lanes) << 8 | 31));
    return x;
}

INLINE scalar lanes_broadcast(scalar x, int j, const int lanes) {
    union { scalar whole; uint words[SCALAR_BYTES / 4]; } u;
    u.whole = x;
    UNROLL for (int w = 0; w < SCALAR_BYTES / 4; w++) u.words[w] = lanes_broadcast_word(u.words[w], j, lanes);
    return u.whole;
}

// Makes the warp's writes to local memory visible to its reads.
INLINE void lanes_barrier(void) { __asm__ volatile("bar.warp.sync 0xffffffff;" ::: "memory"); }
#endif

// The same where the whole group passes by, and so can stand in for the warp.
INLINE void warp_barrier(void) {
#if PTX
    lanes_barrier();
#else
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}
