// Factors the panel in the tile of a medium matrix.
//
// As in panel/on_chip.h, rows are in registers and shift left at each step. Only the first `live` of
// a work-item's slots hold rows, and there is a copy of the code for each value of `live`.
#include "fused/medium_tile.h"

#define ROUND (PTX ? WIDTH / 4 : WIDTH)  // columns that share one copy of the loop
#define FOR_LIVE(s) FOR_SLOTS(s) if (s < live)
#define FOR_SPAN(k) FOR_WIDTH(k) if (k < span)

INLINE int search_rows(scalar a[OWNED][WIDTH], const int position[OWNED], int j, const int live, local Candidate *space) {
    Candidate mine;
    FOR_LIVE(s) {
        Candidate row = position[s] >= j ? candidate(key_of(a[s][0]), position[s]) : NO_CANDIDATE;
        mine = s ? better(mine, row) : row;
    }
    return tile_group_best(mine, space).row;
}

// Gives every work-item the pivot row for column j, and returns its position.
INLINE int share_pivot_row(local Tile *tile, scalar u[WIDTH], scalar a[OWNED][WIDTH], const int position[OWNED], int j,
                           const int live, const int span, local Candidate *space) {
#if IN_WARP  // The keys' leading 32 bits nearly always decide, and shuffles cost less than local memory.
    uint high[OWNED], highest = 0, holders = 0, twice = 0;
    FOR_LIVE(s) highest = max(highest, high[s] = position[s] >= j ? leading_bits(key_of(a[s][0])) | 1u << 31 : 0);
    highest = lanes_max(highest, 32);
    FOR_LIVE(s) {
        uint more = lanes_vote(high[s] == highest);
        twice |= holders & more;
        holders |= more;
    }
    if (twice | holders & (holders - 1)) {
        highest = search_rows(a, position, j, live, space);
        holders = 0;
        FOR_LIVE(s) holders |= lanes_vote((high[s] = position[s]) == highest);
    }
    int lane = 31 - clz(holders), p;
    FOR_LIVE(s) p = s == 0 || high[s] == highest ? position[s] : p;
    FOR_SPAN(k) {
        FOR_LIVE(s) u[k] = choose(s == 0 || high[s] == highest, a[s][k], u[k]);
        u[k] = lanes_broadcast(u[k], lane, 32);
    }
    return lanes_broadcast_word(p, lane, 32);
#else
    int p = search_rows(a, position, j, live, space);
    FOR_LIVE(s) if (position[s] == p) FOR_SPAN(k) tile->passed[k] = a[s][k];
    tile_group_barrier();  // the pivot row, to those that eliminate with it
    FOR_SPAN(k) u[k] = tile->passed[k];
    return p;
#endif
}

// Positions count from the panel's first row.
typedef struct {
    int position[OWNED];  // of this work-item's lines; -1 past the end
    int pivot;            // for work-item j, the position that was swapped with j
    int zero;             // the first column with a zero pivot, or WIDTH
} Pivoting;

INLINE void eliminate_panel(local Tile *tile, Pivoting *result, int rows, const int live, local Candidate *space) {
#define OWN_LINE(s) (tile->line + (ITEM + s * THREADS) * PITCH)
    scalar a[OWNED][WIDTH];
    int position[OWNED], count = PTX && live > 1 ? WIDTH : min(rows, WIDTH);
    FOR_LIVE(s) {
        position[s] = ITEM + s * THREADS < rows ? ITEM + s * THREADS : -1;
        FOR_WIDTH(k) a[s][k] = OWN_LINE(s)[k];
    }
    UNROLL for (int done = 0; done < WIDTH; done += ROUND) ROLLED for (int j = done; j < min(done + ROUND, count); j++) {
        const int span = WIDTH - done;
        scalar u[WIDTH];
        int p = share_pivot_row(tile, u, a, position, j, live, span, space);
        if (ITEM == j) result->pivot = p;
        if (key_of(u[0]) == 0) result->zero = min(result->zero, j);
        Divisor pivot = divisor_of(u[0]);
        FOR_LIVE(s) {  // a row that is done has a multiplier of zero, and only shifts
            position[s] = after_swap(position[s], j, p);
            scalar quotient = divide(a[s][0], pivot), l = choose(position[s] > j, quotient, ZERO);
            OWN_LINE(s)[j] = choose(position[s] > j, quotient, a[s][0]);
            FOR_SPAN(k) if (k > 0) a[s][k - 1] = minus_product(a[s][k], l, u[k]);
        }
    }
    FOR_LIVE(s) result->position[s] = position[s];
    if (ITEM < count) FOR_WIDTH(k) if (count + k < WIDTH) OWN_LINE(0)[count + k] = a[0][k];  // columns of B
}

INLINE Pivoting factor_panel(local Tile *tile, int rows, local Candidate *space) {
    Pivoting result = {{0}, 0, WIDTH};
#if PTX
    FOR_SLOTS(s) if ((uint)(rows - 1) / THREADS == s) eliminate_panel(tile, &result, rows, s + 1, space);
#else
    eliminate_panel(tile, &result, rows, OWNED, space);
#endif
    return result;
}
