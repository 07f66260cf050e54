// The passes of the accuracy checks over a matrix in a tile.
#include "fused/small_substitute.h"

INLINE scalar pivot_of(const Factors *f, int i) { return ENTRIES(f->tile)[i * (PITCH + 1)]; }
INLINE bool is_swapped(const Factors *f, int i) { return pivot_row(f->tile, i) != i; }

#include "fused/tile_group_check.h"

INLINE void note_tile(Sizes *sizes, local Tile *tile, int n) {
    FOR_OWN(j, 0, n) {
        real sum = 0;
        _Pragma("unroll 8") for (int i = 0; i < n; i++) sum += note_in_a(sizes, ENTRIES(tile)[i * PITCH + j]);
        sizes->norm = larger(sizes->norm, sum);
    }
}

// Beyond this size the bound below is too loose to be worth trying, and without a vote it spares nothing.
#define BOUNDED (3 * SIZE <= 2 * FRACTION_BITS && (IN_WARP || LANES == 1))

// `solve_factored`, which also returns a lower bound on rcond: see `sweep`. The solution for ones adds up to
// at least the sum of the inverse's moduli.
INLINE real solve_with_bound(const Factors *f, scalar x[OWNED], real norm, bool singular) {
    real bound[OWNED], size = probe_size(norm), sum = 0;
    FOR_SLOTS(s) bound[s] = size;
    sweep(f, x, bound, true, true, false);
    sweep(f, x, bound, false, false, false);
    FOR_OWN(i, 0, f->n) sum += bound[SLOT(i)];
    return rcond_of(norm, tile_group_reduce(f->tile, sum, f->n, true), singular);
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
