// Kernels that find out what NVIDIA's drivers do not tell (pivotsolve/runtime/trials.py).
//
//   WORDS   of local memory to try
#include "common/launch.h"

typedef struct {
    long first_group;
    View out;
} Job;

typedef struct {
    uint words[WORDS];
} Storage;

RESERVE_SHARED(Storage)

// Passes the numbers below WORDS through local memory. Each work-item returns the sum of those it read.
KERNEL try_local_memory(global uint *out, Job job) {
    LARGE_SHARED(Storage, shared);
    local uint *words = shared.words;
    for (int i = ITEM; i < WORDS; i += THREADS) words[i] = i;
    barrier(CLK_LOCAL_MEM_FENCE);  // each word, to another work-item
    uint sum = 0;
    for (int i = ITEM; i < WORDS; i += THREADS) sum += words[WORDS - 1 - i];
    if (GROUP(job) == 0) out[at(job.out, 0, 0, ITEM)] = sum;
}

#if PTX
INLINE uint cycles(void) {
    uint now;
    __asm__ volatile("mov.u32 %0, %%clock;" : "=r"(now) :: "memory");
    return now;
}

// The cycles that one compute unit takes for a fixed number of multiply-adds. It is the least of several
// short runs, so other work on the card does not show.
KERNEL try_arithmetic(global uint *out, Job job) {
    volatile SHARED real passed[THREADS];
    uint least = UINT_MAX;
    passed[ITEM] = 0;
    ROLLED for (int run = 0; run < 16; run++) {
        barrier(CLK_LOCAL_MEM_FENCE);  // all start together
        uint start = cycles();
        real seed = passed[ITEM], x[8], sum = 0;
        UNROLL for (int i = 0; i < 8; i++) x[i] = seed * i;
        _Pragma("unroll 8") for (int step = 0; step < 128; step++) UNROLL for (int i = 0; i < 8; i++) x[i] = fma(x[i], seed, seed);
        UNROLL for (int i = 0; i < 8; i++) sum += x[i];
        passed[ITEM] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);  // and all have ended
        least = min(least, cycles() - start);
    }
    out[at(job.out, GROUP(job), 0, ITEM)] = least;
}
#endif
