// out = y - A * x for a few columns x: the update, where it is limited by reading A.
// `slices` work-items share a row's dot product; rows are numbered through the whole batch.
//
//   PEAKS   1: also find the largest entry of each row of A
//   TERMS   1: also form |A| |x|
#include "checks/magnitude.h"

typedef struct {
    long first_group;
    View out, y, a, x, peaks, terms;
    long batch_count, rows, depth, columns, conjugate;
    long slices;  // a power of two that divides THREADS
} Job;

#define CHAINS 8

INLINE scalar subtract_term(scalar sum, scalar a, scalar x, bool conjugated, Peak *peak, real *size) {
    if (TERMS) *size = fma(magnitude(a), magnitude(x), *size);
    if (PEAKS) *peak = peak_with(*peak, a);
    return minus_product(sum, conjugate_if(conjugated, a), x);
}

KERNEL gemv(global scalar *out, global const scalar *y, global const scalar *a, global const scalar *x,
            global real *peaks, global scalar *terms, Job job) {
    SHARED scalar partial[THREADS];
    SHARED Peak partial_peak[PEAKS ? THREADS : 1];
    SHARED real partial_size[TERMS ? THREADS : 1];
    int slices = job.slices, height = THREADS / slices, depth = job.depth;
    bool along = abs(job.a.col_stride) <= abs(job.a.row_stride);
    int line = along ? ITEM / slices : ITEM % height, slice = along ? ITEM % slices : ITEM / height;
    long column = GROUP(job) % (uint)job.columns, index = (long)(GROUP(job) / (uint)job.columns) * height + line;
    long member = index / job.rows, i = index - member * job.rows;

    scalar sums[CHAINS], sum = ZERO;
    Peak peak = 0;
    real size = 0;
    UNROLL for (int c = 0; c < CHAINS; c++) sums[c] = ZERO;
    if (member < job.batch_count) {
        a += at(job.a, member, i, slice);
        x += at(job.x, member, slice, column);
        long a_step = slices * job.a.col_stride, x_step = slices * job.x.row_stride;
        int k = slice;
        ROLLED for (; k + (CHAINS - 1) * slices < depth; k += CHAINS * slices) {
            scalar entries[CHAINS];
            UNROLL for (int c = 0; c < CHAINS; c++, a += a_step) entries[c] = *a;
            UNROLL for (int c = 0; c < CHAINS; c++, x += x_step) sums[c] = subtract_term(sums[c], entries[c], *x, job.conjugate, &peak, &size);
        }
        for (; k < depth; k += slices, a += a_step, x += x_step) sum = subtract_term(sum, *a, *x, job.conjugate, &peak, &size);
    }
    UNROLL for (int c = 0; c < CHAINS; c++) sum += sums[c];
    partial[slice * height + line] = sum;
    if (PEAKS) partial_peak[slice * height + line] = peak;
    if (TERMS) partial_size[slice * height + line] = size;
    barrier(CLK_LOCAL_MEM_FENCE);  // the partial sums, to each row's first slice
    if (slice == 0 && member < job.batch_count) {
        for (int s = 1; s < slices; s++) sum += partial[s * height + line];
        out[at(job.out, member, i, column)] = y[at(job.y, member, i, column)] + sum;
        if (TERMS) {
            for (int s = 1; s < slices; s++) size += partial_size[s * height + line];
            terms[at(job.terms, member, i, column)] = from_real(size);
        }
        if (PEAKS && column == 0) {
            for (int s = 1; s < slices; s++) peak = max(peak, partial_peak[s * height + line]);
            peaks[at(job.peaks, member, 0, i)] = value_of(peak);
        }
    }
}
