// Solves with the factors of a medium matrix, for the vector in `tile->x`.
#include "medium_tile.cl"

// Entries left .. left + WIDTH of row i of the factors, or of their transpose.
INLINE void read_run(const Factors *f, scalar run[WIDTH], int i, int left, const bool transposed) {
    if (transposed) {
        FOR_WIDTH(k) run[k] = *entry_at(f, left + k, i);
    } else {
        global const Packet *from = (global Packet *)stored_at(f, i, left);
        Packet packets[WIDTH / PACKET];
        UNROLL for (int k = 0; k < WIDTH / PACKET; k++) packets[k] = from[k];
        FOR_WIDTH(k) run[k] = packets[PLACE(k) / PACKET].at[PLACE(k) % PACKET];
    }
}

// The `x` of one work-item of the first warp.
INLINE scalar pass_on(local Tile *tile, scalar x, int lane) {
#if PTX
    return lanes_broadcast(x, lane, 32);
#else
    if (ITEM == lane) tile->passed[lane] = x;
    crew_barrier();
    return tile->passed[lane];
#endif
}

// Substitution with one triangle, WIDTH unknowns at a time. The first warp solves for them and updates
// the nearest rows; then the whole group updates the others.
INLINE void sweep(const Factors *f, const bool forward, const bool unit, const bool transposed) {
    local scalar *x = f->tile->x;
    int n = f->n, sign = forward ? 1 : -1;
    ROLLED for (int done = 0; done < n; done += WIDTH) {
        int left = forward ? done : (n - 1) / WIDTH * WIDTH - done;
        uint near = (forward ? left : left + WIDTH - 1) + sign * ITEM, far = near + sign * 32;
        scalar run[WIDTH], ahead[WIDTH];
        if (far < n) read_run(f, ahead, far, left, transposed);
        if (!PTX || ITEM < 32) {
            int i = min(near, n - 1u);
            read_run(f, run, i, left, transposed);
            Divisor diagonal = divisor_of(unit ? ONE : *entry_at(f, i, clamp(i, left, left + WIDTH - 1)));
            scalar sum = near < n && ITEM < 32 ? x[i] : ZERO;
            STEPS for (int step = 0; step < WIDTH; step++) {
                int k = forward ? step : WIDTH - 1 - step;
                scalar known = pass_on(f->tile, unit ? sum : divide(sum, diagonal), step);
                if (ITEM > step && (forward || left + k < n)) sum = minus_product(sum, run[k], known);
            }
            if (near < n && ITEM < 32) x[i] = unit || ITEM >= WIDTH ? sum : divide(sum, diagonal);
        }
        crew_barrier();  // the new unknowns, to the far rows
        ROLLED while (far < n) {
            scalar sum = x[far];
            FOR_WIDTH(k) if (forward || left + k < n) sum = minus_product(sum, ahead[k], x[left + k]);
            x[far] = sum;
            far += sign * THREADS;
            if (far < n) read_run(f, ahead, far, left, transposed);
        }
        crew_barrier();  // the far rows, to the first warp
    }
}

INLINE void lay_out(const Factors *f, const scalar x[OWNED]) {
    FOR_OWN(i, 0, f->n) f->tile->x[i] = x[SLOT(i)];
    crew_barrier();
}

INLINE void pick_up(const Factors *f, scalar x[OWNED]) { FOR_OWN(i, 0, f->n) x[SLOT(i)] = f->tile->x[i]; }

// x = inverse(U) * x
INLINE void solve_upper(const Factors *f, scalar x[OWNED]) {
    lay_out(f, x);
    sweep(f, false, false, false);
    pick_up(f, x);
}

// x = inverse(L U) * x
INLINE void solve_factored(const Factors *f, scalar x[OWNED]) {
    lay_out(f, x);
    sweep(f, true, true, false);
    sweep(f, false, false, false);
    pick_up(f, x);
}

// The same with the transpose of L U, or its conjugate transpose.
INLINE void solve_transposed(const Factors *f, scalar x[OWNED], bool conjugated) {
    if (conjugated) FOR_SLOTS(s) x[s] = conjugate(x[s]);
    lay_out(f, x);
    sweep(f, true, false, true);
    sweep(f, false, true, true);
    pick_up(f, x);
    if (conjugated) FOR_SLOTS(s) x[s] = conjugate(x[s]);
}
