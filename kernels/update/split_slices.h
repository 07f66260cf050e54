// The operands of update/gemm.cl, packed as update/halves.h describes, in whole tiles and slices.
#include "update/halves.h"
#include "update/tile_multiply.h"
#include "update/gemm_job.h"

#define SLICE_WORDS (DEPTH / 16 * SQUARE_WORDS)

typedef struct {
    Square a[TILE_ROWS / 16][DEPTH / 16], b[TILE_COLS / 16][DEPTH / 16];
} Slice;

// What is left to fetch for a tile.
typedef struct {
    global const float *a, *b;
    int terms;
} Source;

INLINE Source source_of(UpdateJob job, Tile tile, global const float *a, global const float *b) {
    Source source = {a + at(job.a, 0, tile.top / 16, 0), b + at(job.b, 0, tile.left / 16, 0), (int)job.depth};
    return source;
}

// The next slice, or zeros after the last.
INLINE void fetch_slice(UpdateJob job, Source *from, local Slice *slice) {
    int words = from->terms > 0 ? SLICE_WORDS : 0;
    FETCH_BLOCK((local float *)slice->a, SLICE_WORDS, TILE_ROWS / 16, SLICE_WORDS, from->a, job.a, TILE_ROWS, words, true)
    FETCH_BLOCK((local float *)slice->b, SLICE_WORDS, TILE_COLS / 16, SLICE_WORDS, from->b, job.b, TILE_COLS, words, true)
    from->a += SLICE_WORDS;
    from->b += SLICE_WORDS;
    from->terms -= DEPTH;
}

// The words that a lane needs: its own, or without PTX those of all lanes that hold its rows or its columns.
typedef struct {
    Words of[PTX ? 1 : 8];
} Operand;

INLINE Operand operand(local const Words *words, bool of_a) {
    Operand x;
    UNROLL for (int l = 0; l < (PTX ? 1 : 8); l++) x.of[l] = words[PTX ? ITEM % 32 : of_a ? 4 * LANE_ROW + l % 4 : 8 * LANE_PAIR + l];
    return x;
}

#define PIECE 16
typedef struct {
    Operand a_high[WARP_ROWS / 16], a_low[WARP_ROWS / 16], b_high[WARP_COLS / 16], b_low[WARP_COLS / 16];
} Piece;

INLINE void load_piece(Piece *piece, local const Slice *slice, int top, int left, const int k) {
    UNROLL for (int j = 0; j < WARP_COLS / 16; j++) {
        local const Square *b = slice->b[left / 16 + j] + k / 16;
        piece->b_high[j] = operand(b->high, false), piece->b_low[j] = operand(b->low, false);
    }
    UNROLL for (int i = 0; i < WARP_ROWS / 16; i++) {
        local const Square *a = slice->a[top / 16 + i] + k / 16;
        piece->a_high[i] = operand(a->high, true), piece->a_low[i] = operand(a->low, true);
    }
}

// Adds 16 rows of A times the upper or lower 8 of 16 columns of B.
INLINE void multiply_halves(float sums[4], Operand a, Operand b, int lower) {
#if PTX
    Words x = a.of[0], y = b.of[0];
    __asm__("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(x.at[0]), "r"(x.at[1]), "r"(x.at[2]), "r"(x.at[3]), "r"(y.at[2 * lower]), "r"(y.at[2 * lower + 1]));
#else
    ROLLED for (int k = 0; k < 16; k++) for (int s = 0; s < 4; s++) {
        uint x = a.of[k / 4].at[word_of(true, s / 2, k / 2 % 2)];
        uint y = b.of[4 * (s % 2) + k / 4].at[word_of(false, lower, k / 2 % 2)];
        sums[s] = fma(half_in(x, k % 2), half_in(y, k % 2), sums[s]);
    }
#endif
}

// Tensor cores round towards zero, which would add up over a long sum. So they only sum these few terms.
INLINE void add_piece(UpdateJob job, Sums sums, const Piece *piece) {
    UNROLL for (int i = 0; i < WARP_ROWS / 16; i++) FOR_ACROSS(j) {
        float sum[4] = {0, 0, 0, 0};
        multiply_halves(sum, piece->a_low[i], piece->b_high[j / 2], j % 2);
        multiply_halves(sum, piece->a_high[i], piece->b_low[j / 2], j % 2);
        multiply_halves(sum, piece->a_high[i], piece->b_high[j / 2], j % 2);
        UNROLL for (int s = 0; s < 4; s++) sums[0][2 * i + s / 2][j][s % 2] += sum[s];
    }
}

// Undoes the scaling.
INLINE void finish_sums(UpdateJob job, Tile tile, Sums sums, global const float *a, global const float *b, int top, int left) {
    int end = ((int)job.depth + DEPTH - 1) / DEPTH * SLICE_WORDS;
    a += at(job.a, 0, (tile.top + top) / 16, end + LANE_ROW);
    b += at(job.b, 0, (tile.left + left) / 16, end + 2 * LANE_PAIR);
    FOR_DOWN(i) FOR_ACROSS(j) FOR_PAIR(e)
        sums[0][i][j][e] = sums[0][i][j][e] * a[i / 2 * job.a.row_stride + i % 2 * 8] * b[j / 2 * job.b.row_stride + j % 2 * 8 + e];
}
