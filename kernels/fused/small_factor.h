// Factors the matrix in a tile. Unless SOLVE_ONLY, each row of L and U is left in its home.
#include "fused/small_tile.h"
#if LANES == 1
#include "fused/small_alone.h"
#else
#include "fused/small_border.h"
#include "fused/small_core.h"
#endif

// Only SOLVE_ONLY uses `b`, and eliminates it too. Only DIRECT uses `matrix` and its `pitch`.
INLINE void factor_tile(local Tile *tile, global const scalar *matrix, long pitch, scalar b[OWNED], int n,
                        Outcome *outcome, local Candidate *space) {
#if LANES == 1
    factor_alone(tile, n, outcome);
#else
    local scalar *t = ENTRIES(tile);
    int border = n - CORE;
#if SOLVE_ONLY
    if (SIZE > CORE) FOR_OWN(i, 0, n) t[i * PITCH + n] = b[SLOT(i)];
#else
    FOR_OWN(i, 0, n) tile->order[i] = i;
#endif
    if (SIZE > CORE) {
        tile_group_barrier();
        factor_border(tile, n, outcome, space);
    }
    Rows rows;
    FOR_ROWS(s, HELD) rows.b[s] = b[s];
    load_rows(&rows, t + border * (PITCH + 1), border, matrix, pitch);
    eliminate_columns(&rows, HELD, 0, DEALT, tile, border, outcome, space);
    if (0 < DEALT && DEALT < CORE) deal_rows(&rows, tile, border);
    eliminate_columns(&rows, 1, DEALT, CORE, tile, border, outcome, space);
#if SOLVE_ONLY
    FOR_OWN(i, 0, n) b[SLOT(i)] = t[i * PITCH + (i < border ? n : i - 1)];
#else
    tile_group_barrier();  // the factors, to those that store them or put them in order
#endif
#endif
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
