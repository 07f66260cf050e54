// Factors the matrix in a tile. Unless SOLVE_ONLY, each row of L and U is left in its home.
//
//   TINY   the largest order whose last pivot follows checks/last_pivot.h
#include "checks/last_pivot.h"
#include "fused/small_tile.h"
#if LANES > 1
#include "fused/small_border.h"
#include "fused/small_core.h"
#endif

// Only SOLVE_ONLY uses `b`, and eliminates it too. Only DIRECT uses `matrix` and its `pitch`.
INLINE Outcome factor_tile(local Tile *tile, global const scalar *matrix, long pitch, scalar b[OWNED], int n,
                           local Candidate *space) {
    local scalar *t = ENTRIES(tile);
    Outcome outcome = {0, false};
#if LANES == 1
#define RUN MIN(SIZE, 8)
    for (int i = 0; i < n; i++) tile->order[i] = i;
    for (int j = 0; j < n; j++) {
        Candidate best = NO_CANDIDATE;
        for (int i = j; i < n; i++) best = better(best, candidate(key_of(t[i * PITCH + j]), i));
        int p = best.row;
        note_pivot(&outcome, j, p, best.key);
        record_swap(tile, j, p);

        scalar u[SIZE];
        for (int c = 0; c < SIZE; c++) u[c] = t[p * PITCH + c];
        for (int c = 0; c < SIZE; c++) t[p * PITCH + c] = t[j * PITCH + c];
        for (int c = 0; c < SIZE; c++) t[j * PITCH + c] = u[c];
        Divisor pivot = divisor_of(u[j]);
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
            if (SIZE <= TINY && j == n - 2) row[i] = last_pivot_of(row[i], l, u[i]);
        }
    }
#else
    int border = n - CORE;
#if SOLVE_ONLY
    if (SIZE > CORE) FOR_OWN(i, 0, n) t[i * PITCH + n] = b[SLOT(i)];
#else
    FOR_OWN(i, 0, n) tile->order[i] = i;
#endif
    if (SIZE > CORE) {
        tile_group_barrier();
        factor_border(tile, n, &outcome, space);
    }
    Rows rows;
    FOR_ROWS(s, HELD) rows.b[s] = b[s];
    load_rows(&rows, t + border * (PITCH + 1), border, matrix, pitch);
    eliminate_columns(&rows, HELD, 0, DEALT, tile, border, &outcome, space);
    if (0 < DEALT && DEALT < CORE) deal_rows(&rows, tile, border);
    eliminate_columns(&rows, 1, DEALT, CORE, tile, border, &outcome, space);
#if SOLVE_ONLY
    FOR_OWN(i, 0, n) b[SLOT(i)] = t[i * PITCH + (i < border ? n : i - 1)];
#else
    tile_group_barrier();  // the factors, to those that store them or put them in order
#endif
#endif
    return outcome;
}

#if !SOLVE_ONLY
// Brings the rows from their homes to their positions, as the solves need them.
INLINE void put_in_order(local Tile *tile, int n) {
    if (LANES > 1) ROLLED for (int c = LANE; c < n; c += LANES) {
        scalar column[CORE];
        UNROLL for (int i = 0; i < CORE; i++) column[i] = ENTRIES(tile)[home_of(tile, n - CORE + i) * PITCH + c];
        UNROLL for (int i = 0; i < CORE; i++) ENTRIES(tile)[(n - CORE + i) * PITCH + c] = column[i];
    }
    tile_group_barrier();  // each column, to the rows' owners
}
#endif
