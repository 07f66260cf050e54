// Solves with the factors of a medium matrix, for the vector in `tile->x`.
#include "fused/medium_tile.h"

// Fills the tile with rows first .. end of WIDTH columns of the factors, or of their transpose.
INLINE void fetch_factors(const Factors *f, int first, int end, int left, const bool transposed) {
    if (transposed) {
        ROLLED for (int i = first + ITEM; i < end; i += THREADS) fetch_across(f, stored_column(f, i), left, i - first);
        await_tile();
    } else {
        fetch_panel(f, stored_column(f, left + PANEL_COLUMN), first, end);
    }
}

// Asks for the lines that the same fetch will read.
INLINE void prefetch_factors(const Factors *f, int first, int end, int left, const bool transposed) {
    ROLLED for (int top = first + ITEM / WIDTH * WIDTH; top < end; top += THREADS)
        prefetch_line(stored_at(f, (transposed ? left : top) + ITEM % WIDTH, transposed ? top : left));
}

// The `x` of one work-item of the first warp.
INLINE scalar pass_on(local Tile *tile, scalar x, int lane) {
#if PTX
    return lanes_broadcast(x, lane, 32);
#else
    if (ITEM == lane) tile->passed[lane] = x;
    tile_group_barrier();
    return tile->passed[lane];
#endif
}

// Substitution with one triangle, WIDTH unknowns at a time. The first warp solves for them and updates
// the nearest rows; then the whole group updates the others. A forward sweep may skip leading `zeros`.
INLINE void sweep(const Factors *f, int zeros, const bool forward, const bool unit, const bool transposed) {
    local scalar *x = f->tile->x;
    int n = f->n, sign = forward ? 1 : -1;
    ROLLED for (int done = zeros / WIDTH * WIDTH; done < n; done += WIDTH) {
        int left = forward ? done : (n - 1) / WIDTH * WIDTH - done;
        int first = forward ? left : 0, end = forward ? n : min(left + WIDTH, n);
        uint near = (forward ? left : left + WIDTH - 1) + sign * ITEM;
        fetch_factors(f, first, end, left, transposed);
        if (done + WIDTH < n) prefetch_factors(f, forward ? left + WIDTH : 0, forward ? n : left, left + sign * WIDTH, transposed);
        if (!PTX || ITEM < 32) {
            bool mine = near < n && ITEM < 32;
            local const scalar *row = f->tile->line + ((mine ? near : left) - first) * PITCH;
            Divisor diagonal = divisor_of(unit ? ONE : row[mine ? (near - left) % WIDTH : 0]);
            scalar sum = mine ? x[near] : ZERO, run[WIDTH];
            FOR_WIDTH(k) run[k] = row[k];
            STEPS for (int step = 0; step < WIDTH; step++) {
                int k = forward ? step : WIDTH - 1 - step;
                scalar known = pass_on(f->tile, unit ? sum : divide(sum, diagonal), step);
                if (ITEM > step && (forward || left + k < n)) sum = minus_product(sum, run[k], known);
            }
            if (mine) x[near] = unit || ITEM >= WIDTH ? sum : divide(sum, diagonal);
        }
        tile_group_barrier();  // the new unknowns, to the far rows
        ROLLED for (uint far = near + sign * 32; far < n; far += sign * THREADS) {
            local const scalar *row = f->tile->line + (far - first) * PITCH;
            scalar sum = x[far];
            FOR_WIDTH(k) if (forward || left + k < n) sum = minus_product(sum, row[k], x[left + k]);
            x[far] = sum;
        }
        tile_group_barrier();  // the far rows, to the first warp; and the tile is read before it is filled again
    }
}

INLINE void lay_out(const Factors *f, const scalar x[OWNED]) {
    FOR_OWN(i, 0, f->n) f->tile->x[i] = x[SLOT(i)];
    tile_group_barrier();
}

INLINE void pick_up(const Factors *f, scalar x[OWNED]) { FOR_OWN(i, 0, f->n) x[SLOT(i)] = f->tile->x[i]; }

// x = inverse(U) * x
INLINE void solve_upper(const Factors *f, scalar x[OWNED]) {
    lay_out(f, x);
    sweep(f, 0, false, false, false);
    pick_up(f, x);
}

// x = inverse(L U) * x, for an x that starts with so many `zeros`.
INLINE void solve_factored(const Factors *f, scalar x[OWNED], int zeros) {
    lay_out(f, x);
    sweep(f, zeros, true, true, false);
    sweep(f, 0, false, false, false);
    pick_up(f, x);
}

// The same with the transpose of L U, or its conjugate transpose.
INLINE void solve_transposed(const Factors *f, scalar x[OWNED], bool conjugated) {
    if (conjugated) FOR_SLOTS(s) x[s] = conjugate(x[s]);
    lay_out(f, x);
    sweep(f, 0, true, false, true);
    sweep(f, 0, false, true, true);
    pick_up(f, x);
    if (conjugated) FOR_SLOTS(s) x[s] = conjugate(x[s]);
}
