// The rule of triangle.h, for factors that the small and medium kernels did not check. A group takes a matrix.
#include "checks/triangle.h"

typedef struct {
    long first_group;
    View a, piv;
    long n;
} Job;

KERNEL suspect_triangle(global const scalar *a, global const int *piv, global uint *status, Job job) {
    SHARED int hints[THREADS];
    uint member = GROUP(job);
    int hint = UNSWAPPED;
    a += at(job.a, member, 0, 0);
    for (int i = ITEM; i < job.n && hint != NOT_LOWER; i += THREADS)
        hint = max(hint, triangle_hint(a, job.a, job.n, i, piv[at(job.piv, member, i, 0)] != i));
    hints[ITEM] = hint;
    barrier(CLK_LOCAL_MEM_FENCE);  // the hints, to work-item 0
    if (ITEM != 0) return;
    for (int other = 1; other < THREADS; other++) hint = max(hint, hints[other]);
    if (hint == SWAPPED) report(status, INACCURATE);
}
