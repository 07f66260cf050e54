// One tile of the update on a GPU.
//
//   WARP_ROWS, WARP_COLS   a warp's block of the tile
//   DEPTH                  columns of A, and rows of B, in a slice; a multiple of 4
//   STAGES                 slices in local memory: one being multiplied, the others on their way
#include "tile_multiply.cl"
#include "update_job.cl"

// The padding puts the entries that a warp reads together into different banks.
#define A_PITCH (DEPTH + 4)
#define B_PITCH (TILE_COLS + 32 / SCALAR_BYTES)
#define STAGE_SPACE (TILE_ROWS * A_PITCH + DEPTH * B_PITCH)
#define TILE_SPACE (STAGES * STAGE_SPACE)

// Where registers allow, C is fetched before the multiplication instead of after it.
#define EARLY_C (WARP_ROWS * WARP_COLS * (1 + COMPLEX) <= 1024)

// Copies a height x width block to local memory; entries outside `rows` x `cols` become zero.
INLINE void fetch_block(local scalar *to, const int pitch, const int height, const int width,
                        global const scalar *from, View v, int rows, int cols, bool aligned, bool conjugated) {
    if (aligned) {
        const int across = width / PACKET, down = THREADS / across;
        int i = ITEM / across, j = ITEM % across * PACKET, count = clamp(cols - j, 0, PACKET);
        from += i * v.row + j;
        UNROLL for (int skip = 0; skip < height; skip += down, from += down * v.row)
            if (down <= height || i < height) copy_async(to + (i + skip) * pitch + j, from, i + skip < rows ? count : 0);
    } else {
        _Pragma("unroll 2") for (int e = ITEM; e < height * width; e += THREADS) {
            int i = e / width, j = e % width;
            to[i * pitch + j] = i < rows && j < cols ? conjugate_if(conjugated, from[i * v.row + j * v.col]) : ZERO;
        }
    }
}

INLINE void fetch_slice(UpdateJob job, int rows, int cols, global const scalar *a, global const scalar *b,
                        local scalar *stage, int k) {
    int left = (int)job.depth - k;
    if (left > 0) {
        fetch_block(stage, A_PITCH, TILE_ROWS, DEPTH, a + k * job.a.col, job.a, rows, left, job.aligned, job.conjugate);
        fetch_block(stage + TILE_ROWS * A_PITCH, B_PITCH, DEPTH, TILE_COLS, b + k * job.b.row, job.b, left, cols,
                    job.aligned, false);
    }
    copy_commit();
}

typedef struct __attribute__((aligned(MIN(2 * SCALAR_BYTES, 16)))) {
    scalar at[2];
} Pair;

// A lane's entries in row i of the squares. `whole`: all exist, and pairs are aligned.
INLINE void load_pairs(Pair pairs[SQUARES_ACROSS], global const scalar *c, int cols, bool whole) {
    if (whole) {
        FOR_ACROSS(j) pairs[j] = *(global const Pair *)(c + 8 * j);
    } else {
        FOR_ACROSS(j) FOR_PAIR(e) pairs[j].at[e] = 8 * j + e < cols ? c[8 * j + e] : ZERO;
    }
}

INLINE void store_pairs(const Pair pairs[SQUARES_ACROSS], global scalar *c, int cols, bool whole) {
    if (whole) {
        FOR_ACROSS(j) *(global Pair *)(c + 8 * j) = pairs[j];
    } else {
        FOR_ACROSS(j) FOR_PAIR(e) if (8 * j + e < cols) c[8 * j + e] = pairs[j].at[e];
    }
}

INLINE void update_tile(UpdateJob job, uint index, global scalar *c, global const scalar *a,
                        global const scalar *b, local scalar *space) {
    Tile tile = tile_of(job, index);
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
    if (EARLY_C) FOR_DOWN(i) load_pairs(old[i], c + 8 * i * job.c.row, LANE_COLS(i), whole);

    Sums sums;
    UNROLL for (int p = 0; p <= COMPLEX; p++) FOR_DOWN(i) FOR_ACROSS(j) FOR_PAIR(e) sums[p][i][j][e] = 0;
    int stage = 0, spare = STAGES - 1;
    ROLLED for (int k = 0; k < job.depth; k += DEPTH) {
        copy_wait();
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
        if (!EARLY_C) FOR_HALF(i) load_pairs(old[i], c + 8 * i * job.c.row, LANE_COLS(i), whole);
        FOR_HALF(i) {
            FOR_ACROSS(j) FOR_PAIR(e) old[i][j].at[e] -= SUM_AT(sums, i, j, e);
            store_pairs(old[i], c + 8 * i * job.c.row, LANE_COLS(i), whole);
        }
    }
}
