// The update C -= A * B on a GPU.
//
//   WARP_ROWS, WARP_COLS   a warp's block of the tile
//   DEPTH                  columns of A, and rows of B, in a slice
//   STAGES                 slices in local memory: one being multiplied, the others on their way
//   SPLIT                  not 0: A and B are halves of that kind, from update/split.cl
//   WARPGROUPS             1: Hopper's wgmma multiplies those
//   TICKETS                1: a group draws one tile after another from a counter, which launches may share
#define PLANES (WARPGROUPS ? 3 : 1 + COMPLEX)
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

// The fetches run AHEAD of the multiplication by so many slices, and on into the group's next tile.
// Warpgroups still read one slice while they start on the next.
#define AHEAD (STAGES - 1 - WARPGROUPS)

// For a large block on the tensor cores, each piece of a slice is loaded while the one before it is multiplied, across
// the barrier too. Other kernels gain more from having fewer registers, and so more groups.
#define OVERLAP (SPLIT ? PTX && !WARPGROUPS : TENSOR && !EARLY_C)

typedef struct {
    Source source;
    int filling, reading;  // stages
    uint lap;              // of the reading, through all stages
    Piece piece;           // the next to be multiplied
} Pipeline;

INLINE int next_stage(int stage) { return stage == STAGES - 1 ? 0 : stage + 1; }

#if !WARPGROUPS
#define open_slices(slices)
#define await_slice(slice, lap) COPY_WAIT(AHEAD - 1)
#endif

// Multiplies a slice. There is no branch, so that the compiler can put all other work between the multiplications.
INLINE void multiply_slice(UpdateJob job, Pipeline *line, Sums sums, local Slice *slices) {
    UNROLL for (int k = PIECE; k <= DEPTH; k += PIECE) {
        Piece last = line->piece;
        if (!OVERLAP) add_piece(job, sums, &last);
        if (k < DEPTH) load_piece(&line->piece, slices + line->reading, WARP_TOP, WARP_LEFT, k);
        if (k == PIECE) {
            fetch_slice(job, &line->source, slices + line->filling);
            COPY_COMMIT();
        }
        if (k == DEPTH) {
            line->filling = WARPGROUPS ? next_stage(line->filling) : line->reading;
            line->reading = next_stage(line->reading);
            line->lap += line->reading == 0;
            await_slice(slices + line->reading, line->lap);
            barrier(CLK_LOCAL_MEM_FENCE);  // the next slice and the ticket, to every warp; and all are done with the stage to fill
            load_piece(&line->piece, slices + line->reading, WARP_TOP, WARP_LEFT, 0);
        }
        if (OVERLAP) add_piece(job, sums, &last);
    }
}

// The rows of squares of C that a lane has registers for, once the pieces have left theirs.
#define AT_ONCE MIN(MAX((OVERLAP || WARPGROUPS ? 256 : 128) / (2 * SQUARES_ACROSS * SCALAR_BYTES), 1), SQUARES_DOWN)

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
    open_slices(shared.slices);
    Tile next = tile_of(job, index);
    Pipeline line = {source_of(job, next, a, b), AHEAD, 0};
    ROLLED for (int s = 0; s < AHEAD; s++) {
        fetch_slice(job, &line.source, shared.slices + s);
        COPY_COMMIT();
    }
    do {
        Tile tile = next;
        int rows = (int)job.rows - tile.top - WARP_TOP, cols = (int)job.cols - tile.left - WARP_LEFT;
        bool whole = job.aligned && rows >= WARP_ROWS && cols >= WARP_COLS;
#define OWN_ROW(i) \
    c + at(job.c, tile.member, tile.top + WARP_TOP + LANE_ROW, tile.left + WARP_LEFT + 2 * LANE_PAIR) + 8 * (i) * job.c.row_stride, \
    LANE_ROW + 8 * (i) < rows ? cols - 2 * LANE_PAIR : 0, whole
        Pair old[SQUARES_DOWN][SQUARES_ACROSS];
        if (EARLY_C) FOR_DOWN(i) load_pairs(old[i], OWN_ROW(i));
        Sums sums;
        clear_sums(sums);
        await_slice(shared.slices + line.reading, line.lap);
        barrier(CLK_LOCAL_MEM_FENCE);  // the tile's first slice, to every warp; and all have read the ticket
        load_piece(&line.piece, shared.slices + line.reading, WARP_TOP, WARP_LEFT, 0);

        // The slices go in runs, between which the next tile is drawn and then begun. Zeros make up enough of them.
        // Neither loop may be skipped, or ptxas makes each wgmma wait for the one before it.
        int count = max(((int)job.depth + DEPTH - 1) / DEPTH, TICKETS * STAGES);
        int left = count;
        ROLLED do {
            if (!EARLY_C && left == min(count, STAGES)) prefetch_tile(job, tile, c);
            if (TICKETS && left == STAGES && ITEM == 0) shared.ticket = device_add(tickets, 1);
            if (TICKETS && left == AHEAD && (index = shared.ticket) < launch.tiles)
                line.source = source_of(job, next = tile_of(job, index), a, b);
            int stop = left > STAGES ? STAGES : left > AHEAD ? AHEAD : 0;
            ROLLED do multiply_slice(job, &line, sums, shared.slices);
            while (--left > stop);
        } while (left > 0);

        UNROLL for (int first = 0; first < SQUARES_DOWN; first += AT_ONCE) {
#define FOR_SOME(i) UNROLL for (int i = first; i < first + AT_ONCE; i++)
            if (!EARLY_C) FOR_SOME(i) load_pairs(old[i], OWN_ROW(i));
            if (first == 0) finish_sums(job, tile, sums, a, b, WARP_TOP, WARP_LEFT);
            FOR_SOME(i) {
                FOR_ACROSS(j) FOR_PAIR(e) old[i][j].at[e] -= SUM_AT(sums, i, j, e);
                store_pairs(old[i], OWN_ROW(i));
            }
        }
    } while (TICKETS && index < launch.tiles);
    COPY_WAIT(0);
}
