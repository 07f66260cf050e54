// The update C -= A * B on a GPU.
//
//   WARP_ROWS, WARP_COLS   a warp's block of the tile
//   DEPTH                  columns of A, and rows of B, in a slice
//   STAGES                 slices in local memory: one being multiplied, the others on their way
//   SPLIT                  1: A and B come from update/split.cl
//   TICKETS                1: a group draws one tile after another from a counter, which launches may share
#include "common/fetch.h"
#include "update/tile_multiply.h"
#include "update/gemm_job.h"
#if SPLIT
#include "update/split_slices.h"
#else
#include "update/slices.h"
#endif

typedef struct {
    long first_group;
    UpdateJob update;
    View tickets;
    long tiles;
} Job;

typedef struct {
    Slice slices[STAGES];
    uint ticket;
} Storage;

#define WARP_TOP (ITEM / 32 / (TILE_COLS / WARP_COLS) * WARP_ROWS)
#define WARP_LEFT (ITEM / 32 % (TILE_COLS / WARP_COLS) * WARP_COLS)

// Where registers allow, C is fetched before the multiplication. Otherwise it is only brought into the cache.
#define EARLY_C (WARP_ROWS * WARP_COLS * (1 + COMPLEX) <= 1024)

INLINE void prefetch_tile(UpdateJob job, Tile tile, global const scalar *c) {
    const int line = 128 / SCALAR_BYTES, across = MAX(TILE_COLS / line, 1);
    ROLLED for (int i = tile.top + ITEM / across; i < min(tile.top + TILE_ROWS, (int)job.rows); i += THREADS / across)
        prefetch_line(c + at(job.c, tile.member, i, min(tile.left + ITEM % across * line, (int)job.cols - 1)));
}

// With many stages, the halves of a group may be a slice apart, so that the tensor cores have work at a meeting too.
#define SLACK (STAGES > 4)
#define AHEAD (STAGES - 1 - SLACK)

// The next slice to be fetched. It runs AHEAD of the multiplication, and on into the group's next tile.
typedef struct {
    Tile tile;
    int k, stage;
    uint meetings;
} Cursor;

INLINE int after(int stage) { return stage + 1 == STAGES ? 0 : stage + 1; }

INLINE void fetch_next(UpdateJob job, Cursor *next, global const scalar *a, global const scalar *b, local Slice *slices) {
    bool inside = next->tile.top + TILE_ROWS <= (int)job.rows && next->tile.left + TILE_COLS <= (int)job.cols;
    if (next->k + DEPTH <= (inside ? (int)job.depth : 0)) fetch_slice(job, next->tile, a, b, slices + next->stage, next->k, true);
    else if (next->k < (int)job.depth) fetch_slice(job, next->tile, a, b, slices + next->stage, next->k, false);
    COPY_COMMIT();
    next->k += DEPTH;
    next->stage = after(next->stage);
}

// A barrier. With SLACK, it may only wait until the other half has come to the one before.
INLINE void meet(Cursor *next) {
#if SLACK && PTX
    uint own = ITEM / (THREADS / 2) * 4, meeting = next->meetings++;  // each half announces itself at four barriers in turn
    __asm__ volatile("bar.arrive %0, %1;" :: "r"(1 + own + meeting % 4), "n"(THREADS) : "memory");
    if (meeting) __asm__ volatile("bar.sync %0, %1;" :: "r"(5 - own + (meeting - 1) % 4), "n"(THREADS) : "memory");
#else
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}

// A tile's steps cover so many terms: enough that the cursor is never two tiles ahead.
INLINE int span_of(UpdateJob job) { return max(((int)job.depth + DEPTH - 1) / DEPTH, TICKETS * STAGES) * DEPTH; }

