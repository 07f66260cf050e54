// The rule of last_pivot.h, for factors that the small kernels did not make. A work-item takes a matrix.
#include "checks/last_pivot.h"

typedef struct {
    long first_group;
    View lu, info;
    long batch_count, n;
} Job;

KERNEL last_pivot(global scalar *lu, global int *info, global uint *status, Job job) {
    long member = (long)GROUP(job) * THREADS + ITEM, last = job.n - 1;
    if (member >= job.batch_count) return;
    global scalar *pivot = lu + at(job.lu, member, last, last);
    *pivot = last_pivot_of(*pivot, pivot[-job.lu.col_stride], pivot[-job.lu.row_stride]);
    if (key_of(*pivot) == 0 && !info[at(job.info, member, 0, 0)]) {
        info[at(job.info, member, 0, 0)] = job.n;
        report(status, SINGULAR);
    }
}
