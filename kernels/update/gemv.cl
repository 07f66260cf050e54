// out = y - A * x for a few columns x: the update, where it is limited by reading A.
// `slices` work-items share a row's dot product; rows are numbered through the whole batch.
#include "common/launch.h"

typedef struct {
    long first_group;
    View out, y, a, x;
    long batch_count, rows, depth, columns, conjugate;
    long slices;  // a power of two that divides THREADS
} Job;

#define CHAINS 8

KERNEL gemv(global scalar *out, global const scalar *y, global const scalar *a,
                        global const scalar *x, Job job) {
    SHARED scalar partial[THREADS];
    int slices = job.slices, height = THREADS / slices, depth = job.depth;
    bool along = abs(job.a.col_stride) <= abs(job.a.row_stride);
    int line = along ? ITEM / slices : ITEM % height, slice = along ? ITEM % slices : ITEM / height;
    long column = GROUP(job) % (uint)job.columns, index = (long)(GROUP(job) / (uint)job.columns) * height + line;
    long member = index / job.rows, i = index - member * job.rows;

    scalar sums[CHAINS], sum = ZERO;
    UNROLL for (int c = 0; c < CHAINS; c++) sums[c] = ZERO;
    if (member < job.batch_count) {
        a += at(job.a, member, i, 0);
        x += at(job.x, member, 0, column);
#define TERM(sum, k) minus_product(sum, conjugate_if(job.conjugate, a[(k) * job.a.col_stride]), x[(k) * job.x.row_stride])
        int k = slice;
        for (; k + (CHAINS - 1) * slices < depth; k += CHAINS * slices)
            UNROLL for (int c = 0; c < CHAINS; c++) sums[c] = TERM(sums[c], k + c * slices);
        for (; k < depth; k += slices) sum = TERM(sum, k);
    }
    UNROLL for (int c = 0; c < CHAINS; c++) sum += sums[c];
    partial[slice * height + line] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);  // the partial sums, to each row's first slice
    if (slice == 0 && member < job.batch_count) {
        for (int s = 1; s < slices; s++) sum += partial[s * height + line];
        out[at(job.out, member, i, column)] = y[at(job.y, member, i, column)] + sum;
    }
}
