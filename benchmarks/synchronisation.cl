// The kernels of synchronisation.py. Each leaves a result that is right only if every step was.
#include "common/pivot.h"

typedef struct {
    long first_group;
    long step, count;
    View a;
} Job;

// Each group passes a number, plus one, to its neighbour. The end of the launch is the barrier.
KERNEL pass_between_launches(global int *words, Job job) {
    int group = GROUP(job), groups = job.count, now = job.step % 2;
    if (ITEM == 0) words[(1 - now) * groups + (group + 1) % groups] = words[now * groups + group] + 1;
}

// The same between the work-items of a group.
KERNEL pass_in_group(global int *out, Job job) {
    SHARED int words[2][THREADS];
    int word = ITEM;
    for (int step = 0; step < job.count; step++) {
        words[step % 2][(ITEM + 1) % THREADS] = word + 1;
        barrier(CLK_LOCAL_MEM_FENCE);  // each word, to the neighbour
        word = words[step % 2][ITEM];
    }
    out[GROUP(job) * THREADS + ITEM] = word;
}

// A chain of pivot searches, each over keys that depend on the last winner.
KERNEL search(global int *out, Job job) {
    SHARED Candidate space[SEARCH_SPACE];
    uint state = 1;
    for (int step = 0; step < job.count; step++) {
        uint key = (ITEM + 1) * state * 2654435761u;
        state = state * 69069u + group_best(candidate((Key)upsample(key, key), ITEM), space).row + 1;
        barrier(CLK_LOCAL_MEM_FENCE);  // read before the next search overwrites it
    }
    out[ITEM] = state;
}

// Swaps pairs of rows `count` long, from pair `step` on. Neighbouring work-items take neighbouring columns.
KERNEL swap_rows(global scalar *a, global const int *pairs, Job job) {
    uint entry = GROUP(job) * THREADS + ITEM, pair = job.step + entry / (uint)job.count;
    uint column = entry % (uint)job.count;
    long upper = at(job.a, 0, pairs[2 * pair], column), lower = at(job.a, 0, pairs[2 * pair + 1], column);
    scalar kept = a[upper];
    a[upper] = a[lower];
    a[lower] = kept;
}
