// The passes of the accuracy checks over a matrix in a tile.
#include "fused/small_tile.h"

INLINE scalar pivot_of(const Factors *f, int i) { return ENTRIES(f->tile)[i * (PITCH + 1)]; }

#include "fused/tile_group_check.h"

INLINE Norms norms_of_tile(local Tile *tile, int n) {
    Norms a = {0, 0, true};
    FOR_OWN(j, 0, n) {
        real sum = 0;
        _Pragma("unroll 8") for (int i = 0; i < n; i++) sum += norms_of_entry(&a, ENTRIES(tile)[i * PITCH + j]);
        a.norm = larger(a.norm, sum);
    }
    return tile_group_norms(tile, a, n);
}

INLINE real largest_in_u(local Tile *tile, int n) {
    real peak = 0;
    FOR_OWN(j, 0, n) _Pragma("unroll 8") for (int i = 0; i < min((SLOT(j) + 1) * LANES, n); i++)  // in step, for all columns
        peak = with_modulus(peak, ENTRIES(tile)[min(i, j) * PITCH + j]);
    return tile_group_reduce(tile, peak, n, false);
}

// Beyond this size the bound below is too loose to be worth trying, and without a vote it spares nothing.
#define BOUNDED (3 * SIZE <= 2 * FRACTION_BITS && (IN_WARP || LANES == 1))

// A lower bound on rcond from one solve. With every entry off the diagonals made negative, and those on them
// positive, no entry of the factors' inverses can shrink, and a column's sum is a solution for ones.
INLINE real least_rcond(local Tile *tile, int n, real norm, bool singular) {
    local const scalar *t = ENTRIES(tile);
    real sums[OWNED] = {0}, inverses[OWNED] = {0}, largest = 0;
    FOR_OWN(i, 0, n) {
        sums[SLOT(i)] = probe_size(norm);
        inverses[SLOT(i)] = 1 / larger(real_part(t[i * (PITCH + 1)]), imaginary_part(t[i * (PITCH + 1)]));
    }
    UNROLL for (int upper = 1; upper >= 0; upper--) FOR_SLOTS(turn) {
        int slot = upper ? turn : OWNED - 1 - turn, count = min(n - slot * LANES, LANES);
        STEPS for (int step = 0; step < count; step++) {
            int j = slot * LANES + (upper ? step : count - 1 - step);
            real known = real_part(tile_group_broadcast(tile, from_real(upper ? sums[slot] * inverses[slot] : sums[slot]), j));
            FOR_OWN(i, upper ? j + 1 : 0, upper ? n : j) if (upper ? SLOT(i) >= slot : SLOT(i) <= slot)
                sums[SLOT(i)] = fma(as_real(key_of(t[j * PITCH + i])), known, sums[SLOT(i)]);
            if (!upper) largest = larger(largest, known);
        }
        if (upper && count > 0) sums[slot] *= inverses[slot];
    }
    return rcond_of(norm, largest, singular);
}

// The estimate is never under the true rcond. So where only a warning depends on it, a safe bound can stand in.
INLINE real rcond_of_tile(const Factors *f, real norm, bool singular, bool present, bool wanted, local Candidate *space) {
#if BOUNDED
    real least = wanted ? 0 : least_rcond(f->tile, f->n, norm, singular);
    if (!tile_group_joins(present && least < 2 * EPSILON)) return least;
#endif
    return rcond_of(norm, estimate_inverse(f, norm, space), singular);
}

// Turns b into b - A x, with A in the tile, and finds the largest entry of each row.
INLINE void subtract_product(local Tile *tile, const scalar x[OWNED], scalar b[OWNED], Peak peaks[OWNED], int n) {
    FOR_OWN(i, 0, n) tile->passed[0][i] = x[SLOT(i)];
    tile_group_barrier();
    FOR_OWN(i, 0, n) _Pragma("unroll 8") for (int j = 0; j < n; j++) {
        scalar entry = ENTRIES(tile)[i * PITCH + j];
        b[SLOT(i)] = minus_product(b[SLOT(i)], entry, tile->passed[0][j]);
        peaks[SLOT(i)] = peak_with(peaks[SLOT(i)], entry);
    }
}
