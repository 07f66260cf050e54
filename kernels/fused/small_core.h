// Factors the core of a tile in registers, with a row or two to each work-item.
//
// As in a panel, a swap only exchanges two positions, and each elimination also shifts the row left, so that
// column j is always a[s][0] and the loop can stay rolled. A row's factors collect in its home, the row of the
// tile that it was loaded from. With SOLVE_ONLY there is no L, and U goes straight to its place.
#include "fused/small_tile.h"

#define HELD ((CORE + LANES - 1) / LANES)
#define FOR_ROWS(s, count) UNROLL for (int s = 0; s < HELD; s++) if (s < (count))
#define FOR_LIVE(c) UNROLL for (int c = 0; c < CORE; c++) if (c < CORE - done)

// After so many columns, the rows that are left are few enough for one each.
#define DEALT (HELD == 1 ? 0 : MIN((CORE - LANES + ROUND - 1) / ROUND * ROUND, CORE))

typedef struct {
    scalar a[HELD][CORE], b[HELD];
    int position[HELD], home[HELD];  // both count from the core's first row; a missing row is at -1
} Rows;

// Whether `mine` is the tile group's best. In a warp, the key's leading 32 bits nearly always decide.
INLINE bool tile_group_winner(Candidate mine, local Candidate *space) {
#if IN_WARP
    uint high = leading_bits(mine.key);
    bool leading = (high == lanes_max(high, LANES)) & (mine.row != NO_ROW);
    if (popcount(lanes_vote(leading)) == 32 / LANES) return leading;
#endif
    return tile_group_best(mine, space).row == mine.row;
}

// Also applies the border to them. Only DIRECT uses `matrix` and its `pitch`.
INLINE void load_rows(Rows *rows, local const scalar *core, int border, global const scalar *matrix, long pitch) {
    FOR_ROWS(s, HELD) {
        rows->position[s] = LANE + s * LANES < CORE ? LANE + s * LANES : -1;
        rows->home[s] = min(LANE + s * LANES, CORE - 1);
#if DIRECT
        global const Vector *row = (global const Vector *)(matrix + rows->home[s] * pitch);
        UNROLL for (int c = 0; c < CORE; c += VECTOR_LENGTH) {
            Vector vector = row[c / VECTOR_LENGTH];
            UNROLL for (int e = 0; e < VECTOR_LENGTH; e++) rows->a[s][c + e] = vector.at[e];
        }
#else
        UNROLL for (int c = 0; c < CORE; c++) rows->a[s][c] = core[rows->home[s] * PITCH + c];
#endif
        if (SOLVE_ONLY && SIZE > CORE) rows->b[s] = core[rows->home[s] * PITCH + CORE];
    }
    ROLLED for (int k = -border; k < 0; k++) {
        scalar l[HELD];
        FOR_ROWS(s, HELD) l[s] = core[rows->home[s] * PITCH + k];
        UNROLL for (int c = 0; c < CORE; c++) FOR_ROWS(s, HELD) rows->a[s][c] = minus_product(rows->a[s][c], l[s], core[k * PITCH + c]);
        if (SOLVE_ONLY) FOR_ROWS(s, HELD) rows->b[s] = minus_product(rows->b[s], l[s], core[k * PITCH + CORE]);
    }
}

#if SCALAR_BYTES == 4  // selecting one word costs less than storing in two branches
#define PASS_ROW(u) FOR_LIVE(c) u[c] = choose(second, rows->a[HELD - 1][c], rows->a[0][c])
#else  // as in panel/on_chip.h
#define PASS_ROW(u) FOR_ROWS(s, count) if (count == 1 || rows->position[s] == (int)mine.row) FOR_LIVE(c) u[c] = rows->a[s][c]
#endif

