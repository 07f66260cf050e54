// Reports what would make a solve with a caller's factors meaningless, and recovers `info`.
// For a lone triangle, `piv` is null.
#include "common/launch.h"

typedef struct {
    long first_group;
    View lu, piv, info;
    long batch_count, n, pivot_base;
    long lanes;  // work-items for each matrix: a power of two that divides THREADS
} Job;

KERNEL check_factors(global const scalar *lu, global const int *piv, global int *info, global uint *status, Job job) {
    SHARED int firsts[THREADS];
    int lanes = job.lanes, first = INT_MAX;
    long member = ((long)GROUP(job) * THREADS + ITEM) / lanes;
    bool bad = false;
    _Pragma("unroll 8") for (int j = ITEM % lanes; j < (member < job.batch_count ? job.n : 0); j += lanes) {
        first = key_of(lu[at(job.lu, member, j, j)]) ? first : min(first, j + 1);
        if (piv) bad |= (uint)piv[at(job.piv, member, j, 0)] - (uint)job.pivot_base >= job.n;
    }
    if (bad) report(status, BAD_PIVOT);
    if (first != INT_MAX) report(status, SINGULAR);
    firsts[ITEM] = first;
    barrier(CLK_LOCAL_MEM_FENCE);  // each work-item's first, to the matrix's first work-item
    if (ITEM % lanes == 0 && member < job.batch_count) {
        for (int other = 1; other < lanes; other++) first = min(first, firsts[ITEM + other]);
        info[at(job.info, member, 0, 0)] = first == INT_MAX ? 0 : first;
    }
}
