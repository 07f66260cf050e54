// Forward substitution for one right-hand side by one group: x = inverse(T) * b, at most BLOCK rows.
//
//   SLICES   helpers that share a row's dot product; THREADS is WIDTH * (SLICES + 1)
//
// While work-item 0 solves a diagonal block, the helpers prepare the next block of rows:
//
//   | solved | solving |
//   +--------+---------+------+
//   | summed |  held   | next |   `held` waits in registers for the unknowns being solved
#include "triangle.cl"

typedef struct {
    long first_group;
    View t, b, x;
    long size, columns, conjugate;
} Job;

#define HELPERS (WIDTH * SLICES)
#define EACH (WIDTH / SLICES)
#define FOR_EACH(k) UNROLL for (int k = 0; k < EACH; k++)

KERNEL substitute(global const scalar *t, global const scalar *b, global scalar *x, Job job) {
    local Triangle triangle[2];
    local scalar known[BLOCK] ALIGNED, partial[SLICES][WIDTH + 1];
    uint member = GROUP(job) / (uint)job.columns, column = GROUP(job) % (uint)job.columns;
    int size = job.size, helper = ITEM - WIDTH;
    bool along = rows_are_dense(job.t);
    int row = along ? helper / SLICES : helper % WIDTH, slice = along ? helper % SLICES : helper / WIDTH;
    t += at(job.t, member, 0, 0);

    for (int i = ITEM; i < (size + WIDTH - 1) / WIDTH * WIDTH; i += THREADS)
        known[i] = i < size ? b[at(job.b, member, i, column)] : ZERO;

    for (int next = 0; next < size + WIDTH; next += WIDTH) {
        int solving = next - WIDTH;
        bool summing = helper >= 0 && solving >= 0 && next + row < size;
        scalar sum = ZERO, held[EACH];
        if (ITEM == 0 && solving >= 0) {
            scalar unknowns[WIDTH];
            UNROLL for (int i = 0; i < WIDTH; i++) unknowns[i] = known[solving + i];
            solve_triangle(unknowns, &triangle[solving / WIDTH % 2]);
            UNROLL for (int i = 0; i < WIDTH; i++) known[solving + i] = unknowns[i];
        }
        if (summing) {
            global const scalar *entries = t + (next + row) * job.t.row + slice * job.t.col;
            FOR_EACH(k) held[k] = entries[(solving + k * SLICES) * job.t.col];
            _Pragma("unroll 16") for (int j = 0; j < solving; j += SLICES)
                sum = minus_product(sum, conjugate_if(job.conjugate, entries[j * job.t.col]), known[j + slice]);
        }
        if (helper >= 0 && next < size)
            load_triangle(&triangle[next / WIDTH % 2], t + next * (job.t.row + job.t.col), job.t, size - next,
                          job.conjugate, helper, HELPERS);
        barrier(CLK_LOCAL_MEM_FENCE);  // the new unknowns, to the helpers
        if (summing) FOR_EACH(k)
            sum = minus_product(sum, conjugate_if(job.conjugate, held[k]), known[solving + k * SLICES + slice]);
        if (helper >= 0) partial[slice][row] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);  // the partial sums, to the work-item that adds up each row
        if (ITEM < WIDTH && next < size) {
            UNROLL for (int s = 0; s < SLICES; s++) sum += partial[s][ITEM];
            known[next + ITEM] += sum;
        }
        barrier(CLK_LOCAL_MEM_FENCE);  // the next block's right-hand side and triangle, to work-item 0
    }
    for (int i = ITEM; i < size; i += THREADS) x[at(job.x, member, i, column)] = known[i];
}
