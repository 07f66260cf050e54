// Forward substitution with a triangle of at most WIDTH rows in local memory, by one work-item.
// An upper triangle is a lower one seen through a View with negative strides.
//
//   UNIT   1: the diagonal is taken to be ones
#include "launch.cl"

// Stored by columns, which is the order of use; the padding spreads a row over the banks.
#define TRIANGLE_PITCH (WIDTH + 16 / SCALAR_BYTES)

typedef struct ALIGNED {
    scalar column[WIDTH][TRIANGLE_PITCH];
    Divisor diagonal[UNIT ? 1 : WIDTH];
} Triangle;

// Whether consecutive work-items should walk along a row of `v` rather than down a column.
INLINE bool rows_are_dense(View v) { return abs(v.col) <= abs(v.row); }

// Shared among `loaders` work-items, of which this is `loader`. Missing rows are padded with zeros.
INLINE void load_triangle(local Triangle *to, global const scalar *t, View v, int size, bool conjugated,
                          int loader, const int loaders) {
    scalar entries[(WIDTH * WIDTH + THREADS / 2 - 1) / (THREADS / 2)];
    bool along = rows_are_dense(v);
#define FOR_ENTRIES(statement)                                                  \
    UNROLL for (int turn = 0; turn * loaders < WIDTH * WIDTH; turn++) {         \
        int e = turn * loaders + loader;                                        \
        int i = along ? e / WIDTH : e % WIDTH, j = along ? e % WIDTH : e / WIDTH; \
        if (WIDTH * WIDTH % loaders == 0 || e < WIDTH * WIDTH) statement;       \
    }
    FOR_ENTRIES(entries[turn] = j < i && i < size ? t[i * v.row + j * v.col] : ZERO)
    if (!UNIT)
        for (int i = loader; i < WIDTH; i += loaders)
            to->diagonal[i] = divisor_of(i < size ? conjugate_if(conjugated, t[i * (v.row + v.col)]) : ONE);
    FOR_ENTRIES(to->column[j][i] = conjugate_if(conjugated, entries[turn]))
}

INLINE void solve_triangle(scalar x[WIDTH], local const Triangle *t) {
    UNROLL for (int j = 0; j < WIDTH; j++) {
        if (!UNIT) x[j] = divide(x[j], t->diagonal[j]);
        UNROLL for (int i = j + 1; i < WIDTH; i++) x[i] = minus_product(x[i], t->column[j][i], x[j]);
    }
}
