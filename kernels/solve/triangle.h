// Forward substitution with a triangle of at most WIDTH rows in local memory.
// An upper triangle is a lower one seen through a View with negative strides.
//
//   UNIT   1: the diagonal is taken to be ones
#include "common/lanes.h"

// Stored by columns, which is the order of use; the padding spreads a row over the banks.
#define TRIANGLE_PITCH (WIDTH + 16 / SCALAR_BYTES)

typedef struct ALIGNED {
    scalar column[WIDTH][TRIANGLE_PITCH];
    Divisor diagonal[UNIT ? 1 : WIDTH];
} Triangle;

// A triangle is loaded by LOADERS work-items, a multiple of WIDTH, in two steps, so that other work can
// overlap the reads. Missing rows are padded with zeros.
#ifndef LOADERS
#define LOADERS THREADS
#endif
#define TRIANGLE_TURNS ((WIDTH * WIDTH + LOADERS - 1) / LOADERS)

typedef struct {
    scalar entries[TRIANGLE_TURNS], diagonal;
} TriangleShare;

// A loader's entries lie LOADERS / WIDTH rows apart, or columns if those are the dense ones.
#define FOR_TURNS(turn, far) \
    UNROLL for (int turn = 0, far = loader / WIDTH; turn < TRIANGLE_TURNS; turn++, far += LOADERS / WIDTH)

INLINE TriangleShare read_triangle(global const scalar *t, View v, int size, uint loader) {
    TriangleShare share;
    bool along = rows_are_dense(v);
    int near = loader % WIDTH, from = along ? near + 1 : 0, to = along ? min(size, WIDTH) : near < size ? near : 0;
    long step = along ? v.row_stride : v.col_stride;
    global const scalar *entry = t + near * (along ? v.col_stride : v.row_stride) + loader / WIDTH * step;
    FOR_TURNS(turn, far) {
        share.entries[turn] = from <= far && far < to ? *entry : ZERO;
        entry += LOADERS / WIDTH * step;
    }
    share.diagonal = !UNIT && (int)loader < min(size, WIDTH) ? t[loader * (v.row_stride + v.col_stride)] : ONE;
    return share;
}

INLINE void write_triangle(local Triangle *to, TriangleShare share, View v, bool conjugated, uint loader) {
    int near = loader % WIDTH;
    FOR_TURNS(turn, far) if (LOADERS <= WIDTH * WIDTH || far < WIDTH)
        to->column[rows_are_dense(v) ? near : far][rows_are_dense(v) ? far : near] =
            conjugate_if(conjugated, share.entries[turn]);
    if (!UNIT && loader < WIDTH) to->diagonal[loader] = divisor_of(conjugate_if(conjugated, share.diagonal));
}

// One right-hand side, by one work-item.
INLINE void solve_triangle(scalar x[WIDTH], local const Triangle *t) {
    UNROLL for (int j = 0; j < WIDTH; j++) {
        if (!UNIT) x[j] = divide(x[j], t->diagonal[j]);
        UNROLL for (int i = 0; i < WIDTH; i++) if (i > j) x[i] = minus_product(x[i], t->column[j][i], x[j]);
    }
}

// A few right-hand sides in local memory, by one warp. With PTX, the lanes that share a column take its rows in
// turn; else a lane takes a column.
INLINE void solve_by_warp(local const Triangle *t, local scalar *x, const int pitch, const int columns, int lane) {
#if PTX
    const int sharing = MIN(32 / columns, WIDTH);
#define FOR_SHARE(k, i) UNROLL for (int k = 0, i = lane % sharing; k < WIDTH; k++, i += sharing) if (k * sharing < WIDTH)
    scalar mine[WIDTH];
    x += lane / sharing % columns;
    FOR_SHARE(k, i) mine[k] = x[i * pitch];
    // With one or two columns, the time goes into waiting for shuffles. So four rows are passed round at once, and every
    // lane solves for them, to the same bits.
    const int together = columns <= 2 ? 4 : 1;
    UNROLL for (int top = 0; top < WIDTH; top += together) {
        scalar known[4];
        UNROLL for (int r = 0; r < together; r++) known[r] = lanes_broadcast(mine[(top + r) / sharing], (top + r) % sharing, sharing);
        UNROLL for (int r = 0, j = top; r < together; r++, j++) if (j < WIDTH - 1) {
            if (!UNIT) known[r] = divide_roughly(known[r], t->diagonal[UNIT ? 0 : j]);
            UNROLL for (int q = 0; q < together; q++) if (q > r) known[q] = minus_product(known[q], t->column[j][top + q], known[r]);
            FOR_SHARE(k, i) if (k >= j / sharing) {
                scalar entry = t->column[j][i];
                if (k > j / sharing || i > j) mine[k] = minus_product(mine[k], entry, known[r]);
            }
        }
    }
    if (lane < sharing * columns) FOR_SHARE(k, i) x[i * pitch] = UNIT ? mine[k] : divide(mine[k], t->diagonal[UNIT ? 0 : i]);
#else
    if (lane >= columns) return;
    scalar mine[WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i++) mine[i] = x[i * pitch + lane];
    solve_triangle(mine, t);
    UNROLL for (int i = 0; i < WIDTH; i++) x[i * pitch + lane] = mine[i];
#endif
}
