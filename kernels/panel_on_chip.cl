// The column step on rows held in registers: the fast path, for a panel that fits in its team.
//
//   ROWS    rows for each work-item
//   ROUND   columns unrolled together; divides WIDTH
//
// Rows never move. Each carries its `position`, a swap exchanges two positions, and the rows are
// stored there at the end. Registers cannot be indexed by a variable, so after each ROUND columns the
// row rotates left by ROUND and the same code serves again:
//
//   a[r] = | this round's columns | columns still to do | finished multipliers |
//          0                    ROUND                  live                  WIDTH
#include "panel.cl"

// Rows pass between global memory and registers through local memory, SLAB columns at a time, so
// that neighbouring work-items touch neighbouring addresses.
#define SLAB MIN(WIDTH, 64 / SCALAR_BYTES)
#define SLAB_PITCH (SLAB + 1)
#define STAGING_SPACE (THREADS * SLAB_PITCH)
#define SLAB_ROW(k) (((k) * THREADS + ITEM) / SLAB)
#define SLAB_COLUMN(k) (((k) * THREADS + ITEM) % SLAB)
#define FOR_ROWS(r) UNROLL for (int r = 0; r < ROWS; r++)
#define FOR_SLABS(s) UNROLL for (int s = 0; s < WIDTH; s += SLAB)
#define FOR_SLAB(k) UNROLL for (int k = 0; k < SLAB; k++)

INLINE void load_rows(Panel p, int top, scalar a[ROWS][WIDTH], local scalar *staging) {
    FOR_ROWS(r) FOR_SLAB(k) {  // all loads are in flight before the first is needed
        int i = top + r * THREADS + SLAB_ROW(k);
        global const scalar *from = p.a + i * p.pitch + SLAB_COLUMN(k);
        FOR_SLABS(s) a[r][s + k] = i < p.rows && s + SLAB_COLUMN(k) < p.width ? from[s] : ZERO;
    }
    FOR_ROWS(r) FOR_SLABS(s) {
        FOR_SLAB(k) staging[SLAB_ROW(k) * SLAB_PITCH + SLAB_COLUMN(k)] = a[r][s + k];
        barrier(CLK_LOCAL_MEM_FENCE);  // the slab, to the rows' owners
        FOR_SLAB(k) a[r][s + k] = staging[ITEM * SLAB_PITCH + k];
        barrier(CLK_LOCAL_MEM_FENCE);  // read before the next overwrites it
    }
}

INLINE void store_rows(Panel p, scalar a[ROWS][WIDTH], const int position[ROWS], local scalar *staging,
                       local int *positions) {
    FOR_ROWS(r) FOR_SLABS(s) {
        if (s == 0) positions[ITEM] = position[r];
        FOR_SLAB(k) staging[ITEM * SLAB_PITCH + k] = a[r][s + k];
        barrier(CLK_LOCAL_MEM_FENCE);  // the slab and its rows' positions, to those that store them
        FOR_SLAB(k) {
            int i = positions[SLAB_ROW(k)], c = s + SLAB_COLUMN(k);
            scalar entry = staging[SLAB_ROW(k) * SLAB_PITCH + SLAB_COLUMN(k)];
            if (i >= 0 && c < p.width) p.a[i * p.pitch + c] = entry;
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // read before the next overwrites them
    }
}

// Eliminates column j, which is at a[r][c].
INLINE void column_step(Panel p, Team *team, local Desk *desk, scalar a[ROWS][WIDTH], int position[ROWS],
                        int j, const int c, int live) {
    Candidate mine = NO_CANDIDATE;
    FOR_ROWS(r) {
        Candidate row = position[r] >= j ? candidate(key_of(a[r][c]), position[r]) : NO_CANDIDATE;
        mine = r ? better(mine, row) : row;
    }
    Candidate best = group_best(mine, desk->search);

    Mailbox box = mailbox_of(team, p.first + j);
    if (SYNC != ALONE) post_candidate(team, box, best);
    FOR_ROWS(r) if (position[r] == (int)best.row && (SYNC == ALONE || position[r] >= 0)) {
        UNROLL for (int run = 0; run < WIDTH; run += ROUND) if (run == 0 || run < live) {
            UNROLL for (int k = run; k < run + ROUND; k++) if (k >= c) desk->pivot_row[k] = a[r][k];
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);  // the nominee's row, to those that post it or eliminate with it
    if (SYNC != ALONE) {
        int slot;
        post_row(box, team->rank, desk->pivot_row, c, live);
        await_posts(team);
        best = within(p, j, collect_winner(team, box, desk->search, &slot));
        if (slot != team->rank) collect_row(team, box, slot, desk->pivot_row, c, live);
        barrier(CLK_LOCAL_MEM_FENCE);  // the winner's row, to those that eliminate with it
    }

    Divisor pivot = divisor_of(desk->pivot_row[c]);
    FOR_ROWS(r) {
        position[r] = after_swap(position[r], j, best.row);
        scalar l = divide(a[r][c], pivot);
        if (position[r] > j) a[r][c] = l;
    }
    UNROLL for (int run = 0; run < WIDTH; run += ROUND) if (run == 0 || run < live) {
        scalar u[ROUND];
        UNROLL for (int k = run; k < run + ROUND; k++) if (k > c) u[k - run] = desk->pivot_row[k];
        FOR_ROWS(r) if (position[r] > j) {
            UNROLL for (int k = run; k < run + ROUND; k++) if (k > c)
                a[r][k] = minus_product(a[r][k], a[r][c], u[k - run]);
        }
    }
    record_pivot(p, team, j, best);
}

// A row may be stored over another group's. That group has long since loaded it: it has posted since.
INLINE void factor_on_chip(Panel p, Team *team, local Desk *desk, local scalar *staging, local int *positions) {
    scalar a[ROWS][WIDTH];
    int position[ROWS], top = team->rank * THREADS * ROWS;
    load_rows(p, top, a, staging);
    FOR_ROWS(r) {
        int i = top + r * THREADS + ITEM;
        position[r] = i < p.rows ? i : -1;
    }
    ROLLED for (int done = 0; done < WIDTH; done += ROUND) {
        int live = p.width - done;
        UNROLL for (int c = 0; c < ROUND; c++)
            if (c < live) column_step(p, team, desk, a, position, done + c, c, live);
        FOR_ROWS(r) {
            scalar rotated[WIDTH];
            UNROLL for (int k = 0; k < WIDTH; k++) rotated[k] = a[r][(k + ROUND) % WIDTH];
            UNROLL for (int k = 0; k < WIDTH; k++) a[r][k] = rotated[k];
        }
    }
    store_rows(p, a, position, staging, positions);
}
