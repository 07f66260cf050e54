// Applies row swaps, a small triangular solve, or one after the other, to many columns. A work-item
// takes a column, so every access is coalesced and no work-item needs another's data.
#include "update/swaps.h"
#include "solve/triangle.h"

typedef struct {
    long first_group;
    View x, t, piv;
    long rows, cols;
    long count;            // rows to bring to the top and solve for; at most WIDTH when solving
    long first;            // the pivots, if any, count rows from `first` rows above x
    long hole, hole_cols;  // columns to leave alone: the panel, whose rows are already swapped. Those before it are only swapped
    long conjugate;
} Job;

#define MOVES MIN(WIDTH, 256 / SCALAR_BYTES)

KERNEL laswp_trsm(global scalar *x, global const scalar *t, global const int *piv, Job job) {
    SHARED Triangle triangle;
    SHARED Swaps swaps;
    SHARED long own[WIDTH], source[WIDTH], destination[WIDTH];
    uint strips = ((uint)(job.cols - job.hole_cols) + THREADS - 1) / THREADS, member = GROUP(job) / strips;
    long column = (long)(GROUP(job) % strips) * THREADS + ITEM;
    if (column >= job.hole) column += job.hole_cols;
    x += at(job.x, member, 0, column);

    for (int top = 0; top < job.count; top += WIDTH, x += WIDTH * job.x.row_stride) {
        int count = min(WIDTH, (int)job.count - top);
        int pivot = read_pivot(piv ? piv + at(job.piv, member, top, 0) : 0, job.piv.row_stride, count, job.first + top, ITEM);
        if (ITEM < WIDTH) write_pivot(&swaps, ITEM, pivot, job.rows - top);
        if (t) {
            TriangleShare share = read_triangle(t + at(job.t, member, 0, 0), job.t, count, ITEM);
            write_triangle(&triangle, share, job.t, job.conjugate, ITEM);
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // the pivots, to those that trace them
        trace_swaps(&swaps, count, piv != 0);
        barrier(CLK_LOCAL_MEM_FENCE);  // the permutation, to those that turn it into offsets
        for (int j = ITEM; j < WIDTH; j += THREADS) {  // a missing row stands in for row 0, and is not stored
            own[j] = (j < count ? j : 0) * job.x.row_stride;
            source[j] = (j < count ? swaps.source[j] : 0) * job.x.row_stride;
            destination[j] = swaps.destination[j] * job.x.row_stride;
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // the offsets and the triangle, to every column

        if (column < job.cols) {
            scalar risen[WIDTH];
            UNROLL for (int j = 0; j < WIDTH; j++) risen[j] = x[source[j]];
            if (piv) ROLLED for (int run = 0; run < WIDTH; run += MOVES) {
                scalar sinking[MOVES];
                UNROLL for (int j = 0; j < MOVES; j++) sinking[j] = x[own[run + j]];
                UNROLL for (int j = 0; j < MOVES; j++) if (destination[run + j]) x[destination[run + j]] = sinking[j];
            }
            if (t && column >= job.hole) solve_triangle(risen, &triangle);
            UNROLL for (int j = 0; j < WIDTH; j++) if (j < count) x[own[j]] = risen[j];
        }
    }
}
