// Moves a small matrix between global memory and its tile.
#include "common/fetch.h"
#include "fused/small_tile.h"

#if LANES == 1 && THREADS > 1
// Where each work-item has a tile of its own, the group moves them together, so that neighbours in the group take
// neighbours in memory. A work-item takes one entry of every AT_ONCE-th matrix.
#define AT_ONCE (THREADS / (SIZE * SIZE))

INLINE void move_together(local Tile *tile, global scalar *matrix, View v, long left, const bool loading) {
    int first = ITEM / (SIZE * SIZE), i = ITEM / SIZE % SIZE, j = ITEM % SIZE;
    int count = first < AT_ONCE ? min(left + ITEM, (long)THREADS) - first : 0;
    local scalar *in_tile = ENTRIES(tile_after(tile, first - ITEM)) + i * PITCH + j;
    global scalar *entry = matrix + at(v, first - ITEM, i, j) - v.offset;
    barrier(CLK_LOCAL_MEM_FENCE);  // the owners are done with their tiles
    UNROLL for (int k = 0; k < THREADS; k += AT_ONCE, entry += AT_ONCE * v.batch_stride) if (k < count) {
        if (loading) copy_entry_async(in_tile + k * TILE_ENTRIES, entry);
        else *entry = in_tile[k * TILE_ENTRIES];
    }
}
#endif

// `a` is this tile's matrix. So many are `left` in the batch, from that one on; without any, the tile is spare.
// Only the diagonals up to so far `below` and `above` the main one are needed.
INLINE void load_band(local Tile *tile, global const scalar *a, View v, int n, long left, int below, int above) {
#if THREADS == 1
    for (int i = 0; i < n; i++)
        for (int j = 0; j < SIZE; j++) ENTRIES(tile)[i * PITCH + j] = j < n ? a[i * v.row_stride + j * v.col_stride] : ZERO;
#elif LANES == 1
    move_together(tile, (global scalar *)a, v, left, true);
    COPY_COMMIT();
    COPY_WAIT(0);
    barrier(CLK_LOCAL_MEM_FENCE);  // the entries, to their owners
#else  // consecutive work-items read along a row
    if (left > 0) {
        global const scalar *from[OWNED];
        local scalar *to = ENTRIES(tile) + LANE;
        FOR_SLOTS(s) from[s] = a + (LANE + s * LANES) * v.col_stride;
        UNROLL for (int i = 0; i < SIZE; i++) FOR_SLOTS(s) {
            bool exists = (i < CORE || i < n) && ((s + 1) * LANES <= CORE || LANE + s * LANES < n);
            bool needed = i - (LANE + s * LANES) <= below && LANE + s * LANES - i <= above;
            if (exists && needed) copy_entry_async(to + i * PITCH + s * LANES, from[s]);
            from[s] += v.row_stride;
        }
    }
    COPY_COMMIT();
    COPY_WAIT(0);
#endif
    tile_group_barrier();
}

INLINE void load_tile(local Tile *tile, global const scalar *a, View v, int n, long left) {
    load_band(tile, a, v, n, left, INT_MAX, INT_MAX);
}

// Few tiles fit on a compute unit, so a load's latency shows. This asks for the matrix that a later tile will load.
INLINE void prefetch_ahead(global const scalar *a, View v, int n, long left) {
    const int ahead = (2 << 20) / (SIZE * SIZE * SCALAR_BYTES);
    long between = rows_are_dense(v) ? v.row_stride : v.col_stride, along = rows_are_dense(v) ? v.col_stride : v.row_stride;
    if (left > ahead) FOR_OWN(i, 0, n) UNROLL for (int c = 0; c < CORE; c += 128 / SCALAR_BYTES)
        prefetch_line(a + ahead * v.batch_stride + i * between + c * along);
}

#if !SOLVE_ONLY
// Stores each row of the factors at its position. In `lu`, a row is contiguous.
INLINE void store_tile(local Tile *tile, global scalar *lu, View v, int n, long left) {
#if LANES == 1 && THREADS > 1
    move_together(tile, lu, v, left, false);
#else
    if (left > 0) _Pragma("unroll 8") for (int i = 0; i < n; i++, lu += v.row_stride)
        FOR_OWN(j, 0, n) lu[j] = ENTRIES(tile)[home_of(tile, i) * PITCH + j];
#endif
}
#endif
