// Forward substitution with a triangle of at most WIDTH rows in local memory.
// An upper triangle is a lower one seen through a View with negative strides.
//
//   UNIT   1: the diagonal is taken to be ones
#include "lanes.cl"

// Stored by columns, which is the order of use; the padding spreads a row over the banks.
#define TRIANGLE_PITCH (WIDTH + 16 / SCALAR_BYTES)

typedef struct ALIGNED {
    scalar column[WIDTH][TRIANGLE_PITCH];
    Divisor diagonal[UNIT ? 1 : WIDTH];
} Triangle;

// Whether consecutive work-items should walk along a row of `v` rather than down a column.
INLINE bool rows_are_dense(View v) { return abs(v.col) <= abs(v.row); }

// A triangle is loaded by LOADERS work-items, at least WIDTH, in two steps, so that other work can
// overlap the reads. Missing rows are padded with zeros.
#ifndef LOADERS
#define LOADERS THREADS
#endif
#define TRIANGLE_TURNS ((WIDTH * WIDTH + LOADERS - 1) / LOADERS)

typedef struct {
    scalar entries[TRIANGLE_TURNS], diagonal;
} TriangleShare;

#define FOR_ENTRIES(statement)                                                                         \
    UNROLL for (int turn = 0; turn < TRIANGLE_TURNS; turn++) {                                           \
        uint e = turn * LOADERS + loader;                                                              \
        int i = rows_are_dense(v) ? e / WIDTH : e % WIDTH, j = rows_are_dense(v) ? e % WIDTH : e / WIDTH; \
        if (WIDTH * WIDTH % LOADERS == 0 || e < WIDTH * WIDTH) statement;                              \
    }

INLINE TriangleShare read_triangle(global const scalar *t, View v, int size, int loader) {
    TriangleShare share;
    FOR_ENTRIES(share.entries[turn] = j < i && i < size ? t[i * v.row + j * v.col] : ZERO)
    share.diagonal = !UNIT && loader < min(size, WIDTH) ? t[loader * (v.row + v.col)] : ONE;
    return share;
}

INLINE void write_triangle(local Triangle *to, TriangleShare share, View v, bool conjugated, int loader) {
    FOR_ENTRIES(to->column[j][i] = conjugate_if(conjugated, share.entries[turn]))
    if (!UNIT && loader < WIDTH) to->diagonal[loader] = divisor_of(conjugate_if(conjugated, share.diagonal));
}

// One right-hand side, by one work-item.
INLINE void solve_triangle(scalar x[WIDTH], local const Triangle *t) {
    UNROLL for (int j = 0; j < WIDTH; j++) {
        if (!UNIT) x[j] = divide(x[j], t->diagonal[j]);
        UNROLL for (int i = 0; i < WIDTH; i++) if (i > j) x[i] = minus_product(x[i], t->column[j][i], x[j]);
    }
}

// A few right-hand sides in local memory, by one warp: a lane to a row with PTX, else to a column.
INLINE void solve_by_warp(local const Triangle *t, local scalar *x, const int pitch, const int columns, int lane) {
#if PTX
#define FOR_SIDES(c) UNROLL for (int c = 0; c < WIDTH; c++) if (c < columns)
    int i = lane % WIDTH;
    Divisor diagonal = t->diagonal[UNIT ? 0 : i];
    scalar mine[WIDTH];
    FOR_SIDES(c) mine[c] = x[i * pitch + c];
    _Pragma("unroll 8") for (int j = 0; j < WIDTH; j++) {
        scalar entry = t->column[j][i];
        FOR_SIDES(c) {
            scalar known = lanes_broadcast(UNIT ? mine[c] : divide_roughly(mine[c], diagonal), j, 32);
            if (i > j) mine[c] = minus_product(mine[c], entry, known);
        }
    }
    if (lane < WIDTH) FOR_SIDES(c) x[i * pitch + c] = UNIT ? mine[c] : divide(mine[c], diagonal);
#else
    if (lane >= columns) return;
    scalar mine[WIDTH];
    UNROLL for (int i = 0; i < WIDTH; i++) mine[i] = x[i * pitch + lane];
    solve_triangle(mine, t);
    UNROLL for (int i = 0; i < WIDTH; i++) x[i * pitch + lane] = mine[i];
#endif
}
