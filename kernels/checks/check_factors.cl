// Reports what would make a solve with a caller's factors meaningless, and recovers `info`. A pivot out of range
// counts there as a zero in the last row, so that checks/invalidate.cl turns x into NaN.
// For a lone triangle, `piv` is null.
#include "common/launch.h"

typedef struct {
    long first_group;
    View lu, piv, info;
    long batch_count, n, pivot_base;
    long lanes;  // work-items for each matrix: a power of two that divides THREADS
} Job;

#define RUN 8

KERNEL check_factors(global const scalar *lu, global const int *piv, global int *info, global uint *status, Job job) {
    SHARED int remaining[THREADS];  // for each matrix, the rows from its first zero on
    int lanes = job.lanes, lane = ITEM % lanes, found = 0;
    long member = ((long)GROUP(job) * THREADS + ITEM) / lanes;
    int n = member < job.batch_count ? job.n : 0;
    remaining[ITEM] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);  // the cleared counts, before anyone raises one

    lu += at(job.lu, member, 0, 0);
    ROLLED for (int top = lane; top < n; top += RUN * lanes) {
        scalar entries[RUN];  // no condition parts these loads, so they overlap
        UNROLL for (int k = 0; k < RUN; k++) entries[k] = lu[min(top + k * lanes, n - 1) * (job.lu.row_stride + job.lu.col_stride)];
        UNROLL for (int k = 0; k < RUN; k++) found = max(found, key_of(entries[k]) ? 0 : n - top - k * lanes);
    }
    if (found) report(status, SINGULAR);
    bool bad = false;
    if (piv) _Pragma("unroll 8") for (int j = lane; j < n; j += lanes)
        bad |= (uint)piv[at(job.piv, member, j, 0)] - (uint)job.pivot_base >= n;
    if (bad) report(status, BAD_PIVOT);
    if (found || bad) atomic_max(remaining + ITEM / lanes, max(found, 1));
    barrier(CLK_LOCAL_MEM_FENCE);  // the counts, to each matrix's first work-item
    if (n && lane == 0) info[at(job.info, member, 0, 0)] = remaining[ITEM / lanes] ? n + 1 - remaining[ITEM / lanes] : 0;
}
