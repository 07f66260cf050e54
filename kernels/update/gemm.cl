// The update C -= A * B on a GPU.
//
//   WARP_ROWS, WARP_COLS   a warp's block of the tile
//   DEPTH                  columns of A, and rows of B, in a slice; a multiple of 4
//   STAGES                 slices in local memory: one being multiplied, the others on their way
#include "common/fetch.h"
#include "update/tile_multiply.h"
#include "update/gemm_job.h"

// The padding puts the entries that a warp reads together into different banks.
#define A_PITCH (DEPTH + 4)
#define B_PITCH (TILE_COLS + 32 / SCALAR_BYTES)
#define STAGE_SPACE (TILE_ROWS * A_PITCH + DEPTH * B_PITCH)

// Where registers allow, C is fetched before the multiplication instead of after it.
#define EARLY_C (WARP_ROWS * WARP_COLS * (1 + COMPLEX) <= 1024)

INLINE void fetch_slice(UpdateJob job, int rows, int cols, global const scalar *a, global const scalar *b,
                        local scalar *stage, int k) {
    int left = (int)job.depth - k;
    if (left > 0) {
        FETCH_BLOCK(stage, A_PITCH, TILE_ROWS, DEPTH, a + k * job.a.col_stride, job.a, rows, left, job.aligned, job.conjugate)
        FETCH_BLOCK(stage + TILE_ROWS * A_PITCH, B_PITCH, DEPTH, TILE_COLS, b + k * job.b.row_stride, job.b, left, cols,
                    job.aligned, false)
    }
    COPY_COMMIT();
}

typedef struct {
    long first_group;
    UpdateJob update;
} Job;

typedef struct ALIGNED {
    scalar space[STAGES * STAGE_SPACE];
} Stages;

RESERVE_SHARED(Stages)
KERNEL gemm(global scalar *c, global const scalar *a, global const scalar *b, Job launch) {
    LARGE_SHARED(Stages, stages);
    local scalar *space = stages.space;
    UpdateJob job = launch.update;
    Tile tile = tile_of(job, GROUP(launch));
    int rows = (int)job.rows - tile.top, cols = (int)job.cols - tile.left;
    a += at(job.a, tile.member, tile.top, 0);
    b += at(job.b, tile.member, 0, tile.left);
    ROLLED for (int s = 0; s < STAGES - 1; s++) fetch_slice(job, rows, cols, a, b, space + s * STAGE_SPACE, s * DEPTH);

    int warp_top = ITEM / 32 / (TILE_COLS / WARP_COLS) * WARP_ROWS;
    int warp_left = ITEM / 32 % (TILE_COLS / WARP_COLS) * WARP_COLS;
    int lane_top = warp_top + LANE_ROW, lane_left = warp_left + 2 * LANE_PAIR;
    bool whole = job.aligned && rows >= warp_top + WARP_ROWS && cols >= warp_left + WARP_COLS;
    c += at(job.c, tile.member, tile.top + lane_top, tile.left + lane_left);
#define LANE_COLS(i) (lane_top + 8 * (i) < rows ? cols - lane_left : 0)
    Pair old[SQUARES_DOWN][SQUARES_ACROSS];
    if (EARLY_C) FOR_DOWN(i) load_pairs(old[i], c + 8 * i * job.c.row_stride, LANE_COLS(i), whole);

    Sums sums;
    clear_sums(sums);
    int stage = 0, spare = STAGES - 1;
    ROLLED for (int k = 0; k < job.depth; k += DEPTH) {
        COPY_WAIT(STAGES - 2);
        barrier(CLK_LOCAL_MEM_FENCE);  // this slice, to every warp; and all are done with the spare stage
        fetch_slice(job, rows, cols, a, b, space + spare * STAGE_SPACE, k + (STAGES - 1) * DEPTH);
        local const scalar *a_slice = space + stage * STAGE_SPACE, *b_slice = a_slice + TILE_ROWS * A_PITCH;
        UNROLL for (int d = 0; d < DEPTH; d += 4)
            tile_multiply(sums, a_slice + warp_top * A_PITCH + d, A_PITCH, b_slice + d * B_PITCH + warp_left, B_PITCH);
        spare = stage;
        stage = stage + 1 == STAGES ? 0 : stage + 1;
    }

    UNROLL for (int half_top = 0; half_top < SQUARES_DOWN; half_top += SQUARES_DOWN / 2) {
#define FOR_HALF(i) UNROLL for (int i = half_top; i < half_top + SQUARES_DOWN / 2; i++)
        if (!EARLY_C) FOR_HALF(i) load_pairs(old[i], c + 8 * i * job.c.row_stride, LANE_COLS(i), whole);
        FOR_HALF(i) {
            FOR_ACROSS(j) FOR_PAIR(e) old[i][j].at[e] -= SUM_AT(sums, i, j, e);
            store_pairs(old[i], c + 8 * i * job.c.row_stride, LANE_COLS(i), whole);
        }
    }
}
