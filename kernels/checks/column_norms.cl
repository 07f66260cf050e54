// The sum and the largest of the moduli in each column. `slices` work-items share a column;
// columns are numbered through the whole batch.
#include "common/launch.h"

typedef struct {
    long first_group;
    View sums, peaks, a;
    long batch_count, rows, cols;
    long slices;  // a power of two that divides THREADS
    long upper;   // look only at the upper triangle
    long check_finite;    // report entries that are not finite
} Job;

KERNEL column_norms(global real *sums, global real *peaks, global const scalar *a, global uint *status, Job job) {
    SHARED real partial_sum[THREADS], partial_peak[THREADS];
    int slices = job.slices, width = THREADS / slices;
    bool along = job.cols > 1 && abs(job.a.col_stride) <= abs(job.a.row_stride);
    int line = along ? ITEM % width : ITEM / slices, slice = along ? ITEM / width : ITEM % slices;
    long index = (long)GROUP(job) * width + line, member = index / job.cols, j = index - member * job.cols;
    int rows = member >= job.batch_count ? 0 : job.upper ? min(job.rows, j + 1) : job.rows;

    a += at(job.a, member, 0, j);
    real sum = 0, peak = 0;
    bool finite = true;
    _Pragma("unroll 8") for (int i = slice; i < rows; i += slices) {
        scalar entry = a[i * job.a.row_stride];
        real size = modulus(entry);
        finite &= is_finite(entry);
        sum += size;
        peak = larger(peak, size);
    }
    if (job.check_finite && !finite) report(status, NOT_FINITE);
    partial_sum[slice * width + line] = sum;
    partial_peak[slice * width + line] = peak;
    barrier(CLK_LOCAL_MEM_FENCE);  // the partial results, to each column's first slice
    if (slice == 0 && member < job.batch_count) {
        for (int s = 1; s < slices; s++) {
            sum += partial_sum[s * width + line];
            peak = larger(peak, partial_peak[s * width + line]);
        }
        if (sums) sums[at(job.sums, member, 0, j)] = sum;
        if (peaks) peaks[at(job.peaks, member, 0, j)] = peak;
    }
}
