// What fused/substitute.cl and fused/small_lu_solve.cl share.
//
// Both sweep forward through the lower triangle of `lu`, and then backward through the upper one. The upper triangle
// holds the diagonal and the lower one has ones there, or for transposed factors the other way round.
// A solve with a lone triangle is the first sweep alone.
//
// `piv` may be null, for no swaps. Unless `info` is null, the factors are checked as in checks/check_factors.cl.
#include "common/launch.h"

typedef struct {
    View x, lu, b, piv, info;  // `lu` is transposed already
    long batch_count, n, columns;
    long sweeps, transposed, conjugated, pivot_base;
    long reversed;  // the views are those of an upper triangle from its end, and `info` counts from its start
    long nan;  // a column that is no solution becomes all NaN, as in checks/invalidate.cl
} Substitution;

// The row that step j swaps in, kept in range. Sets `bad` if it was not.
INLINE uint given_pivot(Substitution job, global const int *piv, long member, int j, bool *bad, global uint *status) {
    uint row = (uint)piv[at(job.piv, member, j, 0)] - (uint)job.pivot_base, n = job.n;
    *bad |= row >= n;
    if (status && row >= n) report(status, BAD_PIVOT);
    return min(row, n - 1);
}

// Dividing by a zero on the diagonal gives NaN, which then reaches the row that is solved last. So does a bad pivot.
INLINE Divisor given_divisor(scalar entry, bool bad) { return divisor_of(key_of(entry) && !bad ? entry : NOT_A_NUMBER); }

// The row of `lu` that `info` calls j.
INLINE int row_named(Substitution job, int j) { return job.reversed ? (int)job.n - j : j - 1; }

INLINE void record_info(Substitution job, global int *info, long member, int first, global uint *status) {
    info[at(job.info, member, 0, 0)] = first;
    if (first) report(status, SINGULAR);
}
