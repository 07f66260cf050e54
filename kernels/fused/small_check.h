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
    FOR_OWN(j, 0, n) for (int i = 0; i <= j; i++) peak = larger(peak, modulus(ENTRIES(tile)[i * PITCH + j]));
    return tile_group_reduce(tile, peak, n, false);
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