// Columns from..to, with `count` rows to a work-item.
INLINE void eliminate_columns(Rows *rows, const int count, const int from, const int to, local Tile *tile, int border,
                              Outcome *outcome, local Candidate *space) {
    local scalar *core = ENTRIES(tile) + border * (PITCH + 1);
    UNROLL for (int done = from; done < to; done += ROUND) ROLLED for (int j = done; j < min(done + ROUND, CORE); j++) {
        Candidate mine;
        bool second = false;
        FOR_ROWS(s, count) {
            Candidate row = rows->position[s] >= j ? candidate(key_of(rows->a[s][0]), rows->position[s]) : NO_CANDIDATE;
            if (s == 0 || beats(row, mine)) mine = row, second = s;
        }
#if SOLVE_ONLY  // the pivot row follows its position and its entry of b
        local scalar *u = core + j * (PITCH + 1);
        if (j == 0 && IN_WARP) tile_group_barrier();  // all rows are read before U overwrites them
        if (tile_group_winner(mine, space)) {
            u[-2] = from_real(as_real((Key)mine.row));
            u[-1] = choose(second, rows->b[HELD - 1], rows->b[0]);
            PASS_ROW(u);
        }
        tile_group_barrier();  // the pivot row, to those that eliminate with it
        int p = as_key(real_part(u[-2]));
#else
        local scalar *u = tile->passed[j % 2];
        if (tile_group_winner(mine, space)) {
            record_step(tile, border + j, border + mine.row, border + (second ? rows->home[HELD - 1] : rows->home[0]));
            PASS_ROW(u);
        }
        tile_group_barrier();  // the pivot row, to those that eliminate with it
        int p = pivot_row(tile, border + j) - border, home = home_of(tile, border + j) - border;
#endif
        note_pivot(outcome, border + j, border + p, key_of(u[0]));
        Divisor pivot = divisor_of(u[0]);
        scalar l[HELD];
        FOR_ROWS(s, count) {
            rows->position[s] = after_swap(rows->position[s], j, p);
            l[s] = divide(rows->a[s][0], pivot);
        }
        // Rows that are done go on too, on numbers that nobody reads: it saves a branch.
        FOR_LIVE(c) if (c > 0) FOR_ROWS(s, count) rows->a[s][c - 1] = minus_product(rows->a[s][c], l[s], u[c]);
#if SOLVE_ONLY
        FOR_ROWS(s, count) rows->b[s] = minus_product(rows->b[s], l[s], u[-1]);
#else
        FOR_OWN(c, 0, CORE - j) if (SLOT(c) * LANES < CORE - done) {
            scalar entry = core[home * PITCH + j + c] = u[c];
            note_in_u(&outcome->sizes, entry);
        }
        FOR_ROWS(s, count) if (rows->position[s] > j) core[rows->home[s] * PITCH + j] = l[s];
#endif
    }
}

// Gives each work-item one of the rows that are left, through the part of the tile that their factors will fill.
INLINE void deal_rows(Rows *rows, local Tile *tile, int border) {
    const int done = DEALT, own = min(done + LANE, CORE - 1);
    local scalar *rest = ENTRIES(tile) + border * (PITCH + 1) + done;
    FOR_ROWS(s, HELD) if (rows->position[s] >= done) {
        local scalar *row = rest + (SOLVE_ONLY ? rows->position[s] : rows->home[s]) * PITCH;
        FOR_LIVE(c) row[c] = rows->a[s][c];
#if SOLVE_ONLY
        row[-1] = rows->b[s];
#else
        record_step(tile, border + rows->position[s], 0, border + rows->home[s]);
#endif
    }
    tile_group_barrier();  // each row, to its new owner
    rows->position[0] = done + LANE < CORE ? own : -1;
#if SOLVE_ONLY
    rows->home[0] = own;
    rows->b[0] = rest[own * PITCH - 1];
#else
    rows->home[0] = home_of(tile, border + own) - border;
#endif
    FOR_LIVE(c) rows->a[0][c] = rest[rows->home[0] * PITCH + c];
    tile_group_barrier();  // all are read before the next step overwrites one
}
