// Factors the first columns and rows of a tile in local memory, so that the rest fits in registers.
//
//      +---+-----------+
//      | \ |     U     |   In Crout's order: each step updates one column and one row with all the
//      +---+-----------+   factors so far. The core only has its rows swapped.
//      |   |           |
//      | L |   core    |   With SOLVE_ONLY, b is column n.
//      +---+-----------+
#include "fused/small_tile.h"

#define ACROSS ((SIZE + SOLVE_ONLY + LANES - 1) / LANES)
#define FOR_ACROSS(s, c) UNROLL for (int s = 0, c = LANE; s < ACROSS; s++, c += LANES)

INLINE void factor_border(local Tile *tile, int n, Outcome *outcome, local Candidate *space) {
    local scalar *t = ENTRIES(tile);
    ROLLED for (int j = 0; j < n - CORE; j++) {
        scalar column[OWNED], risen[ACROSS], sunk[ACROSS];
#define OWN_ROW(s) (t + min(LANE + (s) * LANES, n - 1) * PITCH)
        FOR_SLOTS(s) column[s] = OWN_ROW(s)[j];
        _Pragma("unroll 2") for (int k = 0; k < j; k++)
            FOR_SLOTS(s) column[s] = minus_product(column[s], OWN_ROW(s)[k], t[k * PITCH + j]);
#undef OWN_ROW
        Candidate mine = NO_CANDIDATE;
        FOR_OWN(i, j, n) mine = better(mine, candidate(key_of(column[SLOT(i)]), i));
        int p = tile_group_best(mine, space).row;
        FOR_OWN(i, p, p + 1) t[i * PITCH + j] = column[SLOT(i)];
        tile_group_barrier();  // the pivot, to all

        scalar pivot = t[p * PITCH + j];
        note_pivot(outcome, j, p, key_of(pivot));
        FOR_ACROSS(s, c) {
            risen[s] = t[p * PITCH + min(c, n + SOLVE_ONLY - 1)];
            sunk[s] = t[j * PITCH + min(c, n + SOLVE_ONLY - 1)];
        }
        _Pragma("unroll 2") for (int k = 0; k < j; k++) FOR_ACROSS(s, c) if (c > j)
            risen[s] = minus_product(risen[s], t[p * PITCH + k], t[k * PITCH + min(c, n + SOLVE_ONLY - 1)]);
        tile_group_barrier();  // both rows are read before they are swapped

        FOR_ACROSS(s, c) if (c < n + SOLVE_ONLY) {
            if (c != j) t[p * PITCH + c] = sunk[s];
            t[j * PITCH + c] = risen[s];
            if (c >= j) note_in_u(&outcome->sizes, risen[s]);
        }
        Divisor divisor = divisor_of(pivot);
        FOR_OWN(i, j, n) if (i != p) t[(i == j ? p : i) * PITCH + j] = divide(column[SLOT(i)], divisor);
#if !SOLVE_ONLY
        if (LANE == 0) record_swap(tile, j, p);
#endif
        tile_group_barrier();  // the finished row and column, to the next step
    }
}
