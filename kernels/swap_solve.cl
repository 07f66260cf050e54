// Applies row swaps, a small triangular solve, or one after the other, to many columns. A work-item
// takes a column, so every access is coalesced and no work-item needs another's data.
#include "swaps.cl"
#include "triangle.cl"

typedef struct {
    long first_group;
    View x, t, piv;
    long rows, cols;
    long count;            // rows to bring to the top and solve for; at most WIDTH when solving
    long first;            // the pivots, if any, count rows from `first` rows above x
    long hole, hole_cols;  // columns to leave alone: the panel, whose rows are already swapped
    long solve_from;       // the first column to solve; those before it are only swapped
    long conjugate;
} Job;

#define MOVES MIN(WIDTH, 128 / SCALAR_BYTES)

KERNEL swap_solve(global scalar *x, global const scalar *t, global const int *piv, Job job) {
    local Triangle triangle;
    local Swaps swaps;
    uint strips = ((uint)(job.cols - job.hole_cols) + THREADS - 1) / THREADS, member = GROUP(job) / strips;
    long column = (long)(GROUP(job) % strips) * THREADS + ITEM;
    if (column >= job.hole) column += job.hole_cols;
    x += at(job.x, member, 0, column);

    for (int top = 0; top < job.count; top += WIDTH, x += WIDTH * job.x.row) {
        int count = min(WIDTH, (int)job.count - top);
        load_swaps(&swaps, piv ? piv + at(job.piv, member, top, 0) : 0, job.piv.row, count, job.first + top, job.rows - top);
        if (job.solve_from < job.cols) {
            TriangleShare share = read_triangle(t + at(job.t, member, 0, 0), job.t, count, ITEM);
            write_triangle(&triangle, share, job.t, job.conjugate, ITEM);
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // the pivots, to those that trace them
        trace_swaps(&swaps, count, piv != 0);
        barrier(CLK_LOCAL_MEM_FENCE);  // the permutation and the triangle, to every column

        if (column < job.cols) {
            scalar risen[WIDTH];
            UNROLL for (int j = 0; j < WIDTH; j++) risen[j] = j < count ? x[swaps.source[j] * job.x.row] : ZERO;
            if (piv) UNROLL for (int run = 0; run < WIDTH; run += MOVES) {
                scalar sinking[MOVES];
                UNROLL for (int j = 0; j < MOVES; j++) sinking[j] = run + j < count ? x[(run + j) * job.x.row] : ZERO;
                UNROLL for (int j = 0; j < MOVES; j++)
                    if (swaps.destination[run + j]) x[swaps.destination[run + j] * job.x.row] = sinking[j];
            }
            if (column >= job.solve_from) solve_triangle(risen, &triangle);
            UNROLL for (int j = 0; j < WIDTH; j++) if (j < count) x[j * job.x.row] = risen[j];
        }
    }
}
