// Forward substitution for one right-hand side by one group: x = inverse(T) * b, at most BLOCK rows.
//
//   SLICES   helpers that share a row's dot product; THREADS is 32 + WIDTH * SLICES
//
// While the first warp solves a diagonal block, the helpers prepare the next block of rows:
//
//   | solved | solving |
//   +--------+---------+------+
//   | summed |  held   | next |   `held` waits in registers for the unknowns being solved
#define HELPERS (WIDTH * SLICES)
#define LOADERS HELPERS
#include "triangle.cl"

typedef struct {
    long first_group;
    View t, b, x;
    long size, columns, conjugate;
} Job;

#define EACH (WIDTH / SLICES)
#define FOR_EACH(k) UNROLL for (int k = 0; k < EACH; k++)

#define RUN (128 / MAX(SCALAR_BYTES, 8))
#define FOR_RUN(k) UNROLL for (int k = 0; k < RUN; k++)

// Asks for rows [top, bottom) of the triangle to be brought into the cache, a line at a time.
INLINE void warm_cache(global const scalar *t, View v, int top, int bottom, int helper) {
#if PTX
    const int line = 128 / SCALAR_BYTES;
    bool along = rows_are_dense(v);
    int i = top + helper % WIDTH, step = along ? line * SLICES : HELPERS;
    for (int j = along ? helper / WIDTH * line : helper; j < bottom; j += step)
        for (int k = along ? i : top; k < (along ? min(i + 1, bottom) : bottom); k += line)
            __asm__ volatile("prefetch.global.L2 [%0];" :: "l"(t + k * v.row + j * v.col));
#endif
}

KERNEL substitute(global const scalar *t, global const scalar *b, global scalar *x, Job job) {
    local Triangle triangle[2];
    local scalar known[BLOCK] ALIGNED, partial[SLICES][WIDTH + 1];
    uint member = GROUP(job) / (uint)job.columns, column = GROUP(job) % (uint)job.columns;
    int size = job.size, helper = ITEM - 32;
    bool along = rows_are_dense(job.t);
    int row = along ? helper / SLICES : helper % WIDTH, slice = along ? helper % SLICES : helper / WIDTH;
    t += at(job.t, member, 0, 0);

    for (int i = ITEM; i < (size + WIDTH - 1) / WIDTH * WIDTH; i += THREADS)
        known[i] = i < size ? b[at(job.b, member, i, column)] : ZERO;

    for (int next = 0; next < size + WIDTH; next += WIDTH) {
        int solving = next - WIDTH;
        bool summing = helper >= 0 && solving >= 0 && next + row < size;
        scalar sum = ZERO, held[EACH];
        if (helper < 0) {
            if (solving >= 0) solve_by_warp(&triangle[solving / WIDTH % 2], known + solving, 1, 1, ITEM);
        } else {
            TriangleShare share = read_triangle(t + next * (job.t.row + job.t.col), job.t, size - next, helper);
            if (summing) {
                global const scalar *entries = t + (next + row) * job.t.row + slice * job.t.col;
                FOR_EACH(k) held[k] = entries[(solving + k * SLICES) * job.t.col];
                ROLLED for (int j = 0; j < solving; j += RUN * SLICES, entries += RUN * SLICES * job.t.col) {
                    scalar run[RUN];
                    FOR_RUN(k) run[k] = j + k * SLICES < solving ? entries[k * SLICES * job.t.col] : ZERO;
                    FOR_RUN(k) if (j + k * SLICES < solving)
                        sum = minus_product(sum, conjugate_if(job.conjugate, run[k]), known[j + k * SLICES + slice]);
                }
            }
            if (next + WIDTH < size) warm_cache(t, job.t, next + WIDTH, min(size, next + 2 * WIDTH), helper);
            write_triangle(&triangle[next / WIDTH % 2], share, job.t, job.conjugate, helper);
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // the new unknowns, to the helpers
        if (summing) FOR_EACH(k)
            sum = minus_product(sum, conjugate_if(job.conjugate, held[k]), known[solving + k * SLICES + slice]);
        if (helper >= 0) partial[slice][row] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);  // the partial sums, to the work-item that adds up each row
        if (ITEM < WIDTH && next < size) {
            UNROLL for (int s = 0; s < SLICES; s++) sum += partial[s][ITEM];
            known[next + ITEM] += sum;
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // the next block's right-hand side and triangle, to the first warp
    }
    for (int i = ITEM; i < size; i += THREADS) x[at(job.x, member, i, column)] = known[i];
}
