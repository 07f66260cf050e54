// Applies the previous panel to a group's rows of the next one, on their way into its tile. Nothing is written
// to global memory, so the team need not meet until its first column.
#include "panel/on_chip.h"
#include "update/strip.h"

// After solve_strip, with the tile as its chunk. Each warp's rows of L21 are replaced by those of the result.
INLINE void update_into_tile(StripJob job, Strip s, local StripStorage *storage, local scalar *tile, int from, int to) {
    FOR_ROWS(r) *row_number(tile, r * THREADS + ITEM) = from + r * THREADS + ITEM;
    barrier(CLK_LOCAL_MEM_FENCE);  // each row's own number, before that of a sinking row replaces it
    uint destination = storage->swaps.destination[ITEM % WIDTH] - from;
    if (ITEM < WIDTH && destination < CAPACITY) *row_number(tile, destination) = ITEM;
    ROLLED for (int top = 0; top < CAPACITY; top += CHUNK_ROWS) {
        int rows = to - from - top - WARP_TOP, mine = top + WARP_TOP + LANE_ROW;
        COPY_WAIT(0);
        barrier(CLK_LOCAL_MEM_FENCE);  // this chunk of L21 and the numbers, to every warp
        global const scalar *sources[SQUARES_DOWN];
        FOR_DOWN(i) sources[i] = s.x + *row_number(tile, mine + 8 * i) * s.pitch;
        Block block;
        load_block(block, job, s, sources, rows);
        if (top + CHUNK_ROWS < CAPACITY) fetch_chunk(job, s, tile + (top + CHUNK_ROWS) * TILE_PITCH, from + top + CHUNK_ROWS, to);
        if (rows > 0) update_block(block, tile + top * TILE_PITCH, storage);
        warp_barrier();  // L21 is read before it is overwritten
        FOR_DOWN(i) FOR_ACROSS(j) *(local Pair *)(tile + (mine + 8 * i) * TILE_PITCH + 8 * j + 2 * LANE_PAIR) = block[i][j];
    }
}
