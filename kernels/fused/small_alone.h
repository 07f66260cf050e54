// Factors the matrix in a tile by one work-item. Rows really move.
//
//   TINY   the largest order that is held in registers, and whose last pivot follows checks/last_pivot.h
#include "checks/last_pivot.h"
#include "fused/small_tile.h"

#if SIZE <= TINY
// A swap selects from each row in turn. Under a branch, NVIDIA's OpenCL compiler would index `a`, and so put it in memory.
INLINE void factor_alone(local Tile *tile, int n, Outcome *outcome) {
    scalar a[SIZE][SIZE];
    int order[SIZE];
    FOR_OWN(i, 0, n) FOR_SLOTS(c) a[i][c] = ENTRIES(tile)[i * PITCH + c], order[i] = i;
    FOR_OWN(j, 0, n) {
        Candidate best = candidate(key_of(a[j][j]), j);
        FOR_OWN(i, j + 1, n) best = better(best, candidate(key_of(a[i][j]), i));
        note_pivot(outcome, j, best.row, best.key);
        record_step(tile, j, best.row, j);
        FOR_OWN(i, j + 1, n) {
            bool rises = i == best.row;
            int upper = order[j], lower = order[i];
            order[j] = rises ? lower : upper, order[i] = rises ? upper : lower;
            FOR_SLOTS(c) {
                scalar above = a[j][c], below = a[i][c];
                a[j][c] = choose(rises, below, above), a[i][c] = choose(rises, above, below);
            }
        }
        Divisor pivot = divisor_of(a[j][j]);
        FOR_OWN(c, j, n) note_in_u(&outcome->sizes, a[j][c]);
        FOR_OWN(i, j + 1, n) {
            a[i][j] = divide(a[i][j], pivot);
            FOR_OWN(c, j + 1, n) a[i][c] = minus_product(a[i][c], a[i][j], a[j][c]);
            if (j == n - 2) a[i][i] = last_pivot_of(a[i][i], a[i][j], a[j][i]);
        }
    }
    FOR_OWN(i, 0, n) FOR_SLOTS(c) ENTRIES(tile)[i * PITCH + c] = a[i][c], tile->order[i] = order[i];
}
#else
#define RUN 8  // entries of a row that a CPU updates as one vector

INLINE void factor_alone(local Tile *tile, int n, Outcome *outcome) {
    local scalar *t = ENTRIES(tile);
    for (int i = 0; i < n; i++) tile->order[i] = i;
    for (int j = 0; j < n; j++) {
        Candidate best = NO_CANDIDATE;
        for (int i = j; i < n; i++) best = better(best, candidate(key_of(t[i * PITCH + j]), i));
        int p = best.row;
        note_pivot(outcome, j, p, best.key);
        record_swap(tile, j, p);

        scalar u[SIZE];
        for (int c = 0; c < SIZE; c++) u[c] = t[p * PITCH + c];
        for (int c = 0; c < SIZE; c++) t[p * PITCH + c] = t[j * PITCH + c];
        for (int c = 0; c < SIZE; c++) t[j * PITCH + c] = u[c];
        Divisor pivot = divisor_of(u[j]);
        FOR_OWN(c, j, n) note_in_u(&outcome->sizes, u[c]);
        for (int c = 0; c <= j; c++) u[c] = ZERO;  // so that whole vectors can be updated
        for (int i = j + 1; i < n; i++) {
            local scalar *row = t + i * PITCH;
            scalar l = divide(row[j], pivot);
            ROLLED for (int c = j / RUN * RUN; c < SIZE; c += RUN) {
                scalar run[RUN];
                UNROLL for (int k = 0; k < RUN; k++) run[k] = minus_product(row[c + k], l, u[c + k]);
                UNROLL for (int k = 0; k < RUN; k++) row[c + k] = run[k];
            }
            row[j] = l;
        }
    }
}
#endif
