// Factors [A | B] for a medium matrix in Crout's order, which reads each entry once and writes it once.
//
//      +-------+---+-----------+
//      |   \   |   U so far    |
//      |     \ |               |
//      +-------+---+-----------+   A step fetches the panel, updates it with all the factors so far
//      |       | p |  beside   |   and factors it. Then it does the same for the rows beside the
//      | L so  | a +-----------+   panel's top, with a triangular solve in place of the factoring.
//      | far   | n | untouched |
//      +-------+---+-----------+
#include "fused/medium_panel.h"
#include "fused/medium_update.h"

typedef struct {
    global scalar *a, *b;
    View a_view, b_view;
} Input;

// Past the edge, the last column repeats.
INLINE Column column_of(const Factors *f, Input in, int c) {
    int n = f->n;
    c = min(c, f->columns - 1);
    Column column = {c < n ? in.a + c * in.a_view.col_stride : in.b + (c - n) * in.b_view.col_stride,
                     (c < n ? (int)in.a_view.row_stride : (int)in.b_view.row_stride) * SCALAR_BYTES};
    return column;
}

#define WARP_START (THREADS == 32 ? 0 : ITEM / 32 * 32)

// Ends the sums of the panel's columns, which `finish_rows` has begun in `tile->x`.
INLINE void note_panel(Sizes *sizes, local Tile *tile, int j, int rows) {
    real sum = 0;
    if (PANEL_COLUMN < rows) FOR_PANEL(i, rows) sum += note_in_a(sizes, tile->line[i * PITCH + PANEL_COLUMN]);
    tile->partial[ITEM] = sum;
    tile_group_barrier();  // the sums, to the first work-items; and the panel is read before it is updated
    if (ITEM < min(WIDTH, rows)) {
        UNROLL for (int k = 1; k < DOWN; k++) sum += tile->partial[ITEM + k * WIDTH];
        sizes->norm = larger(sizes->norm, sum + real_part(tile->x[j + ITEM]));
    }
}

INLINE Pivoting finish_panel(const Factors *f, Input in, int j, Sizes *sizes, local Candidate *space) {
    local Tile *tile = f->tile;
    int rows = f->n - j, origin[OWNED];
    fetch_panel(f, column_of(f, in, j + PANEL_COLUMN), j, f->n);
    if (CHECK) note_panel(sizes, tile, j, rows);
    if (j) ROLLED for (int i = WARP_START; i < rows; i += THREADS)
        update_block(f, tile->line + i * PITCH, PITCH, 1, 32, 1, j + i, j, j);
    tile_barrier();  // the updated rows, to their owners
    Pivoting pivoting = factor_panel(tile, rows, space);
    FOR_OWN(i, 0, rows) origin[SLOT(i)] = tile->order[j + i];
    tile_barrier();  // the factored rows, to those that store them
    FOR_PANEL(i, rows) *stored_at(f, j + i, j + PLACE(PANEL_COLUMN)) = tile->line[i * PITCH + PANEL_COLUMN];
    tile_barrier();  // all are done with the old order
    FOR_OWN(i, 0, rows) {
        int position = pivoting.position[SLOT(i)];
        tile->order[j + position] = origin[SLOT(i)];
        if (position < WIDTH) tile->top[position] = i;
    }
    tile_barrier();  // the new order, to all
    FOR_PANEL(i, min(rows, WIDTH)) {
        scalar entry = tile->triangle.column[PANEL_COLUMN][i] = tile->line[tile->top[i] * PITCH + PANEL_COLUMN];
        if (i <= PANEL_COLUMN && PANEL_COLUMN < rows) note_in_u(sizes, entry);
    }
    tile_barrier();  // the tile is read before it is filled again
    return pivoting;
}

// The rows beside the panel's top, for at most SIZE columns from `left`. A work-item takes a column.
INLINE void finish_rows(const Factors *f, Input in, int j, int left, Sizes *sizes) {
    local Tile *tile = f->tile;
    int columns = min(used_columns(f) - left, SIZE), count = f->n - j;
    ROLLED for (int c = ITEM; c < columns; c += THREADS) fetch_across(f, column_of(f, in, left + c), j, c);
    await_tile();
    ROLLED for (int done = 0; done < columns; done += THREADS) {
        int first = done + WARP_START, c = done + ITEM;
        bool noted = CHECK && left + c < f->n;
        if (noted) {
            real sum = real_part(tile->x[left + c]);
            FOR_WIDTH(i) sum += note_in_a(sizes, tile->line[c * PITCH + i]);
            tile->x[left + c] = from_real(sum);
        }
        if (CHECK) warp_barrier();  // the columns are read before they are updated
        if (j && first < columns) update_block(f, tile->line + first * PITCH, 1, PITCH, WIDTH, 32 / WIDTH, j, left + first, j);
        warp_barrier();  // the updated columns, to their owners
        if (c < columns) {
            scalar u[WIDTH];
            FOR_WIDTH(i) u[i] = tile->line[c * PITCH + i];
            solve_triangle(u, &tile->triangle);
            FOR_WIDTH(i) if (i < count) *entry_at(f, j + i, left + c) = u[i];
            if (noted) FOR_WIDTH(i) note_in_u(sizes, u[i]);
        }
    }
    tile_barrier();  // the rows of U, to the next update
}

// Returns `info`. `piv` may be null. Only with CHECK are the `sizes` complete.
INLINE int factor_medium(const Factors *f, Input in, global int *piv, int pivot_base, Sizes *sizes, local Candidate *space) {
    int n = f->n, info = 0;
    for (int i = ITEM; i < SIZE + BEYOND; i += THREADS) f->tile->order[i] = min(i, n - 1);
    if (CHECK) FOR_OWN(c, 0, n) f->tile->x[c] = ZERO;
    tile_barrier();
    ROLLED for (int j = 0; j < n; j += WIDTH) {
        Pivoting pivoting = finish_panel(f, in, j, sizes, space);
        if (pivoting.zero < WIDTH && !info) info = j + pivoting.zero + 1;
        if (piv && ITEM < min(WIDTH, n - j)) piv[j + ITEM] = pivot_base + j + pivoting.pivot;
        ROLLED for (int left = j + WIDTH; left < f->columns; left += SIZE) finish_rows(f, in, j, left, sizes);
    }
    return info;
}
