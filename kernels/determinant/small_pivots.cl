// Balances and factors matrices that fit on chip, in one launch: see matching.h and fused/small_tile.h.
//
//   WHOLE   1: stores the factors and `pivots`. 0: `lu` only receives U's diagonal, with the swaps' sign on its
//           first entry.
#define MEMORY local
#define DIRECT 0
#include "determinant/matching.h"
#include "fused/small_factor.h"
#include "fused/small_move.h"

#define LISTS (6 * SIZE + 1)  // odd, so that the tiles' lists spread over the banks

typedef struct {
    long first_group;
    View lu, piv, powers, a;
    long batch_count, n, fill;
} Job;

// The powers to start from, as `column_powers` finds them for larger matrices. Returns whether a row has one.
INLINE bool equilibrate(Matching m, Matrix a, int n, local Candidate *space) {
    FOR_OWN(j, 0, a.n) {
        Key largest = 0;
        for (int i = 0; i < n; i++)
            largest = max(largest, max(bits_of(real_part(entry_of(a, i, j))), bits_of(imaginary_part(entry_of(a, i, j)))));
        m.col_powers[j] = largest ? power_of(from_real(as_real(largest))) : 0;
    }
    tile_group_barrier();  // the columns' powers, to the rows' owners
    bool scaled = false;
    FOR_LINES(i, a.n) {
        int gap = m.col_powers[i] - exponent_of(entry_of(a, i, i));
        ROLLED for (int j = 0; j < n && gap > SLACK; j++) gap = min(gap, m.col_powers[j] - exponent_of(entry_of(a, i, j)));
        m.row_powers[i] = gap > SLACK ? -gap : 0;
        scaled |= gap > SLACK;
    }
    return agree_on(candidate(scaled, 0), space).key;
}

KERNEL small_pivots(global scalar *lu, global int *pivots, global int *powers, global const scalar *a, Job job) {
    SHARED Candidate search[TILE_GROUP_SEARCH_SPACE];
    SHARED int lists[TILE_GROUPS * LISTS];
    LARGE_SHARED(Tiles, tiles);
    local Tile *tile = tile_after(tiles.space, ITEM / LANES);
    local scalar *t = ENTRIES(tile);
    long member = (long)GROUP(job) * TILE_GROUPS + ITEM / LANES, left = job.batch_count - member;
    int n = SIZE <= 32 && THREADS > 1 ? SIZE : job.n;
    int rows = left > 0 ? n : 0;  // a spare tile group keeps the others company at their barriers
    a += at(job.a, member, 0, 0);
    if (LANES > 1) prefetch_ahead(a, job.a, n, left);
    load_tile(tile, a, job.a, n, left);

    Matching m = matching_in(lists + ITEM / LANES * LISTS, lists + ITEM / LANES * LISTS + 2 * SIZE, SIZE);
    Matrix matrix = {t, PITCH, 1, rows};
    int steps = INT_MAX;
    bool changed = equilibrate(m, matrix, n, search);
    changed |= match(m, matrix, WHOLE, &steps, search);
    FOR_LINES(j, rows) {
        // A column's power changes no pivot and no rounding, so one that is far from the range's ends may be dropped.
        if (!WHOLE && !changed && abs(m.col_powers[j]) < EXPONENT_BIAS / 4) m.col_powers[j] = 0;
        else ROLLED for (int i = 0; i < n; i++) t[i * PITCH + j] = balanced(m, i, j, t[i * PITCH + j], job.fill);
        powers[at(job.powers, member, 0, j)] = m.row_powers[j];
        powers[at(job.powers, member, 1, j)] = m.col_powers[j];
    }
    tile_group_barrier();  // the balanced columns, to the rows' owners

    scalar b[OWNED] = {ZERO};
    Outcome outcome = {0, false, {0, 0, 0, true}};
    factor_tile(tile, a, 0, b, n, &outcome, search);
    lu += at(job.lu, member, 0, 0);
#if WHOLE
    FOR_OWN(j, 0, rows) pivots[at(job.piv, member, j, 0)] = pivot_row(tile, j);
    store_tile(tile, lu, job.lu, n, left);
#else
    FOR_OWN(i, 0, rows) lu[i * job.lu.row_stride] = i == 0 && outcome.odd ? -t[0] : t[i * (PITCH + 1)];
#endif
}
