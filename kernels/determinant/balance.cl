// Balances matrices in global memory: see matching.h. `powers` and `lists` are contiguous.
#define MEMORY global
#define LANES THREADS
#include "determinant/matching.h"

typedef struct {
    long first_group;
    View powers, lists, a;
    long n, whole, steps;
} MatchJob;

// A group takes a matrix. Reports INACCURATE if `steps` were too few for the best powers.
KERNEL match_rows(global int *powers, global int *lists, global const scalar *a, global uint *status, MatchJob job) {
    SHARED Candidate search[TILE_GROUP_SEARCH_SPACE];
    uint member = GROUP(job);
    Matrix matrix = {a + at(job.a, member, 0, 0), job.a.row_stride, job.a.col_stride, (int)job.n};
    Matching m = matching_in(powers + at(job.powers, member, 0, 0), lists + at(job.lists, member, 0, 0), job.n);
    int steps = job.steps;
    match(m, matrix, job.whole, &steps, search);
    if (steps < 0 && ITEM == 0) report(status, INACCURATE);
}

typedef struct {
    long first_group;
    View out, powers, lists, a;
    long batch_count, n, fill;
    long lanes;  // that share a row: a power of two that divides THREADS
} BalanceJob;

KERNEL balance(global scalar *restrict out, global int *restrict powers, global int *restrict lists,
               global const scalar *restrict a, BalanceJob job) {
    int n = job.n, lanes = job.lanes;
    long row = (long)GROUP(job) * (THREADS / lanes) + ITEM / lanes, member = row / n, i = row - member * n;
    if (member >= job.batch_count) return;
    Matching m = matching_in(powers + at(job.powers, member, 0, 0), lists + at(job.lists, member, 0, 0), n);
    a += at(job.a, member, i, 0);
    out += at(job.out, member, i, 0);
    for (int first = ITEM % lanes; first < n; first += 4 * lanes) {
        scalar entries[4];  // a GPU needs several loads in flight
        UNROLL for (int k = 0; k < 4; k++) entries[k] = a[min(first + k * lanes, n - 1) * job.a.col_stride];
        UNROLL for (int k = 0, j = first; k < 4; k++, j += lanes) if (j < n) out[j] = balanced(m, i, j, entries[k], job.fill);
    }
}
