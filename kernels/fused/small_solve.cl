// The workgroup strategy for matrices that fit on chip: factor, solve and check in one launch.
//
//   CHECK      1: also fill in `stats` and `errors`
//   DIRECT     1: rows are whole, aligned vectors, and go straight to registers. Needs SOLVE_ONLY and no border.
//
// Stores the factors when `lu` is not null, and solves for `columns` right-hand sides, possibly none.
// `infos` may be null.
#include "fused/small_factor.h"
#include "fused/small_move.h"
#include "fused/small_substitute.h"
#if CHECK
#include "fused/small_check.h"
#endif

typedef struct {
    long first_group;
    View a, b, x, lu, piv, info, stats, errors;
    long batch_count, n, columns;
    long estimate;    // of rcond; see tile_group_check.h
    long pivot_base;  // the number of the first row in `pivots`
} Job;

KERNEL small_solve(global const scalar *a, global const scalar *b, global scalar *solution, global scalar *lu,
                   global int *pivots, global int *infos, global real *stats, global real *errors,
                   global uint *status, Job job) {
    SHARED Candidate search[TILE_GROUP_SEARCH_SPACE];
    LARGE_SHARED(Tiles, tiles);
    local Tile *tile = tile_after(tiles.space, ITEM / LANES);
    long member = (long)GROUP(job) * TILE_GROUPS + ITEM / LANES, left = job.batch_count - member;
    int n = SIZE <= 32 && THREADS > 1 ? SIZE : job.n;
    int rows = left > 0 ? n : 0;  // a spare tile group keeps the others company at their barriers
    bool leader = rows && LANE == 0;
    a += at(job.a, DIRECT && !rows ? 0 : member, 0, 0);
    scalar x[OWNED] = {ZERO};
    if (SOLVE_ONLY) FOR_OWN(i, 0, rows) x[SLOT(i)] = b[at(job.b, member, i, 0)];
    if (!SOLVE_ONLY && job.columns) FOR_OWN(i, 0, rows) prefetch_line(b + at(job.b, member, i, 0));
    if (!DIRECT && LANES > 1) prefetch_ahead(a, job.a, n, left);
    if (!DIRECT) load_tile(tile, a, job.a, n, left);
    Outcome outcome = {0, false, {0, 0, 0, true}};
#if CHECK
    note_tile(&outcome.sizes, tile, n);
#endif
    factor_tile(tile, a, job.a.row_stride, x, n, &outcome, search);
#if CHECK
    Sizes sizes = tile_group_sizes(tile, outcome.sizes, n);
    if (leader) record_sizes(stats + at(job.stats, member, 0, 0), sizes);
    if (rows && !sizes.finite) report(status, NOT_FINITE);
    real rcond = 0;  // a lower bound, until it is estimated
#endif
    int info = outcome.info;
    if (leader) {
        if (infos) infos[at(job.info, member, 0, 0)] = info;
        if (info) report(status, SINGULAR);
    }
#if !SOLVE_ONLY
    if (lu) {
        FOR_OWN(j, 0, rows) pivots[at(job.piv, member, j, 0)] = pivot_row(tile, j) + (int)job.pivot_base;
        store_tile(tile, lu + at(job.lu, member, 0, 0), job.lu, n, left);
    }
    if (CHECK ? !job.estimate : !job.columns) return;
    put_in_order(tile, n);
#endif
    Factors f;
    prepare_factors(&f, tile, n);
#if SOLVE_ONLY
    sweep(&f, x, 0, false, false, false);
    FOR_OWN(i, 0, rows) solution[at(job.x, member, i, 0)] = info ? NOT_A_NUMBER : x[SLOT(i)];
#else
    ROLLED for (int c = 0; c < job.columns; c++) {
        FOR_OWN(i, 0, rows) x[SLOT(i)] = b[at(job.b, member, tile->order[home_of(tile, i)], c)];
#if CHECK
        if (BOUNDED && c == 0 && job.estimate != REPORTED) rcond = solve_with_bound(&f, x, sizes.norm, info);
        else solve_factored(&f, x, 0);
#else
        solve_factored(&f, x, 0);
#endif
        FOR_OWN(i, 0, rows) solution[at(job.x, member, i, c)] = info ? NOT_A_NUMBER : x[SLOT(i)];
    }
#endif

#if CHECK
    // The estimate is never under the true rcond. So where only a warning depends on it, a safe bound can stand in.
    if (!BOUNDED || tile_group_joins(rows && rcond < 2 * EPSILON))
        rcond = rcond_of(sizes.norm, estimate_inverse(&f, sizes.norm, search), info);
    if (leader) record_rcond(stats + at(job.stats, member, 0, 0), rcond, status, member);
    bool finite = true;
    load_tile(tile, a, job.a, n, left);
    judge_triangle(&f, a, job.a, rows, status);
    ROLLED for (int c = 0; c < job.columns; c++) {
        scalar residual[OWNED] = {ZERO};
        Peak peaks[OWNED] = {0}, in_b = 0;
        FOR_OWN(i, 0, rows) {
            x[SLOT(i)] = solution[at(job.x, member, i, c)];
            residual[SLOT(i)] = b[at(job.b, member, i, c)];
            finite &= is_finite(residual[SLOT(i)]);
            in_b = peak_with(in_b, residual[SLOT(i)]);
        }
        real size = tile_group_norm(tile, x, n);
        subtract_product(tile, x, residual, peaks, n);
        FOR_OWN(i, 0, info ? 0 : rows)
            judge_row(status, residual[SLOT(i)], in_b, size, value_of(peaks[SLOT(i)]), sizes.largest, n);
        real error = backward_error_of(tile_group_norm(tile, residual, n), sizes.norm, size);
        if (leader) {
            errors[at(job.errors, member, 0, c)] = error;
            if (!info) judge_backward_error(status, error, n);
        }
    }
    if (!finite) report(status, NOT_FINITE);
#endif
}
