// Solves with given factors for a few right-hand sides, one after another, by a tile group.
// The arguments are those of fused/substitute.cl, where so few columns would leave most work-items idle.
//
//   TRANS     1: with the transpose of L U, or its conjugate
//   FLIPPED   1: the triangles to solve with come transposed, so that the rows of `lu` are dense
#include "fused/small_move.h"
#include "fused/small_substitute.h"

typedef struct {
    long first_group;
    View x, lu, b, piv, info;
    long batch_count, n, columns, trans;
} Job;

KERNEL small_lu_solve(global scalar *solution, global const scalar *lu, global const scalar *b, global const int *piv,
                      global int *info, global uint *status, Job job) {
    LARGE_SHARED(Tiles, tiles);
    local Tile *tile = tile_after(tiles.space, ITEM / LANES);
    long member = (long)GROUP(job) * TILE_GROUPS + ITEM / LANES, left = job.batch_count - member;
    int n = SIZE == CORE ? SIZE : job.n;
    int rows = left > 0 ? n : 0;  // a spare tile group keeps the others company at their barriers
    uint pivots[OWNED];
    FOR_OWN(j, 0, n) pivots[SLOT(j)] = piv && rows ? piv[at(job.piv, member, j, 0)] : j;
    FOR_OWN(i, 0, rows) prefetch_line(b + at(job.b, member, i, 0));
    lu += at(job.lu, member, 0, 0);
    prefetch_ahead(lu, job.lu, n, left);
    load_tile(tile, lu, job.lu, n, left);
    FOR_OWN(j, 0, n) {
        if (info && pivots[SLOT(j)] >= n) report(status, BAD_PIVOT);
        record_step(tile, j, min(pivots[SLOT(j)], n - 1u), j);
    }
    tile_group_barrier();  // each swap, to every row

    int order[OWNED], singular = 0;
    FOR_SLOTS(s) order[s] = LANE + s * LANES;
    _Pragma("unroll 8") for (int j = n - 1; j >= 0; j--) {
        FOR_SLOTS(s) order[s] = after_swap(order[s], j, pivot_row(tile, j));
        if (info && !key_of(ENTRIES(tile)[j * (PITCH + 1)])) singular = j + 1;
    }
    if (info && rows && LANE == 0) {
        info[at(job.info, member, 0, 0)] = singular;
        if (singular) report(status, SINGULAR);
    }

    Factors f;
    prepare_factors(&f, tile, n);
    bool conjugated = COMPLEX && job.trans == 2;
    ROLLED for (int c = 0; c < job.columns; c++) {
        scalar x[OWNED] = {ZERO};
        FOR_OWN(i, 0, rows) x[SLOT(i)] = conjugate_if(conjugated, b[at(job.b, member, TRANS ? i : order[SLOT(i)], c)]);
        sweep(&f, x, 0, true, !TRANS, FLIPPED);
        sweep(&f, x, 0, false, TRANS, FLIPPED);
        // checks/invalidate.cl looks for NaN or inf in the first row, from which the swaps may take it.
        bool lost = TRANS && !is_finite(tile_group_broadcast(tile, x[0], 0));
        tile_group_barrier();
        FOR_OWN(i, 0, rows) {
            int row = TRANS ? order[SLOT(i)] : i;
            solution[at(job.x, member, row, c)] = lost && row == 0 ? NOT_A_NUMBER : conjugate_if(conjugated, x[SLOT(i)]);
        }
    }
}
