// The operands of update/gemm.cl, packed as update/halves.h describes, in whole tiles and slices. Depths count words.
//
// Tensor cores round towards zero, which would add up over a long sum. So they sum only a few of the high halves'
// products at a time, from zero, and that sum is added to the total in float32.
#include "update/halves.h"
#include "update/tile_multiply.h"
#include "update/gemm_job.h"

#define STEPS (DEPTH / 8)

typedef struct {
    Step a[STEPS][TILE_ROWS / 8], b[STEPS][TILE_COLS / 8];
#if WARPGROUPS
    ulong arrival[16];  // an mbarrier, and padding
#endif
} Slice;

// What is left to fetch for a tile.
typedef struct {
    global const float *a, *b;
    int depth;
} Source;

INLINE Source source_of(UpdateJob job, Tile tile, global const float *a, global const float *b) {
    Source source = {a + at(job.a, 0, tile.top / TILE_ROWS, 0), b + at(job.b, 0, tile.left / TILE_COLS, 0), (int)job.depth};
    return source;
}

#if WARPGROUPS
#include "update/split_warpgroups.h"
#else
#include "update/split_warps.h"
#endif

// The next slice, if there is one.
INLINE void fetch_slice(UpdateJob job, Source *from, local Slice *slice) {
    copy_slice(slice, from->a, from->b, from->depth > 0);
    from->a += 2 * DEPTH * TILE_ROWS;
    from->b += 2 * DEPTH * TILE_COLS;
    from->depth -= DEPTH;
}

INLINE void finish_sums(UpdateJob job, Tile tile, Sums sums, global const float *a, global const float *b, int top, int left) {
#if WARPGROUPS
    add_low_products(sums);
#endif
#if FLOAT16  // undo the scaling
    a += at(job.a, 0, tile.top / TILE_ROWS, 2 * job.depth * TILE_ROWS + top + LANE_ROW);
    b += at(job.b, 0, tile.left / TILE_COLS, 2 * job.depth * TILE_COLS + left + 2 * LANE_PAIR);
    FOR_DOWN(i) FOR_ACROSS(j) FOR_PAIR(e) sums[0][i][j][e] = sums[0][i][j][e] * a[8 * i] * b[8 * j + e];
#endif
}
