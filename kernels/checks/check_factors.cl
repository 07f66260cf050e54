// Reports what would make a solve with a caller's factors meaningless. A work-item to a column.
#include "common/launch.h"

typedef struct {
    long first_group;
    View lu, piv;
    long batch_count, n;
} Job;

KERNEL check_factors(global const scalar *lu, global const int *piv, global uint *status, Job job) {
    long index = (long)GROUP(job) * THREADS + ITEM, member = index / job.n, j = index - member * job.n;
    if (member >= job.batch_count) return;
    if (key_of(lu[at(job.lu, member, j, j)]) == 0) report(status, SINGULAR);
    if ((uint)piv[at(job.piv, member, j, 0)] >= job.n) report(status, BAD_PIVOT);
}
