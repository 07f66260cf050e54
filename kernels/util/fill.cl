// Sets 32-bit words to one value.
#include "common/launch.h"

typedef struct {
    long first_group;
    View out;
    long words, value;
} Job;

KERNEL fill(global uint *out, Job job) {
    long index = (long)GROUP(job) * THREADS + ITEM;
    if (index < job.words) out[job.out.offset + index] = job.value;
}
