// The update C -= A * B on a CPU: one work-item to a tile, in vector registers.
//
//   VECTOR     reals in a vector register
//   VECTORS    registers across a strip of B
//   DEPTH      rows of B packed at a time, so that the strip stays in the first-level cache
//
// A complex strip stays interleaved. It is multiplied by the real and the imaginary parts of A
// separately, and the two sums are combined at the end.
#include "update/gemm_job.h"

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#if DOUBLE
typedef JOIN(double, VECTOR) Register;
#else
typedef JOIN(float, VECTOR) Register;
#endif
#define load_register JOIN(vload, VECTOR)
#define store_register JOIN(vstore, VECTOR)

#define PARTS (1 + COMPLEX)
#define STRIP_REALS (VECTORS * VECTOR)
#define BLOCK_ROWS (6 / PARTS)
#define FOR_BLOCK(i) UNROLL for (int i = 0; i < BLOCK_ROWS; i++)
#define FOR_PARTS(p) UNROLL for (int p = 0; p < PARTS; p++)
#define FOR_VECTORS(v) UNROLL for (int v = 0; v < VECTORS; v++)

typedef struct {
    long first_group;
    UpdateJob update;
} Job;

// c[0:rows, 0:reals] -= a[0:rows, 0:depth] * strip, for at most BLOCK_ROWS rows.
INLINE void update_block(UpdateJob job, global real *c, global const real *a, const Register strip[DEPTH][VECTORS],
                         int rows, int reals, int depth) {
    Register sums[BLOCK_ROWS][PARTS][VECTORS];
    global const real *row[BLOCK_ROWS];
    FOR_BLOCK(i) {
        row[i] = a + min(i, rows - 1) * job.a.row_stride * PARTS;
        FOR_PARTS(p) FOR_VECTORS(v) sums[i][p][v] = 0;
    }
    long step = job.a.col_stride * PARTS;
    for (int k = 0; k < depth; k++)
        FOR_BLOCK(i) FOR_PARTS(p) FOR_VECTORS(v)
            sums[i][p][v] = fma((Register)row[i][k * step + p], strip[k][v], sums[i][p][v]);

    FOR_BLOCK(i) if (i < rows) {
        global real *out = c + i * job.c.row_stride * PARTS;
        FOR_VECTORS(v) {
            Register sum = sums[i][0][v];
#if COMPLEX
            Register imaginary = job.conjugate ? -sums[i][1][v] : sums[i][1][v];
            sum.even -= imaginary.odd;
            sum.odd += imaginary.even;
#endif
            if (reals == STRIP_REALS) {
                store_register(load_register(v, out) - sum, v, out);
            } else {
                real spill[VECTOR];
                store_register(sum, 0, spill);
                ROLLED for (int e = 0; e < min(VECTOR, reals - v * VECTOR); e++) out[v * VECTOR + e] -= spill[e];
            }
        }
    }
}

KERNEL gemm_cpu(global scalar *c, global const scalar *a, global const scalar *b, Job whole) {
    UpdateJob job = whole.update;
    Tile tile = tile_of(job, GROUP(whole));
    int bottom = min(tile.top + TILE_ROWS, (int)job.rows), right = min(tile.left + TILE_COLS, (int)job.cols);
    Register strip[DEPTH][VECTORS];
    for (int k = 0; k < job.depth; k += DEPTH) {
        int depth = min(DEPTH, (int)job.depth - k);
        for (int j = tile.left; j < right; j += STRIP_REALS / PARTS) {
            int reals = min(STRIP_REALS, (right - j) * PARTS);
            for (int d = 0; d < depth; d++) {
                global const real *from = (global const real *)(b + at(job.b, tile.member, k + d, j));
                if (reals == STRIP_REALS) {
                    FOR_VECTORS(v) strip[d][v] = load_register(v, from);
                } else {
                    real padded[STRIP_REALS];
                    for (int e = 0; e < STRIP_REALS; e++) padded[e] = e < reals ? from[e] : 0;
                    FOR_VECTORS(v) strip[d][v] = load_register(v, padded);
                }
            }
            for (int i = tile.top; i < bottom; i += BLOCK_ROWS)
                update_block(job, (global real *)(c + at(job.c, tile.member, i, j)),
                             (global const real *)(a + at(job.a, tile.member, i, k)), strip, bottom - i, reals, depth);
        }
    }
}
