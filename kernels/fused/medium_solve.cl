// The workgroup strategy for a matrix that does not fit on chip: factor, solve and check in one launch.
//
//   CHECK   1: also fill in `stats`, and `errors` if there is a `solution`
//
// Solves when `solution` is not null. When `pivots` is not null, leaves the first `kept` columns of
// [L U | inverse(L) P B] in `lu`, whose rows are contiguous. `infos` may be null.
#include "fused/medium_factor.h"
#include "fused/medium_substitute.h"
#if CHECK
#include "fused/medium_check.h"
#endif

typedef struct {
    long first_group;
    View a, b, x, work, lu, piv, info, stats, errors;
    long n, columns, kept;
    long estimate;    // of rcond; see tile_group_check.h
    long pivot_base;  // the number of the first row in `pivots`
} Job;

RESERVE_SHARED(Tile)
KERNEL medium_solve(global scalar *a, global scalar *b, global scalar *solution, global scalar *work,
                    global scalar *lu, global int *pivots, global int *infos, global real *stats, global real *errors,
                    global uint *status, Job job) {
    SHARED Candidate search[TILE_GROUP_SEARCH_SPACE];
    LARGE_SHARED(Tile, tile);
    uint member = GROUP(job);
    int n = job.n;
    Input in = {a + at(job.a, member, 0, 0), b + at(job.b, member, 0, 0), job.a, job.b};
    Factors f = {&tile, work + at(job.work, member, 0, 0), n, n + (int)job.columns, (int)job.work.row_stride * SCALAR_BYTES};
    Sizes sizes = {0, 0, 0, true};
    int info = factor_medium(&f, in, pivots ? pivots + at(job.piv, member, 0, 0) : 0, job.pivot_base, &sizes, search);
#if CHECK
    sizes = tile_group_sizes(&tile, sizes, THREADS);
    if (ITEM == 0) record_sizes(stats + at(job.stats, member, 0, 0), sizes);
#endif
    if (ITEM == 0) {
        if (infos) infos[at(job.info, member, 0, 0)] = info;
        if (info) report(status, SINGULAR);
    }
    ROLLED for (int c = 0; c < (solution ? job.columns : 0); c++) {
        scalar x[OWNED] = {ZERO};
        FOR_OWN(i, 0, n) x[SLOT(i)] = *entry_at(&f, i, n + c);
        solve_upper(&f, x);
        FOR_OWN(i, 0, n) solution[at(job.x, member, i, c)] = x[SLOT(i)] = info ? NOT_A_NUMBER : x[SLOT(i)];
#if CHECK
        scalar residual[OWNED] = {ZERO};
        Peak peaks[OWNED] = {0}, in_b = 0;
        FOR_OWN(i, 0, n) {
            residual[SLOT(i)] = in.b[tile.order[i] * job.b.row_stride + c * job.b.col_stride];
            sizes.finite &= is_finite(residual[SLOT(i)]);
            in_b = peak_with(in_b, residual[SLOT(i)]);
        }
        real size = tile_group_norm(&tile, x, n);
        subtract_product(&f, in, x, residual, peaks);
        FOR_OWN(i, 0, info ? 0 : n)
            judge_row(status, residual[SLOT(i)], in_b, size, value_of(peaks[SLOT(i)]), sizes.largest, n);
        real error = backward_error_of(tile_group_norm(&tile, residual, n), sizes.norm, size);
        if (ITEM == 0) {
            errors[at(job.errors, member, 0, c)] = error;
            if (!info) judge_backward_error(status, error, n);
        }
#endif
    }
#if CHECK
    if (job.estimate) {
        real rcond = rcond_of(sizes.norm, estimate_inverse(&f, sizes.norm, search), info);
        if (ITEM == 0) record_rcond(stats + at(job.stats, member, 0, 0), rcond, status, member);
        judge_triangle(&f, in.a, job.a, n, status);
    }
    if (!sizes.finite) report(status, NOT_FINITE);
#endif
    if (pivots) store_in_order(&f, lu + at(job.lu, member, 0, 0), (int)job.lu.row_stride * SCALAR_BYTES, job.kept);
}
