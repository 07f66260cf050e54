// Forward substitution for many right-hand sides, with a triangle of at most SIZE rows. x may be b.
// A group holds COLUMNS of them in local memory.
//
//      +---+
//      | \ |             In each step every warp solves with a diagonal block for some of the columns,
//      +---+---+         while the panel under it arrives. Then it updates some of the rows below.
//      | p | \ |
//      | a +---+---+
//      | n |   | \ |
//      +---+---+---+
#define WARP_ROWS 16
#define WARP_COLS MIN(COLUMNS, 16)
#include "common/fetch.h"
#include "update/tile_multiply.h"
#include "solve/triangle.h"

typedef struct {
    long first_group;
    View t, b, x;
    long size, columns, conjugate;
} Job;

#define X_PITCH (COLUMNS + 32 / SCALAR_BYTES)
#define PANEL_PITCH (WIDTH + 4)
#define HEIGHT MAX(WARP_ROWS, THREADS / MIN(WIDTH, COLUMNS))  // rows come in multiples of this
#define WARP_SHARE MAX(COLUMNS / (THREADS / 32), 1)
#define WHOLE(rows) (((rows) + HEIGHT - 1) / HEIGHT * HEIGHT)

// pivotsolve/algorithms/blas/trsm.py counts these bytes.
typedef struct {
    scalar x[(SIZE + HEIGHT) * X_PITCH] ALIGNED, panel[WHOLE(SIZE - WIDTH + 1) * PANEL_PITCH];
    Triangle triangle;
} Storage;

// below -= panel * top
INLINE void update_below(local scalar *top, local const scalar *panel, int rows, bool conjugated) {
    const int across = COLUMNS / WARP_COLS;
    ROLLED for (int block = ITEM / 32; block / across * WARP_ROWS < rows; block += THREADS / 32) {
        int first = block / across * WARP_ROWS, left = block % across * WARP_COLS;
        Sums sums;
        clear_sums(sums);
        tile_multiply(sums, panel + first * PANEL_PITCH, PANEL_PITCH, top + left, X_PITCH, WIDTH, conjugated);
        local scalar *own = top + (WIDTH + first + LANE_ROW) * X_PITCH + left + 2 * LANE_PAIR;
        FOR_DOWN(i) FOR_ACROSS(j) FOR_PAIR(e) own[8 * i * X_PITCH + 8 * j + e] -= SUM_AT(sums, i, j, e);
    }
}

RESERVE_SHARED(Storage)
KERNEL trsm(global const scalar *t, global const scalar *b, global scalar *x, Job job) {
    LARGE_SHARED(Storage, shared);
    uint strips = ((uint)job.columns + COLUMNS - 1) / COLUMNS, member = GROUP(job) / strips;
    int size = job.size, left = GROUP(job) % strips * COLUMNS, columns = min((int)job.columns - left, COLUMNS);
    t += at(job.t, member, 0, 0);
    b += at(job.b, member, 0, left);
    x += at(job.x, member, 0, left);
    fetch_strided(shared.x, X_PITCH, WHOLE((size + WIDTH - 1) / WIDTH * WIDTH), COLUMNS, b, job.b, size, columns);
    COPY_COMMIT();
    write_triangle(&shared.triangle, read_triangle(t, job.t, size, ITEM), job.t, job.conjugate, ITEM);
    COPY_WAIT(0);

    ROLLED for (int top = 0; top < size; top += WIDTH) {
        int below = size - top - WIDTH;
        local scalar *known = shared.x + top * X_PITCH;
        barrier(CLK_LOCAL_MEM_FENCE);  // the diagonal block and its rows, to every warp; and all are done with the panel
        t += WIDTH * job.t.row_stride;
        fetch_strided(shared.panel, PANEL_PITCH, below > 0 ? WHOLE(below) : 0, WIDTH, t, job.t, below, WIDTH);
        COPY_COMMIT();
        t += WIDTH * job.t.col_stride;
        TriangleShare next = read_triangle(t, job.t, below, ITEM);
        int own = ITEM / 32 * WARP_SHARE;
        if (own < columns) solve_by_warp(&shared.triangle, known + own, X_PITCH, WARP_SHARE, ITEM % 32);
        COPY_WAIT(0);
        barrier(CLK_LOCAL_MEM_FENCE);  // the new unknowns and the panel, to every warp
        write_triangle(&shared.triangle, next, job.t, job.conjugate, ITEM);
        update_below(known, shared.panel, below, job.conjugate);
    }
    if (ITEM % COLUMNS < columns) _Pragma("unroll 4") for (int i = ITEM / COLUMNS; i < size; i += THREADS / COLUMNS)
        x[i * job.x.row_stride + ITEM % COLUMNS * job.x.col_stride] = shared.x[i * X_PITCH + ITEM % COLUMNS];
}
