// The passes of the accuracy checks over a medium matrix.
#include "fused/medium_factor.h"
#include "fused/medium_substitute.h"

INLINE scalar pivot_of(const Factors *f, int i) { return *entry_at(f, i, i); }
INLINE bool is_swapped(const Factors *f, int i) { return f->tile->order[i] != i; }

#include "fused/tile_group_check.h"

// Turns b into b - A x, and finds the largest entry of each row. Both are in the order of the positions.
INLINE void subtract_product(const Factors *f, Input in, const scalar x[OWNED], scalar b[OWNED], Peak peaks[OWNED]) {
    local Tile *tile = f->tile;
    int n = f->n;
    lay_out(f, x);
    ROLLED for (int left = 0; left < n; left += WIDTH) {
        fetch_panel(f, column_of(f, in, left + PANEL_COLUMN), 0, n);
        FOR_WIDTH(k) if (left + k < n) FOR_OWN(i, 0, n) {
            scalar entry = tile->line[i * PITCH + k];
            b[SLOT(i)] = minus_product(b[SLOT(i)], entry, tile->x[left + k]);
            peaks[SLOT(i)] = peak_with(peaks[SLOT(i)], entry);
        }
        tile_group_barrier();  // the tile is read before it is filled again
    }
}
