// The operands of update/gemm.cl as they lie in their matrices.
//
//   VECTORS   1: the rows of both are contiguous, and start on 16-byte boundaries
#include "common/fetch.h"
#include "update/tile_multiply.h"
#include "update/gemm_job.h"

// The padding puts the entries that a warp reads together into different banks.
#define A_PITCH (DEPTH + 4)
#define B_PITCH (TILE_COLS + 32 / SCALAR_BYTES)

typedef struct ALIGNED {
    scalar a[TILE_ROWS * A_PITCH], b[DEPTH * B_PITCH];
} Slice;

// What is left to fetch for a tile.
typedef struct {
    global const scalar *a, *b;
    int rows, cols, terms;
} Source;

INLINE Source source_of(UpdateJob job, Tile tile, global const scalar *a, global const scalar *b) {
    Source source = {a + at(job.a, tile.member, tile.top, 0), b + at(job.b, tile.member, 0, tile.left),
                     (int)job.rows - tile.top, (int)job.cols - tile.left, (int)job.depth};
    return source;
}

INLINE void fetch_part(UpdateJob job, const Source *from, local Slice *slice, int rows, int cols, int terms) {
    FETCH_BLOCK(slice->a, A_PITCH, TILE_ROWS, DEPTH, from->a, job.a, rows, terms, VECTORS)
    FETCH_BLOCK(slice->b, B_PITCH, DEPTH, TILE_COLS, from->b, job.b, terms, cols, VECTORS)
}

// The next slice, with zeros outside the matrices. Plain loads of A and B only overlap if no condition parts them.
INLINE void fetch_slice(UpdateJob job, Source *from, local Slice *slice) {
    bool whole = from->rows >= TILE_ROWS && from->cols >= TILE_COLS && from->terms >= DEPTH;
    if (!ASYNC_COPY && whole) fetch_part(job, from, slice, TILE_ROWS, TILE_COLS, DEPTH);
    else fetch_part(job, from, slice, from->rows, from->cols, from->terms);
    from->a += DEPTH * job.a.col_stride;
    from->b += DEPTH * job.b.row_stride;
    from->terms -= DEPTH;
}

#define PIECE TERMS
typedef Terms Piece;

// The terms from k on, for the warp's block.
INLINE void load_piece(Piece *piece, local const Slice *slice, int top, int left, const int k) {
    load_terms(piece, slice->a + top * A_PITCH + k, A_PITCH, slice->b + left + k * B_PITCH, B_PITCH, TERMS);
}

INLINE void add_piece(UpdateJob job, Sums sums, const Piece *piece) { add_terms(sums, piece, TERMS, job.conjugate); }

INLINE void finish_sums(UpdateJob job, Tile tile, Sums sums, global const scalar *a, global const scalar *b, int top, int left) {}
