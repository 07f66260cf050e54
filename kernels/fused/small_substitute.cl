// Solves with the stored factors of small matrices, in place, without the row swaps.
//
//   TRANS   0: L U x = b; 1: the transpose; 2: the conjugate transpose
#include "fused/small_tile.h"

typedef struct {
    long first_group;
    View lu, x;
    long batch_count, n, columns;
} Job;

KERNEL small_substitute(global const scalar *lu, global scalar *b, Job job) {
    DECLARE_TILE(tile);
    long member = (long)GROUP(job) * TILE_GROUPS + ITEM / LANES;
    int n = SIZE <= 32 && LANES > 1 ? SIZE : job.n;
    int rows = member < job.batch_count ? n : 0;  // a spare tile group keeps the others company at their barriers
    load_tile(tile, lu + at(job.lu, member, 0, 0), job.lu, n, rows);
    Factors f;
    prepare_factors(&f, tile, n);
    for (int c = 0; c < job.columns; c++) {
        scalar x[OWNED] = {ZERO};
        FOR_OWN(i, 0, rows) x[SLOT(i)] = b[at(job.x, member, i, c)];
        if (TRANS) solve_transposed(&f, x, TRANS == 2);
        else solve_factored(&f, x);
        FOR_OWN(i, 0, rows) b[at(job.x, member, i, c)] = x[SLOT(i)];
    }
}
