// Sets 32-bit words.
#include "common/launch.h"

typedef struct {
    long first_group;
    View out;
    long words, value;
    long place, exception;  // the word at that place, if any, gets this value instead
} Job;

// To one value.
KERNEL fill(global uint *out, Job job) {
    long index = (long)GROUP(job) * THREADS + ITEM;
    if (index < job.words) out[job.out.offset + index] = index == job.place ? job.exception : job.value;
}

// To their sums with one value.
KERNEL add(global uint *out, Job job) {
    long index = (long)GROUP(job) * THREADS + ITEM;
    if (index < job.words) out[job.out.offset + index] += job.value;
}

// To those of `in`, by one group. Into pinned memory, that ends sooner than the driver's own copy.
KERNEL relay(global uint *out, global const uint *in, Job job) {
    for (int i = GROUP(job) + ITEM; i < job.words; i += THREADS) out[job.out.offset + i] = in[i];
}