// The next slice is asked for in the middle of this one. A large group has a compute unit to itself, so half of its
// warps ask first, while the others keep the tensor cores busy.
#define FIRST_TERMS MAX(DEPTH / 2, SPLIT ? MIN(DEPTH, 32) : 4)
INLINE void multiply_tile(Job launch, Cursor *next, Sums sums, global const scalar *a, global const scalar *b,
                          global const scalar *c, global uint *tickets, local Storage *shared) {
    UpdateJob job = launch.update;
    Tile tile = next->tile;
    clear_sums(sums);
    ROLLED for (int k = 0; k < span_of(job); k += DEPTH) {
        local const Slice *slice = shared->slices + after(SLACK ? after(next->stage) : next->stage);
        COPY_WAIT(AHEAD - 1 - SLACK);
        meet(next);  // this slice and the ticket, to every warp; and all are done with the cursor's stage
        if (TICKETS && next->k == span_of(job) && shared->ticket < launch.tiles) next->tile = tile_of(job, shared->ticket), next->k = 0;
        if (TICKETS && k + STAGES * DEPTH == span_of(job) && ITEM == 0) shared->ticket = device_add(tickets, 1);
        bool early = THREADS > 128 && ITEM < THREADS / 2, exists = !TICKETS || k < (int)job.depth;
        if (early) fetch_next(job, next, a, b, shared->slices);
        if (exists) multiply_slice(job, sums, slice, WARP_TOP, WARP_LEFT, 0, FIRST_TERMS);
        if (!early) fetch_next(job, next, a, b, shared->slices);
        if (!EARLY_C && k == max(span_of(job) - (STAGES + 1) * DEPTH, 0)) prefetch_tile(job, tile, c);
        if (FIRST_TERMS < DEPTH && exists) multiply_slice(job, sums, slice, WARP_TOP, WARP_LEFT, FIRST_TERMS, DEPTH - FIRST_TERMS);
    }
}

RESERVE_SHARED(Storage)
KERNEL gemm(global scalar *c, global const scalar *a, global const scalar *b, global uint *tickets, Job launch) {
    LARGE_SHARED(Storage, shared);
    UpdateJob job = launch.update;
    uint index = GROUP(launch);
    if (TICKETS) {
        tickets += launch.tickets.offset;
        if (ITEM == 0) shared.ticket = device_add(tickets, 1);
        barrier(CLK_LOCAL_MEM_FENCE);  // the first ticket, to the group
        if ((index = shared.ticket) >= launch.tiles) return;
    }
    Cursor next = {tile_of(job, index), 0, 0, 0};
    ROLLED for (int s = 0; s < AHEAD; s++) fetch_next(job, &next, a, b, shared.slices);
    if (SLACK) {
        COPY_WAIT(AHEAD - 1);
        meet(&next);
    }
    do {
        Tile tile = next.tile;
        int rows = (int)job.rows - tile.top - WARP_TOP, cols = (int)job.cols - tile.left - WARP_LEFT;
        bool whole = job.aligned && rows >= WARP_ROWS && cols >= WARP_COLS;
#define OWN_ROW(i) \
    c + at(job.c, tile.member, tile.top + WARP_TOP + LANE_ROW, tile.left + WARP_LEFT + 2 * LANE_PAIR) + 8 * (i) * job.c.row_stride, \
    LANE_ROW + 8 * (i) < rows ? cols - 2 * LANE_PAIR : 0, whole
        Pair old[SQUARES_DOWN][SQUARES_ACROSS];
        if (EARLY_C) FOR_DOWN(i) load_pairs(old[i], OWN_ROW(i));
        Sums sums;
        multiply_tile(launch, &next, sums, a, b, c, tickets, &shared);
        finish_sums(job, tile, sums, a, b, WARP_TOP, WARP_LEFT);
        UNROLL for (int half_top = 0; half_top < SQUARES_DOWN; half_top += SQUARES_DOWN / 2) {
#define FOR_HALF(i) UNROLL for (int i = half_top; i < half_top + SQUARES_DOWN / 2; i++)
            if (!EARLY_C) FOR_HALF(i) load_pairs(old[i], OWN_ROW(i));
            FOR_HALF(i) {
                FOR_ACROSS(j) FOR_PAIR(e) old[i][j].at[e] -= SUM_AT(sums, i, j, e);
                store_pairs(old[i], OWN_ROW(i));
            }
        }
    } while (TICKETS && next.k < span_of(job));
}
