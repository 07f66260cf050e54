// The workgroup strategy for matrices that fit on chip: factor, solve and check in one launch.
//
//   CHECK    1: also fill in `figures` and `errors`
//   DIRECT   1: rows are whole, aligned packets, and go straight to registers. Needs LEAN and no border.
//
// Stores the factors when `lu` is not null, and solves for `columns` right-hand sides, possibly none.
#include "fused/small_factor.h"
#if CHECK
#include "fused/small_check.h"
#endif

typedef struct {
    long first_group;
    View a, b, x, lu, piv, info, figures, errors;
    long members, n, columns;
} Job;

KERNEL small_solve(global const scalar *a, global const scalar *b, global scalar *solution, global scalar *lu,
                   global int *pivots, global int *infos, global real *figures, global real *errors,
                   global uint *status, Job job) {
    local Candidate search[CREW_SEARCH_SPACE];
    DECLARE_TILE(tile);
    long member = (long)GROUP(job) * CREWS + ITEM / LANES;
    int n = SIZE <= 32 && LANES > 1 ? SIZE : job.n;
    int rows = member < job.members ? n : 0;  // a spare crew keeps the others company at their barriers
    bool leader = rows && LANE == 0;
    a += at(job.a, DIRECT && !rows ? 0 : member, 0, 0);
    scalar x[OWNED] = {ZERO};
    if (LEAN) FOR_OWN(i, 0, rows) x[SLOT(i)] = b[at(job.b, member, i, 0)];
    if (!DIRECT) load_tile(tile, a, job.a, n, rows);
#if CHECK
    Survey survey = survey_tile(tile, n);
#endif

    int info = factor_tile(tile, a, job.a.row, x, n, search);
    if (leader) {
        infos[at(job.info, member, 0, 0)] = info;
        if (info) report(status, SINGULAR);
    }
    Factors f;
    prepare_factors(&f, tile, n);
#if LEAN
    sweep(&f, x, false, false, false);
    FOR_OWN(i, 0, rows) solution[at(job.x, member, i, 0)] = info ? (scalar)NAN : x[SLOT(i)];
#else
    if (lu) FOR_OWN(j, 0, rows) {
        pivots[at(job.piv, member, j, 0)] = tile->pivot[j];
        _Pragma("unroll 4") for (int i = 0; i < n; i++) lu[at(job.lu, member, i, j)] = ENTRIES(tile)[i * PITCH + j];
    }
    ROLLED for (int c = 0; c < job.columns; c++) {
        FOR_OWN(i, 0, rows) x[SLOT(i)] = b[at(job.b, member, tile->order[i], c)];
        solve_factored(&f, x);
        FOR_OWN(i, 0, rows) solution[at(job.x, member, i, c)] = info ? (scalar)NAN : x[SLOT(i)];
    }
#endif

#if CHECK
    real grown = largest_in_u(tile, n);
    real rcond = rcond_of(survey.norm, estimate_inverse(&f, survey.norm, search), info);
    if (leader) record_figures(figures + at(job.figures, member, 0, 0), survey, rcond, grown, status, member);
    load_tile(tile, a, job.a, n, rows);
    ROLLED for (int c = 0; c < job.columns; c++) {
        scalar residual[OWNED] = {ZERO};
        FOR_OWN(i, 0, rows) {
            x[SLOT(i)] = solution[at(job.x, member, i, c)];
            residual[SLOT(i)] = b[at(job.b, member, i, c)];
            survey.finite &= is_finite(residual[SLOT(i)]);
        }
        real size = crew_norm(tile, x, n);
        real error = backward_error_of(residual_norm(tile, x, residual, n), survey.norm, size);
        if (leader) {
            errors[at(job.errors, member, 0, c)] = error;
            if (!info) judge_backward_error(status, error, n);
        }
    }
    if (rows && !survey.finite) report(status, NOT_FINITE);
#endif
}
