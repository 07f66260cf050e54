// Solves with given factors or a triangle for a few right-hand sides, one after another, by a tile group.
// In fused/substitute.cl, so few columns would leave most work-items idle.
//
//   TRANS     the job's `transposed`
//   FLIPPED   1: the triangles to solve with come transposed, so that the rows of `lu` are dense
#include "fused/small_move.h"
#include "fused/small_substitute.h"
#include "fused/substitution_job.h"

typedef struct {
    long first_group;
    Substitution substitution;
} Job;

KERNEL small_lu_solve(global scalar *solution, global const scalar *lu, global const scalar *b, global const int *piv,
                      global int *info, global uint *status, Job launch) {
    LARGE_SHARED(Tiles, tiles);
    Substitution job = launch.substitution;
    local Tile *tile = tile_after(tiles.space, ITEM / LANES);
    long member = (long)GROUP(launch) * TILE_GROUPS + ITEM / LANES, left = job.batch_count - member;
    int n = SIZE == CORE ? SIZE : job.n;
    int rows = left > 0 ? n : 0;  // a spare tile group keeps the others company at their barriers
    bool both = job.sweeps == 2, bad = false;
    uint pivots[OWNED];
    FOR_OWN(j, 0, n) pivots[SLOT(j)] = piv && rows ? given_pivot(job, piv, member, j, &bad, status) : j;
    FOR_OWN(i, 0, rows) prefetch_line(b + at(job.b, member, i, 0));
    lu += at(job.lu, member, 0, 0);
    if (both) prefetch_ahead(lu, job.lu, n, left);
    load_band(tile, lu, job.lu, n, left, both || !FLIPPED ? INT_MAX : 0, both || FLIPPED ? INT_MAX : 0);
    FOR_OWN(j, 0, n) record_step(tile, j, pivots[SLOT(j)], j);
    tile_group_barrier();  // each swap, to every row

    int order[OWNED];
    FOR_SLOTS(s) order[s] = LANE + s * LANES;
    if (piv) _Pragma("unroll 8") for (int j = n - 1; j >= 0; j--)
        FOR_SLOTS(s) order[s] = after_swap(order[s], j, pivot_row(tile, j));

    Factors f = {tile, n};
    bool singular = false;
    FOR_SLOTS(s) f.diagonal[s] = divisor_of(ONE);
    FOR_OWN(i, 0, rows) {
        scalar entry = ENTRIES(tile)[i * (PITCH + 1)];
        f.diagonal[SLOT(i)] = given_divisor(entry, bad);
        singular |= !key_of(entry);
    }
    if (info) {
        int first = 0;
        if (!IN_WARP || tile_group_joins(singular)) ROLLED for (int j = rows; j > 0; j--)
            first = key_of(ENTRIES(tile)[row_named(job, j) * (PITCH + 1)]) ? first : j;
        if (rows && LANE == 0) record_info(job, info, member, first, status);
    }

    bool conjugated = COMPLEX && job.conjugated;
    ROLLED for (int c = 0; c < job.columns; c++) {
        scalar x[OWNED] = {ZERO};
        FOR_OWN(i, 0, rows) x[SLOT(i)] = conjugate_if(conjugated, b[at(job.b, member, TRANS ? i : order[SLOT(i)], c)]);
        sweep(&f, x, 0, true, !TRANS, FLIPPED);
        if (both) sweep(&f, x, 0, false, TRANS, FLIPPED);
        scalar last = tile_group_broadcast(tile, both ? x[0] : x[OWNED - 1], both ? 0 : n - 1);
        bool lost = job.nan && !is_finite(last);
        tile_group_barrier();  // the broadcast is read before the next column's
        FOR_OWN(i, 0, rows)
            solution[at(job.x, member, TRANS ? order[SLOT(i)] : i, c)] = lost ? NOT_A_NUMBER : conjugate_if(conjugated, x[SLOT(i)]);
    }
}
